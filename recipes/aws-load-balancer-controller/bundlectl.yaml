apiVersion: bundlectl.dev/v1
kind: Bundle
name: aws-load-balancer-controller
description: AWS load balancers for Services, Ingresses and Gateways
sources:
- chart: aws-load-balancer-controller
  repo: https://aws.github.io/eks-charts
  version: 3.5.0
  follow: "^3"
  namespace: kube-system
parameters:
- name: clusterName
  description: The cluster's name
  pattern: "^[A-Za-z0-9][A-Za-z0-9_-]*$"
  chartValue: clusterName
- name: role
  description: The IAM role of its service account
  optional: true
  example: "arn:aws:iam::111122223333:role/example"
  pattern: "^arn:[a-z-]+:iam::[0-9]+:role/[A-Za-z0-9+=,.@_/-]+$"
  chartValue: 'serviceAccount.annotations.eks\.amazonaws\.com/role-arn'
- name: region
  description: The AWS region, where the nodes' metadata service is out of reach
  optional: true
  example: eu-west-1
  pattern: "^[a-z0-9-]+$"
  chartValue: region
- name: vpcId
  description: The cluster's VPC, where the nodes' metadata service is out of reach
  optional: true
  example: vpc-0123456789abcdef0
  pattern: "^vpc-[0-9a-f]+$"
  chartValue: vpcId
- name: replicas
  description: How many controllers to run
  type: integer
  default: 2
  chartValue: replicaCount
