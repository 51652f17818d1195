package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/channel"
)

// yankFlags are shared by yank and unyank.
type yankFlags struct {
	editFlags
	allChannels bool
}

func (f *yankFlags) add(cmd *cobra.Command) {
	f.editFlags.add(cmd)
	cmd.Flags().BoolVar(&f.allChannels, "all-channels", false, "do so in every channel that has the version; CHANNEL may be left out")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if f.allChannels {
			return takes(1, -1)(cmd, args)
		}
		return takes(2, -1)(cmd, args)
	}
}

func (f *yankFlags) edit(ctx context.Context, a *app, args []string, edit channel.Edit) error {
	if !f.allChannels {
		return f.editFlags.edit(ctx, a, args, edit)
	}
	if len(args) > 1 && !strings.Contains(args[0], "@") {
		args = args[1:]
	}
	refs, err := parseRefs(args, true)
	if err != nil {
		return err
	}
	return f.run(ctx, a, nil, func(w *publish.Writer) (*publish.Report, error) { return w.EditEverywhere(ctx, refs, edit) })
}

func newChannelYank(a *app) *cobra.Command {
	var f yankFlags
	var reason string
	cmd := &cobra.Command{
		Use:   "yank CHANNEL ADDON@VERSION... --reason TEXT",
		Short: "Withdraw versions, so that clusters move off them",
		Long: `Withdraw versions. A yanked version is never picked, and clusters that run it go
to the next best one. It can still be fetched by its exact version, with a
warning that gives the reason.`,
		Example: `  bundlectl channel yank stable metallb@0.14.8 --reason "drops BGP sessions"
  bundlectl channel yank --all-channels metallb@0.14.8 --reason "drops BGP sessions"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			reason = strings.Join(strings.Fields(reason), " ")
			if reason == "" || len(reason) > publish.MaxReasonBytes {
				return usagef("--reason must say why, in at most %d bytes: everyone who runs the version will see it", publish.MaxReasonBytes)
			}
			return f.edit(cmd.Context(), a, args, channel.Edit{Op: channel.OpYank, Reason: reason})
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&reason, "reason", "", "`text` that says why")
	return cmd
}

func newChannelUnyank(a *app) *cobra.Command {
	var f yankFlags
	cmd := &cobra.Command{
		Use:     "unyank CHANNEL ADDON@VERSION...",
		Short:   "Offer yanked versions again",
		Example: `  bundlectl channel unyank stable metallb@0.14.8`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.edit(cmd.Context(), a, args, channel.Edit{Op: channel.OpUnyank})
		},
	}
	f.add(cmd)
	return cmd
}
