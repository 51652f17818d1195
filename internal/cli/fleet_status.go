package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/pkg/bundle"
)

type fleetStatusFlags struct {
	readFlags
	fleet fleetFlags
}

func newFleetStatus(a *app) *cobra.Command {
	var f fleetStatusFlags
	cmd := &cobra.Command{
		Use:   "status [ADDON[@RANGE]] (--contexts GLOB | --prometheus URL)",
		Short: "Say which clusters run which versions, and how they are doing",
		Long: `Count the healthy, progressing and failed clusters on each version of each add-on.
With an add-on, list its clusters and their reasons too. With a catalog, mark the
versions that are yanked or behind their channel.

A cluster that cannot be reached, or whose metrics are stale, is unknown. The exit
status is 0 only if no cluster is unknown, and all that is listed is healthy and
not yanked.`,
		Example: `  bundlectl fleet status --contexts 'prod-*'
  bundlectl fleet status 'cilium@<1.19.6' --prometheus https://prometheus.example --cluster-label cluster`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), a, args) },
	}
	f.addWithoutChannel(cmd)
	f.fleet.add(cmd)
	return cmd
}

func (f *fleetStatusFlags) run(ctx context.Context, a *app, args []string) error {
	var only bundle.Requirement
	if len(args) > 0 {
		name, version, err := splitRef(args[0])
		if err != nil {
			return usageError{err}
		}
		only = bundle.Requirement{Name: name, Version: version}
	}
	source, err := f.fleet.open()
	if err != nil {
		return err
	}
	var channels fleet.Channels
	if _, err := f.address(); err != nil {
		a.notef("pass --catalog to see which versions are yanked or behind their channel")
	} else {
		r, err := f.open(ctx, a)
		if err != nil {
			return err
		}
		defer r.close(ctx)
		channels = r.Channel
	}
	status, err := fleet.NewStatus(ctx, source, channels, only)
	if err != nil {
		return err
	}
	if err := a.report(status, func(p *printer) { printFleetStatus(p, status, strings.Join(args, "")) }); err != nil {
		return err
	}
	a.warn(status.Warnings...)
	return status.Err()
}

func printFleetStatus(p *printer, s *fleet.Status, asked string) {
	p.linef("%s, %d unknown\n", count(s.TotalClusters, "cluster"), len(s.Unknown))
	if len(s.Versions) == 0 {
		p.linef("No cluster is known to run %s.", cmp.Or(asked, "an add-on"))
	} else {
		p.row("ADD-ON", "VERSION", "CHANNEL", "HEALTHY", "PROGRESSING", "FAILED", "UNKNOWN", "NOTES")
	}
	for _, v := range s.Versions {
		p.row(v.Addon, cmp.Or(v.Version, "-"), cmp.Or(v.Channel, "-"), strconv.Itoa(v.Healthy),
			strconv.Itoa(v.Progressing), strconv.Itoa(v.Failed), strconv.Itoa(v.Unknown), versionNotes(v))
	}
	if len(s.Clusters) > 0 {
		p.linef("")
		p.row("CLUSTER", "KUBERNETES", "VERSION", "HEALTH", "SINCE", "NOTES")
	}
	for _, c := range s.Clusters {
		since := "-"
		if !c.Since.IsZero() {
			since = c.Since.Format(time.RFC3339)
		}
		p.row(c.Name, c.Kubernetes, cmp.Or(c.Version, "-"), string(c.Health), since, clusterNotes(c))
	}
	if len(s.Unknown) > 0 {
		p.linef("")
		p.row("UNKNOWN CLUSTER", "REASON")
	}
	for _, c := range s.Unknown {
		p.row(c.Name, c.Unknown)
	}
}

func versionNotes(v fleet.VersionStatus) string {
	var notes []string
	if v.Yanked != nil {
		notes = append(notes, "yanked: "+v.Yanked.Reason)
	}
	if v.Behind > 0 {
		notes = append(notes, fmt.Sprintf("%d behind", v.Behind))
	}
	if v.Held > 0 {
		notes = append(notes, fmt.Sprintf("%d held", v.Held))
	}
	return strings.Join(notes, "; ")
}

func clusterNotes(c fleet.ClusterStatus) string {
	var notes []string
	if c.Reason != "" {
		notes = append(notes, c.Reason)
	}
	if c.FailedVersion != "" {
		notes = append(notes, c.FailedVersion+" failed here")
	}
	if c.Yanked != nil {
		notes = append(notes, "yanked")
	}
	if c.Behind != "" {
		notes = append(notes, "behind "+c.Behind)
	}
	if c.Held {
		notes = append(notes, "held")
	}
	return strings.Join(notes, "; ")
}
