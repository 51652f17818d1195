package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/publish"
)

func newChannelRecover(a *app) *cobra.Command {
	var f editFlags
	var copies []string
	var opts publish.RecoverOptions
	cmd := &cobra.Command{
		Use:   "recover CHANNEL --from COPY",
		Short: "Bring readers back after the catalog was restored from a backup",
		Long: `A catalog that is restored from a backup lacks the latest changes, yanks among
them, so readers, mirrors and servers that saw those changes refuse it.

Name a mirror or a running server that saw them as --from. Recover takes the lost
yanks, purges, rollouts and versions from there, and writes a head that readers
accept again. What either side has yanked stays yanked.

If no copy survives, first yank again what was yanked since the backup. Then pass
--sequence with the highest sequence that the readers' errors name.`,
		Example: `  bundlectl channel recover stable --from https://addons.example --key release.key --dry-run`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if len(copies) == 0 && opts.Sequence == 0 {
				return usagef("pass --from with a mirror or server that saw the lost changes. " +
					"If there is none, repeat the lost yanks with --force, and then pass --sequence")
			}
			for _, address := range copies {
				s, err := a.openCatalog(ctx, address, catalog.Read)
				if err != nil {
					return err
				}
				defer func() { _ = s.Close(ctx) }() // it was only read
				opts.Copies = append(opts.Copies, s)
			}
			return f.run(ctx, a, args, func(w *publish.Writer) (*publish.Report, error) {
				return w.Recover(ctx, args[0], opts)
			})
		},
	}
	f.add(cmd)
	cmd.Flags().StringArrayVar(&copies, "from", nil,
		"`address` of a mirror or server that has the lost changes; repeatable")
	cmd.Flags().Uint64Var(&opts.Sequence, "sequence", 0,
		"the highest `sequence` that a reader has seen, where no copy has it")
	return cmd
}
