package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"bundlectl.dev/internal/base/document"
)

// takes checks that there are from least to most arguments (most < 0: no
// limit), and shows the command's form if not.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		form := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			return fmt.Errorf("too few arguments for: %s", form)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("too many arguments for: %s", form)
		}
		return nil
	}
}

// refuseEmpty keeps an unset shell variable from passing for a flag that was left
// out, which could turn a check off, widen a selection or pick another cluster.
func refuseEmpty(cmd *cobra.Command, args []string) (err error) {
	if cmd.DisableFlagParsing { // shell completion, which asks about an empty word
		return nil
	}
	blank := func(value string) bool { return strings.TrimSpace(value) == "" }
	if slices.ContainsFunc(args, blank) {
		return errors.New("an argument is empty: fill it in, or leave it out")
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if len(values) == 0 || slices.ContainsFunc(values, blank) {
			err = fmt.Errorf("--%s is empty: fill it in, or leave it out", f.Name)
		}
	})
	return err
}

// isGroup reports whether a command only holds others, and takes no arguments of its own.
func isGroup(cmd *cobra.Command) bool { return cmd.HasSubCommands() && cmd.Use == cmd.Name() }

// refuseUnknownCommands makes a misspelt subcommand an error at every level.
// Below the top, cobra would answer one with help and status 0.
func refuseUnknownCommands(cmd *cobra.Command) {
	if !isGroup(cmd) {
		return
	}
	// The flags of a misspelt command are unknown too, and are not the mistake.
	cmd.SetFlagErrorFunc(func(failed *cobra.Command, err error) error {
		if isGroup(failed) && failed.Flags().NArg() > 0 {
			return unknownCommand(failed, failed.Flags().Arg(0))
		}
		return explainFlagError(failed, err)
	})
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return unknownCommand(cmd, args[0])
	}
	for _, sub := range cmd.Commands() {
		refuseUnknownCommands(sub)
	}
}

// unknownHelpTopic catches "psuh --help" and "help psuh", for which cobra has
// just printed the help of the nearest group.
func unknownHelpTopic(cmd *cobra.Command) error {
	rest := cmd.Flags().Args()
	if cmd.Name() == "help" {
		cmd, rest, _ = cmd.Root().Find(rest) // it fails only where Args is unset
	}
	if isGroup(cmd) && len(rest) > 0 {
		return unknownCommand(cmd, rest[0])
	}
	return nil
}

// otherNames lists what package managers and Helm call a command.
var otherNames = map[string][]string{
	"apply": {"install", "upgrade"}, "delete": {"uninstall"}, "render": {"template"},
	"push": {"publish"}, "pack": {"package", "build"}, "show": {"search"}, "list": {"ls"}, "log": {"history"},
}

// unknownCommand suggests a command below parent: one of that name in a group,
// one that other tools call so, or one that is spelt nearly so.
func unknownCommand(parent *cobra.Command, typed string) error {
	meanings := map[string]string{}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			visit(sub)
			if !sub.IsAvailableCommand() {
				continue
			}
			for _, name := range append([]string{sub.Name()}, otherNames[sub.Name()]...) {
				meanings[name] = strings.TrimPrefix(sub.CommandPath(), parent.CommandPath()+" ")
			}
		}
	}
	visit(parent)
	near := document.Nearest(typed, slices.Sorted(maps.Keys(meanings)))
	if meant := cmp.Or(meanings[typed], meanings[near]); meant != "" {
		return fmt.Errorf("unknown command %q; did you mean %q?", typed, meant)
	}
	return fmt.Errorf("unknown command %q", typed)
}

// otherFlags maps what other tools call a flag to what it is called here.
var otherFlags = map[string]string{
	"k8s": "kubernetes", "kube-version": "kubernetes", "kubernetes-version": "kubernetes",
	"kube-context": "context", "key": "trust", "repo": "catalog", "registry": "catalog", "filename": "file",
}

// explainFlagError adds the flag that was probably meant, and says in plain
// words what a numeric flag takes.
func explainFlagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok && errors.As(err, new(*strconv.NumError)) {
		want := "a whole number"
		if bad.GetFlag().Value.Type() == "bool" {
			want = "true or false"
		}
		return fmt.Errorf("--%s takes %s, not %q", bad.GetFlag().Name, want, bad.GetValue())
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	typed := unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" { // as in -channel
		typed, _, _ = strings.Cut(letters, "=")
	}
	near := otherFlags[typed]
	if cmd.Flags().Lookup(near) == nil && len(typed) > 2 {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		near = document.Nearest(typed, names)
	}
	if near == "" {
		return err
	}
	return fmt.Errorf("%w; did you mean --%s?", err, near)
}
