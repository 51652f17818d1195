package channel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// An explanation is read by a person, so it stays short whatever the channel.
const (
	maxReasons    = 8
	maxCandidates = 5
	maxLinks      = 8
)

func addReasons(reasons []string, more ...string) []string {
	for _, reason := range more {
		if len(reasons) < maxReasons && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

// whyNot gives the reasons against the versions of n that were never tried.
func (s *solver) whyNot(n *node) []string {
	for _, d := range n.demands {
		if version, exact := d.Exact(); exact && s.channel.Purged(n.name, version) {
			reason := s.channel.YankOf(n.name, version).Reason
			return []string{fmt.Sprintf("%s, but %s@%s was purged: %q", n.demandText(d), n.name, version, reason)}
		}
	}
	if len(n.entries) == 0 {
		if n.neededBy == nil {
			return []string{fmt.Sprintf("%s is not in the channel%s", n.name, s.similarNames(n.name))}
		}
		return []string{n.demandsText() + ", which is not in the channel"}
	}
	var allowed, ruledOut []*Entry
	for i := range n.entries {
		if e := &n.entries[i]; n.excludedBy(e.Version) == nil {
			allowed = append(allowed, e)
			if s.obstacles(n, e) != 0 {
				ruledOut = append(ruledOut, e)
			}
		}
	}
	if len(allowed) == 0 {
		versions := make([]string, len(n.entries))
		for i, e := range n.entries {
			versions[i] = bundle.BaseVersion(e.Version)
		}
		versions = slices.Compact(versions)
		problem := "is such a version"
		if len(n.rangedDemands()) > 1 {
			problem = "meets them all"
		}
		return []string{fmt.Sprintf("%s, but no %s in the channel %s (it has %s)",
			n.demandsText(), n.name, problem, sentenceList(versions, "and", 6))}
	}

	slices.SortStableFunc(ruledOut, func(a, b *Entry) int {
		return cmp.Compare(distance(a.Kubernetes, s.query.Kubernetes), distance(b.Kubernetes, s.query.Kubernetes))
	})
	ruledOut = ruledOut[:min(len(ruledOut), maxCandidates)]
	slices.SortFunc(ruledOut, func(a, b *Entry) int { return bundle.CompareVersions(b.Version, a.Version) })
	reasons := make([]string, len(ruledOut))
	for i, e := range ruledOut {
		reasons[i] = fmt.Sprintf("%s@%s %s", n.name, e.Version, s.obstacleText(n, e, s.obstacles(n, e)))
		if slices.ContainsFunc(n.demands, func(d demand) bool { return !d.asked }) {
			reasons[i] = n.demandsText() + ", but " + reasons[i]
		}
	}
	return reasons
}

// distance counts the minors between a cluster and the nearest part of a range.
func distance(r kube.Range, cluster kube.Version) int {
	if r.Contains(cluster) {
		return -1
	}
	nearest := 1 << 16
	for _, in := range r {
		d := max(in.From.Minor-cluster.Minor, 0)
		if !in.Before.IsZero() {
			d = max(d, cluster.Minor-in.Before.Minor+1)
		}
		nearest = min(nearest, d)
	}
	return nearest
}

// obstacleText finishes a sentence that starts with the entry's name.
func (s *solver) obstacleText(n *node, e *Entry, why Obstacles) string {
	switch {
	case why == wrongKubernetes:
		return e.Misfit(s.query.Kubernetes)
	case why == tooFarAhead:
		return fmt.Sprintf("upgrades only from %s, and %s is installed", e.UpgradeFrom, s.query.Installed[n.name])
	case why&(Yanked|NotRolledOut) != NotRolledOut, e.Halt != nil:
		return e.Explain(why)
	case s.query.Cluster == "":
		return e.Explain(why) + ", and the query has no cluster id"
	}
	return e.Explain(why) + ", and not yet to this one"
}

// Misfit says why a cluster is outside the range, to finish a sentence that
// starts with the bundle's name: "needs Kubernetes >=1.30".
func (f Fit) Misfit(cluster kube.Version) string {
	text := "needs Kubernetes " + f.Kubernetes.String()
	if f.Variant != "" {
		text = "is the variant for Kubernetes " + f.Kubernetes.String()
	}
	if f.Kubernetes.Overlaps(cluster) {
		return fmt.Sprintf("%s, which is only a part of %s: give the patch version too", text, cluster)
	}
	for _, l := range f.Limits {
		if !l.Range.Contains(cluster) {
			return text + ": " + l.String()
		}
	}
	return text
}

// chain tells how a requirement of n came about, from the query down:
// "app@2.0.0 requires lib@>=2; lib@2.1.0 requires base@1".
func chain(n *node, r bundle.Requirement) string {
	var links []string
	for ; n != nil; n = n.neededBy {
		if len(links) == maxLinks {
			links = append(links, n.root().String()+" leads there through others")
			break
		}
		links = append(links, fmt.Sprintf("%s requires %s", n, r))
		if n.neededBy != nil {
			r = n.neededBy.requirementOn(n)
		}
	}
	slices.Reverse(links)
	return strings.Join(links, "; ")
}

func (n *node) requirementOn(m *node) bundle.Requirement {
	return n.entry.Requires[slices.IndexFunc(n.entry.Requires, func(r bundle.Requirement) bool {
		return r.Name == m.name
	})]
}

func (n *node) demandText(d demand) string {
	r := bundle.Requirement{Name: n.name, Version: d.String()}
	switch {
	case d.by != nil:
		return chain(d.by, r)
	case d.asked:
		return r.String() + " is asked for"
	}
	return "the cluster is held to " + r.String()
}

// rangedDemands returns the demands that rule out some version that those
// before them allow.
func (n *node) rangedDemands() (ranged []demand) {
	for i, d := range n.demands {
		if d.String() != "" &&
			slices.ContainsFunc(n.entries, func(e Entry) bool { return n.excludedBy(e.Version) == &n.demands[i] }) {
			ranged = append(ranged, d)
		}
	}
	return ranged
}

// demandsText says why n is needed, and in which ranges.
func (n *node) demandsText() string {
	demands := n.rangedDemands()
	if !slices.ContainsFunc(demands, func(d demand) bool { return d.by != nil || d.asked }) {
		first := slices.IndexFunc(n.demands, func(d demand) bool { return d.by != nil || d.asked })
		demands = append([]demand{n.demands[first]}, demands...)
	}
	texts := make([]string, len(demands))
	for i, d := range demands {
		texts[i] = n.demandText(d)
	}
	return strings.Join(texts[:min(len(texts), maxCandidates)], ", and ")
}

// whyChosen says what keeps n, which is chosen, out of a range.
func (n *node) whyChosen(wanted bundle.Constraint) string {
	inRange := false
	for _, e := range n.entries {
		if wanted.Allows(e.Version) {
			inRange = true
			if d := n.excludedBy(e.Version); d != nil {
				return n.demandText(*d)
			}
		}
	}
	if !inRange {
		return "no " + n.name + " in the channel is such a version"
	}
	return "that rules out " + n.String()
}

// cycleText takes the cycle as pathTo gives it.
func cycleText(path []*node) string {
	names := []string{path[0].String()}
	for i, n := range slices.Backward(path) {
		if len(names) <= maxLinks || i == 0 {
			names = append(names, n.String())
		} else if i == 1 {
			names = append(names, "others, one of")
		}
	}
	return names[0] + " requires " + strings.Join(names[1:], ", which requires ") +
		": a cycle, so none of them can be installed first"
}

// similarNames finishes "X is not in the channel".
func (s *solver) similarNames(name string) string {
	names := s.channel.Names()
	if nearest := document.Nearest(name, names); nearest != "" {
		return fmt.Sprintf(": did you mean %s?", nearest)
	}
	if len(names) == 0 {
		return ", which is empty"
	}
	return ", which has " + sentenceList(names, "and", 8)
}
