package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon/plan"
	"bundlectl.dev/pkg/kube"
)

// goalFlags say where a plan is to go.
type goalFlags struct {
	to     string
	strict bool
}

func (f *goalFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.to, "to", "", "the Kubernetes `version` to reach")
	cmd.Flags().BoolVar(&f.strict, "strict", false,
		"trust a version only up to an upper bound that its publisher declared")
}

func (f *goalFlags) parse() (plan.Goal, error) {
	if f.to == "" {
		return plan.Goal{}, usagef("pass --to, the Kubernetes version to reach")
	}
	to, err := kube.ParseVersion(f.to)
	if err != nil {
		return plan.Goal{}, usagef("--to: %w", err)
	}
	return plan.Goal{To: to, Strict: f.strict}, nil
}
