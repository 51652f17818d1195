apiVersion: bundlectl.dev/v1
kind: Bundle
name: ingress-nginx
description: An Ingress controller on NGINX
sources:
- chart: ingress-nginx
  repo: https://kubernetes.github.io/ingress-nginx
  version: 4.15.1
  follow: "^4"
  namespace: ingress-nginx
  createNamespace: true
parameters:
- name: replicas
  description: How many controllers to run
  type: integer
  default: 1
  chartValue: controller.replicaCount
