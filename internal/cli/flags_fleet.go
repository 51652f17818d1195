package cli

import (
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/internal/fleet/contexts"
	"bundlectl.dev/internal/fleet/prometheus"
)

// fleetFlags say where a fleet's state is read.
type fleetFlags struct {
	contexts   contexts.Options
	prometheus prometheus.Options
}

func (f *fleetFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.contexts.Patterns, "contexts", nil,
		"ask the kubeconfig contexts whose names match this `glob`; repeatable")
	flags.StringVar(&f.contexts.Kubeconfig, "kubeconfig", "", "kubeconfig `file` for --contexts ($KUBECONFIG)")
	flags.DurationVar(&f.contexts.Timeout, "cluster-timeout", 30*time.Second,
		"the `time` after which a context counts as unknown")
	p := &f.prometheus
	flags.StringVar(&p.URL, "prometheus", "",
		"read the operators' metrics from Prometheus, Thanos or Mimir at this `URL`")
	flags.StringVar(&p.TokenFile, "prometheus-token-file", "",
		"`file` with a bearer token for Prometheus ($BUNDLECTL_PROMETHEUS_TOKEN holds the same)")
	flags.StringVar(&p.CAFile, "prometheus-ca-file", "", "`file` of CA certificates to trust for Prometheus")
	flags.StringArrayVar(&p.Headers, "prometheus-header", nil,
		"`header` to send to Prometheus, such as \"X-Scope-OrgID: prod\"; repeatable")
	flags.StringVar(&p.ClusterLabel, "cluster-label", "",
		"the Prometheus `label` that names a cluster (default: its id)")
	flags.DurationVar(&p.StaleAfter, "stale-after", prometheus.DefaultStaleAfter,
		"the `age` from which a cluster's metrics count as unknown")
	flags.DurationVar(&p.ForgetAfter, "forget-after", prometheus.DefaultForgetAfter,
		"the `time` for which a cluster that sends no metrics stays in the fleet, as unknown")
}

func (f *fleetFlags) given() bool { return len(f.contexts.Patterns) > 0 || f.prometheus.URL != "" }

func (f *fleetFlags) open() (fleet.Source, error) {
	switch {
	case !f.given():
		return nil, usagef("say where the fleet is: pass --contexts GLOB or --prometheus URL")
	case f.prometheus.URL == "":
		return contexts.New(f.contexts)
	case len(f.contexts.Patterns) > 0:
		return nil, usagef("pass --contexts or --prometheus, not both")
	}
	return prometheus.New(f.prometheus)
}
