apiVersion: bundlectl.dev/v1
kind: Bundle
name: istio-base
description: Istio's CRDs and default validation
sources:
- chart: base
  repo: https://blob.istio.io/istio-release/charts
  version: 1.30.3
  follow: "~1.30"  # move istio-base and istiod to a new minor together
  namespace: istio-system
  createNamespace: true
  release: istio-base
