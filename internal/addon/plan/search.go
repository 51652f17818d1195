package plan

import "slices"

// The work that one search may do: to find a plan at all, and then to better
// it. A unit is one state looked at in one slot.
const (
	maxWork       = 20_000_000
	maxPolishWork = 10_000_000
)

// search is a branch and bound. Each add-on takes the way that would be best
// for it alone. If no requirement is broken, that is the best plan. Otherwise
// the search splits the possibilities on a broken one, and since narrowing
// never makes a way better, it drops any branch that is no better than a plan
// in hand. Add-ons that have no part in a conflict are never branched on.
type search struct {
	*group
	polish      bool
	best        []*track
	work, limit int
}

func (g *group) search(steps int, exempt map[int]bool, polish bool) *search {
	s := &search{group: g, polish: polish, limit: maxWork}
	tracks, all := make([]*track, len(g.members)), make([]int, len(g.members))
	for i, a := range g.members {
		tracks[i], all[i] = &track{}, i
		for _, at := range g.slots[:g.ends[steps]] {
			open := newSet(len(a.entries))
			for state := range a.entries {
				if at.step < 0 && state == a.start || at.step >= 0 && g.fits(a, state, at.step) &&
					(!at.last || g.fits(a, state, at.step+1) || exempt[i] && at.step == steps-1) {
					open.add(state)
				}
			}
			tracks[i].open = append(tracks[i].open, open)
		}
	}
	if s.settle(tracks, all) {
		s.explore(tracks)
	}
	return s
}

func (s *search) explore(tracks []*track) {
	if s.best != nil && (!s.polish || compareTracks(tracks, s.best) >= 0) || s.work > s.limit {
		return
	}
	member, slot, states, found := s.conflict(tracks)
	if !found {
		if s.best == nil {
			s.limit = s.work + maxPolishWork
		}
		s.best = tracks
		return
	}
	if states == nil {
		return
	}
	var branches [][]*track
	for _, keep := range []set{states, states.others()} {
		branch := slices.Clone(tracks)
		s.narrow(branch, member).open[slot].keepOnly(keep)
		if s.settle(branch, []int{member}) {
			branches = append(branches, branch)
		}
	}
	slices.SortFunc(branches, compareTracks)
	for _, branch := range branches {
		s.explore(branch)
	}
}

// narrow returns a member's track for changing.
func (s *search) narrow(tracks []*track, member int) *track {
	if tracks[member].way != nil {
		tracks[member] = tracks[member].copy()
		s.work += len(tracks[member].open)
	}
	return tracks[member]
}

// settle follows changes to some members' tracks through the requirements until
// nothing more can be ruled out. It reports whether every member has a way.
func (s *search) settle(tracks []*track, changed []int) bool {
	queued := map[int]bool{}
	for _, member := range changed {
		queued[member] = true
	}
	touch := func(member int) *track {
		if !queued[member] {
			queued[member], changed = true, append(changed, member)
		}
		return s.narrow(tracks, member)
	}
	for ; len(changed) > 0; changed = changed[1:] {
		member := changed[0]
		delete(queued, member)
		if !tracks[member].prune(s.members[member], &s.work) {
			return false
		}
		for _, l := range s.links[member] {
			s.enforce(tracks, l, touch)
		}
	}
	for member, t := range tracks {
		if t.way == nil {
			t.setWay(s.members[member], &s.work)
		}
	}
	return true
}

// enforce rules out, at each slot, the states on either side of a link that no
// state on the other side goes with.
func (s *search) enforce(tracks []*track, l *link, touch func(member int) *track) {
	wanted := newSet(len(s.members[l.to].entries))
	for slot := 1; slot < len(tracks[l.from].open); slot++ {
		clear(wanted)
		optional := false
		for state := range tracks[l.from].open[slot].all() {
			s.work++
			switch allowed := l.allows[state]; {
			case allowed == nil:
				optional = true
			case allowed.meets(tracks[l.to].open[slot]):
				wanted.addAll(allowed)
			default:
				touch(l.from).open[slot].remove(state)
			}
		}
		if !optional && !tracks[l.to].open[slot].within(wanted) {
			touch(l.to).open[slot].keepOnly(wanted)
		}
	}
}

// conflict finds a place where the members' ways do not go together, and the
// states by which to split the search there. They are nil if it is a dead end.
func (s *search) conflict(tracks []*track) (member, slot int, states set, found bool) {
	for slot := 1; slot < len(tracks[0].states); slot++ {
		if slot > 1 && !slices.ContainsFunc(tracks, func(t *track) bool { return t.states[slot] != t.states[slot-1] }) {
			continue
		}
		for member, links := range s.links {
			s.work += len(links)
			for _, l := range links {
				if l.from != member {
					continue
				}
				allowed := l.allows[tracks[member].states[slot]]
				if allowed != nil && !allowed.has(tracks[l.to].states[slot]) {
					return l.to, slot, allowed, true
				}
			}
		}
		if cycle := s.cycle(tracks, slot); cycle != nil {
			for _, member := range cycle {
				only := newSet(len(s.members[member].entries))
				only.add(tracks[member].states[slot])
				if !tracks[member].open[slot].within(only) {
					return member, slot, only, true
				}
			}
			return 0, slot, nil, true
		}
	}
	return 0, 0, nil, false
}

// cycle returns members that require each other in a ring at a slot, or nil.
func (s *search) cycle(tracks []*track, slot int) []int {
	const unseen, onPath, cleared = 0, 1, 2
	marks := make([]byte, len(tracks))
	var walk func(path []int) []int
	walk = func(path []int) []int {
		member := path[len(path)-1]
		marks[member] = onPath
		for _, l := range s.links[member] {
			if l.from != member || l.allows[tracks[member].states[slot]] == nil {
				continue
			}
			if marks[l.to] == onPath {
				return path[slices.Index(path, l.to):]
			}
			if marks[l.to] == unseen {
				if cycle := walk(append(path, l.to)); cycle != nil {
					return cycle
				}
			}
		}
		marks[member] = cleared
		return nil
	}
	path := make([]int, 1, len(tracks))
	for member := range tracks {
		path[0] = member
		if marks[member] == unseen {
			if cycle := walk(path); cycle != nil {
				return cycle
			}
		}
	}
	return nil
}
