package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// describe turns the groups' routes into the plan's steps.
func (m *model) describe(p *Plan, routes []*route, steps int) error {
	states := map[*node]int{}
	for _, a := range m.addons {
		states[a] = a.start
	}
	order, err := m.installOrder(states)
	if err != nil {
		return err
	}
	p.Start = m.running(order, states, 0)

	for step := range steps {
		s := Step{From: m.minors[step].String(), To: m.minors[step+1].String(), Moves: []Move{}}
		from, to, rounds := m.minors[step], m.minors[step+1], m.rounds(routes, step)
		for round, moves := range rounds {
			for a, move := range moves {
				states[a] = move.state
			}
			before := order
			if order, err = m.installOrder(states); err != nil {
				return err
			}
			// What is removed goes last, dependants before what they require.
			removed := slices.DeleteFunc(slices.Clone(before), func(a *node) bool { return states[a] != a.removed() })
			slices.Reverse(removed)
			for _, a := range slices.Concat(order, removed) {
				if move, moved := moves[a]; moved {
					move.Round = round + 1
					s.Moves = append(s.Moves, move.Move)
				}
			}
			if round < len(rounds)-1 {
				s.rounds = append(s.rounds, m.picks(order, states, from, from))
			}
		}
		s.rounds = append(s.rounds, m.picks(order, states, from, to))
		s.Addons = m.running(order, states, step+1)
		p.Steps = append(p.Steps, s)
	}
	p.Warnings, err = m.allWarnings(p)
	return err
}

type stateMove struct {
	Move
	state int
}

// rounds returns a step's moves, round by round. Groups are independent, so
// their first rounds are made together, and so on.
func (m *model) rounds(routes []*route, step int) (rounds []map[*node]stateMove) {
	for _, r := range routes {
		round := 0
		for slot := r.ends[step]; slot < r.ends[step+1]; slot++ {
			moves := map[*node]stateMove{}
			for i, a := range r.members {
				if from, to := r.tracks[i].states[slot-1], r.tracks[i].states[slot]; from != to {
					moves[a] = stateMove{Move{Name: a.name, From: version(a, from), To: version(a, to),
						Reason: r.reason(i, slot)}, to}
				}
			}
			if len(moves) == 0 {
				continue
			}
			if round == len(rounds) {
				rounds = append(rounds, map[*node]stateMove{})
			}
			maps.Copy(rounds[round], moves)
			round++
		}
	}
	return rounds
}

func version(a *node, state int) string {
	if e := a.entries[state]; e != nil {
		return e.Version
	}
	return ""
}

// reason says why a member moves at a slot.
func (r *route) reason(member, slot int) string {
	a, t, step := r.members[member], r.tracks[member], r.slots[slot].step
	from, to := t.states[slot-1], t.states[slot]
	for h := t.way; h.slot > slot; h = h.previous {
		// A gate that lies steps ahead is not why a version must go now.
		pressing := r.slots[h.slot].step == step || r.fits(a, from, step+1)
		if h.previous.slot == slot && pressing && a.entries[from] != nil && !a.next[from].has(h.state) {
			return fmt.Sprintf("%s upgrades only from %s", a.label(h.state), a.entries[h.state].UpgradeFrom)
		}
	}
	if !r.fits(a, from, step+1) {
		return r.misfit(a, a.entries[from], step+1)
	}
	for _, l := range r.links[member] {
		dependant, state := r.members[l.from], r.tracks[l.from].states[slot]
		if l.to == member && l.allows[state] != nil && !l.allows[state].has(from) {
			return fmt.Sprintf("%s requires %s",
				dependant.label(state), requirementOn(dependant.entries[state], a.name))
		}
	}
	for _, l := range r.links[member] {
		if l.from == member && l.allows[from] != nil && !l.allows[from].has(r.tracks[l.to].states[slot]) {
			return fmt.Sprintf("%s requires %s, which moves on",
				a.label(from), requirementOn(a.entries[from], r.members[l.to].name))
		}
	}
	if to == a.removed() {
		return "nothing requires it any more"
	}
	return "a later move depends on it"
}

// installOrder lists the add-ons that are installed in some states.
func (m *model) installOrder(states map[*node]int) ([]*node, error) {
	var installed []string
	entries := map[string]*channel.Entry{}
	for _, a := range m.addons {
		if e := a.entries[states[a]]; e != nil {
			installed, entries[a.name] = append(installed, a.name), e
		}
	}
	ordered, err := addon.InstallOrder(installed, entries)
	order := make([]*node, len(ordered))
	for i, name := range ordered {
		order[i] = m.byName[name]
	}
	return order, err
}

// picks leaves out a version that the channel lacks, which has no digest.
func (m *model) picks(order []*node, states map[*node]int, from, to kube.Version) []channel.Pick {
	all := []channel.Pick{}
	for _, a := range order {
		if !a.unlisted || states[a] != a.start {
			all = append(all, m.pick(a.name, a.entries[states[a]], from, to))
		}
	}
	return all
}

// running lists the versions as they stand on the i-th minor.
func (m *model) running(order []*node, states map[*node]int, i int) []Running {
	all := make([]Running, len(order))
	for n, a := range order {
		e := a.entries[states[a]]
		all[n] = Running{Name: a.name, Version: e.Version, Assumed: i == 0 && a.assumed}
		all[n].Open = !vouchedFor(e).Contains(m.minors[i])
	}
	return all
}

func (m *model) allWarnings(p *Plan) ([]string, error) {
	beyond, err := channel.Resolve(m.channel, channel.Query{Kubernetes: m.To})
	if err != nil {
		return nil, err
	}
	for _, a := range m.addons {
		switch e := a.entries[a.start]; {
		case e == nil:
		case a.unlisted:
			m.warnf("%s is not in the channel, so its range is unknown: "+
				"the plan goes on from its number and leaves it at the first chance, "+
				"and no lock can hold it", a.label(a.start))
		case e.Yanked != nil:
			m.warnf("%s is yanked: %q", a.label(a.start), e.Yanked.Reason)
		case !e.Kubernetes.Contains(m.From):
			m.warnf("%s is outside its range already: it %s", a.label(a.start), e.Misfit(m.From))
		}
	}

	var open []string
	seen := map[Running]bool{}
	for _, s := range p.Steps {
		for _, r := range s.Addons {
			if r.Open && !seen[r] {
				seen[r], open = true, append(open, r.Name+"@"+r.Version)
			}
		}
	}
	if len(open) > 8 {
		open = append(open[:7], fmt.Sprintf("%d more", len(open)-7))
	}
	if len(open) > 0 {
		m.warnf("no upper bound is declared for %s: the manifests will apply, "+
			"but nobody vouches that the programs will run "+
			"(a strict plan accepts only declared bounds)", strings.Join(open, ", "))
	}
	return append(beyond.Warnings, m.warnings...), nil
}
