package routes

import (
	"context"
	"fmt"
	"slices"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// PickList is every add-on's pick for one Kubernetes version. Each is made on
// its own, so they need not suit one another.
type PickList struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Channel    string         `json:"channel"`
	Sequence   uint64         `json:"sequence"`
	Kubernetes string         `json:"kubernetes"`
	Addons     []channel.Pick `json:"addons"`
}

// Listing is every entry of a channel.
type Listing struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Channel    string `json:"channel"`
	Sequence   uint64 `json:"sequence"`
	// Entries is sorted by add-on, and then newest first.
	Entries []NamedEntry `json:"entries"`
}

// NamedEntry is an entry together with its add-on's name.
type NamedEntry struct {
	Name string `json:"name"`
	*channel.Entry
}

// List returns the entries that ch has loaded.
func List(ch *channel.Channel) Listing {
	l := Listing{document.APIVersion, "ChannelListing", ch.Head.Channel, ch.Head.Sequence, []NamedEntry{}}
	for _, name := range ch.Names() {
		entries := ch.Entries(name)
		for i := range entries {
			l.Entries = append(l.Entries, NamedEntry{name, &entries[i]})
		}
	}
	return l
}

func planEntries(ch *channel.Channel) *Doc {
	return &Doc{
		Key:     keyOf(fmt.Sprint("entries", ch.Head.Channel, ch.Head.Sequence, ch.Head.Index), nil),
		Headers: briefly(jsonType),
		render:  func(context.Context, Fetch) ([]byte, error) { return document.Marshal(List(ch)) },
	}
}

func planPicks(ch *channel.Channel, r Route) (*Doc, error) {
	return planJSON(PickList{document.APIVersion, "PickList", ch.Head.Channel, ch.Head.Sequence, r.Kubernetes.String(),
		eachPick(ch, r)})
}

func eachPick(ch *channel.Channel, r Route) []channel.Pick {
	picks := []channel.Pick{}
	for _, name := range ch.Names() {
		if resolution, err := resolveOne(ch, r, name, ""); err == nil {
			picks = append(picks, own(resolution, name))
		}
	}
	return picks
}

// PickFor returns what a cluster with no id gets when it asks for one add-on.
func PickFor(ch *channel.Channel, addon string, version kube.Version) (channel.Pick, error) {
	return PickForCluster(ch, addon, version, "")
}

// PickForCluster is [PickFor] for a cluster that takes part in rollouts.
func PickForCluster(ch *channel.Channel, addon string, version kube.Version, id string) (channel.Pick, error) {
	resolution, err := resolveOne(ch, Route{Kubernetes: version, Cluster: id}, addon, "")
	if err != nil {
		return channel.Pick{}, err
	}
	return own(resolution, addon), nil
}

func resolveOne(ch *channel.Channel, r Route, addon, versions string) (*channel.Resolution, error) {
	return channel.Resolve(ch, channel.Query{
		Addons: []bundle.Requirement{{Name: addon, Version: versions}}, Kubernetes: r.Kubernetes, Cluster: r.Cluster,
	})
}

// own returns the pick of the add-on that was asked for.
func own(r *channel.Resolution, addon string) channel.Pick {
	return r.Addons[slices.IndexFunc(r.Addons, func(p channel.Pick) bool { return p.Name == addon })]
}

// Minors returns the Kubernetes minors for which ch's ranges were worked out.
func Minors(ch *channel.Channel) []kube.Version {
	var minors []kube.Version
	for n := kube.OldestMinor; n <= min(ch.Index.Newest().Minor, maxMinor); n++ {
		minors = append(minors, kube.Minor(n))
	}
	return minors
}

// maxMinor keeps a forged index from asking for views without end.
const maxMinor = 200
