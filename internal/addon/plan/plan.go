// Package plan works out how a cluster's add-ons must move while its control
// plane goes up minor by minor. Making the moves is left to others.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// maxMinors keeps a slip such as 1.310 from becoming a plan.
const maxMinors = 64

// Request describes a cluster and where it is to go.
type Request struct {
	// Addons are installed. An exact version is the one that runs; otherwise
	// the channel's pick at From is assumed, as it is for what they require.
	Addons []bundle.Requirement
	// Implied marks those of Addons that may go once nothing requires them.
	Implied map[string]bool
	// Provided holds the add-ons that come from elsewhere, with their versions
	// ("" if unknown). They meet requirements and never move, and nothing is
	// known of their ranges.
	Provided map[string]string
	// Requires holds, by add-on, what it requires beyond the channel's word.
	Requires map[string][]bundle.Requirement
	// Channels gives, by add-on, the channel of those that follow another one.
	Channels map[string]string
	From, To kube.Version
	// Cluster places the cluster in staged rollouts.
	Cluster string
	// Strict trusts a version only as far as a declared upper bound.
	Strict bool
}

// Plan is the way from one Kubernetes minor to another.
type Plan struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Channel    string `json:"channel"`
	// Channels gives, by add-on, the channel of those that follow another one.
	Channels map[string]string `json:"channels,omitempty"`
	From     string            `json:"from"`
	To       string            `json:"to"`
	// Start is what the cluster runs at first, in install order.
	Start []Running `json:"start"`
	// Steps go as far as there is a way.
	Steps []Step `json:"steps"`
	// Blocked lists the add-ons for which there is none, the earliest first.
	Blocked  []Blocker `json:"blocked"`
	Warnings []string  `json:"warnings"`

	// minors runs from From to To, however far the steps go.
	minors []kube.Version
}

// Step is one upgrade of the control plane, with what must happen before it.
type Step struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Moves are made in this order, while the control plane is still on From.
	Moves []Move `json:"moves"`
	// Addons is what runs during the upgrade, in install order.
	Addons []Running `json:"addons"`
	// Locks are the files that were written for the step, one for each round.
	Locks []string `json:"locks,omitempty"`

	// rounds holds the bundles that run after each round of moves, in install
	// order. There is at least one, and the last is what Addons names.
	rounds [][]channel.Pick
}

// Move changes one add-on.
type Move struct {
	Name string `json:"name"`
	// From is absent where the add-on is installed as a new requirement.
	From string `json:"from,omitempty"`
	// To is absent where it is removed, since nothing requires it any more.
	To string `json:"to,omitempty"`
	// Round counts from 1. A step has several where versions cannot be skipped,
	// and each must be finished before the next.
	Round  int    `json:"round"`
	Reason string `json:"reason"`
}

// Running is an installed version.
type Running struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Assumed marks a starting version that was not given but picked.
	Assumed bool `json:"assumed,omitempty"`
	// Open marks a version that no declared upper bound vouches for: its
	// manifest will apply, but nobody has said that its programs will run.
	Open bool `json:"open,omitempty"`
}

// Blocker is an add-on that keeps the control plane from a step.
type Blocker struct {
	Name string `json:"name"`
	// Version is where the add-on has got to by then.
	Version string `json:"version"`
	From    string `json:"from"`
	To      string `json:"to"`
	// Reasons say what stops that version, and then the newer ones.
	Reasons []string `json:"reasons"`

	step int
}

// Err returns an error that wraps [channel.ErrNothingFits] if the plan does not
// reach its end.
func (p *Plan) Err() error {
	if len(p.Blocked) == 0 {
		return nil
	}
	b := p.Blocked[0]
	return fmt.Errorf("%w: %s blocks the step from %s to %s: %s",
		channel.ErrNothingFits, b.Name, b.From, b.To, b.Reasons[0])
}

// Check reports why there can be no plan between two versions.
func Check(from, to kube.Version) error {
	switch {
	case to.Minor <= from.Minor:
		return fmt.Errorf("%s is not a later minor than %s: a plan goes up by at least one", to, from)
	case to.Minor-from.Minor > maxMinors:
		return fmt.Errorf("%s is more than %d minors after %s", to, maxMinors, from)
	}
	return nil
}

// Make finds the plan with the fewest moves, then the newest versions, then the
// latest moves. No add-on goes to an older version, or to one that
// [channel.Resolve] would not pick. A plan that is blocked is no error: see
// [Plan.Err]. The lists of [channel.Index.Closure] must be loaded.
func Make(c *channel.Channel, r Request) (*Plan, error) {
	if err := Check(r.From, r.To); err != nil {
		return nil, err
	}
	m, err := newModel(withRequirements(joinVariants(c, r.Cluster), r.Requires), r)
	if err != nil {
		return nil, err
	}
	m.published = c
	p := &Plan{
		APIVersion: document.APIVersion, Kind: "Plan", Channel: c.Head.Channel, Channels: r.Channels,
		From: r.From.String(), To: r.To.String(), Steps: []Step{}, Blocked: []Blocker{}, minors: m.minors,
	}

	// Each group is planned as far as it can go, even past where another stops
	// the cluster, so that the steps shown lead into no dead end.
	p.Blocked = append(p.Blocked, m.unplanned()...)
	var routes []*route
	for _, g := range m.groups() {
		best, err := g.bestRoute()
		if err != nil {
			return nil, err
		}
		blockers, err := best.blockers()
		if err != nil {
			return nil, err
		}
		p.Blocked, routes = append(p.Blocked, blockers...), append(routes, best)
	}
	slices.SortStableFunc(p.Blocked, func(a, b Blocker) int { return cmp.Compare(a.step, b.step) })
	steps := len(m.minors) - 1
	if len(p.Blocked) > 0 {
		steps = p.Blocked[0].step
	}
	if err := m.describe(p, routes, steps); err != nil {
		return nil, err
	}
	return p, nil
}

var errGaveUp = errors.New("too many combinations of versions conflict; plan fewer add-ons or minors at a time")
