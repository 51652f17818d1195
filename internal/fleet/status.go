package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Status says who runs what, and how it is doing.
type Status struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Healthy is true if every cluster is known, and all that is counted here is healthy and not yanked.
	Healthy bool `json:"healthy"`
	// TotalClusters counts the whole fleet, unknown clusters included.
	TotalClusters int `json:"totalClusters"`
	// Versions is sorted by add-on, and then newest first.
	Versions []VersionStatus `json:"versions"`
	// Clusters lists those that run the add-on, if one was asked about.
	Clusters []ClusterStatus `json:"clusters,omitempty"`
	// Unknown lists the clusters that cannot be reached, or whose metrics are stale.
	Unknown  []Cluster `json:"unknown"`
	Warnings []string  `json:"warnings"`
}

// VersionStatus counts the clusters that have one version from one channel.
type VersionStatus struct {
	Addon       string `json:"addon"`
	Version     string `json:"version"`
	Channel     string `json:"channel,omitempty"`
	Healthy     int    `json:"healthy"`
	Progressing int    `json:"progressing"`
	Failed      int    `json:"failed"`
	Unknown     int    `json:"unknown"`
	// Behind counts those to which the channel offers a newer version whose rollout is finished.
	Behind int `json:"behind"`
	// Held counts those that are pinned, or stay although the channel's pick is older.
	Held   int           `json:"held"`
	Yanked *channel.Yank `json:"yanked,omitempty"`
}

// Clusters is the number of clusters that have the version.
func (v VersionStatus) Clusters() int { return v.Healthy + v.Progressing + v.Failed + v.Unknown }

// ClusterStatus is one add-on in one cluster, beside its channel.
type ClusterStatus struct {
	Name       string `json:"name"`
	ID         string `json:"id,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	Install
	// Behind is the newer version that the channel offers.
	Behind string        `json:"behind,omitempty"`
	Yanked *channel.Yank `json:"yanked,omitempty"`
}

// NewStatus reads a fleet and compares it with its channels. If only names an
// add-on, the status is of that one, within the range, and lists its clusters.
// With nil channels nothing is marked as yanked or behind.
func NewStatus(ctx context.Context, source Source, channels Channels, only bundle.Requirement) (*Status, error) {
	summary, clusters, err := read(ctx, source, only)
	if err != nil {
		return nil, err
	}
	s := &Status{
		APIVersion: document.APIVersion, Kind: "FleetStatus", TotalClusters: summary.Clusters,
		Unknown: append([]Cluster{}, summary.Unknown...), Warnings: []string{},
	}
	o := &offers{picks: map[pickKey]string{}}
	if channels != nil {
		wanted := Followed{}
		for _, count := range summary.Counts {
			wanted.Add(count.Install)
		}
		var failures map[string]error
		o.channels, failures = wanted.Load(ctx, channels)
		for _, name := range slices.Sorted(maps.Keys(failures)) {
			s.Warnings = append(s.Warnings, failures[name].Error())
		}
	}
	s.Versions = countVersions(summary.Counts, o)
	for _, c := range clusters {
		for _, install := range c.Addons {
			s.Clusters = append(s.Clusters, ClusterStatus{
				Name: c.Name, ID: c.ID, Kubernetes: c.Kubernetes, Install: install,
				Behind: o.newer(install, c.Kubernetes), Yanked: o.yank(install),
			})
		}
	}
	s.Healthy = s.Err() == nil
	return s, nil
}

// read returns single clusters only where an add-on is asked about.
func read(ctx context.Context, source Source, only bundle.Requirement) (*Summary, []Cluster, error) {
	if only.Name == "" {
		summary, err := source.Summary(ctx)
		return summary, nil, err
	}
	inRange, err := bundle.ParseConstraint(only.Version)
	if err != nil {
		return nil, nil, err
	}
	clusters, err := source.Clusters(ctx, only.Name)
	if err != nil {
		return nil, nil, err
	}
	for i, c := range clusters {
		clusters[i].Addons = slices.DeleteFunc(slices.Clone(c.Addons), func(install Install) bool {
			return only.Version != "" && !inRange.Allows(install.Version)
		})
	}
	return Summarize(clusters), clusters, nil
}

func countVersions(counts []Count, o *offers) []VersionStatus {
	versions := []VersionStatus{}
	rows := map[[3]string]int{}
	for _, count := range counts {
		version := bundle.BaseVersion(count.Version)
		key := [3]string{count.Addon, version, count.Channel}
		if _, seen := rows[key]; !seen {
			rows[key] = len(versions)
			versions = append(versions, VersionStatus{Addon: count.Addon, Version: version, Channel: count.Channel})
		}
		v := &versions[rows[key]]
		switch count.Health {
		case Healthy:
			v.Healthy += count.Clusters
		case Progressing:
			v.Progressing += count.Clusters
		case Failed:
			v.Failed += count.Clusters
		default:
			v.Unknown += count.Clusters
		}
		if count.Held {
			v.Held += count.Clusters
		}
		if o.newer(count.Install, count.Kubernetes) != "" {
			v.Behind += count.Clusters
		}
		v.Yanked = cmp.Or(v.Yanked, o.yank(count.Install))
	}
	slices.SortFunc(versions, func(a, b VersionStatus) int {
		return cmp.Or(cmp.Compare(a.Addon, b.Addon), bundle.CompareVersions(b.Version, a.Version), cmp.Compare(a.Channel, b.Channel))
	})
	return versions
}

// Err says what keeps the fleet from being healthy, or is nil. A channel that
// could not be read counts, since it may have yanked what the fleet runs.
func (s *Status) Err() error {
	var failed, progressing, unknown, yanked int
	for _, v := range s.Versions {
		failed += v.Failed
		progressing += v.Progressing
		unknown += v.Unknown
		if v.Yanked != nil {
			yanked += v.Clusters()
		}
	}
	var problems []string
	for _, problem := range []struct {
		what  string
		count int
	}{
		{"failed installs", failed},
		{"installs in progress", progressing},
		{"installs of unknown health", unknown},
		{"installs of a yanked version", yanked},
		{"unknown clusters", len(s.Unknown)},
		{"unreadable channels", len(s.Warnings)},
	} {
		if problem.count > 0 {
			problems = append(problems, fmt.Sprintf("%s: %d", problem.what, problem.count))
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New("the fleet is not healthy (" + strings.Join(problems, ", ") + ")")
}
