apiVersion: bundlectl.dev/v1
kind: Bundle
name: longhorn
description: Replicated block storage on the nodes' disks
# Upstream supports upgrades of one minor at a time: set upgradeFrom when you move to a new one.
sources:
- chart: longhorn
  repo: https://charts.longhorn.io
  version: 1.6.0
  follow: "^1"
  namespace: longhorn-system
  createNamespace: true
parameters:
- name: volumeReplicas
  description: How many copies of a volume the default StorageClass keeps
  type: integer
  default: 3
  chartValue: persistence.defaultClassReplicaCount
