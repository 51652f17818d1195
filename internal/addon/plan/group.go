package plan

import (
	"fmt"
	"slices"

	"bundlectl.dev/pkg/channel"
)

// maxRounds is the most versions that an add-on passes through on one minor.
const maxRounds = 32

// group is add-ons that requirements tie together. Each group is planned on
// its own, and most hold a single add-on.
type group struct {
	*model
	members []*node
	// links holds, for each member, the links that start or end at it.
	links [][]*link
	// slots are the moments at which members have a state: the start, and the
	// end of each round of each step.
	slots []slot
	// ends[i] counts the slots up to the i-th minor.
	ends []int
}

// link is what one member's versions require of another.
type link struct {
	from, to int
	// allows holds, for each state of from, the states that to may be in. It is
	// nil where that state requires nothing of it.
	allows []set
}

type slot struct {
	step int
	// last marks the round after which the control plane moves.
	last bool
}

func (m *model) groups() (groups []*group) {
	neighbours, order := map[*node][]*node{}, map[*node]int{}
	for i, a := range m.addons {
		order[a] = i
		for _, b := range m.required(a) {
			neighbours[a], neighbours[b] = append(neighbours[a], b), append(neighbours[b], a)
		}
	}
	placed := map[*node]bool{}
	for _, first := range m.addons {
		if placed[first] {
			continue
		}
		g := &group{model: m, members: []*node{first}}
		placed[first] = true
		for i := 0; i < len(g.members); i++ {
			for _, a := range neighbours[g.members[i]] {
				if !placed[a] {
					placed[a], g.members = true, append(g.members, a)
				}
			}
		}
		slices.SortFunc(g.members, func(a, b *node) int { return order[a] - order[b] })
		g.setLinks()
		g.setSlots()
		groups = append(groups, g)
	}
	return groups
}

// required returns the add-ons that some state of a requires.
func (m *model) required(a *node) (all []*node) {
	seen := map[*node]bool{nil: true} // one that is provided
	for _, e := range a.entries {
		for _, r := range requires(e) {
			if b := m.byName[r.Name]; !seen[b] {
				seen[b], all = true, append(all, b)
			}
		}
	}
	return all
}

func (g *group) setLinks() {
	index := map[string]int{}
	for i, a := range g.members {
		index[a.name] = i
	}
	g.links = make([][]*link, len(g.members))
	allowed := map[[2]string]set{} // many versions spell a requirement alike
	for from, a := range g.members {
		links := map[int]*link{}
		for state, e := range a.entries {
			for _, r := range requires(e) {
				to, planned := index[r.Name]
				if !planned {
					continue
				}
				l := links[to]
				if l == nil {
					l = &link{from: from, to: to, allows: make([]set, len(a.entries))}
					links[to], g.links[from] = l, append(g.links[from], l)
					if to != from {
						g.links[to] = append(g.links[to], l)
					}
				}
				key := [2]string{r.Name, r.Version}
				if allowed[key] == nil {
					allowed[key] = g.statesIn(g.members[to], r.Version)
				}
				l.allows[state] = allowed[key]
			}
		}
	}
}

func (m *model) statesIn(a *node, versions string) set {
	states := newSet(len(a.entries))
	for state, e := range a.entries {
		if e != nil && m.allows(versions, e.Version) {
			states.add(state)
		}
	}
	return states
}

// setSlots gives each step as many rounds as it could need. Two rounds can be
// made one unless an upgradeFrom forbids it, so each distinct one adds a round.
func (g *group) setSlots() {
	g.slots, g.ends = []slot{{step: -1}}, []int{1}
	for step := range len(g.minors) - 1 {
		gates := map[[2]string]bool{}
		for _, a := range g.members {
			for state, e := range a.entries {
				if e != nil && e.UpgradeFrom != "" && state != a.start && g.fits(a, state, step) {
					gates[[2]string{a.name, e.UpgradeFrom}] = true
				}
			}
		}
		for left := min(len(gates)+1, maxRounds); left > 0; left-- {
			g.slots = append(g.slots, slot{step, left == 1})
		}
		g.ends = append(g.ends, len(g.slots))
	}
}

// route is a group's way through the first steps, or all of them.
type route struct {
	*group
	steps  int
	tracks []*track
}

// bestRoute plans as many steps as have a way. With none, nothing can fail.
func (g *group) bestRoute() (*route, error) {
	for steps := len(g.minors) - 1; ; steps-- {
		s := g.search(steps, nil, true)
		switch {
		case s.best == nil && s.work > s.limit:
			return nil, g.gaveUp()
		case s.best == nil:
			continue
		case s.work > s.limit:
			g.warnf("the search for %s and the add-ons tied to it stopped at its limit: the plan holds, "+
				"but there may be one with fewer moves or newer versions", g.members[0].name)
		}
		return &route{g, steps, s.best}, nil
	}
}

// possible reports whether there is any way through some steps, if the exempt
// members need not run on the last minor.
func (g *group) possible(steps int, exempt map[int]bool) (bool, error) {
	s := g.search(steps, exempt, false)
	if s.best == nil && s.work > s.limit {
		return false, g.gaveUp()
	}
	return s.best != nil, nil
}

func (g *group) gaveUp() error {
	return fmt.Errorf("%w: gave up on %s and the add-ons tied to it after %d steps: %w",
		channel.ErrNothingFits, g.members[0].name, maxWork, errGaveUp)
}
