package plan

import (
	"maps"
	"slices"

	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// merge returns one channel to plan in, named as the first source. An add-on
// that no source names comes from the first one whose add-ons may require it.
func merge(sources []choose.Followed) *channel.Channel {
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

// otherChannels returns, by add-on, the channel of those that [merge] takes from
// one with another name than the first source's.
func otherChannels(sources []choose.Followed) map[string]string {
	others := map[string]string{}
	for name, owner := range ownersOf(sources) {
		if owner.Head.Channel != sources[0].Channel.Head.Channel {
			others[name] = owner.Head.Channel
		}
	}
	return others
}

func ownersOf(sources []choose.Followed) map[string]*channel.Channel {
	owners := map[string]*channel.Channel{}
	for _, s := range slices.Backward(sources) {
		for _, name := range s.Channel.Index.Closure(names(s.Addons)) {
			owners[name] = s.Channel
		}
	}
	for _, s := range sources {
		for _, name := range names(s.Addons) {
			owners[name] = s.Channel
		}
	}
	return owners
}

func names(addons []bundle.Requirement) []string {
	all := make([]string, len(addons))
	for i, a := range addons {
		all[i] = a.Name
	}
	return all
}

// withRequirements returns c with further requirements on every version of some add-ons.
func withRequirements(c *channel.Channel, requires map[string][]bundle.Requirement) *channel.Channel {
	c = &channel.Channel{Head: c.Head, Index: c.Index, Lists: maps.Clone(c.Lists)}
	for name, more := range requires {
		if c.Lists[name] == nil || len(more) == 0 {
			continue
		}
		entries := slices.Clone(c.Entries(name))
		for i := range entries {
			entries[i].Requires = slices.Concat(entries[i].Requires, more)
		}
		c.Lists[name] = &channel.EntryList{Name: name, Entries: entries}
	}
	return c
}
