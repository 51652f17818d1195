apiVersion: bundlectl.dev/v1
kind: Bundle
name: argo-cd
description: Declarative continuous delivery from git
sources:
- chart: argo-cd
  repo: https://argoproj.github.io/argo-helm
  version: 10.1.1
  follow: "^10"
  namespace: argocd
  createNamespace: true
  release: argocd
parameters:
- name: argoDomain
  description: The host name at which people reach Argo CD
  default: argocd.example.com
  pattern: "^[a-z0-9.-]+$"
  chartValue: global.domain
- name: replicas
  description: How many API servers to run
  type: integer
  default: 1
  chartValue: server.replicas
