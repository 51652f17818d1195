package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
)

func init() { register(newPurge) }

func newPurge(a *app) *cobra.Command {
	var f editFlags
	var exact bool
	var reason string
	cmd := &cobra.Command{
		Use:   "purge ADDON@VERSION",
		Short: "Delete a version and its content for good",
		Long: `Delete a version that should never have been published, such as one that holds a
secret. It leaves every channel, its content is deleted, clusters that run it go
to the next best version, and mirrors drop it at their next run. Its number can
never be pushed again. To withdraw a version and keep it, yank it.

1.2.3 means all of its builds. 1.2.3+1, or 1.2.3 with --exact, means one.
Whoever has fetched the version still has it, so replace any secret that it held.`,
		Example: `  bundlectl purge metallb@0.14.8 --reason "held a private key" --dry-run`,
		GroupID: groupPublish,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			refs, err := parseRefs(args, true)
			if err != nil {
				return err
			}
			opts := publish.PurgeOptions{AllBuilds: !exact}
			if opts.Reason, err = checkText("--reason",
				cmp.Or(reason, f.message, "purged by its publisher")); err != nil {
				return err
			}
			return f.run(cmd.Context(), a, nil, func(w *publish.Writer) (*publish.Report, error) {
				return w.Purge(cmd.Context(), refs[0], opts)
			})
		},
	}
	f.add(cmd)
	addExactFlag(cmd, &exact)
	cmd.Flags().StringVar(&reason, "reason", "", "`text` that says why, for everyone who runs the version")
	return cmd
}
