apiVersion: bundlectl.dev/v1
kind: Bundle
name: bundle-operator
version: 0.2.0
description: Keeps a cluster's Addons installed, up to date and healthy
kubernetes: ">=1.21"
