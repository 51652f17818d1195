package plan

import (
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// model is a request with the states that each add-on can be in.
type model struct {
	Request
	// channel has one entry for each version, and published has each variant.
	channel, published *channel.Channel
	// minors runs from From to To. Step i goes from minors[i] to minors[i+1].
	minors   []kube.Version
	addons   []*node // those that were named first
	byName   map[string]*node
	ranges   map[string]bundle.Constraint
	warnings []string
}

// node numbers an add-on's states so that time only ever raises the number:
// not yet installed, each version from the oldest, and removed.
type node struct {
	name string
	// named add-ons are never removed.
	named, assumed bool
	// entries holds each state's version, and nil for the first and the last.
	entries []*channel.Entry
	// runs holds the releases that each state is trusted on.
	runs  []kube.Range
	start int
	// unlisted means that the channel lacks the starting version.
	unlisted bool
	// next holds, for each state, those that one round can leave it in.
	next []set
}

func (a *node) removed() int { return len(a.entries) - 1 }

func (a *node) label(state int) string { return a.name + "@" + a.entries[state].Version }

func newModel(c *channel.Channel, r Request) (*model, error) {
	m := &model{Request: r, channel: c, byName: map[string]*node{}, ranges: map[string]bundle.Constraint{}}
	m.Provided = map[string]string{}
	maps.Copy(m.Provided, r.Provided)
	m.minors = append(m.minors, r.From)
	for minor := r.From.Minor + 1; minor < r.To.Minor; minor++ {
		m.minors = append(m.minors, kube.Minor(minor))
	}
	m.minors = append(m.minors, r.To)

	given, assumed, err := m.startingVersions()
	if err != nil {
		return nil, err
	}
	add := func(name string, named bool) {
		if _, provided := m.Provided[name]; !provided && m.byName[name] == nil {
			a := &node{name: name, named: named, assumed: assumed[name] != ""}
			m.setStates(a, given[name]+assumed[name])
			m.addons, m.byName[name] = append(m.addons, a), a
		}
	}
	for _, wanted := range r.Addons {
		add(wanted.Name, !r.Implied[wanted.Name] || len(m.outsideNeeds(wanted.Name)) > 0)
	}
	for i := 0; i < len(m.addons); i++ {
		for _, e := range m.addons[i].entries {
			for _, required := range requires(e) {
				add(required.Name, false)
			}
		}
	}
	return m, nil
}

func requires(e *channel.Entry) []bundle.Requirement {
	if e == nil {
		return nil
	}
	return e.Requires
}

// startingVersions returns the versions that the request gives, and the
// channel's picks for the other add-ons that the cluster must have.
func (m *model) startingVersions() (given, assumed map[string]string, err error) {
	given, assumed = map[string]string{}, map[string]string{}
	q := channel.Query{Kubernetes: m.From, Cluster: m.Cluster, Provided: m.Provided}
	for _, wanted := range m.Addons {
		allowed, err := bundle.ParseConstraint(wanted.Version)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", wanted.Name, err)
		}
		version, exact := allowed.Exact()
		version = bundle.BaseVersion(version)
		if other := given[wanted.Name]; exact && other != "" && other != version {
			return nil, nil, fmt.Errorf("%s is named as both %s and %s, and a cluster runs one version",
				wanted.Name, other, version)
		}
		// Resolve has the words for an add-on that the channel lacks.
		if exact && m.channel.Index.Addon(wanted.Name) != nil {
			given[wanted.Name] = version
		} else {
			q.Addons = append(q.Addons, wanted)
		}
	}
	for _, wanted := range m.Addons {
		for _, r := range requires(m.channel.Entry(wanted.Name, given[wanted.Name])) {
			if _, provided := m.Provided[r.Name]; !provided && m.channel.Index.Addon(r.Name) == nil {
				m.Provided[r.Name] = ""
			}
			q.Addons = append(q.Addons, r)
		}
	}
	q.Provided = maps.Clone(m.Provided)
	maps.Copy(q.Provided, given)
	resolution, err := channel.Resolve(m.channel, q)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot tell which versions the plan starts from (name them as ADDON@VERSION): %w",
			err)
	}
	for _, pick := range resolution.Addons {
		assumed[pick.Name] = pick.Version
	}
	return given, assumed, nil
}

