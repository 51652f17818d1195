package channel

import (
	"fmt"
	"slices"

	"bundlectl.dev/pkg/bundle"
)

// maxSteps is how many checks one call of [Resolve] makes before it gives up.
// Solving requirements is NP-hard, so without a limit one tangled channel
// could hold a server for ever.
const maxSteps = 1_000_000

// solver searches depth first, add-ons in the order in which they become
// needed and versions newest first. At a dead end it goes straight back to the
// latest choice that had a part in it, and remembers the combination.
type solver struct {
	channel *Channel
	query   Query
	nodes   map[string]*node
	// queue holds the add-ons that are needed. A node's place in it is its level.
	queue   []*node
	ranges  map[string]parsedRange
	learned map[*Entry][]*deadEnd
	steps   int
	visit   int // marks the nodes that the current walk has seen
	err     error
	// explain makes dead ends carry their reasons, which a first run saves itself.
	explain bool
}

// node is an add-on that the search has met.
type node struct {
	name    string
	entries []Entry
	demands []demand
	// level is -1 while the add-on is not needed; neededBy is nil if the query names it.
	level    int
	neededBy *node
	entry    *Entry // the version being tried
	after    []*node
	visited  int
}

func (n *node) String() string { return n.name + "@" + n.entry.Version }

// demand is a range that an add-on's version must be in.
type demand struct {
	bundle.Constraint
	by    *node // nil for the query
	asked bool  // it is one of Query.Addons
}

type parsedRange struct {
	bundle.Constraint
	err error
}

// deadEnd is a set of choices that no solution has.
type deadEnd struct {
	choices []choice
	reasons []string
}

type choice struct {
	node  *node
	entry *Entry
}

func (d *deadEnd) involves(n *node) bool {
	return slices.ContainsFunc(d.choices, func(c choice) bool { return c.node == n })
}

func newSolver(c *Channel, q Query) (*solver, error) {
	if q.Kubernetes.IsZero() {
		return nil, ErrNoKubernetes
	}
	s := &solver{channel: c, query: q, nodes: make(map[string]*node, len(q.Addons))}
	for i, r := range slices.Concat(q.Addons, q.Constraints) {
		allowed, err := bundle.ParseConstraint(r.Version)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.Name, err)
		}
		n, asked := s.node(r.Name), i < len(q.Addons)
		n.demands = append(n.demands, demand{Constraint: allowed, asked: asked})
		if _, provided := q.Provided[r.Name]; asked && !provided {
			s.need(n, nil)
		}
	}
	return s, nil
}

func (s *solver) run() bool { return s.solve(0) == nil && s.err == nil }

func (s *solver) node(name string) *node {
	n := s.nodes[name]
	if n == nil {
		n = &node{name: name, entries: s.channel.Entries(name), level: -1}
		s.nodes[name] = n
	}
	return n
}

func (s *solver) need(n, by *node) {
	if n.level < 0 {
		n.level, n.neededBy = len(s.queue), by
		s.queue = append(s.queue, n)
	}
}

func (s *solver) parse(text string) parsedRange {
	r, ok := s.ranges[text]
	if !ok && text != "" {
		if s.ranges == nil {
			s.ranges = map[string]parsedRange{}
		}
		r.Constraint, r.err = bundle.ParseConstraint(text)
		s.ranges[text] = r
	}
	return r
}

// solve chooses versions from one level on. It returns nil if it succeeds,
// which leaves the choices in the nodes, or if s.err ends the search.
func (s *solver) solve(level int) *deadEnd {
	if level == len(s.queue) {
		return nil
	}
	n := s.queue[level]
	if s.channel.Lists[n.name] == nil && s.channel.Index.Addon(n.name) != nil {
		s.err = fmt.Errorf("the entries of %s are %w", n.name, ErrNotLoaded)
		return nil
	}
	candidates, pin := n.candidates()
	// Passing over versions is cheap, and must not use up a large channel's steps.
	s.steps += len(candidates) / 16
	var all deadEnd
	if len(candidates) < len(n.entries) {
		s.blame(&all, pin.by)
	}
	for i := range candidates {
		e := &candidates[i]
		if s.obstacles(n, e) != 0 {
			continue
		}
		s.steps += 1 + len(n.demands)
		if s.steps > maxSteps {
			s.err = fmt.Errorf("%w: gave up on the requirements of %s after %d steps, "+
				"because too many combinations of versions conflict; name exact versions, or simplify the ranges",
				ErrNothingFits, n.root().name, maxSteps)
			return nil
		}
		if d := n.excludedBy(e.Version); d != nil {
			s.blame(&all, d.by)
			continue
		}
		n.entry = e
		dead := s.try(n)
		if dead == nil {
			return nil
		}
		n.entry = nil
		if !dead.involves(n) {
			return dead // no other version of n would help
		}
		for _, c := range dead.choices {
			if c.node != n {
				s.blame(&all, c.node)
			}
		}
		all.reasons = addReasons(all.reasons, dead.reasons...)
	}
	s.blame(&all, n.neededBy)
	if s.explain {
		all.reasons = addReasons(all.reasons, s.whyNot(n)...)
	}
	return &deadEnd{all.choices, all.reasons}
}

