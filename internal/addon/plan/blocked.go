package plan

import (
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// maxAlternatives is how many newer versions a blocker explains.
const maxAlternatives = 4

// blockers returns the members that keep a route from going further, or none if
// it is at the end.
func (r *route) blockers() ([]Blocker, error) {
	g, step := r.group, r.steps
	if step == len(g.minors)-1 {
		return nil, nil
	}
	states := make([]int, len(g.members))
	var stuck []int
	for i, a := range g.members {
		states[i] = r.tracks[i].way.state
		if !g.fits(a, states[i], step+1) {
			stuck = append(stuck, i)
		}
	}
	if len(stuck) == 0 {
		return g.brokenAtStart(), nil
	}

	// Name those that would block even if all the others could stay. Where
	// none does, they block together.
	var guilty []int
	for _, i := range stuck {
		exempt := map[int]bool{}
		for other := range g.members {
			exempt[other] = other != i
		}
		if ok, err := g.possible(step+1, exempt); err != nil {
			return nil, err
		} else if !ok {
			guilty = append(guilty, i)
		}
	}
	if len(guilty) == 0 {
		guilty = stuck
	}
	blockers := make([]Blocker, len(guilty))
	for n, i := range guilty {
		a := g.members[i]
		reasons := append([]string{g.misfit(a, a.entries[states[i]], step+1)}, g.alternatives(i, states, step)...)
		blockers[n] = g.blocker(a, states[i], step, reasons)
	}
	return blockers, nil
}

func (g *group) blocker(a *node, state, step int, reasons []string) Blocker {
	return Blocker{
		Name: a.name, Version: a.entries[state].Version, Reasons: reasons,
		From: g.minors[step].String(), To: g.minors[step+1].String(), step: step,
	}
}

// unplanned warns of the add-ons that come from elsewhere. To a strict plan
// they are blockers.
func (m *model) unplanned() (blockers []Blocker) {
	for _, name := range slices.Sorted(maps.Keys(m.Provided)) {
		reason := name + " does not come from the channel, so the plan cannot vouch for it"
		if m.Strict {
			blockers = append(blockers, Blocker{Name: name, Version: m.Provided[name], From: m.minors[0].String(),
				To: m.minors[1].String(), Reasons: []string{reason}})
		} else {
			m.warnf("%s", reason)
		}
	}
	return blockers
}

// brokenAtStart explains a group whose installed versions all fit the next
// minor, but not each other.
func (g *group) brokenAtStart() (blockers []Blocker) {
	for _, a := range g.members {
		for _, r := range requires(a.entries[a.start]) {
			if b := g.byName[r.Name]; b != nil && !g.statesIn(b, r.Version).has(b.start) {
				reason := fmt.Sprintf("%s requires %s, which is not what is installed, and no upgrade mends that",
					a.label(a.start), r)
				blockers = append(blockers, g.blocker(a, a.start, 0, []string{reason}))
			}
		}
	}
	if a := g.members[0]; blockers == nil {
		reason := fmt.Sprintf("the requirements of %s form a cycle, and no upgrade mends that", a.label(a.start))
		blockers = append(blockers, g.blocker(a, a.start, 0, []string{reason}))
	}
	return blockers
}

// misfit says why a version is not trusted on the i-th minor.
func (m *model) misfit(a *node, e *channel.Entry, i int) string {
	label := a.name + "@" + e.Version
	switch {
	case a.unlisted && e == a.entries[a.start]:
		return label + " is not in the channel, so its range is unknown"
	case e.Kubernetes.Contains(m.minors[i]):
		return fmt.Sprintf("%s declares no upper bound, so nothing vouches for it on %s", label, m.minors[i])
	}
	return label + " " + e.Misfit(m.minors[i])
}

// alternatives says what is wrong with the newer versions that come nearest to
// carrying a member over a step.
func (g *group) alternatives(member int, states []int, step int) []string {
	a := g.members[member]
	current := a.entries[states[member]].Version
	var spanning, late, early []string
	all := g.channel.Entries(a.name)
	for i := range slices.Backward(all) {
		switch e := &all[i]; {
		case bundle.CompareVersions(e.Version, current) <= 0:
		case !e.Kubernetes.Contains(g.minors[step+1]):
			early = append(early, g.misfit(a, e, step+1))
		case !e.Kubernetes.Contains(g.minors[step]):
			late = append(late, g.misfit(a, e, step))
		default:
			spanning = append(spanning, g.outOfReach(member, e, states, step))
		}
	}
	slices.Reverse(spanning)
	reasons := slices.Concat(spanning, late[:min(len(late), 1)], early[max(len(early)-1, 0):])
	switch {
	case len(reasons) == 0:
		return []string{"the channel has no newer version"}
	case len(spanning) == 0:
		return append(reasons, fmt.Sprintf("no newer version runs on both %s and %s", g.minors[step], g.minors[step+1]))
	}
	return reasons[:min(len(reasons), maxAlternatives)]
}

// outOfReach says why a version that runs on both sides of a step is no way.
func (g *group) outOfReach(member int, e *channel.Entry, states []int, step int) string {
	a := g.members[member]
	label := a.name + "@" + e.Version
	if why := g.barred(a.name, e); why != "" {
		return label + " " + why
	}
	state := slices.Index(a.entries, e)
	if !g.spans(a, state, step) {
		return g.misfit(a, e, step+1)
	}
	for _, r := range e.Requires {
		b := g.byName[r.Name]
		if b != nil && !slices.ContainsFunc(slices.Collect(g.statesIn(b, r.Version).all()),
			func(s int) bool { return g.spans(b, s, step) }) {
			return fmt.Sprintf("%s requires %s, and no such version can run on both %s and %s",
				label, r, g.minors[step], g.minors[step+1])
		}
	}
	if !a.next[states[member]].has(state) {
		return fmt.Sprintf("%s upgrades only from %s, and no such version can be reached in time", label, e.UpgradeFrom)
	}
	for _, l := range g.links[member] {
		from := g.members[l.from]
		held := states[l.from]
		if l.from == member {
			held = state
		}
		target := states[l.to]
		if l.to == member {
			target = state
		}
		if l.allows[held] == nil || l.allows[held].has(target) {
			continue
		}
		r := requirementOn(from.entries[held], g.members[l.to].name)
		if l.from == member {
			return fmt.Sprintf("%s requires %s, which cannot be had beside the other add-ons", label, r)
		}
		return fmt.Sprintf("%s is ruled out because %s requires %s, and cannot move either", label, from.label(held), r)
	}
	return label + " cannot be had beside the other add-ons"
}

func (m *model) spans(a *node, state, step int) bool {
	return m.fits(a, state, step) && m.fits(a, state, step+1)
}

// requirementOn returns the zero value if e does not require the add-on.
func requirementOn(e *channel.Entry, name string) bundle.Requirement {
	for _, r := range requires(e) {
		if r.Name == name {
			return r
		}
	}
	return bundle.Requirement{}
}