// setStates takes the installed version, or "".
func (m *model) setStates(a *node, installed string) {
	a.entries = []*channel.Entry{nil}
	if installed != "" {
		e := m.channel.Entry(a.name, installed)
		a.unlisted = e == nil
		if a.unlisted {
			e = &channel.Entry{Version: installed}
		}
		a.entries, a.start = append(a.entries, e), 1
	}
	all := m.channel.Entries(a.name)
	for i := range slices.Backward(all) {
		e := &all[i]
		if (installed == "" || bundle.CompareVersions(e.Version, installed) > 0) &&
			slices.ContainsFunc(m.minors, e.Kubernetes.Contains) && m.barred(a.name, e) == "" {
			a.entries = append(a.entries, e)
		}
	}
	a.entries = append(a.entries, nil)

	for state, e := range a.entries {
		a.runs = append(a.runs, m.trusted(e))
		next := newSet(len(a.entries))
		next.add(state)
		for later := state + 1; later < a.removed(); later++ {
			if e == nil || m.allows(a.entries[later].UpgradeFrom, e.Version) {
				next.add(later)
			}
		}
		if e != nil && !a.named {
			next.add(a.removed())
		}
		a.next = append(a.next, next)
	}
	if a.unlisted && !m.Strict {
		a.runs[a.start] = m.untilReplaceable(a)
	}
}

// barred says why no plan may move to a version, or returns "".
func (m *model) barred(name string, e *channel.Entry) string {
	if obstacles := e.Obstacles(name, m.Cluster); obstacles != 0 {
		return e.Explain(obstacles)
	}
	for _, r := range e.Requires {
		if version := m.Provided[r.Name]; version != "" && !m.allows(r.Version, version) {
			return fmt.Sprintf("requires %s, and %s@%s comes from elsewhere", r, r.Name, version)
		}
	}
	needs := m.outsideNeeds(name)
	for _, by := range slices.Sorted(maps.Keys(needs)) {
		if !m.allows(needs[by].Version, e.Version) {
			return fmt.Sprintf("is ruled out, since %s requires %s", by, needs[by])
		}
	}
	return ""
}

// outsideNeeds returns what the add-ons that come from elsewhere require of one.
func (m *model) outsideNeeds(name string) map[string]bundle.Requirement {
	needs := map[string]bundle.Requirement{}
	for by := range m.Provided {
		for _, need := range m.Requires[by] {
			if need.Name == name {
				needs[by] = need
			}
		}
	}
	return needs
}

// trusted returns the releases that a version may be planned on.
func (m *model) trusted(e *channel.Entry) kube.Range {
	switch {
	case e == nil:
		return kube.Any()
	case m.Strict:
		return vouchedFor(e)
	}
	return e.Kubernetes
}

// vouchedFor returns the part of a version's range that lies below a declared
// upper bound. A set runs no program, so its members vouch for it.
func vouchedFor(e *channel.Entry) kube.Range {
	if e.Set {
		return e.Kubernetes
	}
	declared, _ := kube.ParseRange(e.Declared) // what cannot be read vouches for nothing
	if declared.IsOpen() {
		declared = declared[:len(declared)-1]
	}
	return e.Kubernetes.Intersect(declared)
}

// untilReplaceable stands in for the range of a version that the channel
// lacks: it is left at the first chance, and trusted until then.
func (m *model) untilReplaceable(a *node) kube.Range {
	for step, minor := range m.minors[:len(m.minors)-1] {
		for state := range a.next[a.start].all() {
			if state != a.start && a.entries[state] != nil && a.runs[state].Contains(minor) &&
				a.runs[state].Contains(m.minors[step+1]) {
				return kube.Range{{Before: kube.Version{Major: 1, Minor: minor.Minor + 1}}}
			}
		}
	}
	return kube.Any()
}

// fits reports whether a state may be held on the i-th minor. What is
// installed runs on the first, whatever its range says.
func (m *model) fits(a *node, state, i int) bool {
	return i == 0 && state == a.start || a.runs[state].Contains(m.minors[i])
}

func (m *model) readable(text string) bool {
	if _, known := m.ranges[text]; known {
		return true
	}
	allowed, err := bundle.ParseConstraint(text)
	if err == nil {
		m.ranges[text] = allowed
	}
	return err == nil
}

func (m *model) allows(text, version string) bool {
	return text == "" || m.readable(text) && m.ranges[text].Allows(version)
}

func (m *model) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(m.warnings, text) {
		m.warnings = append(m.warnings, text)
	}
}
