package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/atomicfile"
)

func init() { register(newPull) }

func newPull(a *app) *cobra.Command {
	var f readFlags
	var out string
	cmd := &cobra.Command{
		Use:   "pull ADDON@VERSION",
		Short: "Fetch one exact version",
		Long: `Fetch one exact version, whatever its range and even if it is yanked, and print
its manifest. With --out the manifest goes to a file; if the file's name ends in
.tar it gets the whole bundle, which push and inspect take.`,
		Example: `  bundlectl pull metallb@0.14.9 > metallb.yaml
  bundlectl pull metallb@0.14.9 --out metallb-0.14.9.tar`,
		GroupID: groupResolve,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.warnNoReport("inspect")
			b, err := f.fetch(cmd.Context(), a, args[0])
			switch {
			case err != nil:
			case out == "" || out == "-":
				_, err = a.stdout.Write(b.YAML)
			case strings.HasSuffix(out, ".tar"):
				err = atomicfile.Stream(out, 0o666, b.WriteArchive)
			default:
				err = atomicfile.Write(out, b.YAML, 0o666)
			}
			return err
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&out, "out", "", "write to this `file` in place of standard output")
	return cmd
}
