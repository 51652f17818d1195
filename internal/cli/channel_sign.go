package cli

import (
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/trust"
)

func newChannelSign(a *app) *cobra.Command {
	var f editFlags
	var opts publish.SignOptions
	var validFor string
	cmd := &cobra.Command{
		Use:   "sign CHANNEL --key FILE",
		Short: "Start signing a channel, renew its expiry, or change its keys",
		Long: `Make a new head with the same entries, signed by every --key.

This is the only command that signs on top of an unsigned head. A scheduled
renewal should pass --trust, which makes it insist on a signed one.`,
		Example: `  bundlectl channel sign stable --key release.key --valid-for 30d
  bundlectl channel sign stable --key old.key --key new.key`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(f.keys) == 0 && flagOrEnv("", "KEY") == "" {
				return usagef("pass --key or set BUNDLECTL_KEY; \"bundlectl key generate\" makes a key")
			}
			if validFor == "forever" {
				opts.ValidFor = new(time.Duration)
			} else if validFor != "" {
				d, err := trust.ParseDuration(validFor)
				if err != nil || d <= 0 {
					return usagef("--valid-for takes a time such as 30d or 12h, or \"forever\", not %q", validFor)
				}
				opts.ValidFor = &d
			}
			return f.run(cmd.Context(), a, args, func(w *publish.Writer) (*publish.Report, error) {
				return w.Sign(cmd.Context(), args[0], opts)
			})
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&validFor, "valid-for", "",
		"`time` for which this head and each later one is accepted, such as 30d, or \"forever\"")
	cmd.Flags().BoolVar(&opts.DropPending, "drop-pending", false,
		"discard pending changes in a registry that cannot be verified")
	return cmd
}
