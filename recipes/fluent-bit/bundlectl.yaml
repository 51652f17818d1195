apiVersion: bundlectl.dev/v1
kind: Bundle
name: fluent-bit
description: Collects and forwards the nodes' logs
sources:
- chart: fluent-bit
  repo: https://fluent.github.io/helm-charts
  version: 0.58.1
  follow: "0.x"
  namespace: logging
  createNamespace: true
parameters:
- name: role
  description: The IAM role of its service account
  optional: true
  example: "arn:aws:iam::111122223333:role/example"
  pattern: "^arn:[a-z-]+:iam::[0-9]+:role/[A-Za-z0-9+=,.@_/-]+$"
  chartValue: 'serviceAccount.annotations.eks\.amazonaws\.com/role-arn'
