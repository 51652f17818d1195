// Package upgrade plans a Kubernetes upgrade for every cluster of a fleet.
package upgrade

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"bundlectl.dev/internal/addon/plan"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/pkg/channel"
)

// Outcome is what an upgrade of Kubernetes takes in a cluster.
type Outcome string

// The outcomes, from the best to the worst.
const (
	// Upgraded is a cluster that runs the target version, or a later one.
	Upgraded Outcome = "Upgraded"
	// Ready is one whose add-ons can all stay.
	Ready Outcome = "Ready"
	// MustMove is one in which add-ons must move first.
	MustMove Outcome = "MustMove"
	// Blocked is one with an add-on that has no way to the target.
	Blocked Outcome = "Blocked"
	// Unknown is one whose state is unknown, or could not be planned.
	Unknown Outcome = "Unknown"
)

var outcomes = []Outcome{Upgraded, Ready, MustMove, Blocked, Unknown}

// Plan groups a fleet's clusters by what an upgrade takes.
type Plan struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	To         string `json:"to"`
	// States counts the distinct states that were planned.
	States int `json:"states"`
	// Groups is sorted by outcome, and then largest first.
	Groups []Group `json:"groups"`
}

// Group is the clusters that have one outcome, with the same moves and blockers.
type Group struct {
	// Outcome is Upgraded, Ready, MustMove, Blocked or Unknown.
	Outcome Outcome `json:"outcome"`
	// Moves are in the order in which they must be made.
	Moves   []Move         `json:"moves,omitempty"`
	Blocked []plan.Blocker `json:"blocked,omitempty"`
	// Reason says why the outcome is Unknown.
	Reason string `json:"reason,omitempty"`
	// Warnings holds those of any of the clusters' plans.
	Warnings []string `json:"warnings,omitempty"`
	Clusters []string `json:"clusters"`
}

// Move changes one add-on before one upgrade of the control plane.
type Move struct {
	// Before is the Kubernetes version that must wait for the move.
	Before string `json:"before"`
	plan.Move
}

// NewPlan plans the way of every cluster to a goal, each distinct state once.
func NewPlan(ctx context.Context, source fleet.Source, catalog Catalog, goal plan.Goal) (*Plan, error) {
	clusters, err := source.Clusters(ctx, "")
	if err != nil {
		return nil, err
	}
	p, err := newPlanner(ctx, catalog, clusters, goal)
	if err != nil {
		return nil, err
	}
	states := p.distinctStates(clusters)
	groups, err := parallel.Map(ctx, states, runtime.GOMAXPROCS(0), func(ctx context.Context, s *state) (Group, error) {
		group := p.plan(ctx, s.example)
		group.Clusters = s.clusters
		return group, ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	if groups, err = mergeAlike(groups); err != nil {
		return nil, err
	}
	return &Plan{APIVersion: document.APIVersion, Kind: "FleetPlan", To: goal.To.String(), States: len(states), Groups: groups}, nil
}

// mergeAlike joins the groups of states that differ only in what stays as it is.
func mergeAlike(groups []Group) ([]Group, error) {
	var merged []Group
	places := map[string]int{}
	for _, g := range groups {
		key, err := json.Marshal(Group{Outcome: g.Outcome, Moves: g.Moves, Blocked: g.Blocked, Reason: g.Reason})
		if err != nil {
			return nil, err
		}
		i, seen := places[string(key)]
		if !seen {
			places[string(key)] = len(merged)
			merged = append(merged, g)
			continue
		}
		merged[i].Clusters = append(merged[i].Clusters, g.Clusters...)
		merged[i].Warnings = append(merged[i].Warnings, g.Warnings...)
	}
	for i := range merged {
		slices.Sort(merged[i].Clusters)
		slices.Sort(merged[i].Warnings)
		merged[i].Warnings = slices.Compact(merged[i].Warnings)
	}
	slices.SortStableFunc(merged, func(a, b Group) int {
		return cmp.Or(slices.Index(outcomes, a.Outcome)-slices.Index(outcomes, b.Outcome), len(b.Clusters)-len(a.Clusters))
	})
	return merged, nil
}

// Count returns the number of clusters that have an outcome.
func (p *Plan) Count(outcome Outcome) (n int) {
	for _, g := range p.Groups {
		if g.Outcome == outcome {
			n += len(g.Clusters)
		}
	}
	return n
}

// Err is nil if every cluster has a way to the target. It wraps
// [channel.ErrNothingFits] if one is blocked.
func (p *Plan) Err() error {
	switch {
	case p.Count(Blocked) > 0:
		return fmt.Errorf("%w: some clusters have no way to Kubernetes %s", channel.ErrNothingFits, p.To)
	case p.Count(Unknown) > 0:
		return errors.New("some clusters could not be planned")
	}
	return nil
}
