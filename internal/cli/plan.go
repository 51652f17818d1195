package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/addon/plan"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/pkg/kube"
)

func init() { register(newPlan) }

type planFlags struct {
	requestFlags
	target  clusterFlags
	goal    goalFlags
	lockDir string
}

func newPlan(a *app) *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:     "plan [ADDON[@VERSION]... | -f FILE] --from VERSION --to VERSION",
		GroupID: groupResolve,
		Short:   "Work out how add-ons must move across Kubernetes upgrades",
		Long: `Go from one Kubernetes version to another, minor by minor, and say which add-ons
must move before each upgrade of the control plane, to a version that runs on both
sides of it. The plan has the fewest moves, and then the newest versions.

An add-on without an exact version starts from what the current kubeconfig context
has installed, or with --from from the channel's pick. With none named, the plan
is for all that is installed.
Where there is no way, the plan goes as far as it can and the exit status is 3.`,
		Example: `  bundlectl plan flannel@0.12.0 metallb@0.12.1 --from 1.21 --to 1.31
  bundlectl plan -f addons.yaml --from 1.24 --to 1.31 --strict --lock-dir locks
  bundlectl plan --to 1.34 --context prod-eu`,
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), a, args) },
	}
	f.addForVersions(cmd)
	f.target.addAs(cmd, "from", "the Kubernetes `version` to start from")
	flags := cmd.Flags()
	f.goal.add(cmd)
	flags.StringVar(&f.lockDir, "lock-dir", "", "write a lock for each step into this `directory`, for apply --lock")
	return cmd
}

func (f *planFlags) run(ctx context.Context, a *app, args []string) error {
	goal, err := f.goal.parse()
	if err != nil {
		return err
	}
	req, err := f.request(a, args, addon.Review)
	if err != nil {
		return err
	}
	facts, err := f.facts(ctx, a, req, goal.To)
	if err != nil {
		return err
	}
	var p *plan.Plan
	err = f.withSources(ctx, a, func(sources choose.Sources) error {
		p, err = plan.For(ctx, req, facts, goal, sources)
		return err
	})
	if errors.Is(err, plan.ErrNoAddons) && req.List == nil {
		return errors.New("bundlectl has installed nothing from a channel in this cluster: " +
			"name its add-ons as ADDON@VERSION")
	} else if err != nil {
		return err
	}
	if f.lockDir != "" {
		if err := p.WriteLocks(f.lockDir); err != nil {
			return err
		}
		a.notef("wrote the locks of %s to %s", count(len(p.Steps), "step"), f.lockDir)
	}
	if err := a.report(p, func(out *printer) { printPlan(out, p) }); err != nil {
		return err
	}
	a.warn(p.Warnings...)
	return p.Err()
}

// facts asks the cluster what is installed, also with --from, if nothing else names add-ons.
func (f *planFlags) facts(ctx context.Context, a *app, req addon.Request, to kube.Version) (addon.Cluster, error) {
	facts, err := f.target.facts(ctx, a)
	if err != nil {
		return facts, err
	}
	from := facts.Kubernetes
	if err := plan.Check(from, to); err != nil {
		return facts, usageError{err}
	}
	if req.List != nil || facts.Installed != nil {
		return facts, nil
	}
	facts, err = f.target.fromCluster(ctx, a)
	if errors.Is(err, cluster.ErrNone) {
		return facts, usagef("name the add-ons, pass -f, or set up a kubeconfig to ask what is installed")
	}
	facts.Kubernetes = from
	return facts, err
}

func printPlan(out *printer, p *plan.Plan) {
	out.linef("Start on Kubernetes %s with:", p.From)
	for _, r := range p.Start {
		out.row("  "+r.Name, r.Version, map[bool]string{true: "(assumed: the channel's pick)"}[r.Assumed])
	}
	out.linef("")
	moves := 0
	for _, s := range p.Steps {
		moves += len(s.Moves)
		if len(s.Moves) == 0 {
			out.linef("%s -> %s  nothing to move", s.From, s.To)
			continue
		}
		out.linef("%s -> %s  first, while on %s:", s.From, s.To, s.From)
		several := s.Moves[len(s.Moves)-1].Round > 1
		for _, m := range s.Moves {
			what := describeMove(m)
			if several {
				what = fmt.Sprintf("round %d: %s", m.Round, what)
			}
			if slices.Contains(s.Addons, plan.Running{Name: m.Name, Version: m.To, Open: true}) {
				what += " (no declared upper bound)"
			}
			out.linef("    %s\n      %s", what, m.Reason)
		}
	}
	for _, b := range p.Blocked {
		out.linef("%s -> %s  BLOCKED by %s %s", b.From, b.To, b.Name, b.Version)
		for _, reason := range b.Reasons {
			out.linef("      %s", reason)
		}
	}
	reached := p.From
	if len(p.Steps) > 0 {
		reached = p.Steps[len(p.Steps)-1].To
	}
	if len(p.Blocked) > 0 {
		out.linef("\nThe plan stops at %s, short of %s, after %s.", reached, p.To, count(moves, "move"))
	} else {
		out.linef("\nThe plan reaches %s with %s.", reached, count(moves, "move"))
	}
}

func describeMove(m plan.Move) string {
	switch {
	case m.From == "":
		return "install " + m.Name + " " + m.To
	case m.To == "":
		return "remove " + m.Name + " " + m.From
	}
	return fmt.Sprintf("upgrade %s %s -> %s", m.Name, m.From, m.To)
}
