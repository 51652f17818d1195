package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon/addonlist"
	"bundlectl.dev/internal/cluster/apply"
)

func init() { register(newApply) }

func newApply(a *app) *cobra.Command {
	var (
		source listFlags
		flags  installFlags
		id     string
	)
	cmd := &cobra.Command{
		Use:     "apply [ADDON[@RANGE]... | -f FILE]",
		Short:   "Install or upgrade add-ons in a cluster",
		GroupID: groupCluster,
		Long: `Apply chooses the versions that fit the cluster, applies them server-side with
their dependencies first, and deletes what an upgrade has dropped. It goes to an
older version only if that is pinned or the installed one is yanked.

An apply that was interrupted is finished by the next.`,
		Example: `  bundlectl apply metallb --catalog oci://registry.example/addons --wait
  bundlectl apply -f addons.yaml --dry-run
  bundlectl apply -f addons.yaml --adopt`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			list, err := source.list(a, args)
			if err != nil {
				return err
			}
			// An empty list is more likely a file that was cut short than a wish to remove everything.
			if flags.Prune && (source.file == "" || len(list.Addons) == 0) {
				return usagef("--prune removes every add-on that a list does not name, so it needs -f with a list that is not empty")
			}
			c, err := apply.Connect(flags.target)
			if err != nil {
				return err
			}
			opts := addonlist.Options{Installed: c, ConfigMaps: c.ConfigMap, Cluster: id}
			if opts.Kubernetes, err = c.Version(ctx); err != nil {
				return err
			}
			if id == "" {
				if opts.Cluster, err = c.ID(ctx); err != nil {
					return err
				}
			}
			selection, err := source.resolve(ctx, a, list, opts)
			if err != nil {
				return err
			}
			return flags.run(a, func(opts apply.Options) (*apply.Report, error) { return c.Apply(ctx, selection, opts) })
		},
	}
	source.add(cmd)
	flags.add(cmd)
	cmd.Flags().StringVar(&id, "cluster", "", "the cluster's `id` in staged rollouts (default: the UID of kube-system)")
	cmd.Flags().BoolVar(&flags.DryRun, "dry-run", false, "change nothing, and show the server's diff")
	cmd.Flags().BoolVar(&flags.Wait, "wait", false, "wait until the add-ons are healthy")
	cmd.Flags().BoolVar(&flags.Adopt, "adopt", false, "take over objects that kubectl or Helm installed")
	cmd.Flags().BoolVar(&flags.Recreate, "recreate", false, "delete and recreate an object when an immutable field changes")
	cmd.Flags().BoolVar(&flags.RerunJobs, "rerun-jobs", false, "run the add-ons' Jobs again")
	cmd.Flags().BoolVar(&flags.Prune, "prune", false, "delete installed add-ons that the list neither names nor requires")
	return cmd
}
