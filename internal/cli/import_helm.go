package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/shell"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/internal/cluster/helm"
)

func newImportHelm(a *app) *cobra.Command {
	var (
		target               cluster.Options
		namespace, out, repo string
	)
	cmd := &cobra.Command{
		Use:   "helm RELEASE",
		Short: "Write the bundlectl.yaml and values of a live Helm release",
		Long: `Read a release from the cluster, and write the bundlectl.yaml and values.yaml that
pack to the same objects. Values that are secret are left out. Helm does not
record a chart's repository: without --repo, the release's own copy of the chart
is written too. Push the result, and take the release over with apply --adopt.`,
		Example: `  bundlectl import helm cilium -n kube-system --repo https://charts.example --out addons/cilium`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if repo != "" && !strings.Contains(repo, "://") {
				return usagef("--repo takes the repository's https:// or oci:// address")
			}
			c, err := apply.Connect(target)
			if err != nil {
				return err
			}
			release, err := c.HelmRelease(cmd.Context(), namespace, args[0])
			if err != nil {
				return err
			}
			export, err := release.Export(out, repo)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%w: choose another directory with --out", err)
			} else if err != nil {
				return err
			}
			warnAboutExport(a, export, out)
			return a.report(export, func(p *printer) {
				p.linef("wrote %s for %s %s", strings.Join(export.Files, ", "), export.Chart, export.Version)
			})
		},
	}
	addKubeconfigFlags(cmd, &target)
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "default", "the release's `namespace`")
	cmd.Flags().StringVar(&out, "out", ".", "the `directory` to write to")
	cmd.Flags().StringVar(&repo, "repo", "", "the `URL` of the chart's repository")
	return cmd
}

func warnAboutExport(a *app, export *helm.Export, dir string) {
	if len(export.LeftOut) > 0 {
		a.warn("left out as secret: " + strings.Join(export.LeftOut, ", ") +
			". Adopting keeps the keys that a Secret " +
			"has where the bundle leaves them empty or generates them; check the rest with apply --adopt --dry-run")
	}
	if export.NeedsChart {
		a.warn("the chart has subcharts, which Helm does not record: " +
			"add its repo and version to bundlectl.yaml, or run " +
			shell.Join("helm", "pull", export.Chart, "--version", export.Version, "--untar", "--untardir", dir) +
			" --repo URL")
	}
}
