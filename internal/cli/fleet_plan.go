package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/fleet/upgrade"
)

type fleetPlanFlags struct {
	readFlags
	fleet fleetFlags
	goal  goalFlags
}

func newFleetPlan(a *app) *cobra.Command {
	var f fleetPlanFlags
	cmd := &cobra.Command{
		Use:   "plan --to VERSION (--contexts GLOB | --prometheus URL)",
		Short: "Say which clusters are ready for a Kubernetes upgrade",
		Long: `Run "bundlectl plan" for every cluster, and group the clusters by outcome: ready,
must move add-ons first, blocked, or unknown. Each add-on is planned in its own
channel of the catalog.

The exit status is 3 if a cluster is blocked, and else 1 if one is unknown.`,
		Example: `  bundlectl fleet plan --to 1.34 --contexts 'prod-*'
  bundlectl fleet plan --to 1.34 --prometheus https://prometheus.example -o json`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), a) },
	}
	f.addWithoutChannel(cmd)
	f.fleet.add(cmd)
	f.goal.add(cmd)
	return cmd
}

func (f *fleetPlanFlags) run(ctx context.Context, a *app) error {
	goal, err := f.goal.parse()
	if err != nil {
		return err
	}
	source, err := f.fleet.open()
	if err != nil {
		return err
	}
	address, err := f.address()
	if err != nil {
		return err
	}
	options, err := f.clientOptions(a, address)
	if err != nil {
		return err
	}
	opened, err := a.openCatalog(ctx, address, catalog.Read)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close(ctx) }() // a reader has no write that could fail
	p, err := upgrade.NewPlan(ctx, source, upgrade.Catalog{Source: opened, Options: options}, goal)
	if err != nil {
		return err
	}
	if err := a.report(p, func(out *printer) { printFleetPlan(out, p) }); err != nil {
		return err
	}
	var warnings []string
	for _, g := range p.Groups {
		warnings = append(warnings, g.Warnings...)
	}
	slices.Sort(warnings)
	a.warn(firstFew(slices.Compact(warnings))...)
	return p.Err()
}

// firstFew shortens a list that grows with the fleet.
func firstFew(items []string) []string {
	const shown = 20
	if len(items) <= shown {
		return items
	}
	return append(items[:shown:shown], fmt.Sprintf("and %d more (see -o json)", len(items)-shown))
}

var outcomeHeadings = map[upgrade.Outcome]string{
	upgrade.Upgraded: "Already upgraded",
	upgrade.Ready:    "Ready",
	upgrade.MustMove: "Must move add-ons first",
	upgrade.Blocked:  "BLOCKED",
	upgrade.Unknown:  "Unknown",
}

func printFleetPlan(out *printer, p *upgrade.Plan) {
	for _, g := range p.Groups {
		names := strings.Join(firstFew(g.Clusters), ", ")
		out.linef("%s (%s): %s", outcomeHeadings[g.Outcome], count(len(g.Clusters), "cluster"), names)
		for _, m := range g.Moves {
			out.linef("  before %s: %s", m.Before, describeMove(m.Move))
		}
		for _, b := range g.Blocked {
			out.linef("  %s -> %s blocked by %s %s", b.From, b.To, b.Name, b.Version)
			for _, reason := range b.Reasons {
				out.linef("    %s", reason)
			}
		}
		if g.Reason != "" {
			out.linef("  %s", g.Reason)
		}
		out.linef("")
	}
	out.linef("To Kubernetes %s: %d upgraded, %d ready, %d must move first, %d blocked, %d unknown.", p.To,
		p.Count(upgrade.Upgraded), p.Count(upgrade.Ready), p.Count(upgrade.MustMove),
		p.Count(upgrade.Blocked), p.Count(upgrade.Unknown))
}
