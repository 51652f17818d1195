package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// AddOptions changes how versions enter a channel.
type AddOptions struct {
	// Kubernetes replaces the declared range, also of a version that is in the channel already.
	Kubernetes *string
	// FeatureGates, unless nil, replaces the gates that the channel's clusters are said to have on.
	FeatureGates *[]string
	// Rollout is the share of clusters that new entries start at. Nil is all.
	Rollout *int
}

func (o AddOptions) setsRange() bool { return o.Kubernetes != nil || o.FeatureGates != nil }

// over returns a bundle's range and gates, given its entry if it has one. What the options leave open stays.
func (o AddOptions) over(b *bundle.Bundle, old *channel.Entry) (declared string, gates []string) {
	declared = b.Config.Kubernetes
	if old != nil && o.setsRange() {
		declared, gates = old.Declared, old.FeatureGates
	}
	if o.Kubernetes != nil {
		declared = *o.Kubernetes
	}
	if o.FeatureGates != nil {
		gates = *o.FeatureGates
	}
	return declared, gates
}

// Add enters versions that were pushed before in a channel.
func (w *Writer) Add(ctx context.Context, name string, refs []Ref, opts AddOptions) (*Report, error) {
	base, err := w.load(ctx, name, toEdit, addonsOf(refs)...)
	if err != nil {
		return nil, err
	}
	defer w.tags.Clear()
	warnings, err := w.restoreTags(ctx, refs)
	if err != nil {
		return nil, err
	}
	edits, err := mapEach(ctx, refs, func(ctx context.Context, ref Ref) ([]channel.Edit, error) {
		return w.addEdits(ctx, base, ref, opts)
	})
	if err != nil {
		return nil, err
	}
	d := newDraft(base, slices.Concat(edits...))
	d.change.NewestKubernetes = newestKubernetes()
	d.warnings = warnings
	d.warnHeldBack()
	return w.write(ctx, d)
}

// addEdits returns the edits that enter every variant of a version.
func (w *Writer) addEdits(
	ctx context.Context, base *channel.Channel, ref Ref, opts AddOptions,
) ([]channel.Edit, error) {
	picks, err := w.variantsToAdd(ctx, base, ref)
	if err != nil {
		return nil, err
	}
	var edits []channel.Edit
	var unfit []error
	for _, pick := range picks {
		b, err := w.client.Bundle(ctx, pick)
		if err != nil {
			return nil, err
		}
		declared, gates := opts.over(b, base.Entry(ref.Addon, pick.Version))
		fit, err := fitOf(b, declared, gates...)
		if errors.Is(err, kube.ErrEmptyRange) { // a narrower range may leave some variants nothing
			unfit = append(unfit, err)
		} else if err != nil {
			return nil, err
		}
		if opts.setsRange() {
			fit.SetIn = base.Head.Channel
		}
		entry := entryOf(b, fit)
		entry.Rollout = opts.Rollout
		edits = append(edits, addEdit(ref.Addon, entry))
		if opts.setsRange() {
			edits = append(edits, rangeEdit(ref.Addon, entry.Version, fit))
		}
	}
	if len(unfit) == len(picks) {
		return nil, unfit[0]
	}
	return edits, nil
}

func (w *Writer) variantsToAdd(ctx context.Context, base *channel.Channel, ref Ref) (picks []channel.Pick, err error) {
	if err := w.checkNotPurged(ref); err != nil {
		return nil, err
	}
	for _, e := range base.Variants(ref.Addon, ref.Version) {
		picks = append(picks, e.Pick(ref.Addon))
	}
	if len(picks) > 0 {
		return picks, nil
	}
	pick, missing := w.pushed(ctx, ref.Addon, ref.Version)
	if !errors.Is(missing, store.ErrNotFound) {
		return []channel.Pick{pick}, missing
	}
	versions, err := w.storedVersions(ctx, ref.Addon)
	if err != nil {
		return nil, err
	}
	for _, version := range versions {
		if bundle.BaseVersion(version) != ref.Version {
			continue
		}
		pick, err := w.pushed(ctx, ref.Addon, version)
		if err != nil {
			return nil, err
		}
		picks = append(picks, pick)
	}
	if len(picks) == 0 {
		return nil, fmt.Errorf("%w; push it first", missing)
	}
	return picks, nil
}

// storedVersions returns the versions of an add-on that have a tag.
func (w *Writer) storedVersions(ctx context.Context, addon string) (versions []string, err error) {
	tags, err := w.store.Tags(ctx, addon)
	for _, tag := range tags {
		if version, ok := bundle.VersionOfTag(tag); ok {
			versions = append(versions, version)
		}
	}
	return versions, err
}
