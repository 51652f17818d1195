package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// Followed holds the add-ons that a fleet takes from each channel.
type Followed map[string]map[string]bool

// Add notes the channel of an install, if it has one.
func (f Followed) Add(install Install) {
	if install.Channel == "" {
		return
	}
	if f[install.Channel] == nil {
		f[install.Channel] = map[string]bool{}
	}
	f[install.Channel][install.Addon] = true
}

// Load reads each channel once. One that cannot be read is left out, with its
// error, since a single cluster's stray channel must not hide the rest.
func (f Followed) Load(ctx context.Context, read Channels) (map[string]*channel.Channel, map[string]error) {
	channels, failures := map[string]*channel.Channel{}, map[string]error{}
	for name, addons := range f {
		ch, err := read(ctx, name, slices.Sorted(maps.Keys(addons))...)
		if err != nil {
			failures[name] = fmt.Errorf("read channel %s: %w", name, err)
			continue
		}
		channels[name] = ch
	}
	return channels, failures
}

// offers compares installs with their channels.
type offers struct {
	channels map[string]*channel.Channel
	picks    map[pickKey]string
}

type pickKey struct{ channel, addon, kubernetes string }

// yank returns why an installed version is yanked, or nil.
func (o *offers) yank(install Install) *channel.Yank {
	if ch := o.channels[install.Channel]; ch != nil {
		return ch.YankOf(install.Addon, install.Version)
	}
	return nil
}

// newer returns the newer version that the channel offers every cluster on this
// Kubernetes version, or "". A cluster that waits for a rollout is not behind.
func (o *offers) newer(install Install, kubernetes string) string {
	key := pickKey{install.Channel, install.Addon, kubernetes}
	pick, known := o.picks[key]
	if !known {
		pick = o.pick(key)
		o.picks[key] = pick
	}
	if pick == "" || install.Version == "" || bundle.CompareVersions(pick, bundle.BaseVersion(install.Version)) <= 0 {
		return ""
	}
	return pick
}

func (o *offers) pick(key pickKey) string {
	ch := o.channels[key.channel]
	version, err := kube.ParseVersion(key.kubernetes)
	if ch == nil || err != nil {
		return ""
	}
	answer, err := channel.Resolve(ch, channel.Query{Addons: []bundle.Requirement{{Name: key.addon}}, Kubernetes: version})
	if err != nil {
		return "" // the channel has nothing to be behind of
	}
	i := slices.IndexFunc(answer.Addons, func(p channel.Pick) bool { return p.Name == key.addon })
	return bundle.BaseVersion(answer.Addons[i].Version)
}
