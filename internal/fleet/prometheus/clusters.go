package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"bundlectl.dev/internal/fleet"
)

// The operator's metrics. The value of the first two is when the operator last
// checked, so the latest of several series for one thing has the highest.
const (
	clusterMetric = "bundlectl_cluster_status"
	addonMetric   = "bundlectl_addon_status"
	sinceMetric   = "bundlectl_addon_status_since_timestamp_seconds"

	idLabel         model.LabelName = "cluster_id"
	kubernetesLabel model.LabelName = "kubernetes_version"
)

// idsPerQuery bounds the size of a query that names clusters.
const idsPerQuery = 200

// roster is the fleet's clusters by id, without the add-ons of those that report.
type roster struct {
	clusters map[string]*fleet.Cluster
	// silent lists the ids of the clusters that send nothing any more.
	silent []string
}

// roster finds the clusters that report now, and those that did until lately.
// Prometheus answers the latter from its index, without reading a day of samples.
func (s *Source) roster(ctx context.Context, now time.Time) (*roster, error) {
	current, err := s.query(ctx, now, "max by (%s, %s, %s) (%s)", idLabel, kubernetesLabel, s.nameLabel, clusterMetric)
	if err != nil {
		return nil, err
	}
	r := &roster{clusters: map[string]*fleet.Cluster{}}
	slices.SortFunc(current, func(a, b *model.Sample) int { return cmp.Compare(a.Value, b.Value) })
	for _, sample := range current {
		c := s.cluster(model.LabelSet(sample.Metric))
		if s.isStale(sample, now) {
			c.Unknown = "its operator last reached it at " + timeOf(sample).Format(time.RFC3339)
		}
		r.clusters[c.ID] = c
	}
	seen, warnings, _, err := s.api.Series(ctx, []string{clusterMetric}, now.Add(-s.forgetAfter), now)
	if err := s.check(warnings, err); err != nil {
		return nil, err
	}
	for _, labels := range seen {
		if c := s.cluster(labels); r.clusters[c.ID] == nil {
			c.Unknown = "it has stopped sending metrics"
			r.clusters[c.ID] = c
			r.silent = append(r.silent, c.ID)
		}
	}
	if len(r.clusters) == 0 {
		return nil, fmt.Errorf("no cluster has sent %s to Prometheus at %s: scrape port 9780 of each bundle-operator",
			clusterMetric, s.address)
	}
	return r, nil
}

func (s *Source) cluster(labels model.LabelSet) *fleet.Cluster {
	return &fleet.Cluster{
		Name:       string(cmp.Or(labels[s.nameLabel], labels[idLabel])),
		ID:         string(labels[idLabel]),
		Kubernetes: string(labels[kubernetesLabel]),
	}
}

// addLastSeen gives the silent clusters the add-ons that they last reported.
func (s *Source) addLastSeen(ctx context.Context, now time.Time, r *roster, addon string) error {
	for ids := range slices.Chunk(r.silent, idsPerQuery) {
		patterns := make([]string, len(ids))
		for i, id := range ids {
			patterns[i] = regexp.QuoteMeta(id)
		}
		last, err := s.query(ctx, now, "topk by (%s, addon) (1, last_over_time(%s{%[1]s=~%[3]q, %s}[%s]))",
			idLabel, addonMetric, strings.Join(patterns, "|"), matchAddon(addon), model.Duration(s.forgetAfter))
		if err != nil {
			return err
		}
		for _, sample := range last {
			c := r.clusters[string(sample.Metric[idLabel])]
			c.Addons = append(c.Addons, install(sample.Metric, c.Unknown))
		}
	}
	return nil
}

func (r *roster) sorted() []fleet.Cluster {
	clusters := make([]fleet.Cluster, 0, len(r.clusters))
	for _, c := range r.clusters {
		slices.SortFunc(c.Addons, func(a, b fleet.Install) int { return cmp.Compare(a.Addon, b.Addon) })
		clusters = append(clusters, *c)
	}
	slices.SortFunc(clusters, func(a, b fleet.Cluster) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return clusters
}

func (s *Source) isStale(sample *model.Sample, now time.Time) bool {
	return now.Sub(timeOf(sample)) > s.staleAfter
}

func timeOf(sample *model.Sample) time.Time { return time.Unix(int64(sample.Value), 0).UTC() }

// matchAddon is a label matcher for one add-on, or for all if addon is empty.
func matchAddon(addon string) string {
	if addon == "" {
		return ""
	}
	return fmt.Sprintf("addon=%q", addon)
}
