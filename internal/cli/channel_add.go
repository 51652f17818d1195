package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func init() {
	addHint(kube.ErrNeedsGate, "If your clusters have the gate on, push to no channel and run "+
		`"bundlectl channel add --feature-gates". If the add-on works without the field, list it in optionalFields.`)
}

func newChannelAdd(a *app) *cobra.Command {
	var f editFlags
	var percent percentFlag
	var declared string
	var gates []string
	cmd := &cobra.Command{
		Use:   "add CHANNEL ADDON@VERSION...",
		Short: "Add pushed versions to a channel, or change their range",
		Long: `Add versions that the catalog holds to a channel, which is created if need be.

With --kubernetes, the range replaces the one that the bundle declares, in this
channel alone. That certifies a new minor, or withdraws from one, with no new
release. The APIs that the manifest uses still narrow it.

With --feature-gates, the version is offered wherever those gates exist, and not
only where they are on by default. Use it if the channel's clusters have them on.`,
		Example: `  bundlectl channel add stable metallb@0.14.9
  bundlectl channel add stable metallb@0.14.9 --kubernetes ">=1.27 <=1.34"
  bundlectl channel add stable app@2.0.0 --feature-gates UserNamespacesSupport`,
		Args: takes(2, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			refs, err := refsAfterChannel(args)
			if err != nil {
				return err
			}
			var opts publish.AddOptions
			if opts.Rollout, err = percent.share(); err != nil {
				return err
			}
			if cmd.Flags().Changed("kubernetes") {
				if _, err := kube.ParseRange(declared); err != nil {
					return usagef("--kubernetes: %w", err)
				}
				opts.Kubernetes = &declared
			}
			if cmd.Flags().Changed("feature-gates") {
				names, err := kube.ParseFeatureGates(slices.DeleteFunc(gates, func(g string) bool {
					return g == "none"
				}))
				if err != nil {
					return usagef("--feature-gates: %w", err)
				}
				opts.FeatureGates = &names
			}
			return f.run(cmd.Context(), a, args[:1], func(w *publish.Writer) (*publish.Report, error) {
				return w.Add(cmd.Context(), args[0], refs, opts)
			})
		},
	}
	f.add(cmd)
	percent.add(cmd)
	cmd.Flags().StringVar(&declared, "kubernetes", "", "`range` to use in place of the declared one")
	cmd.Flags().StringSliceVar(&gates, "feature-gates", nil, "`gates` that the channel's clusters have on, or none")
	return cmd
}

func newChannelRemove(a *app) *cobra.Command {
	var f editFlags
	cmd := &cobra.Command{
		Use:   "remove CHANNEL ADDON@VERSION...",
		Short: "Take versions out of a channel",
		Long: `Take versions out of a channel. The bundles stay in the catalog, and clusters
that run them keep them. To move clusters off a version, yank it. A yanked
version that is removed and then pushed again is still yanked.`,
		Example: `  bundlectl channel remove stable metallb@0.12.1 --dry-run`,
		Args:    takes(2, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.edit(cmd.Context(), a, args, channel.Edit{Op: channel.OpRemove})
		},
	}
	f.add(cmd)
	return cmd
}
