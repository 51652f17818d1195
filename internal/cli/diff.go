package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/internal/source/pack"
)

func init() { register(newDiff) }

func newDiff(a *app) *cobra.Command {
	var source sourceFlags
	var from readFlags
	var summary, exitCode bool
	cmd := &cobra.Command{
		Use:     "diff A B",
		GroupID: groupResolve,
		Short:   "Compare two versions of an add-on, for review",
		Long: `Compare two sources, packed files or versions in a catalog (ADDON@VERSION). What
a reviewer needs comes first: changes that an API server will refuse, CRD versions
removed, RBAC gained, images, the install plan and the Kubernetes range. Then come
the objects and hooks, line by line, in every variant and under every condition.
A Secret's values are hidden.`,
		Example: `  bundlectl diff metallb@0.13.12 metallb@0.16.1 --catalog oci://registry.example/addons
  bundlectl diff metallb@0.16.1 ./metallb --summary
  bundlectl diff old.yaml new.yaml -o json | jq .rbacGained`,
		Args: takes(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "-" && args[1] == "-" {
				return usagef("only one side can be standard input")
			}
			var sides [2]diff.Side
			for i, arg := range args {
				result, err := source.load(cmd.Context(), a, &from, arg)
				if err != nil {
					return err
				}
				sides[i] = sideOf(arg, result)
			}
			r, err := diff.Compare(sides[0], sides[1])
			if err != nil {
				return err
			}
			a.warn(r.Warnings...)
			if err := a.report(r, func(p *printer) { printDiff(p, r, !summary) }); err != nil {
				return err
			}
			if exitCode && !r.Same() {
				return errors.New("the two differ")
			}
			return nil
		},
	}
	source.addReading(cmd)
	from.add(cmd)
	cmd.Flags().BoolVar(&summary, "summary", false, "list the objects that differ, without their lines")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with status 1 if the two differ")
	return cmd
}

func sideOf(label string, result *pack.Result) diff.Side {
	side := diff.Side{Label: label, Bundle: result.Bundle, Kubernetes: offeredRange(result)}
	for _, variant := range result.Variants {
		side.Variants = append(side.Variants, variant.Bundle)
	}
	return side
}

func printDiff(p *printer, r *diff.Report, lines bool) {
	if r.Same() {
		p.linef("%s and %s are the same (%s).", r.From, r.To, count(r.Unchanged, "object"))
		return
	}
	p.linef("%s -> %s", r.From, r.To)
	printSection(p, "An apply will fail on these immutable fields, until the object is made anew (apply --recreate):",
		r.Immutable, diff.Refusal.String)
	printSection(p, "CRD versions removed:", r.CRDVersions, diff.LostVersion.String)
	subject := ""
	printSection(p, "RBAC gained (! marks what is sensitive):", r.Gained, func(g diff.Grant) (line string) {
		if heading := g.Subject + ", " + g.Where(); heading != subject {
			line, subject = heading+":\n  ", heading
		}
		return line + map[bool]string{true: "! ", false: "  "}[g.Sensitive] + g.What()
	})
	printSection(p, "Images:", r.Images, changeText)
	printSection(p, "Requires:", r.Requires, changeText)
	printSection(p, "Install plan:", r.Plan, changeText)
	if c := r.Kubernetes; c != nil {
		p.linef("\nKubernetes range: %s -> %s", c.From, c.To)
	}
	if c := r.UpgradeFrom; c != nil {
		p.linef("\nUpgrades from: %s -> %s", cmp.Or(c.From, "any version"), cmp.Or(c.To, "any version"))
	}

	p.linef("\nObjects: %d added, %d changed, %d removed, %d the same",
		r.Count(diff.Added), r.Count(diff.Changed), r.Count(diff.Removed), r.Unchanged)
	for _, o := range r.Objects {
		p.linef("  %-7s  %s", o.Change, o)
	}
	for _, o := range r.Objects {
		if !lines || o.Change != diff.Changed {
			continue
		}
		p.linef("\n=== %s", o)
		for _, h := range o.Hunks {
			p.linef("@@ %s", h.Path)
			for _, line := range h.Lines {
				p.linef("%s", strings.ReplaceAll(line, "\t", "    ")) // the printer would take a tab for a column
			}
		}
	}
}

func printSection[T any](p *printer, title string, items []T, text func(T) string) {
	if len(items) > 0 {
		p.linef("\n%s", title)
	}
	for _, item := range items {
		p.linef("  %s", text(item))
	}
}

func changeText(c diff.Change) string {
	switch {
	case c.From == "":
		return "+ " + c.To
	case c.To == "":
		return "- " + c.From
	}
	return "~ " + c.From + " -> " + c.To
}
