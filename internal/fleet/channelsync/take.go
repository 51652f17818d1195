package channelsync

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// planTakes adds the source's versions that are in range and have soaked, each
// with what it requires.
func (p *planner) planTakes() error {
	ready := p.readyVersions()
	// Whether a version is an add-on's first is decided before any is taken.
	before := p.state
	for _, ref := range ready {
		if !slices.Contains(p.spec.names(), ref.Addon) || p.has(ref) {
			continue
		}
		required, err := p.requirementsOf(ref, ready)
		if errors.Is(err, channel.ErrNothingFits) {
			p.wait(ref, nil, "it cannot be installed yet: "+reasons(err))
			continue
		} else if err != nil {
			return err
		}
		if err := p.take(ref, before, p.whyReady()); err != nil {
			return err
		}
		for _, other := range required {
			if err := p.take(other, before, "required by "+ref.String()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planner) has(ref publish.Ref) bool { return len(p.state.Variants(ref.Addon, ref.Version)) > 0 }

func (p *planner) whyReady() string {
	if p.spec.soak == 0 {
		return "at 100% in " + p.spec.From
	}
	return fmt.Sprintf("at 100%% in %s for %s", p.spec.From, p.spec.Soak)
}

// readyVersions returns what could be taken of the listed add-ons and of those
// that they may require. It says why any listed one is not ready yet.
func (p *planner) readyVersions() (ready []publish.Ref) {
	names := p.spec.names()
	for _, addon := range p.source.Index.Closure(names) {
		for _, version := range versionsOf(p.source, addon) {
			ref, e := publish.Ref{Addon: addon, Version: version}, p.source.Variants(addon, version)[0]
			if p.has(ref) || !p.spec.allows(addon, version) || e.Yanked != nil ||
				p.state.YankOf(addon, version) != nil {
				continue
			}
			var why string
			if obstacles := e.Obstacles(addon, ""); obstacles != 0 {
				why = fmt.Sprintf("in %s it %s", p.spec.From, e.Explain(obstacles))
			} else if left := p.sourceTimes.left(ref); left > 0 {
				why = fmt.Sprintf("it soaks in %s for another %s", p.spec.From, roughly(left))
			}
			if why == "" {
				ready = append(ready, ref)
			} else if slices.Contains(names, addon) {
				p.wait(ref, nil, why)
			}
		}
	}
	return ready
}

// requirementsOf returns the ready versions that ref needs beside what the channel
// has. The error wraps [channel.ErrNothingFits] if it would install on no minor.
func (p *planner) requirementsOf(ref publish.Ref, ready []publish.Ref) (required []publish.Ref, err error) {
	variants := p.source.Variants(ref.Addon, ref.Version)
	if !slices.ContainsFunc(variants, func(e channel.Entry) bool { return len(e.Requires) > 0 }) {
		return nil, nil
	}
	alone, err := p.with(ref)
	if err != nil {
		return nil, err
	}
	withAll, err := p.with(ready...)
	if err != nil {
		return nil, err
	}
	var cause error
	installs := false
	for _, minor := range routes.Minors(p.source) {
		if !slices.ContainsFunc(variants, func(e channel.Entry) bool { return e.OfferedOn(minor) }) {
			continue
		}
		q := channel.Query{Addons: []bundle.Requirement{{Name: ref.Addon, Version: ref.Version}}, Kubernetes: minor}
		resolution, err := channel.Resolve(alone, q)
		if err != nil {
			resolution, err = channel.Resolve(withAll, q)
		}
		if err != nil {
			cause = err
			continue
		}
		installs = true
		for _, pick := range resolution.Addons {
			required = append(required, publish.Ref{Addon: pick.Name, Version: bundle.BaseVersion(pick.Version)})
		}
	}
	if !installs {
		return nil, cause
	}
	return required, nil
}

// with returns the channel as it would be with these versions, once every rollout has finished.
func (p *planner) with(refs ...publish.Ref) (*channel.Channel, error) {
	var edits []channel.Edit
	for _, ref := range refs {
		for _, e := range p.source.Variants(ref.Addon, ref.Version) {
			edits = append(edits, channel.Edit{Op: channel.OpAdd, Addon: ref.Addon, Version: e.Version, Entry: &e})
		}
	}
	next, _, err := p.state.Apply(edits)
	if err != nil {
		return nil, err
	}
	return publish.RolledOut(next), nil
}

func (p *planner) take(ref publish.Ref, before *channel.Channel, why string) error {
	if p.has(ref) {
		return nil
	}
	percent := p.spec.Rollout.Steps[0]
	if !slices.ContainsFunc(before.Entries(ref.Addon), func(e channel.Entry) bool { return e.Yanked == nil }) {
		percent = 100 // clusters outside a rollout would get nothing
	}
	var edits []channel.Edit
	for _, e := range p.source.Variants(ref.Addon, ref.Version) {
		edit, err := publish.CopyEdit(p.source, ref.Addon, e, percent)
		if err != nil {
			return err
		}
		edits = append(edits, edit)
	}
	p.steps = append(p.steps,
		Step{Addon: ref.Addon, Version: ref.Version, Action: ActionTake, To: &percent, Reason: why})
	_, err := p.edit(edits...)
	return err
}

// wait records that a version stays at a share, which is nil if it is not in the channel.
func (p *planner) wait(ref publish.Ref, percent *int, why string) {
	p.steps = append(p.steps, Step{
		Addon: ref.Addon, Version: ref.Version, Action: ActionWait, From: percent, To: percent, Reason: why,
	})
}

func reasons(err error) string {
	if noFit, ok := errors.AsType[*channel.NoFitError](err); ok {
		return strings.Join(noFit.Explain().Reasons, "; ")
	}
	return err.Error()
}