// try goes on with the version that n holds, and undoes all if that fails.
func (s *solver) try(n *node) *deadEnd {
	for _, dead := range s.learned[n.entry] {
		s.steps += len(dead.choices)
		if !slices.ContainsFunc(dead.choices, func(c choice) bool { return c.node.entry != c.entry }) {
			return dead
		}
	}
	if dead := s.clash(n); dead != nil {
		return dead
	}
	needed := len(s.queue)
	for _, r := range n.entry.Requires {
		if _, provided := s.query.Provided[r.Name]; !provided {
			m := s.node(r.Name)
			m.demands = append(m.demands, demand{Constraint: s.parse(r.Version).Constraint, by: n})
			s.need(m, n)
		}
	}
	dead := s.solve(n.level + 1)
	if dead == nil {
		return nil
	}
	for _, r := range n.entry.Requires {
		if _, provided := s.query.Provided[r.Name]; !provided {
			m := s.nodes[r.Name]
			m.demands = m.demands[:len(m.demands)-1]
		}
	}
	for _, m := range s.queue[needed:] {
		m.level = -1
	}
	s.queue = s.queue[:needed]
	if dead.involves(n) {
		if s.learned == nil {
			s.learned = map[*Entry][]*deadEnd{}
		}
		s.learned[n.entry] = append(s.learned[n.entry], dead)
	}
	return dead
}

// clash checks n's requirements against what is chosen or provided already.
func (s *solver) clash(n *node) *deadEnd {
	s.visit++
	for _, r := range n.entry.Requires {
		s.steps++
		allowed := s.parse(r.Version)
		if version, provided := s.query.Provided[r.Name]; provided {
			if version != "" && !allowed.Allows(version) {
				return s.deadEnd(func() string {
					return fmt.Sprintf("%s, but %s@%s is there already", chain(n, r), r.Name, version)
				}, n)
			}
			continue
		}
		m := s.nodes[r.Name]
		if m == nil || m.entry == nil {
			continue
		}
		if !allowed.Allows(m.entry.Version) {
			return s.deadEnd(func() string { return chain(n, r) + ", but " + m.whyChosen(allowed.Constraint) }, n, m)
		}
		if n.demands[len(n.demands)-1].by == nil && m != n {
			continue // nothing requires n, so no cycle goes through it
		}
		if path := s.pathTo(m, n); path != nil {
			return s.deadEnd(func() string { return cycleText(path) }, path...)
		}
	}
	return nil
}

// pathTo returns the chosen add-ons by which one requires another, the last
// first, or nil.
func (s *solver) pathTo(from, to *node) []*node {
	if from == to {
		return []*node{to}
	}
	if from == nil || from.entry == nil || from.visited == s.visit {
		return nil
	}
	from.visited = s.visit
	s.steps += len(from.entry.Requires)
	for _, r := range from.entry.Requires {
		if path := s.pathTo(s.nodes[r.Name], to); path != nil {
			return append(path, from)
		}
	}
	return nil
}

func (s *solver) deadEnd(reason func() string, culprits ...*node) *deadEnd {
	dead := &deadEnd{}
	for _, n := range culprits {
		dead.choices = append(dead.choices, choice{n, n.entry})
	}
	if s.explain {
		dead.reasons = []string{reason()}
	}
	return dead
}

// blame adds n's present choice to a dead end. The query, which is nil here,
// cannot be chosen otherwise.
func (s *solver) blame(dead *deadEnd, n *node) {
	s.steps += len(dead.choices) / 16
	if n != nil && !dead.involves(n) {
		dead.choices = append(dead.choices, choice{n, n.entry})
	}
}

// candidates returns all of n's entries, or what the earliest demand for an
// exact version leaves of them, with that demand.
func (n *node) candidates() ([]Entry, *demand) {
	for i := range n.demands {
		if version, exact := n.demands[i].Exact(); exact {
			return variants(n.entries, version), &n.demands[i]
		}
	}
	return n.entries, nil
}

// excludedBy returns the earliest demand that a version does not meet.
func (n *node) excludedBy(version string) *demand {
	for i := range n.demands {
		if !n.demands[i].Allows(version) {
			return &n.demands[i]
		}
	}
	return nil
}

// root returns the add-on of the query that made n needed.
func (n *node) root() *node {
	for n.neededBy != nil {
		n = n.neededBy
	}
	return n
}
