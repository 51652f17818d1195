package channel

import (
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/kube"
)

// Resolve picks a version of each add-on in the query, and of all that those
// require: the newest that fits the cluster, is not yanked, is rolled out to
// it, and whose requirements can be met. Where add-ons compete, the one named
// first gets the newer version. A yanked version is picked only if the query
// names it exactly, and then with a warning.
//
// The lists of [Index.Closure] must be loaded. If there is no answer, the
// error is a [*NoFitError].
func Resolve(c *Channel, q Query) (*Resolution, error) {
	s, err := newSolver(c, q)
	if err != nil {
		return nil, err
	}
	if !s.run() {
		if s.err != nil {
			return nil, s.err
		}
		q.Addons = slices.Clone(q.Addons)
		return nil, &NoFitError{channel: c, query: q}
	}
	r := &Resolution{
		APIVersion: document.APIVersion, Kind: "Resolution",
		Channel: c.Head.Channel, Kubernetes: q.Kubernetes.String(),
		Addons: make([]Pick, 0, len(s.queue)), Warnings: c.versionWarnings(q.Kubernetes),
	}
	r.Warnings = append(r.Warnings, s.linkCustomKinds()...)
	for _, n := range s.installOrder() {
		r.Addons = append(r.Addons, n.entry.Pick(n.name))
		r.Warnings = append(r.Warnings, s.pickWarnings(n)...)
		if hooks := n.entry.HooksLeftOut; len(hooks) > 0 {
			if r.HooksLeftOut == nil {
				r.HooksLeftOut = map[string][]string{}
			}
			r.HooksLeftOut[n.name] = hooks
		}
	}
	return r, nil
}

// versionWarnings never returns nil, which JSON would show as null.
func (c *Channel) versionWarnings(cluster kube.Version) []string {
	switch newest := c.Index.Newest(); {
	case cluster.Minor > newest.Minor:
		return []string{fmt.Sprintf("Kubernetes %s is newer than %s, "+
			"the newest that this channel's ranges were worked out for: what it removed may not be taken into account",
			cluster.MinorOnly(), newest)}
	case cluster.Minor < kube.OldestMinor:
		return []string{fmt.Sprintf("Kubernetes %s is older than %s, the oldest that ranges are worked out for: "+
			"what it lacks may not be taken into account",
			cluster.MinorOnly(), kube.Minor(kube.OldestMinor))}
	}
	return []string{}
}

// pickWarnings says what is odd about a pick, and where a user could do
// something to get a newer one.
func (s *solver) pickWarnings(n *node) (warnings []string) {
	if n.entry.Yanked != nil {
		warnings = append(warnings, fmt.Sprintf("%s %s", n, n.entry.Explain(Yanked)))
	}
	for _, text := range kube.DroppedOn(n.entry.Dropped, s.query.Kubernetes) {
		warnings = append(warnings, fmt.Sprintf("%s: %s", n, text))
	}
	if gates := n.entry.FeatureGates; len(gates) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s is offered for clusters with these feature gates on: %s",
			n, strings.Join(gates, ", ")))
	}
	if cluster := s.query.Kubernetes; !n.entry.Kubernetes.Contains(cluster) {
		warnings = append(warnings, fmt.Sprintf("%s is the variant for Kubernetes %s, which is only a part of %s: "+
			"give the patch version too", n, n.entry.Kubernetes, cluster))
	}
	candidates, _ := n.candidates()
	for i := 0; &candidates[i] != n.entry; i++ {
		newer := &candidates[i]
		why := s.obstacles(n, newer)
		if (why == Unreadable || why == tooFarAhead) && n.excludedBy(newer.Version) == nil {
			return append(warnings, fmt.Sprintf("%s@%s was passed over: it %s",
				n.name, newer.Version, s.obstacleText(n, newer, why)))
		}
	}
	return warnings
}

// sentenceList joins up to limit items as "a, b and c".
func sentenceList(items []string, conjunction string, limit int) string {
	if len(items) > limit {
		items = append(slices.Clone(items[:limit-1]), fmt.Sprintf("%d more", len(items)-limit+1))
	}
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " " + conjunction + " " + items[len(items)-1]
}
