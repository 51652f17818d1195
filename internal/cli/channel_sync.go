package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/fleet/channelsync"
)

func newChannelSync(a *app) *cobra.Command {
	var f editFlags
	var fleet fleetFlags
	var file string
	cmd := &cobra.Command{
		Use:   "sync -f FILE [--contexts GLOB | --prometheus URL]",
		Short: "Take a channel one step toward its ChannelSpec file",
		Long: `Take a channel one step toward its ChannelSpec file: yank what the file withdraws,
take the versions that have soaked in another channel, and raise each rollout
whose clusters are healthy. Run it from a pipeline or a CronJob, as often as you
like. With no fleet to ask, rollouts go by time alone.

A version that fails on too many clusters is halted or yanked, and the exit status
is then 1. "channel rollout" resumes a halted one. The report is Markdown, for a
pull request.`,
		Example: `  bundlectl channel sync -f stable.yaml --dry-run
  bundlectl channel sync -f stable.yaml --prometheus https://prometheus.example --key release.key`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if file == "" {
				return usagef("pass -f with a ChannelSpec file")
			}
			spec, err := channelsync.Load(file)
			if err != nil {
				return err
			}
			address, err := f.address()
			if err != nil {
				return err
			}
			var opts channelsync.Options
			if fleet.given() {
				if opts.Fleet, err = fleet.open(); err != nil {
					return err
				}
			}
			var report *channelsync.Report
			err = f.write(ctx, a, address, func(w *publish.Writer) (err error) {
				report, err = channelsync.Run(ctx, w, spec, opts)
				return err
			})
			if err != nil {
				return err
			}
			return printSync(a, report)
		},
	}
	f.add(cmd)
	fleet.add(cmd)
	cmd.Flags().StringVarP(&file, "file", "f", "", "the ChannelSpec `file`")
	return cmd
}

func printSync(a *app, report *channelsync.Report) error {
	a.warn(report.Warnings...)
	if err := a.report(report, func(p *printer) { p.linef("%s", strings.TrimSpace(report.Markdown())) }); err != nil {
		return err
	}
	if failed := report.Failed(); len(failed) > 0 {
		return fmt.Errorf("%s failed on more clusters than maxFailed allows", strings.Join(failed, ", "))
	}
	return nil
}
