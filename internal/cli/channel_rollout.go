package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/pkg/channel"
)

func newChannelRollout(a *app) *cobra.Command {
	var f editFlags
	var percent percentFlag
	cmd := &cobra.Command{
		Use:   "rollout CHANNEL ADDON@VERSION --percent N",
		Short: "Offer a version to a share of clusters",
		Long: `Offer a version to a stable share of cluster ids. Raising the share never takes
the version from a cluster that had it. A query with no cluster id, and every
static mirror, sees the version only at 100.

--percent 0 halts a rollout, with --message as the reason. Any higher share
resumes one that is halted.`,
		Example: `  bundlectl channel rollout stable metallb@0.14.9 --percent 50
  bundlectl channel rollout stable metallb@0.14.9 --percent 0 --message "speakers restart"`,
		Args: takes(2, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("percent") {
				return usagef("pass --percent, from 0 to 100")
			}
			if _, err := percent.share(); err != nil {
				return err
			}
			edit := channel.Edit{Op: channel.OpRollout, Percent: percent.percent}
			if percent.percent == 0 {
				edit.Reason, _ = checkText("--message", f.message) // f.edit reports one that is too long
			}
			return f.edit(cmd.Context(), a, args, edit)
		},
	}
	f.add(cmd)
	percent.add(cmd)
	cmd.Flags().Lookup("percent").DefValue = "0" // it has no default here
	return cmd
}
