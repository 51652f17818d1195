apiVersion: bundlectl.dev/v1
kind: Bundle
name: bundle-server
version: 0.2.0
description: Serves a catalog's channels over HTTP
kubernetes: ">=1.21"
