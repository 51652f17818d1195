package plan

import (
	"cmp"
	"slices"
)

// track is what is still possible for one add-on, and its best way through
// that, were it alone. A track is not changed once its way is set, so branches
// of the search share it.
type track struct {
	// open holds the possible states at each slot.
	open []set
	way  *hop
	// states is the way, slot by slot.
	states []int
}

// hop is the latest move of a way; the first has no move and no previous.
type hop struct {
	state, slot, moves int
	previous           *hop
}

func (t *track) copy() *track {
	words, open := slices.Concat(t.open...), make([]set, len(t.open))
	for i := range open {
		open[i], words = words[:len(t.open[i])], words[len(t.open[i]):]
	}
	return &track{open: open}
}

// prune drops the states that lie on no way from the first slot to the last,
// and reports whether a way is left.
func (t *track) prune(a *node, work *int) bool {
	reached := newSet(len(a.entries))
	for i := 1; i < len(t.open); i++ {
		clear(reached)
		for state := range t.open[i-1].all() {
			reached.addAll(a.next[state])
			*work++
		}
		t.open[i].keepOnly(reached)
		if t.open[i].isEmpty() {
			return false
		}
	}
	for i := len(t.open) - 2; i > 0; i-- {
		for state := range t.open[i].all() {
			if !a.next[state].meets(t.open[i+1]) {
				t.open[i].remove(state)
			}
		}
	}
	return true
}

// setWay finds the best way through a pruned track.
func (t *track) setWay(a *node, work *int) {
	ways := []*hop{{state: a.start}} // the best way to each state, best first
	byState := make([]*hop, len(a.entries))
	byState[a.start] = ways[0]
	for i := 1; i < len(t.open); i++ {
		next := make([]*hop, 0, len(ways))
		for state := range t.open[i].all() {
			var best *hop
			if t.open[i-1].has(state) {
				best = byState[state]
			}
			for _, from := range ways {
				if from.state != state && a.next[from.state].has(state) {
					if moved := (&hop{state, i, from.moves + 1, from}); best == nil || compareWays(moved, best) < 0 {
						best = moved
					}
					break
				}
			}
			next, byState[state] = append(next, best), best
		}
		*work += 4 * len(next)
		ways = next
		slices.SortFunc(ways, compareWays)
	}
	t.way, t.states = ways[0], make([]int, len(t.open))
	for i, h := len(t.states)-1, t.way; i >= 0; i-- {
		if i < h.slot {
			h = h.previous
		}
		t.states[i] = h.state
	}
}

// compareWays puts the better of one add-on's ways first.
func compareWays(a, b *hop) int {
	if a.moves != b.moves {
		return cmp.Compare(a.moves, b.moves)
	}
	return cmp.Or(compareVersions(a, b), compareTimes(a, b))
}

// compareVersions prefers the way that ends on the newer version, then the one
// that passes through the newer.
func compareVersions(a, b *hop) int {
	for ; a != nil && b != nil; a, b = a.previous, b.previous {
		if a.state != b.state {
			return cmp.Compare(b.state, a.state)
		}
	}
	return 0
}

// compareTimes prefers later moves, so that a step lists only what it needs.
func compareTimes(a, b *hop) int {
	for ; a != nil && b != nil; a, b = a.previous, b.previous {
		if a.slot != b.slot {
			return cmp.Compare(b.slot, a.slot)
		}
	}
	return 0
}

// compareTracks puts the better of two plans for a group first.
func compareTracks(a, b []*track) int {
	moves := 0
	for i := range a {
		moves += a[i].way.moves - b[i].way.moves
	}
	if moves != 0 {
		return moves
	}
	for _, compare := range []func(a, b *hop) int{compareVersions, compareTimes} {
		for i := range a {
			if order := compare(a[i].way, b[i].way); order != 0 {
				return order
			}
		}
	}
	return 0
}
