apiVersion: bundlectl.dev/v1
kind: Bundle
name: cert-manager
description: Issues and renews TLS certificates
sources:
- chart: cert-manager
  repo: https://charts.jetstack.io
  version: v1.21.1
  follow: "^1"
  namespace: cert-manager
  createNamespace: true
  values: [values.yaml]
parameters:
- name: role
  description: The IAM role of its service account
  optional: true
  example: "arn:aws:iam::111122223333:role/example"
  pattern: "^arn:[a-z-]+:iam::[0-9]+:role/[A-Za-z0-9+=,.@_/-]+$"
  chartValue: 'serviceAccount.annotations.eks\.amazonaws\.com/role-arn'
- name: replicas
  description: How many controllers to run
  type: integer
  default: 1
  chartValue: replicaCount
