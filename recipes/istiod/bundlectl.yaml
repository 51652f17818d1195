apiVersion: bundlectl.dev/v1
kind: Bundle
name: istiod
description: Istio's control plane
requires: [{name: istio-base, version: "~1.30"}]
sources:
- chart: istiod
  repo: https://blob.istio.io/istio-release/charts
  version: 1.30.3
  follow: "~1.30"  # move istio-base and istiod to a new minor together
  namespace: istio-system
parameters:
- name: minReplicas
  description: The fewest control plane pods that its autoscaler keeps
  type: integer
  default: 1
  chartValue: autoscaleMin
