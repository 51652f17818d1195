package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// BundleReport is what `inspect -o json` and `pack -o json` print.
type BundleReport struct {
	APIVersion  string `json:"apiVersion"`
	Kind        string `json:"kind"`
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description,omitempty"`
	// File is what pack wrote.
	File string `json:"file,omitempty"`
	// Digest is that of the OCI manifest.
	Digest digest.Digest `json:"digest"`
	// YAMLDigest is that of manifest.yaml, and stays the same across releases of bundlectl.
	YAMLDigest digest.Digest `json:"yamlDigest"`
	// Objects counts the objects. A set has none.
	Objects int `json:"objects"`
	// Kinds lists the kinds used, as apiVersion/Kind.
	Kinds []string `json:"kinds"`
	// Images lists the images, as the manifest spells them.
	Images []string `json:"images"`
	// Provides lists the names of the CRDs in the bundle.
	Provides []string `json:"provides"`
	// Needs lists the custom kinds used but not defined, as group/version/Kind.
	Needs    []string             `json:"needs"`
	Requires []bundle.Requirement `json:"requires"`
	// UpgradeFrom is the range of installed versions that may move straight to this one.
	UpgradeFrom string       `json:"upgradeFrom,omitempty"`
	Kubernetes  RangesReport `json:"kubernetes"`
	Warnings    []string     `json:"warnings"`
	// Variants lists the bundles of a version that differs by Kubernetes version.
	// The digests and contents above are then those of the last.
	Variants []VariantReport `json:"variants"`
	// Parameters are the values that each cluster may choose.
	Parameters []bundle.Parameter `json:"parameters"`
	Hooks      []HookReport       `json:"hooks"`
	// Secrets are generated in each cluster.
	Secrets []bundle.Secret `json:"secrets"`
	// Conditions say what differs by custom API, by parameter and on an upgrade.
	Conditions []string `json:"conditions"`
	// NeedsInstaller says why the bundle does not work as plain YAML, if it does not.
	NeedsInstaller []string `json:"needsInstaller"`
	// Provenance is absent where the source was local manifests alone.
	Provenance *bundle.Provenance `json:"provenance,omitempty"`
}

// VariantReport is one of a version's bundles.
type VariantReport struct {
	Version string `json:"version"`
	// Kubernetes is the range that it is offered on.
	Kubernetes string        `json:"kubernetes"`
	Digest     digest.Digest `json:"digest"`
	YAMLDigest digest.Digest `json:"yamlDigest"`
}

// HookReport is one of a bundle's hooks.
type HookReport struct {
	// Object is its kind and name.
	Object string `json:"object"`
	manifest.Hook
	// LeftOut says that only apply and the operator get it.
	LeftOut bool `json:"leftOut"`
}

// RangesReport says which Kubernetes versions a bundle is offered to, and why.
type RangesReport struct {
	// Declared is the publisher's range as written, or empty.
	Declared string `json:"declared"`
	// Inferred holds the releases that have every kind and field used: "*" for all.
	Inferred string `json:"inferred"`
	// Effective is where the two agree.
	Effective string `json:"effective"`
	// Intervals is the effective range as half-open intervals.
	Intervals kube.Range `json:"intervals"`
	// Limits are the APIs and fields that narrow the declared range.
	Limits []kube.Limit `json:"limits"`
}

// offeredRange returns the Kubernetes versions that any of a result's variants is offered on.
func offeredRange(result *pack.Result) (offered kube.Range) {
	for _, variant := range result.All() {
		own, _ := kube.ParseRange(variant.Bundle.Config.Variant) // it was checked with the config
		offered = offered.Union(own.Intersect(variant.Compatibility.Effective))
	}
	return offered
}

