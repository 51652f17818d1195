// Package fleet puts many clusters into one view: what they run, and how that is
// doing. It stores nothing. The facts come from a [Source], which asks the
// clusters or their Prometheus each time.
package fleet

import (
	"context"
	"time"

	"bundlectl.dev/pkg/channel"
)

// Source reads a fleet. It returns an error if it cannot tell which clusters
// there are; a single cluster that does not answer is reported as unknown.
type Source interface {
	// Clusters returns every cluster, sorted by name. If addon is not empty,
	// their Addons hold no other.
	Clusters(ctx context.Context, addon string) ([]Cluster, error)
	// Summary counts the same facts, which is much less to read.
	Summary(ctx context.Context) (*Summary, error)
}

// Channels loads a channel with the entries of these add-ons and of what they
// require, as client.Client.Channel does.
type Channels func(ctx context.Context, name string, addons ...string) (*channel.Channel, error)

// Health is how an add-on is doing in one cluster.
type Health string

// An add-on is Unknown where the latest facts are too old or cannot be read.
const (
	Healthy     Health = "Healthy"
	Progressing Health = "Progressing"
	Failed      Health = "Failed"
	Unknown     Health = "Unknown"
)

// HealthOf classifies the reason of an add-on's Healthy condition.
func HealthOf(reason string) Health {
	switch reason {
	case "Healthy":
		return Healthy
	case "Progressing", "Incomplete", "NotInstalled":
		return Progressing
	case "Failed", "Missing":
		return Failed
	}
	return Unknown
}

// Cluster is what one cluster runs.
type Cluster struct {
	// Name is for people: a kubeconfig context, a label's value, or else the ID.
	Name string `json:"name"`
	// ID places the cluster in rollouts. It is absent if it could not be read.
	ID         string `json:"id,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Unknown says why nothing current is known of the cluster. Its Addons are
	// then the last that were seen, if any, and their health is Unknown.
	Unknown string    `json:"unknown,omitempty"`
	Addons  []Install `json:"addons,omitempty"`
}

// Install is one add-on in one cluster.
type Install struct {
	Addon   string `json:"addon"`
	Version string `json:"version"`
	// Channel is absent for an add-on that came from no channel.
	Channel string `json:"channel,omitempty"`
	Health  Health `json:"health"`
	// Reason says why it is not healthy, or not as its channel offers.
	Reason string `json:"reason,omitempty"`
	// Since is when the version or the health last changed, if that is known.
	Since time.Time `json:"since,omitzero"`
	// Held marks a version that is pinned, or that stays although its channel's pick is older.
	Held bool `json:"held,omitempty"`
	// Range is the range of versions that the cluster asks for, if that is known.
	Range string `json:"range,omitempty"`
	// FailedVersion is a version that the cluster tried and did not keep.
	FailedVersion string `json:"failedVersion,omitempty"`
}

// Summary is a fleet in counts.
type Summary struct {
	// Clusters counts all clusters, the unknown ones included.
	Clusters int
	// Unknown lists the clusters of which nothing current is known, by name.
	Unknown []Cluster
	Counts  []Count
}

// Count is a number of clusters on one Kubernetes version with a like install.
// Several may describe the same.
type Count struct {
	Install
	Kubernetes string
	Clusters   int
}

// Summarize counts clusters that have been read one by one.
func Summarize(clusters []Cluster) *Summary {
	s := &Summary{Clusters: len(clusters)}
	for _, c := range clusters {
		if c.Unknown != "" {
			s.Unknown = append(s.Unknown, c)
		}
		for _, install := range c.Addons {
			s.Counts = append(s.Counts, Count{Install: install, Kubernetes: c.Kubernetes, Clusters: 1})
		}
	}
	return s
}
