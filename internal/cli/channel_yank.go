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
	allChannels, exact bool
}

func (f *yankFlags) add(cmd *cobra.Command) {
	f.editFlags.add(cmd)
	cmd.Flags().BoolVar(&f.allChannels, "all-channels", false,
		"do so in every channel that has the version; CHANNEL may be left out")
	addExactFlag(cmd, &f.exact)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if f.allChannels {
			return takes(1, -1)(cmd, args)
		}
		return takes(2, -1)(cmd, args)
	}
}

func addExactFlag(cmd *cobra.Command, exact *bool) {
	cmd.Flags().BoolVar(exact, "exact", false, "take 1.2.3 to mean that one build, and not 1.2.3+1 too")
}

func (f *yankFlags) edit(ctx context.Context, a *app, args []string, edit channel.Edit) error {
	edit.AllBuilds = !f.exact
	var channels []string
	if !f.allChannels {
		if err := checkChannelFirst(args); err != nil {
			return err
		}
		channels, args = args[:1], args[1:]
	} else if len(args) > 1 && !strings.Contains(args[0], "@") {
		args = args[1:]
	}
	refs, err := parseRanges(args)
	if err != nil {
		return err
	}
	return f.run(ctx, a, channels, func(w *publish.Writer) (*publish.Report, error) {
		if f.allChannels {
			return w.EditEverywhere(ctx, refs, edit)
		}
		return w.Edit(ctx, channels[0], refs, edit)
	})
}

// parseRanges reads ADDON@VERSION and ADDON@RANGE arguments.
func parseRanges(args []string) ([]publish.Ref, error) {
	refs := make([]publish.Ref, len(args))
	for i, arg := range args {
		addon, versions, err := splitRef(arg)
		if err != nil {
			return nil, usageError{err}
		}
		if versions == "" {
			return nil, usagef("%s needs a version or a range, as in %[1]s@1.2.3 or %[1]s@1.2.x", addon)
		}
		refs[i] = publish.Ref{Addon: addon, Version: versions}
	}
	return refs, nil
}

func newChannelYank(a *app) *cobra.Command {
	var f yankFlags
	var reason string
	cmd := &cobra.Command{
		Use:   "yank CHANNEL ADDON@VERSION... --reason TEXT",
		Short: "Withdraw versions, so that clusters move off them",
		Long: `Withdraw versions. A yanked version is never picked, and clusters that run it go
to the next best one. It can still be fetched by its exact version, with a
warning that gives the reason. It stays yanked until "channel unyank", even if it
is removed and pushed again.

1.2.3 means all of its builds, later repacks included. 1.2.3+1, or 1.2.3 with
--exact, means one. A range means the versions in it that the channel has now.`,
		Example: `  bundlectl channel yank stable metallb@0.14.8 --reason "drops BGP sessions"
  bundlectl channel yank --all-channels "metallb@>=0.14.5 <0.14.9" --reason "drops BGP sessions"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			reason, err := checkText("--reason", reason)
			if err != nil {
				return err
			}
			if reason == "" {
				return usagef("--reason must say why: everyone who runs the version will see it")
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
		Long:    `Offer yanked versions again. Versions, builds and ranges are named as for yank.`,
		Example: `  bundlectl channel unyank stable metallb@0.14.8`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.edit(cmd.Context(), a, args, channel.Edit{Op: channel.OpUnyank})
		},
	}
	f.add(cmd)
	return cmd
}
