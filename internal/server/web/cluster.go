package web

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// cluster is the one that a visitor asks about. Either field may be unset.
type cluster struct {
	Kubernetes kube.Version
	ID         string
}

func clusterOf(r *http.Request) (c cluster, err error) {
	c.ID = strings.TrimSpace(r.FormValue("cluster"))
	if len(c.ID) > routes.MaxClusterID {
		return c, badRequest("A cluster's id has at most %d bytes.", routes.MaxClusterID)
	}
	if text := strings.TrimSpace(r.FormValue("kubernetes")); text != "" {
		if c.Kubernetes, err = kube.ParseVersion(text); err != nil {
			return c, badRequest("%v", err)
		}
	}
	return c, nil
}

// on returns the same cluster on another Kubernetes version.
func (c cluster) on(version kube.Version) cluster { return cluster{version, c.ID} }

// Version is the Kubernetes version as a form has it.
func (c cluster) Version() string {
	if c.Kubernetes.IsZero() {
		return ""
	}
	return c.Kubernetes.String()
}

// link adds the cluster to an address, after other names and values.
func (c cluster) link(address string, pairs ...string) string {
	return withQuery(address, append(pairs, "kubernetes", c.Version(), "cluster", c.ID)...)
}

// resolve takes an empty version for the channel's pick.
func (c cluster) resolve(ch *channel.Channel, addon, version string) (*channel.Resolution, error) {
	return channel.Resolve(ch, channel.Query{
		Addons: []bundle.Requirement{{Name: addon, Version: version}}, Kubernetes: c.Kubernetes, Cluster: c.ID,
	})
}

// pick returns the version that the cluster gets, or nil.
func (c cluster) pick(ch *channel.Channel, addon string) *channel.Entry {
	pick, err := routes.PickForCluster(ch, addon, c.Kubernetes, c.ID)
	if err != nil {
		return nil
	}
	return ch.Entry(addon, pick.Version)
}

// afterRollouts returns the channel as it will be once every rollout has finished.
// That is ch itself if it has none.
func afterRollouts(ch *channel.Channel) *channel.Channel {
	after := ch
	for name, list := range ch.Lists {
		if !slices.ContainsFunc(list.Entries, func(e channel.Entry) bool { return e.Rollout != nil }) {
			continue
		}
		if after == ch {
			after = &channel.Channel{Head: ch.Head, Index: ch.Index, Lists: maps.Clone(ch.Lists)}
		}
		finished := *list
		finished.Entries = slices.Clone(list.Entries)
		for i := range finished.Entries {
			finished.Entries[i].Rollout, finished.Entries[i].Halt = nil, nil
		}
		after.Lists[name] = &finished
	}
	return after
}

// newestFirst returns the minors that a form suggests.
func newestFirst(ch *channel.Channel) []kube.Version {
	minors := routes.Minors(ch)
	slices.Reverse(minors)
	return minors
}
