apiVersion: bundlectl.dev/v1
kind: Bundle
name: coredns
description: The cluster's DNS server
sources:
- chart: coredns
  repo: https://coredns.github.io/helm
  version: 1.46.2
  follow: "^1"
  namespace: kube-system
parameters:
- name: dnsAddress
  description: The Service's address, which must be the kubelets' clusterDNS
  optional: true
  example: 10.96.0.10
  pattern: "^[0-9a-f.:]+$"
  chartValue: service.clusterIP
- name: replicas
  description: How many servers to run
  type: integer
  default: 1
  chartValue: replicaCount
