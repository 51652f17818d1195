package cli

import (
	"cmp"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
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

func newBundleReport(result *pack.Result) BundleReport {
	c, ranges := result.Bundle.Config, result.Compatibility
	return BundleReport{
		APIVersion: document.APIVersion, Kind: "BundleReport",
		Name: c.Name, Version: c.Version, Description: c.Description, UpgradeFrom: c.UpgradeFrom,
		Digest: result.Bundle.Manifest.Digest, YAMLDigest: c.YAMLDigest, Objects: c.Objects,
		// Empty lists are written as [], which jq can iterate and null it cannot.
		Kinds: append([]string{}, c.Kinds...), Images: append([]string{}, c.Images...),
		Provides: append([]string{}, c.Provides...), Needs: append([]string{}, c.Needs...),
		Requires: append([]bundle.Requirement{}, c.Requires...), Warnings: append([]string{}, ranges.Warnings...),
		Kubernetes: RangesReport{
			Declared: c.Kubernetes, Inferred: ranges.Inferred.String(), Effective: ranges.Effective.String(),
			Intervals: ranges.Effective, Limits: append([]kube.Limit{}, ranges.Limits...),
		},
	}
}

func (r BundleReport) contents() string {
	if r.Objects == 0 {
		return "a set of " + count(len(r.Requires), "add-on")
	}
	return count(r.Objects, "object") + ", " + count(len(r.Images), "image")
}

func init() { register(newInspect) }

func newInspect(a *app) *cobra.Command {
	var source sourceFlags
	var from readFlags
	var showManifest bool
	cmd := &cobra.Command{
		Use:     "inspect SOURCE|FILE|ADDON@VERSION",
		GroupID: groupPublish,
		Short:   "Show what a bundle holds and which clusters it fits",
		Long: `Show a bundle's metadata, digests, images, CRDs and Kubernetes range, with the
objects that narrow the range. The bundle is a source, which is packed in memory,
a packed file, or a version in a catalog. Nothing is written.`,
		Example: `  bundlectl inspect ./metallb
  bundlectl inspect metallb-0.16.1.tar -o json | jq -r '.images[]'
  bundlectl inspect metallb@0.16.1 --catalog oci://registry.example/addons
  bundlectl inspect ./metallb --manifest`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if showManifest && a.output == "json" {
				return usagef("--manifest prints YAML: leave out -o json")
			}
			result, err := source.load(cmd.Context(), a, &from, args[0])
			if err != nil {
				return err
			}
			a.warn(result.Compatibility.Warnings...)
			if showManifest {
				_, err := a.stdout.Write(result.Bundle.YAML)
				return err
			}
			for _, note := range result.Compatibility.Notes {
				a.notef("%s", note)
			}
			report := newBundleReport(result)
			return a.report(report, report.print)
		},
	}
	source.add(cmd)
	from.add(cmd)
	cmd.Flags().BoolVar(&showManifest, "manifest", false, "print the bundle's manifest.yaml instead")
	return cmd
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
	field("Contents:", r.contents())
	ranges := []string{r.Kubernetes.Effective + "  (declared: " + cmp.Or(r.Kubernetes.Declared, "nothing") + "; inferred: " + r.Kubernetes.Inferred + ")"}
	for _, limit := range decisiveLimits(r.Kubernetes.Limits, r.Kubernetes.Intervals) {
		ranges = append(ranges, limit.String())
	}
	field("Kubernetes:", ranges...)
	field("Upgrades from:", r.UpgradeFrom)
	var requires []string
	for _, req := range r.Requires {
		requires = append(requires, req.String())
	}
	field("Requires:", requires...)
	field("Images:", r.Images...)
	field("Provides:", r.Provides...)
	field("Needs:", r.Needs...)
	field("Kinds:", r.Kinds...)
}
