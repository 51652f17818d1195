apiVersion: bundlectl.dev/v1
kind: Bundle
name: kyverno
description: Validates, mutates and generates objects by policy
sources:
- chart: kyverno
  repo: https://kyverno.github.io/kyverno
  version: 3.9.0
  follow: "^3"
  namespace: kyverno
  createNamespace: true
parameters:
- name: replicas
  description: How many admission controllers to run
  type: integer
  default: 1
  chartValue: admissionController.replicas
