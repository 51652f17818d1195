package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/channel"
)

func init() { register(newChannel) }

func newChannel(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "channel",
		Short:   "See and change what a channel offers",
		GroupID: groupPublish,
	}
	cmd.AddCommand(
		newChannelList(a), newChannelShow(a), newChannelLog(a),
		newChannelAdd(a), newChannelRemove(a), newChannelPromote(a),
		newChannelYank(a), newChannelUnyank(a), newChannelRollout(a),
		newChannelRollback(a), newChannelRefresh(a), newChannelSign(a),
		newChannelRecover(a), newChannelSync(a),
	)
	return cmd
}

// editFlags are the flags of a command that edits a channel in --catalog.
type editFlags struct {
	catalogFlag
	writeFlags
}

func (f *editFlags) add(cmd *cobra.Command) {
	f.catalogFlag.add(cmd)
	f.writeFlags.add(cmd)
}

// run checks the names of the channels, runs do, and prints its report.
func (f *editFlags) run(
	ctx context.Context, a *app, channels []string, do func(*publish.Writer) (*publish.Report, error),
) error {
	if err := checkChannels(channels); err != nil {
		return err
	}
	address, err := f.address()
	if err != nil {
		return err
	}
	return f.publish(ctx, a, address, do)
}

// edit makes one edit to each version in args, which are C ADDON@VERSION...
func (f *editFlags) edit(ctx context.Context, a *app, args []string, edit channel.Edit) error {
	refs, err := refsAfterChannel(args)
	if err != nil {
		return err
	}
	return f.run(ctx, a, args[:1], func(w *publish.Writer) (*publish.Report, error) {
		return w.Edit(ctx, args[0], refs, edit)
	})
}

func checkChannels(names []string) error {
	var errs []error
	for _, name := range names {
		errs = append(errs, channel.CheckName(name))
	}
	if err := errors.Join(errs...); err != nil {
		return usageError{err}
	}
	return nil
}

// refsAfterChannel reads the versions of CHANNEL ADDON@VERSION...
func refsAfterChannel(args []string) ([]publish.Ref, error) {
	if err := checkChannelFirst(args); err != nil {
		return nil, err
	}
	return parseRefs(args[1:], true)
}

func checkChannelFirst(args []string) error {
	if strings.Contains(args[0], "@") {
		return usagef("the channel comes first, as in: %s %s", channel.Default, args[0])
	}
	return nil
}

// parseRefs reads ADDON@VERSION arguments, and bare ADDON too unless exact.
func parseRefs(args []string, exact bool) ([]publish.Ref, error) {
	refs := make([]publish.Ref, len(args))
	for i, arg := range args {
		var err error
		if exact || strings.Contains(arg, "@") {
			refs[i].Addon, refs[i].Version, err = exactRef(arg)
		} else if refs[i].Addon, _, err = splitRef(arg); err != nil {
			err = usageError{err}
		}
		if err != nil {
			return nil, err
		}
	}
	return refs, nil
}
