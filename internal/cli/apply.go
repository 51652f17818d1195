package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/cluster/apply"
)

func init() {
	register(newApply)
	addHint(choose.ErrUnverified,
		"Pass the key with --trust or BUNDLECTL_TRUST, or give up the check with --allow-unverified.")
}

func newApply(a *app) *cobra.Command {
	var (
		source          requestFlags
		flags           installFlags
		id              string
		allowUnverified bool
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
  bundlectl apply -f addons.yaml --lock addons.lock --adopt`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			req, err := source.namedRequest(a, args, addon.Install)
			if err != nil {
				return err
			}
			// An empty list is more likely a file that was cut short than a wish to remove everything.
			if flags.Prune && isEmpty(req) {
				return usagef("--prune removes every add-on that a list does not name, " +
					"so it needs -f or --lock with a file that is not empty")
			}
			flags.Wait = flags.Wait || flags.RollbackOnFailure
			req.KeepVerified = !allowUnverified
			c, err := apply.Connect(flags.target)
			if err != nil {
				return err
			}
			facts, err := c.Facts(ctx, id)
			if err != nil {
				return err
			}
			selection, err := source.run(ctx, a, choose.Objects, req, facts)
			if err != nil {
				return err
			}
			return flags.run(a, func(opts apply.Options) (*apply.Report, error) {
				return c.Apply(ctx, selection, opts)
			})
		},
	}
	source.add(cmd)
	flags.add(cmd)
	addClusterIDFlag(cmd, &id)
	cmd.Flags().BoolVar(&allowUnverified, "allow-unverified", false,
		"go on with no key where an add-on was verified with one")
	cmd.Flags().BoolVar(&flags.DryRun, "dry-run", false, "change nothing, and show the server's diff")
	cmd.Flags().BoolVar(&flags.Wait, "wait", false, "wait until the add-ons are healthy")
	cmd.Flags().BoolVar(&flags.Adopt, "adopt", false, "take over objects that kubectl or Helm installed")
	cmd.Flags().BoolVar(&flags.Recreate, "recreate", false,
		"delete and recreate an object when an immutable field changes")
	cmd.Flags().BoolVar(&flags.RerunJobs, "rerun-jobs", false,
		"run the add-ons' Jobs and upgrade hooks again, and retry a version that was rolled back")
	cmd.Flags().BoolVar(&flags.RollbackOnFailure, "rollback-on-failure", false,
		"wait, and go back to the last healthy version if an add-on fails")
	cmd.Flags().BoolVar(&flags.Prune, "prune", false,
		"delete installed add-ons that the list neither names nor requires")
	return cmd
}

// isEmpty reports whether no file of a request names an add-on.
func isEmpty(req addon.Request) bool {
	if req.List == nil {
		return len(req.Lock.Addons) == 0
	}
	return req.List.Bare() || len(req.List.Addons) == 0
}
