package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
)

func newChannelRefresh(a *app) *cobra.Command {
	var f editFlags
	cmd := &cobra.Command{
		Use:   "refresh CHANNEL",
		Short: "Recompute every Kubernetes range with this release's API table",
		Long: `Recompute every Kubernetes range in a channel. Run it after upgrading
bundlectl, whose newer table knows which APIs newer minors have dropped.`,
		Example: `  bundlectl channel refresh stable --dry-run`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), a, args, func(w *publish.Writer) (*publish.Report, error) {
				return w.Refresh(cmd.Context(), args[0])
			})
		},
	}
	f.add(cmd)
	return cmd
}
