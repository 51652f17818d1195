package plan

import (
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// joinVariants returns c with one entry for each version, which runs wherever one of
// its variants is offered. An apply moves between variants by itself, so a plan need not.
func joinVariants(c *channel.Channel, cluster string) *channel.Channel {
	joined := &channel.Channel{Head: c.Head, Index: c.Index, Lists: map[string]*channel.EntryList{}}
	for name, list := range c.Lists {
		joined.Lists[name] = &channel.EntryList{Name: name}
		for rest := list.Entries; len(rest) > 0; {
			version, n := bundle.BaseVersion(rest[0].Version), 1
			for n < len(rest) && bundle.BaseVersion(rest[n].Version) == version {
				n++
			}
			variants := usable(rest[:n], name, cluster)
			e := variants[0]
			e.Version, e.Variant, e.Runs = version, "", nil
			for _, other := range variants[1:] {
				e.Kubernetes = e.Kubernetes.Union(other.Kubernetes)
			}
			joined.Lists[name].Entries, rest = append(joined.Lists[name].Entries, e), rest[n:]
		}
	}
	return joined
}

// usable leaves out the variants that are withheld from a cluster, unless all are.
func usable(variants []channel.Entry, addon, cluster string) []channel.Entry {
	withheld := func(e channel.Entry) bool { return !e.Eligible(addon, cluster) }
	if offered := slices.DeleteFunc(slices.Clone(variants), withheld); len(offered) > 0 {
		return offered
	}
	return variants
}

// pick returns the bundle of a version to run while the cluster goes from one
// release to another: the variant that is offered on the first if it runs on both,
// or else one that does.
func (m *model) pick(name string, e *channel.Entry, from, to kube.Version) channel.Pick {
	variants := usable(m.published.Variants(name, e.Version), name, m.Cluster)
	runs := func(e channel.Entry) bool { return e.RunsOn().Contains(from) && e.RunsOn().Contains(to) }
	offered := slices.IndexFunc(variants, func(e channel.Entry) bool { return e.OfferedOn(from) })
	if len(variants) < 2 || offered < 0 {
		return variants[0].Pick(name)
	}
	if runs(variants[offered]) {
		return variants[offered].Pick(name)
	}
	m.warnf("the variant of %s@%s for Kubernetes %s uses APIs that %s lacks: apply it again right after that upgrade",
		name, e.Version, from, to)
	if other := slices.IndexFunc(variants, runs); other >= 0 {
		return variants[other].Pick(name)
	}
	return variants[offered].Pick(name)
}
