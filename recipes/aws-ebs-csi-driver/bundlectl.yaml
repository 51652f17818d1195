apiVersion: bundlectl.dev/v1
kind: Bundle
name: aws-ebs-csi-driver
description: Persistent volumes on Amazon EBS
sources:
- chart: aws-ebs-csi-driver
  repo: https://kubernetes-sigs.github.io/aws-ebs-csi-driver
  version: 2.64.0
  follow: "^2"
  namespace: kube-system
parameters:
- name: role
  description: The IAM role of its service account
  optional: true
  example: "arn:aws:iam::111122223333:role/example"
  pattern: "^arn:[a-z-]+:iam::[0-9]+:role/[A-Za-z0-9+=,.@_/-]+$"
  chartValue: 'controller.serviceAccount.annotations.eks\.amazonaws\.com/role-arn'
- name: region
  description: The AWS region, where the nodes' metadata service is out of reach
  optional: true
  example: eu-west-1
  pattern: "^[a-z0-9-]+$"
  chartValue: controller.region
