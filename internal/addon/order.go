package addon

import (
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// InstallOrder orders the named add-ons, and those of entries that they require.
// It asks [channel.Resolve], of a channel that holds nothing else, so that add-ons
// from several sources get the order that one channel and the server would give.
func InstallOrder(named []string, entries map[string]*channel.Entry) ([]string, error) {
	only := &channel.Channel{Head: &channel.Head{}, Index: &channel.Index{}, Lists: map[string]*channel.EntryList{}}
	for name, e := range entries {
		bare := channel.Entry{Version: e.Version, Serves: e.Serves, Needs: e.Needs, OptionalAPIs: e.OptionalAPIs}
		bare.Kubernetes = kube.Any()
		for _, need := range e.Requires {
			if entries[need.Name] != nil {
				bare.Requires = append(bare.Requires, bundle.Requirement{Name: need.Name})
			}
		}
		only.Lists[name] = &channel.EntryList{Entries: []channel.Entry{bare}}
	}
	q := channel.Query{Kubernetes: kube.Minor(kube.OldestMinor)}
	for _, name := range named {
		q.Addons = append(q.Addons, bundle.Requirement{Name: name})
	}
	resolution, err := channel.Resolve(only, q)
	if err != nil {
		return nil, err
	}
	order := make([]string, len(resolution.Addons))
	for i, pick := range resolution.Addons {
		order[i] = pick.Name
	}
	return order, nil
}
