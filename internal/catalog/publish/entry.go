package publish

import (
	"errors"
	"fmt"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func entryOf(b *bundle.Bundle, fit channel.Fit) *channel.Entry {
	c := b.Config
	e := &channel.Entry{
		Version: c.Version, Ref: pickOf(b).Ref, YAMLDigest: c.YAMLDigest, Description: c.Description,
		Set: c.Objects == 0 && c.Plan == nil, Fit: fit,
		Requires: c.Requires, UpgradeFrom: c.UpgradeFrom, Serves: c.Serves, Needs: c.Needs,
		NeedsInstaller: len(c.NeedsInstaller()) > 0, RequiredParameters: c.RequiredParameters(),
		HooksLeftOut: c.HooksLeftOut(), OptionalAPIs: c.Plan.APIs(),
	}
	// A reader that does not know these would hand out a manifest that cannot work.
	if e.NeedsInstaller {
		e.Critical = append(e.Critical, "needsInstaller")
	}
	if len(e.RequiredParameters) > 0 {
		e.Critical = append(e.Critical, "requiredParameters")
	}
	return e
}

// fitOf narrows a declared range by what a bundle's objects use. With
// [kube.ErrEmptyRange] it still returns a fit, which is offered nowhere.
func fitOf(b *bundle.Bundle, declared string, gates ...string) (channel.Fit, error) {
	objects, err := b.AllObjects()
	if err != nil {
		return channel.Fit{}, fmt.Errorf("%s: %w", pickOf(b), err)
	}
	opts := b.Config.Inference()
	opts.FeatureGates = gates
	c, err := opts.Effective(declared, objects)
	if errors.Is(err, kube.ErrEmptyRange) {
		c.Limits = opts.Infer(objects).Limits
	}
	fit := channel.Fit{
		Kubernetes: c.Effective, Declared: declared, Limits: c.Limits, Dropped: c.Dropped, FeatureGates: gates,
	}
	if b.Config.Variant != "" {
		fit.Variant, fit.Runs = b.Config.Variant, c.Effective
		fit.Kubernetes = c.Effective.Intersect(variantRange(b.Config))
	}
	if err != nil {
		return fit, fmt.Errorf("%s: %w", pickOf(b), err)
	}
	return fit, nil
}

// variantRange returns where a variant is the one to offer. The first and the
// last have no outer bound, so a channel can widen the version's declared range.
func variantRange(c bundle.Config) kube.Range {
	own, _ := kube.ParseRange(c.Variant) // both were checked with the config
	declared, _ := kube.ParseRange(c.Kubernetes)
	within := own.Intersect(declared)
	if within.IsEmpty() {
		return own
	}
	last := len(within) - 1
	if within[0].From == declared[0].From {
		within[0].From = kube.Version{}
	}
	if within[last].Before == declared[len(declared)-1].Before {
		within[last].Before = kube.Version{}
	}
	return own.Union(within)
}

func addEdit(addon string, e *channel.Entry) channel.Edit {
	return channel.Edit{Op: channel.OpAdd, Addon: addon, Version: e.Version, Entry: e}
}

func rangeEdit(addon, version string, fit channel.Fit) channel.Edit {
	return channel.Edit{Op: channel.OpRange, Addon: addon, Version: version, Fit: &fit}
}

func newestKubernetes() string { return kube.Minor(kube.NewestMinor()).String() }

// checkGates refuses a new version that no cluster would be offered, for want of a feature gate.
func (d *draft) checkGates() error {
	offered := map[Ref]bool{}
	for _, edit := range d.change.Edits {
		if edit.Op == channel.OpAdd &&
			(!edit.Entry.Kubernetes.IsEmpty() || d.base.Entry(edit.Addon, edit.Version) != nil) {
			offered[baseRef(edit.Addon, edit.Version)] = true
		}
	}
	for _, edit := range d.change.Edits {
		if ref := baseRef(edit.Addon, edit.Version); edit.Op == channel.OpAdd && !offered[ref] {
			if err := kube.NeedsGate(edit.Entry.Limits); err != nil {
				return fmt.Errorf("%s cannot enter channel %s: %w", ref, d.name(), err)
			}
		}
	}
	return nil
}

// warnHeldBack says where adding a version leaves it short of what was asked.
func (d *draft) warnHeldBack() {
	for _, edit := range d.change.Edits {
		if edit.Op != channel.OpAdd {
			continue
		}
		ref, old := baseRef(edit.Addon, edit.Version), d.base.Entry(edit.Addon, edit.Version)
		if yank := d.base.YankOf(edit.Addon, edit.Version); yank != nil {
			d.warnStaysYanked(ref, yank)
		} else if old != nil && old.Percent() != edit.Entry.Percent() {
			d.warnf(`%s stays at %d%% in %s; see "bundlectl channel rollout"`, ref, old.Percent(), d.name())
		}
	}
}

func (d *draft) warnStaysYanked(ref Ref, yank *channel.Yank) {
	d.warnf(`%s stays yanked in %s (%s); see "bundlectl channel unyank"`, ref, d.name(), yank.Reason)
}
