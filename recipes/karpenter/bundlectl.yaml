apiVersion: bundlectl.dev/v1
kind: Bundle
name: karpenter
description: Starts and stops EC2 nodes to fit the pods
sources:
- chart: karpenter
  repo: oci://public.ecr.aws/karpenter
  version: 1.13.0
  follow: "^1"
  namespace: kube-system
parameters:
- name: clusterName
  description: The cluster's name
  pattern: "^[A-Za-z0-9][A-Za-z0-9_-]*$"
  chartValue: settings.clusterName
- name: role
  description: The IAM role of its service account
  optional: true
  example: "arn:aws:iam::111122223333:role/example"
  pattern: "^arn:[a-z-]+:iam::[0-9]+:role/[A-Za-z0-9+=,.@_/-]+$"
  chartValue: 'serviceAccount.annotations.eks\.amazonaws\.com/role-arn'
- name: clusterEndpoint
  description: The API server's URL, where it cannot be discovered
  optional: true
  example: "https://api.cluster.example"
  pattern: "^https://[A-Za-z0-9.:-]+$"
  chartValue: settings.clusterEndpoint
- name: interruptionQueue
  description: The SQS queue of interruption events
  optional: true
  example: karpenter-events
  pattern: "^[A-Za-z0-9][A-Za-z0-9_-]*$"
  chartValue: settings.interruptionQueue
