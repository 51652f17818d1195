package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"bundlectl.dev/pkg/bundle"
)

func init() { register(newPack) }

func newPack(a *app) *cobra.Command {
	var source sourceFlags
	var out string
	cmd := &cobra.Command{
		Use:     "pack SOURCE",
		GroupID: groupPublish,
		Short:   "Pack manifests into a bundle file",
		Long: `Pack a source into a bundle, and write that as an OCI layout in a tar file.

SOURCE is a manifest file, a directory of them, a kustomization, a Helm chart,
an https URL, or - for standard input. The name, version and other metadata come
from a directory's bundlectl.yaml; flags override that file or stand in for it.
The same objects and metadata always give the same digest.

A chart is rendered by your helm, 3.11 or later. Where its output depends on the
Kubernetes version, the file holds a variant for each range.`,
		Example: `  bundlectl pack ./metallb
  bundlectl pack deploy.yaml --name ingress --version 1.9.6 --kubernetes '>=1.25'
  bundlectl pack ./chart --values prod.yaml --namespace kong --out kong.tar
  kustomize build . | bundlectl pack - --name dns --version 1.0.0`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, ok := a.stdout.(*os.File)
			if out == "-" &&
				(a.output == "json" || (ok && term.IsTerminal(int(file.Fd())))) {
				return usagef("--out - writes a tar file to standard output: redirect that, and leave out -o json")
			}
			opts, err := source.options(a)
			if err != nil {
				return err
			}
			result, err := packSource(cmd.Context(), args[0], opts)
			if err != nil {
				return err
			}
			a.explainPacking("", result)
			if out == "-" {
				return result.WriteArchive(a.stdout)
			}
			report := newBundleReport(result)
			report.File = cmp.Or(out, fmt.Sprintf("%s-%s.tar", report.Name, bundle.Tag(report.Version)))
			if err := result.WriteFile(report.File); err != nil {
				return fmt.Errorf("--out: %w", err)
			}
			return a.report(report, func(p *printer) {
				p.linef("packed %s@%s into %s: %s, for Kubernetes %s",
					report.Name, report.Version, report.File, report.contents(), report.Kubernetes.Effective)
				if len(report.Variants) == 0 {
					p.linef("%s", report.Digest)
				}
				for _, v := range report.Variants {
					p.linef("%s for Kubernetes %s", v.Digest, v.Kubernetes)
				}
			})
		},
	}
	source.add(cmd)
	cmd.Flags().StringVar(&out, "out", "", "`file` to write, or - for standard output (default NAME-VERSION.tar)")
	return cmd
}
