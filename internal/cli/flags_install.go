package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
)

// installFlags are the flags of a command that changes a cluster.
type installFlags struct {
	target cluster.Options
	apply.Options
}

func (f *installFlags) add(cmd *cobra.Command) {
	addKubeconfigFlags(cmd, &f.target)
	cmd.Flags().DurationVar(&f.Timeout, "timeout", 5*time.Minute, "the longest `time` that any one wait may take")
	cmd.Flags().BoolVar(&f.NoHooks, "no-hooks", false, "run no Helm hooks")
	cmd.Flags().BoolVar(&f.Allow.CRDs, "delete-crds", false,
		"delete CRDs that are no longer wanted, and every resource of their kinds")
	cmd.Flags().BoolVar(&f.Allow.Namespaces, "delete-namespaces", false,
		"delete Namespaces that no add-on wants, and all that they hold")
	cmd.Flags().BoolVar(&f.Allow.Volumes, "delete-volumes", false,
		"delete volume claims that are no longer wanted, and their data")
}

// run calls do, and prints each add-on's result as it comes, or under -o json
// the whole report at the end.
func (f *installFlags) run(a *app, do func(apply.Options) (*apply.Report, error)) error {
	if f.Timeout <= 0 {
		return usagef("--timeout must be above zero")
	}
	opts := f.Options
	opts.OptionName = func(option string) string { return "--" + option }
	opts.Progress = func(text string) { a.notef("%s", text) }
	printed := map[*apply.Result]int{}
	opts.Done = func(r *apply.Result) {
		printed[r] = len(r.Changes)
		a.warn(r.Warnings...)
		if a.output != "json" {
			_ = a.report(nil, func(p *printer) { printResult(p, r, opts.DryRun) })
		}
	}
	report, err := do(opts)
	if a.output == "json" && (err == nil || len(report.Addons) > 0) {
		return cmp.Or(err, a.report(report, nil))
	}
	for _, r := range report.Addons {
		_ = a.report(nil, func(p *printer) {
			later := r.Changes[printed[r]:]
			if r.Health != nil && r.Health.Healthy() {
				p.linef("%s is healthy", r.Name)
			} else if len(later) > 0 {
				p.linef("%s:", r.Name)
			}
			printChanges(p, later)
		})
	}
	return err
}

func printResult(p *printer, r *apply.Result, dryRun bool) {
	var outcome string
	switch {
	case r.Err != nil:
		outcome = "failed"
	case r.Version == "":
		outcome = "deleted"
	case r.Previous == "":
		outcome = "installed"
	case r.Previous != r.Version:
		outcome = "moved from " + r.Previous
	case r.Changed():
		outcome = "changed"
	default:
		outcome = "unchanged"
	}
	if dryRun {
		outcome += " (dry run)"
	}
	p.linef("%s: %s", strings.TrimSpace(r.Name+" "+cmp.Or(r.Version, r.Previous)), outcome)
	printChanges(p, r.Changes)
}

func printChanges(p *printer, changes []apply.Change) {
	relabelled := 0
	for _, change := range changes {
		if change.OnlyLabels {
			relabelled++
			continue
		}
		line := fmt.Sprintf("  %-10s  %s", change.Action, change.Ref)
		if change.Reason != "" {
			line += ": " + change.Reason
		}
		p.linef("%s", line)
		for _, drift := range change.Reverted {
			p.linef("    replaced %s, which %s had set", drift.Path, drift.Manager)
		}
		for diff := range strings.Lines(change.Diff) {
			p.linef("    %s", strings.TrimSuffix(diff, "\n"))
		}
	}
	if relabelled > 0 {
		p.linef("  %-10s  %s, with no change but to labels", apply.Adopted, count(relabelled, "object"))
	}
}
