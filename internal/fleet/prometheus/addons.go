package prometheus

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/fleet"
)

// installLabels are those of addonMetric that describe an install.
const installLabels = "addon, version, channel, health, sync, range, pinned, failed_version"

const staleInstall = "its operator has not checked it lately"

// Clusters reads one series for each add-on in each cluster.
func (s *Source) Clusters(ctx context.Context, addon string) ([]fleet.Cluster, error) {
	now := time.Now()
	r, err := s.roster(ctx, now)
	if err != nil {
		return nil, err
	}
	samples, err := s.query(ctx, now, "max by (%s, %s) (%s{%s})", idLabel, installLabels, addonMetric, matchAddon(addon))
	if err != nil {
		return nil, err
	}
	since, err := s.since(ctx, now, addon)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(samples, func(a, b *model.Sample) int { return cmp.Compare(b.Value, a.Value) })
	for _, sample := range samples {
		c := r.clusters[string(sample.Metric[idLabel])]
		if c == nil || slices.ContainsFunc(c.Addons, func(i fleet.Install) bool { return i.Addon == string(sample.Metric["addon"]) }) {
			continue // a series that a later one has replaced
		}
		unknown := c.Unknown
		if unknown == "" && s.isStale(sample, now) {
			unknown = staleInstall
		}
		i := install(sample.Metric, unknown)
		i.Since = since[c.ID]
		c.Addons = append(c.Addons, i)
	}
	if err := s.addLastSeen(ctx, now, r, addon); err != nil {
		return nil, err
	}
	return r.sorted(), nil
}

// since returns by cluster id when one add-on last changed. For all add-ons
// that would double what is read, and nothing shows it.
func (s *Source) since(ctx context.Context, now time.Time, addon string) (map[string]time.Time, error) {
	if addon == "" {
		return nil, nil
	}
	samples, err := s.query(ctx, now, "max by (%s) (%s{%s})", idLabel, sinceMetric, matchAddon(addon))
	since := map[string]time.Time{}
	for _, sample := range samples {
		since[string(sample.Metric[idLabel])] = timeOf(sample)
	}
	return since, err
}

// Summary has Prometheus do the counting, in one pass over the series. It counts
// an install once, however many replicas of Prometheus hold it.
func (s *Source) Summary(ctx context.Context) (*fleet.Summary, error) {
	now := time.Now()
	var r *roster
	var counts model.Vector
	err := parallel.All(ctx, func(ctx context.Context) (err error) {
		if r, err = s.roster(ctx, now); err != nil {
			return err
		}
		return s.addLastSeen(ctx, now, r, "")
	}, func(ctx context.Context) (err error) {
		counts, err = s.query(ctx, now, `count_values by (%s, %s) ("fresh", topk by (%s, addon) (1, %s) >= bool %d)`,
			installLabels, kubernetesLabel, idLabel, addonMetric, now.Add(-s.staleAfter).Unix())
		return err
	})
	if err != nil {
		return nil, err
	}
	summary := fleet.Summarize(r.sorted())
	for _, sample := range counts {
		unknown := ""
		if sample.Metric["fresh"] != "1" {
			unknown = staleInstall
		}
		summary.Counts = append(summary.Counts, fleet.Count{
			Install:    install(sample.Metric, unknown),
			Kubernetes: string(sample.Metric[kubernetesLabel]),
			Clusters:   int(sample.Value),
		})
	}
	return summary, nil
}

// install reads the labels of addonMetric. If unknown is not empty, it says why
// their health cannot be trusted.
func install(labels model.Metric, unknown string) fleet.Install {
	health, sync := string(labels["health"]), string(labels["sync"])
	i := fleet.Install{
		Addon:         string(labels["addon"]),
		Version:       string(labels["version"]),
		Channel:       string(labels["channel"]),
		Health:        fleet.HealthOf(health),
		Held:          sync == "Held" || labels["pinned"] == "true",
		Range:         string(labels["range"]),
		FailedVersion: string(labels["failed_version"]),
	}
	if unknown != "" {
		i.Health, i.Reason = fleet.Unknown, unknown
		return i
	}
	reasons := slices.DeleteFunc([]string{health, sync}, func(reason string) bool {
		return reason == "" || reason == "Healthy" || reason == "Synced"
	})
	i.Reason = strings.Join(reasons, ", ")
	return i
}
