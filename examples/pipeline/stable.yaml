# What stable takes from alpha, and how fast. `bundlectl channel sync` follows it.
apiVersion: bundlectl.dev/v1
kind: ChannelSpec
name: stable
from: alpha
soak: 3d
rollout: {steps: [5, 25, 100], wait: 2h, maxFailed: 0, onFailure: halt}
addons:
- name: external-dns
  version: "^1"
