package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
)

func newChannelRollback(a *app) *cobra.Command {
	var f editFlags
	var to uint64
	cmd := &cobra.Command{
		Use:   "rollback CHANNEL --to SEQUENCE",
		Short: "Offer again what a channel offered at an earlier sequence",
		Long: `Make a new head that offers what an earlier one did. Versions added since are
yanked, so that clusters really go back; versions removed since return; and
every yank and halt stays.`,
		Example: `  bundlectl channel log stable
  bundlectl channel rollback stable --to 41 --dry-run`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if to == 0 {
				return usagef("pass --to with a sequence from \"bundlectl channel log %s\"", args[0])
			}
			return f.run(cmd.Context(), a, args, func(w *publish.Writer) (*publish.Report, error) {
				return w.Rollback(cmd.Context(), args[0], to)
			})
		},
	}
	f.add(cmd)
	cmd.Flags().Uint64Var(&to, "to", 0, "the `sequence` to go back to")
	return cmd
}
