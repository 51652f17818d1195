apiVersion: bundlectl.dev/v1
kind: Bundle
name: external-dns
description: Keeps DNS records in step with Services and Ingresses
sources:
- chart: external-dns
  repo: https://kubernetes-sigs.github.io/external-dns
  version: 1.21.1
  follow: "^1"
  namespace: external-dns
  createNamespace: true
parameters:
- name: ownerId
  description: Marks this cluster's records; unique among the clusters that share a zone
  optional: true
  example: prod-eu-1
  pattern: "^[A-Za-z0-9][A-Za-z0-9_-]*$"
  chartValue: txtOwnerId
- name: role
  description: The IAM role of its service account
  optional: true
  example: "arn:aws:iam::111122223333:role/example"
  pattern: "^arn:[a-z-]+:iam::[0-9]+:role/[A-Za-z0-9+=,.@_/-]+$"
  chartValue: 'serviceAccount.annotations.eks\.amazonaws\.com/role-arn'
