// Package channelsync takes a channel one step toward its ChannelSpec: it yanks
// what the file withdraws, takes what has soaked in another channel, and raises
// or halts rollouts by how the fleet is doing. It keeps no state of its own: the
// channels' histories say when each version last moved.
package channelsync

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Options says what Run goes by.
type Options struct {
	// Fleet is asked only while a rollout is under way. Without one, rollouts go by time alone.
	Fleet fleet.Source
	// Now replaces the present time.
	Now time.Time
}

// Run takes one step, which makes at most one head. A version that has failed is
// no error: see [Report.Failed].
func Run(ctx context.Context, w *publish.Writer, spec *Spec, opts Options) (*Report, error) {
	opts.Now = cmp.Or(opts.Now, time.Now())
	var clusters func() ([]fleet.Cluster, error)
	if opts.Fleet != nil {
		clusters = sync.OnceValues(func() ([]fleet.Cluster, error) { return opts.Fleet.Clusters(ctx, "") })
	}
	// A change that lost a race had no effect, and what is due may now be different.
	var report *Report
	err := retry.Policy{If: retry.Is(publish.ErrOvertaken), Attempts: 3}.Do(ctx, func() (err error) {
		report, err = (&planner{spec: spec, now: opts.Now, clusters: clusters}).run(ctx, w)
		return err
	})
	return report, err
}

// planner works out one step.
type planner struct {
	spec *Spec
	now  time.Time
	// clusters is nil where no fleet is known.
	clusters func() ([]fleet.Cluster, error)

	// source is empty where the spec names none. state is base after the edits so far.
	source, base, state      *channel.Channel
	sourceTimes, targetTimes *timeline

	edits []channel.Edit
	steps []Step
}

func (p *planner) run(ctx context.Context, w *publish.Writer) (*Report, error) {
	if err := p.read(ctx, w); err != nil {
		return nil, err
	}
	// Yanks come first, since they decide what there is to roll out and to take.
	for _, plan := range []func() error{p.planYanks, p.planRollouts, p.planTakes} {
		if err := plan(); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	batch := publish.Batch{
		Edits: p.edits,
		// A version that does harm is withdrawn, whatever requires it.
		Force: slices.ContainsFunc(p.steps, func(s Step) bool { return s.Action == ActionYank }),
	}
	if slices.ContainsFunc(p.steps, func(s Step) bool { return s.Action == ActionTake }) {
		batch.NewestKubernetes = p.source.Index.NewestKubernetes
	}
	written, err := w.Apply(ctx, p.base, batch)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(p.steps, func(a, b Step) int {
		return cmp.Or(cmp.Compare(a.Addon, b.Addon), bundle.CompareVersions(b.Version, a.Version))
	})
	return &Report{
		APIVersion: document.APIVersion, Kind: "SyncReport", DryRun: written.DryRun, ChannelReport: written.Channels[0],
		Steps: append([]Step{}, p.steps...), Warnings: append(written.Warnings, p.unmatched()...),
	}, nil
}

func (p *planner) read(ctx context.Context, w *publish.Writer) (err error) {
	names := p.spec.names()
	p.source = channel.Empty(p.spec.From)
	if p.spec.From != "" {
		if p.source, err = w.Read(ctx, p.spec.From, names...); err != nil {
			return err
		}
		names = append(names, p.source.Index.Closure(names)...)
	}
	if p.base, err = w.Base(ctx, p.spec.Name, names...); err != nil {
		return err
	}
	p.state = p.base
	if p.sourceTimes, err = readTimeline(ctx, w.Client(), p.source.Head, p.now, p.spec.soak); err != nil {
		return err
	}
	p.targetTimes, err = readTimeline(ctx, w.Client(), p.base.Head, p.now, p.spec.Rollout.wait)
	return err
}

// edit makes edits to the planner's state, and reports whether they change it.
func (p *planner) edit(edits ...channel.Edit) ([]channel.Event, error) {
	next, events, err := p.state.Apply(edits)
	if err != nil {
		return nil, fmt.Errorf("channel %s: %w", p.spec.Name, err)
	}
	if len(events) > 0 {
		p.state, p.edits = next, append(p.edits, edits...)
	}
	return events, nil
}

// unmatched warns of what in the file names nothing, which may be a slip.
func (p *planner) unmatched() (warnings []string) {
	where := cmp.Or(p.spec.From, p.spec.Name)
	for _, a := range p.spec.Addons {
		versions := slices.Concat(versionsOf(p.source, a.Name), versionsOf(p.base, a.Name))
		if len(versions) == 0 {
			text := fmt.Sprintf("channel %s has no add-on named %s", where, a.Name)
			if nearest := document.Nearest(a.Name, slices.Concat(p.source.Names(), p.base.Names())); nearest != "" {
				text += ": did you mean " + nearest + "?"
			}
			warnings = append(warnings, text)
		} else if !slices.ContainsFunc(versions, a.allowed.Allows) {
			warnings = append(warnings, fmt.Sprintf("channel %s has no version of %s in the range %s",
				where, a.Name, a.allowed))
		}
	}
	return warnings
}

// versionsOf returns an add-on's versions as people call them, newest first.
func versionsOf(ch *channel.Channel, addon string) []string {
	var versions []string
	for _, e := range ch.Entries(addon) {
		versions = append(versions, bundle.BaseVersion(e.Version))
	}
	return slices.Compact(versions)
}
