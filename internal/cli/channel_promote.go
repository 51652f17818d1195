package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
)

func newChannelPromote(a *app) *cobra.Command {
	var f editFlags
	var percent percentFlag
	cmd := &cobra.Command{
		Use:   "promote FROM TO ADDON[@VERSION]...",
		Short: "Copy versions, with their ranges, from one channel to another",
		Long: `Copy versions, with their ranges, from one channel to another. An add-on named
with no version stands for what FROM offers to each Kubernetes minor.

A rollout is not copied: TO offers a new version to all, unless given --percent.
A version whose rollout in FROM is unfinished must be named, and needs --percent.
A range that was set in TO with "channel add --kubernetes" is kept.`,
		Example: `  bundlectl channel promote alpha stable metallb
  bundlectl channel promote alpha stable metallb@0.14.9 --percent 10`,
		Args: takes(3, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == args[1] {
				return usagef("FROM and TO are the same channel")
			}
			refs, err := parseRefs(args[2:], false)
			if err != nil {
				return err
			}
			if _, err := percent.share(); err != nil {
				return err
			}
			var rollout *int
			if cmd.Flags().Changed("percent") {
				rollout = &percent.percent
			}
			return f.run(cmd.Context(), a, args[:2], func(w *publish.Writer) (*publish.Report, error) {
				return w.Promote(cmd.Context(), args[0], args[1], refs, rollout)
			})
		},
	}
	f.add(cmd)
	percent.add(cmd)
	return cmd
}
