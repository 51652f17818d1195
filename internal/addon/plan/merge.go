package plan

import (
	"maps"
	"slices"

	"bundlectl.dev/pkg/channel"
)

// Source is a channel and the add-ons that a cluster takes from it.
type Source struct {
	Channel *channel.Channel
	Addons  []string
}

// Merge returns one channel to plan in, named as the first source. An add-on
// that no source names comes from the first one whose add-ons may require it.
func Merge(sources []Source) *channel.Channel {
	if len(sources) == 1 {
		return sources[0].Channel
	}
	index := &channel.Index{NewestKubernetes: sources[0].Channel.Index.NewestKubernetes}
	for _, s := range sources {
		if s.Channel.Index.Newest().Compare(index.Newest()) < 0 {
			index.NewestKubernetes = s.Channel.Index.NewestKubernetes
		}
	}
	merged := &channel.Channel{Head: sources[0].Channel.Head, Index: index, Lists: map[string]*channel.EntryList{}}
	owners := ownersOf(sources)
	for _, name := range slices.Sorted(maps.Keys(owners)) {
		if line := owners[name].Index.Addon(name); line != nil {
			index.Addons, merged.Lists[name] = append(index.Addons, *line), owners[name].Lists[name]
		}
	}
	return merged
}

// OtherChannels returns, by add-on, the channel of those that [Merge] takes from
// one with another name than the first source's.
func OtherChannels(sources []Source) map[string]string {
	others := map[string]string{}
	for name, owner := range ownersOf(sources) {
		if owner.Head.Channel != sources[0].Channel.Head.Channel {
			others[name] = owner.Head.Channel
		}
	}
	return others
}

func ownersOf(sources []Source) map[string]*channel.Channel {
	owners := map[string]*channel.Channel{}
	for _, s := range slices.Backward(sources) {
		for _, name := range s.Channel.Index.Closure(s.Addons) {
			owners[name] = s.Channel
		}
	}
	for _, s := range sources {
		for _, name := range s.Addons {
			owners[name] = s.Channel
		}
	}
	return owners
}
