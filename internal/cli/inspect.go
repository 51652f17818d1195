package cli

import "github.com/spf13/cobra"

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
objects that narrow the range, and its variants, parameters, conditions, hooks and
generated secrets. The bundle is a source, which is packed in memory,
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
				if len(result.Variants) > 0 {
					a.notef("this is the variant for Kubernetes %s, one of %d",
						result.Bundle.Config.Variant, len(result.Variants))
				}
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
