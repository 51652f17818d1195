package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon/plan"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/pkg/kube"
)

func init() { register(newPlan) }

type planFlags struct {
	readFlags
	target                  clusterFlags
	file, from, to, lockDir string
	strict                  bool
	// channelGiven tells "--channel stable" from its default.
	channelGiven bool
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

An add-on without an exact version starts from the channel's pick at --from. With
none named, the plan is for what the current kubeconfig context has installed.
Where there is no way, the plan goes as far as it can and the exit status is 3.`,
		Example: `  bundlectl plan flannel@0.12.0 metallb@0.12.1 --from 1.21 --to 1.31
  bundlectl plan -f addons.yaml --from 1.24 --to 1.31 --strict --lock-dir locks
  bundlectl plan --to 1.34 --context prod-eu`,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.channelGiven = cmd.Flags().Changed("channel")
			return f.run(cmd.Context(), a, args)
		},
	}
	f.add(cmd)
	addKubeconfigFlags(cmd, &f.target.Options)
	flags := cmd.Flags()
	flags.StringVarP(&f.file, "file", "f", "", "AddonList `file` that names the add-ons, or - for standard input")
	flags.StringVar(&f.from, "from", "", "the Kubernetes `version` to start from (default: ask the current kubeconfig context)")
	flags.StringVar(&f.to, "to", "", "the Kubernetes `version` to reach")
	flags.StringVar(&f.target.id, "cluster", "", "the cluster's stable `id`, which places it in staged rollouts")
	flags.BoolVar(&f.strict, "strict", false, "trust a version only up to an upper bound that its publisher declared")
	flags.StringVar(&f.lockDir, "lock-dir", "", "write a lock for each step into this `directory`, for render --lock")
	return cmd
}

func (f *planFlags) run(ctx context.Context, a *app, args []string) (err error) {
	r := plan.Request{Cluster: f.target.id, Strict: f.strict, Implied: map[string]bool{}, Provided: map[string]string{}}
	if r.From, r.To, err = f.versions(ctx); err != nil {
		return err
	}
	addons, err := f.addons(ctx, a, args, &r)
	if err != nil {
		return err
	}
	ch, err := f.load(ctx, a, addons, &r)
	if err != nil {
		return err
	}
	p, err := plan.Make(ch, r)
	if err != nil {
		return err
	}
	if f.file != "" {
		p.Warnings = append(p.Warnings, pastTheList(f.file, r.Addons, p)...)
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

func (f *planFlags) versions(ctx context.Context) (from, to kube.Version, err error) {
	if f.to == "" {
		return from, to, usagef("pass --to, the Kubernetes version to reach")
	}
	if to, err = kube.ParseVersion(f.to); err != nil {
		return from, to, usagef("--to: %w", err)
	}
	if f.from != "" {
		if from, err = kube.ParseVersion(f.from); err != nil {
			return from, to, usagef("--from: %w", err)
		}
	} else if from, err = cluster.Version(ctx, f.target.Options); errors.Is(err, cluster.ErrNone) {
		return from, to, usagef("no Kubernetes version to start from: pass --from 1.24, or set up a kubeconfig to ask")
	} else if err != nil {
		return from, to, fmt.Errorf("%w; pass --from to do without the cluster", err)
	}
	if err := plan.Check(from, to); err != nil {
		return from, to, usageError{err}
	}
	return from, to, nil
}

func printPlan(out *printer, p *plan.Plan) {
	out.linef("Start on Kubernetes %s with:", p.From)
	for _, r := range p.Start {
		out.row("  "+r.Name, r.Version, map[bool]string{true: "(assumed: the channel's pick)"}[r.Assumed])
	}
	out.linef("")
	moves := 0
	for _, s := range p.Steps {
		if moves += len(s.Moves); len(s.Moves) == 0 {
			out.linef("%s -> %s  nothing to move", s.From, s.To)
			continue
		}
		out.linef("%s -> %s  first, while on %s:", s.From, s.To, s.From)
		several := s.Moves[len(s.Moves)-1].Round > 1
		for _, m := range s.Moves {
			what := fmt.Sprintf("upgrade %s %s -> %s", m.Name, m.From, m.To)
			if m.From == "" {
				what = "install " + m.Name + " " + m.To
			} else if m.To == "" {
				what = "remove " + m.Name + " " + m.From
			}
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
