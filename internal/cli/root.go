// Package cli is the bundlectl command line. Each command has a file that
// parses flags, calls one function of another package and prints the result.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/internal/flagcheck"
)

// app is what every command shares: the streams and the global flags.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// output is "text" or "json".
	output outputFormat
	network
}

// The headings under which help lists the commands.
const (
	groupPublish = "Publish"
	groupResolve = "Choose and review"
	groupCluster = "Install"
	groupCatalog = "Move and maintain catalogs"
)

var commands []func(*app) *cobra.Command

// register adds a top-level command; each command's file calls it.
func register(command func(*app) *cobra.Command) { commands = append(commands, command) }

// NewRoot returns the whole command tree.
func NewRoot(stdin io.Reader, stdout, stderr io.Writer) *cobra.Command {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, output: "text"}
	root := &cobra.Command{
		Use:   "bundlectl",
		Short: "apt for Kubernetes cluster add-ons",
		Long: `bundlectl packs Kubernetes manifests into versioned bundles, publishes them in
channels, and picks for each cluster the newest version that it can run.

A bundle is one version of one add-on. A channel, such as stable, lists bundles.
A catalog holds both: a directory, oci://HOST/PATH, s3://BUCKET or gs://BUCKET.
Each write to a channel makes a new head, which is numbered by its sequence.`,
		Example: `  bundlectl push ./metallb oci://registry.example/addons --channel stable
  bundlectl render metallb --catalog oci://registry.example/addons --kubernetes 1.31`,
		Version:       buildinfo.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,

		PersistentPreRunE: refuseEmpty,
	}
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.PersistentFlags().VarP(&a.output, "output", "o", "how to report: text or json")
	_ = root.RegisterFlagCompletionFunc("output", // the flag exists
		cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	a.addNetworkFlags(root.PersistentFlags())
	for _, title := range []string{groupPublish, groupResolve, groupCluster, groupCatalog} {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	}
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	markFailures(root)
	root.InitDefaultCompletionCmd()
	refuseUnknownCommands(root)
	return root
}

// Main runs one command line and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	root := NewRoot(stdin, stdout, stderr)
	if cmd, _, err := root.Find(args); err == nil && cmd.Runnable() {
		if err := flagcheck.Repeated(args, cmd.Flags(), cmd.InheritedFlags(), cmd.PersistentFlags()); err != nil {
			return reportError(stderr, cmd, err)
		}
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = unknownHelpTopic(cmd)
	}
	return reportError(stderr, cmd, err)
}
