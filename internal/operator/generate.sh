#!/bin/sh
# Writes this package's deep copies, and the CRD that ends the operator's manifest.
set -eu
manifest=../../deploy/bundle-operator/operator.yaml

crd=$(go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.22.0 object crd paths=. output:crd:stdout)
rest=$(sed '/^# What follows is generated/q' "$manifest")
# An Addon's name becomes a label's value, and no marker can limit a name.
printf '%s\n%s\n' "$rest" "$crd" | sed '/^          metadata:$/a\
            properties: {name: {type: string, maxLength: 63}}' >"$manifest"
