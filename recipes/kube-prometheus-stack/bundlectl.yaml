apiVersion: bundlectl.dev/v1
kind: Bundle
name: kube-prometheus-stack
description: Prometheus, Alertmanager and Grafana, with rules and dashboards
sources:
- chart: kube-prometheus-stack
  repo: https://prometheus-community.github.io/helm-charts
  version: 88.5.3
  follow: "^88"
  namespace: monitoring
  createNamespace: true
parameters:
- name: retention
  description: How long Prometheus keeps samples
  default: 10d
  example: 30d
  pattern: "^[0-9]+[hdwy]$"
  chartValue: prometheus.prometheusSpec.retention
