package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
)

func init() { register(newStatus) }

func newStatus(a *app) *cobra.Command {
	var (
		target  cluster.Options
		files   []string
		source  requestFlags
		wait    bool
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:     "status [ADDON... | -f FILE]",
		Short:   "Say whether a cluster's add-ons are healthy",
		GroupID: groupCluster,
		Long: `Status gives each add-on one Healthy condition, with the reason, and ends with
status 0 only if all are healthy. With no add-on named, it reports on all that
are installed. One that is named and not installed is not healthy.

It asks the channel that each add-on came from whether its version is yanked.`,
		Example: `  bundlectl status
  bundlectl status -f addons.yaml --wait --timeout 10m`,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, err := addonNames(a, args, files, (*addon.List).Enabled)
			if err != nil {
				return err
			}
			c, err := apply.Connect(target)
			if err != nil {
				return err
			}
			if len(files) == 0 && len(args) == 0 {
				installed, err := c.Inventories(cmd.Context())
				if err != nil {
					return err
				}
				for _, inv := range installed {
					names = append(names, inv.Name)
				}
			}
			if !wait {
				timeout = 0
			}
			status, err := c.Status(cmd.Context(), names, timeout, func(text string) { a.notef("%s", text) })
			if err != nil {
				return err
			}
			markYanked(cmd.Context(), a, &source, status)
			if len(status.Addons) == 0 {
				a.notef("there are no add-ons to report on")
			}
			if err := a.report(status, func(p *printer) { printStatus(p, status) }); err != nil || status.Healthy {
				return err
			}
			var unhealthy []string
			for _, addon := range status.Addons {
				if !addon.Conditions[0].Healthy() {
					unhealthy = append(unhealthy, addon.Name)
				}
			}
			return fmt.Errorf("not healthy: %s", strings.Join(unhealthy, ", "))
		},
	}
	addKubeconfigFlags(cmd, &target)
	addListFlag(cmd, &files)
	source.trustFlags.add(cmd)
	cmd.Flags().StringVar(&source.catalog, "catalog", "",
		"look for yanks in the catalog at this `address` (default: the one that each add-on came from)")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until the add-ons are healthy, or one has failed")
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "the longest `time` to wait")
	return cmd
}

// markYanked fails nothing: health is reported also where the catalog is out of reach.
func markYanked(ctx context.Context, a *app, source *requestFlags, status *apply.Status) {
	var records []addon.Record
	for _, installed := range status.Addons {
		installed.Catalog = cmp.Or(source.catalog, installed.Catalog)
		records = append(records, installed.Record)
	}
	err := source.withSources(ctx, a, func(sources choose.Sources) error {
		yanks, err := choose.Yanked(ctx, records, sources)
		for i, installed := range status.Addons {
			status.Addons[i].Yanked = yanks[installed.Name]
		}
		return err
	})
	if err != nil {
		a.notef("cannot tell whether a version is yanked (--catalog gives another address): %v", err)
	}
}

func printStatus(p *printer, status *apply.Status) {
	if len(status.Addons) > 0 {
		p.row("ADD-ON", "VERSION", "CHANNEL", "HEALTHY", "REASON")
	}
	for _, addon := range status.Addons {
		health := addon.Conditions[0]
		reason := health.Message
		if !health.Healthy() {
			reason = health.Reason + ": " + reason
		}
		if addon.Yanked != nil {
			reason += "; this version is yanked: " + addon.Yanked.Reason
		}
		if addon.Failed != nil {
			reason += "; " + addon.Failed.String()
		}
		if addon.Held != "" {
			reason += "; " + addon.Held
		}
		p.row(addon.Name, cmp.Or(addon.Version, "-"), cmp.Or(addon.Channel, "-"), health.Status, reason)
	}
}