func newBundleReport(result *pack.Result) BundleReport {
	c, ranges := result.Bundle.Config, result.Compatibility
	r := BundleReport{
		APIVersion: document.APIVersion, Kind: "BundleReport",
		Name: c.Name, Version: c.Version, Description: c.Description, UpgradeFrom: c.UpgradeFrom,
		Provenance: c.Provenance,
		Digest:     result.Bundle.Manifest.Digest, YAMLDigest: c.YAMLDigest, Objects: c.Objects,
		// Empty lists are written as [], which jq can iterate and null it cannot.
		Kinds: append([]string{}, c.Kinds...), Images: append([]string{}, c.Images...),
		Provides: append([]string{}, c.Provides...), Needs: append([]string{}, c.Needs...),
		Requires: append([]bundle.Requirement{}, c.Requires...), Warnings: append([]string{}, ranges.Warnings...),
		Kubernetes: RangesReport{
			Declared: c.Kubernetes, Inferred: ranges.Inferred.String(), Effective: offeredRange(result).String(),
			Intervals: offeredRange(result), Limits: append([]kube.Limit{}, ranges.Limits...),
		},
		Parameters:     append([]bundle.Parameter{}, c.Parameters()...),
		Secrets:        append([]bundle.Secret{}, c.Plan.AllSecrets()...),
		NeedsInstaller: append([]string{}, c.NeedsInstaller()...),
		Variants:       []VariantReport{}, Hooks: []HookReport{}, Conditions: []string{},
	}
	for _, variant := range result.Variants {
		b := variant.Bundle
		r.Version = bundle.BaseVersion(c.Version)
		r.Variants = append(r.Variants, VariantReport{
			Version: b.Config.Version, Kubernetes: offeredRange(variant).String(),
			Digest: b.Manifest.Digest, YAMLDigest: b.Config.YAMLDigest,
		})
		r.Images = append(r.Images, b.Config.Images...)
	}
	slices.Sort(r.Images)
	r.Images = slices.Compact(r.Images)
	plan := cmp.Or(c.Plan, &bundle.Plan{})
	for _, o := range result.Hooks {
		hook, _ := o.Hook()
		leftOut := slices.ContainsFunc(plan.Hooks, func(h bundle.PlannedHook) bool {
			return h.LeftOut && h.Object == o.Ref()
		})
		r.Hooks = append(r.Hooks, HookReport{Object: o.String(), Hook: hook, LeftOut: leftOut})
	}
	for _, change := range plan.Changes {
		r.Conditions = append(r.Conditions, change.String())
	}
	return r
}

func stringsOf[T fmt.Stringer](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return texts
}

func (v VariantReport) String() string { return v.Kubernetes + "  " + v.Version }

func (h HookReport) String() string {
	text := fmt.Sprintf("%s on %s", h.Object, strings.Join(h.Events, ", "))
	if h.Weight != 0 {
		text += fmt.Sprintf(", weight %d", h.Weight)
	}
	if h.LeftOut {
		text += " (not in plain YAML)"
	}
	return text
}

func (r BundleReport) contents() string {
	if r.Objects == 0 {
		return "a set of " + count(len(r.Requires), "add-on")
	}
	return count(r.Objects, "object") + ", " + count(len(r.Images), "image")
}

func (r BundleReport) print(p *printer) {
	field := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				p.row(label, value)
				label = ""
			}
		}
	}
	field("Name:", r.Name)
	field("Version:", r.Version)
	field("Description:", r.Description)
	field("Digest:", r.Digest.String())
	field("YAML digest:", r.YAMLDigest.String())
	if r.Provenance != nil {
		field("Sources:", stringsOf(r.Provenance.Sources)...)
		field("Inputs digest:", r.Provenance.Inputs.String())
	}
	field("Contents:", r.contents())
	ranges := []string{r.Kubernetes.Effective + "  (declared: " + cmp.Or(r.Kubernetes.Declared,
		"nothing") + "; inferred: " + r.Kubernetes.Inferred + ")"}
	for _, limit := range decisiveLimits(r.Kubernetes.Limits, r.Kubernetes.Intervals) {
		ranges = append(ranges, limit.String())
	}
	field("Kubernetes:", ranges...)
	field("Variants:", stringsOf(r.Variants)...)
	field("Upgrades from:", r.UpgradeFrom)
	field("Requires:", stringsOf(r.Requires)...)
	field("Parameters:", stringsOf(r.Parameters)...)
	field("Conditions:", r.Conditions...)
	field("Hooks:", stringsOf(r.Hooks)...)
	field("Generates:", stringsOf(r.Secrets)...)
	field("Needs installer:", r.NeedsInstaller...)
	field("Images:", r.Images...)
	field("Provides:", r.Provides...)
	field("Needs:", r.Needs...)
	field("Kinds:", r.Kinds...)
}
