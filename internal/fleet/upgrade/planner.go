package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/addon/plan"
	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
)

// Catalog is where a fleet's channels are read. It is never the one that a
// cluster has on record, which must not decide where a user's credentials go.
type Catalog struct {
	Source  client.Source
	Options client.Options
}

// planner plans single clusters against one state of each channel.
type planner struct {
	goal    plan.Goal
	address string
	sources choose.Sources
	// rollouts are the versions that only some clusters are offered.
	rollouts []rollout
}

type rollout struct {
	addon string
	entry *channel.Entry
}

func newPlanner(ctx context.Context, catalog Catalog, clusters []fleet.Cluster, goal plan.Goal) (*planner, error) {
	reader := client.FromSource(&fixedHeads{Source: catalog.Source}, catalog.Options)
	opened := &choose.Catalog{Client: reader, Signed: catalog.Options.Verifier != nil}
	p := &planner{goal: goal, address: catalog.Source.String()}
	p.sources.Open = func(context.Context, string) (*choose.Catalog, error) { return opened, nil }

	wanted := fleet.Followed{}
	for _, c := range clusters {
		for _, install := range c.Addons {
			wanted.Add(install)
		}
	}
	channels, failures := wanted.Load(ctx, reader.Channel)
	for _, err := range failures {
		if len(channels) == 0 { // otherwise it is the reason of the clusters that follow it
			return nil, err
		}
	}
	for _, ch := range channels {
		for name, list := range ch.Lists {
			for i := range list.Entries {
				if e := &list.Entries[i]; e.Percent() < 100 {
					p.rollouts = append(p.rollouts, rollout{name, e})
				}
			}
		}
	}
	return p, nil
}

// fixedHeads reads each head once, so that all clusters are planned alike.
type fixedHeads struct {
	client.Source
	heads sync.Map // channel → func() ([]byte, error)
}

func (f *fixedHeads) Head(ctx context.Context, name string) ([]byte, error) {
	read, _ := f.heads.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) { return f.Source.Head(ctx, name) }))
	return read.(func() ([]byte, error))()
}

// state is the clusters that must get the same plan.
type state struct {
	example  fleet.Cluster
	clusters []string
}

func (p *planner) distinctStates(clusters []fleet.Cluster) []*state {
	var states []*state
	byKey := map[string]*state{}
	for _, c := range clusters {
		key := p.stateKey(c)
		if byKey[key] == nil {
			byKey[key] = &state{example: c}
			states = append(states, byKey[key])
		}
		byKey[key].clusters = append(byKey[key].clusters, c.Name)
	}
	return states
}

// stateKey holds all that a plan depends on. Of a cluster's id, that is only
// which rollouts include it.
func (p *planner) stateKey(c fleet.Cluster) string {
	version, err := currentVersion(c)
	if err != nil {
		return err.Error()
	}
	var key strings.Builder
	key.WriteString(version.String())
	for _, install := range c.Addons {
		fmt.Fprintf(&key, " %q %q %q", install.Addon, install.Version, install.Channel)
	}
	for _, r := range p.rollouts {
		fmt.Fprint(&key, r.entry.OfferedTo(r.addon, c.ID))
	}
	return key.String()
}

// currentVersion returns the Kubernetes version of a cluster whose state is known.
func currentVersion(c fleet.Cluster) (kube.Version, error) {
	if c.Unknown != "" {
		return kube.Version{}, errors.New(c.Unknown)
	}
	if i := slices.IndexFunc(c.Addons, func(install fleet.Install) bool { return install.Health == fleet.Unknown }); i >= 0 {
		return kube.Version{}, fmt.Errorf("%s: %s", c.Addons[i].Addon, c.Addons[i].Reason)
	}
	return kube.ParseVersion(c.Kubernetes)
}

func (p *planner) plan(ctx context.Context, c fleet.Cluster) Group {
	from, err := currentVersion(c)
	switch {
	case err != nil:
		return Group{Outcome: Unknown, Reason: err.Error()}
	case from.Minor >= p.goal.To.Minor:
		return Group{Outcome: Upgraded}
	case len(c.Addons) == 0:
		return Group{Outcome: Ready}
	}
	facts := addon.Cluster{Kubernetes: from, ID: c.ID, Installed: p.records(c)}
	found, err := plan.For(ctx, addon.Request{Catalog: p.address, Purpose: addon.Review}, facts, p.goal, p.sources)
	if err != nil {
		return Group{Outcome: Unknown, Reason: err.Error()}
	}
	g := Group{Outcome: Ready, Blocked: found.Blocked, Warnings: found.Warnings}
	for _, step := range found.Steps {
		for _, move := range step.Moves {
			g.Outcome = MustMove
			g.Moves = append(g.Moves, Move{Before: step.To, Move: move})
		}
	}
	for i, blocker := range g.Blocked {
		g.Outcome = Blocked
		if blocker.From == found.From { // so that clusters on different patches are one group
			g.Blocked[i].From = from.MinorOnly().String()
		}
	}
	return g
}

func (p *planner) records(c fleet.Cluster) addon.Records {
	records := make(addon.Records, len(c.Addons))
	for i, install := range c.Addons {
		records[i] = addon.Record{Name: install.Addon, Version: install.Version, Channel: install.Channel}
		if install.Channel != "" {
			records[i].Catalog = p.address
		}
	}
	return records
}
