apiVersion: bundlectl.dev/v1
kind: Bundle
name: cilium
description: Pod networking and network policy on eBPF
# Upstream supports upgrades of one minor at a time: set upgradeFrom when you move to a new one.
sources:
- chart: cilium
  repo: https://helm.cilium.io
  version: 1.19.6
  follow: "^1"
  namespace: kube-system
parameters:
- name: apiHost
  description: The API server's host, for clusters without kube-proxy
  optional: true
  example: api.cluster.example
  pattern: "^[A-Za-z0-9.:-]*[.:][A-Za-z0-9.:-]*$"
  chartValue: k8sServiceHost
- name: apiPort
  description: The API server's port, beside apiHost
  default: "443"
  pattern: "^[0-9]+$"
  chartValue: k8sServicePort
- name: meshName
  description: The cluster's name in a Cluster Mesh and in Hubble
  default: default
  pattern: "^[a-z0-9]([-a-z0-9]{0,30}[a-z0-9])?$"
  chartValue: cluster.name
