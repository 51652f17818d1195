apiVersion: bundlectl.dev/v1
kind: Bundle
name: metrics-server
description: CPU and memory metrics for autoscalers and kubectl top
sources:
- chart: metrics-server
  repo: https://kubernetes-sigs.github.io/metrics-server
  version: 3.13.1
  follow: "^3"
  namespace: kube-system
parameters:
- name: replicas
  description: How many servers to run
  type: integer
  default: 1
  chartValue: replicas
