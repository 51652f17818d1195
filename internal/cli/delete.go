package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/bundle"
)

func init() { register(newDelete) }

func newDelete(a *app) *cobra.Command {
	var (
		flags installFlags
		files []string
	)
	cmd := &cobra.Command{
		Use:     "delete ADDON... | -f FILE",
		Short:   "Remove add-ons from a cluster",
		GroupID: groupCluster,
		Long: `Delete removes what the cluster's inventory lists for each add-on, and needs no
catalog. CRDs, Namespaces and volume claims stay unless their flag is given,
which a later delete can still do. Dependencies stay too.`,
		Example: `  bundlectl delete metallb
  bundlectl delete metallb --delete-crds --delete-namespaces --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, err := addonNames(a, args, files, func(l *addon.List) []addon.Item { return l.Addons })
			if err != nil {
				return err
			}
			if len(args) == 0 && len(files) == 0 {
				return usagef("name an add-on, or pass -f with an AddonList")
			}
			c, err := apply.Connect(flags.target)
			if err != nil {
				return err
			}
			return flags.run(a, func(opts apply.Options) (*apply.Report, error) {
				return c.Delete(cmd.Context(), names, opts)
			})
		},
	}
	flags.add(cmd)
	addListFlag(cmd, &files)
	cmd.Flags().BoolVar(&flags.DryRun, "dry-run", false, "change nothing, and list what would go")
	cmd.Flags().BoolVar(&flags.Wait, "wait", false, "wait until the objects are gone")
	cmd.Flags().BoolVar(&flags.Force, "force", false,
		"delete an add-on that another requires, or that the operator manages")
	return cmd
}

// addonNames returns the arguments, or the names of those items of a list that pick returns.
func addonNames(
	a *app, args []string, files []string, pick func(*addon.List) []addon.Item,
) (names []string, err error) {
	if len(files) == 0 {
		for _, name := range args {
			if err := bundle.CheckName(name); err != nil {
				return nil, badNames(args, err)
			}
		}
		return args, nil
	}
	if len(args) > 0 {
		return nil, usagef("name add-ons or pass -f, not both")
	}
	list, err := readLists(a, files)
	if err != nil {
		return nil, err
	}
	for _, item := range pick(list) {
		names = append(names, item.Name)
	}
	return names, nil
}
