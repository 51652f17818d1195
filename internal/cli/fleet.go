package cli

import "github.com/spf13/cobra"

func init() { register(newFleet) }

func newFleet(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "fleet",
		GroupID: groupCluster,
		Short:   "See what many clusters run, and plan their upgrades",
		Long: `Read a fleet from its clusters (--contexts) or from the metrics that their
operators send (--prometheus). Nothing is stored.`,
	}
	cmd.AddCommand(newFleetStatus(a), newFleetPlan(a))
	return cmd
}
