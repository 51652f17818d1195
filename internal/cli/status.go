package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
)

func init() { register(newStatus) }

func newStatus(a *app) *cobra.Command {
	var (
		target  cluster.Options
		files   []string
		wait    bool
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:     "status [ADDON... | -f FILE]",
		Short:   "Say whether a cluster's add-ons are healthy",
		GroupID: groupCluster,
		Long: `Status gives each add-on one Healthy condition, with the reason, and ends with
status 0 only if all are healthy. With no add-on named, it reports on all that
are installed. One that is named and not installed is not healthy.`,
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
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until the add-ons are healthy, or one has failed")
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "the longest `time` to wait")
	return cmd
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
		if addon.Failed != nil {
			reason += "; " + addon.Failed.String()
		}
		if addon.Held != "" {
			reason += "; " + addon.Held
		}
		p.row(addon.Name, cmp.Or(addon.Version, "-"), cmp.Or(addon.Channel, "-"), health.Status, reason)
	}
}
