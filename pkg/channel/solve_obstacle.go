package channel

import (
	"slices"

	"bundlectl.dev/pkg/bundle"
)

// The obstacles that depend on the query.
const (
	wrongKubernetes = Unreadable << (1 + iota)
	tooFarAhead
)

// obstacles returns why an entry is no candidate, whatever else is chosen.
func (s *solver) obstacles(n *node, e *Entry) Obstacles {
	if !e.OfferedOn(s.query.Kubernetes) {
		return wrongKubernetes
	}
	found := e.obstacles(n.name, s.query.Cluster, func(versions string) error { return s.parse(versions).err })
	if found&Yanked != 0 && n.askedFor(e.Version) {
		found &^= Yanked
	}
	installed := s.query.Installed[n.name]
	upgrade := installed != "" &&
		bundle.CompareVersions(bundle.BaseVersion(e.Version), bundle.BaseVersion(installed)) > 0
	if found == 0 && upgrade && !s.parse(e.UpgradeFrom).Allows(installed) {
		return tooFarAhead
	}
	return found
}

// askedFor reports whether the query names exactly this version.
func (n *node) askedFor(version string) bool {
	return slices.ContainsFunc(n.demands, func(d demand) bool {
		_, exact := d.Exact()
		return d.asked && exact && d.Allows(version)
	})
}
