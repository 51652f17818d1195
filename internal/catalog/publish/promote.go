package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Promote copies entries, with their ranges, from one channel to another. A Ref
// with no version stands for every Kubernetes minor's pick. New entries start at
// percent; if that is nil they start at 100, and their rollout must be finished.
func (w *Writer) Promote(ctx context.Context, from, to string, refs []Ref, percent *int) (*Report, error) {
	source, err := w.Read(ctx, from, addonsOf(refs)...)
	if err != nil {
		return nil, err
	}
	base, err := w.load(ctx, to, toEdit, addonsOf(refs)...)
	if err != nil {
		return nil, err
	}
	d := newDraft(base, nil)
	d.change.NewestKubernetes = source.Index.NewestKubernetes
	for _, ref := range refs {
		entries, err := promoted(source, ref)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if err := w.promoteEntry(ctx, d, source, ref.Addon, e, percent); err != nil {
				return nil, err
			}
		}
		if ref.Version == "" {
			d.warnPassedOver(source, ref.Addon, entries)
		}
	}
	d.warnHeldBack()
	report, err := w.write(ctx, d)
	if err == nil && len(d.report.Changes) == 0 {
		report.Warnings = append(report.Warnings, fmt.Sprintf("nothing was promoted: %s already has %s", to, d.added()))
	}
	return report, err
}

// CopyEdit returns the edit that adds an entry of source to another channel.
func CopyEdit(source *channel.Channel, addon string, e channel.Entry, percent int) (channel.Edit, error) {
	// A copy of an entry must lose nothing, just as a rewritten one must not.
	if _, _, err := source.Apply([]channel.Edit{{Op: channel.OpRemove, Addon: addon}}); err != nil {
		return channel.Edit{}, err
	}
	e.Rollout, e.Halt, e.SetIn = channel.Share(percent), nil, source.Head.Channel
	return addEdit(addon, &e), nil
}

func (w *Writer) promoteEntry(
	ctx context.Context, d *draft, source *channel.Channel, addon string, e channel.Entry, percent *int,
) error {
	ref, old := baseRef(addon, e.Version), d.base.Entry(addon, e.Version)
	start := 100
	switch {
	case percent != nil:
		start = *percent
	case old == nil && e.Percent() < 100:
		return fmt.Errorf("in %s, %s %s: %w", source.Head.Channel, ref, e.Explain(channel.NotRolledOut), ErrUnfinished)
	}
	edit, err := CopyEdit(source, addon, e, start)
	if err != nil {
		return err
	}
	d.change.Edits = append(d.change.Edits, edit)
	if old == nil {
		return nil
	}
	e.SetIn = old.SetIn
	if old.Equal(e.Fit) {
		return nil
	}
	own, err := w.hasOwnRange(ctx, d.name(), addon, old)
	if !own {
		d.change.Edits = append(d.change.Edits, rangeEdit(addon, e.Version, edit.Entry.Fit))
	} else if old.Declared != e.Declared {
		d.warnf(`%s keeps the range %q that was set in %s, where %s has %q; see "bundlectl channel add"`,
			ref, old.Declared, d.name(), source.Head.Channel, e.Declared)
	}
	return err
}

// hasOwnRange reports whether someone set an entry's range in this very channel.
func (w *Writer) hasOwnRange(ctx context.Context, name, addon string, e *channel.Entry) (bool, error) {
	if e.SetIn != "" {
		return e.SetIn == name, nil
	}
	config, err := w.client.Config(ctx, e.Pick(addon))
	return err == nil && config.Kubernetes != e.Declared, err
}

// promoted returns the entries that ref names, with all their variants.
func promoted(source *channel.Channel, ref Ref) ([]channel.Entry, error) {
	if ref.Version == "" && source.Index.Addon(ref.Addon) != nil {
		return picksOfEveryMinor(source, ref.Addon)
	}
	entries := source.Variants(ref.Addon, ref.Version)
	if len(entries) == 0 {
		return nil, notInChannel(source, ref)
	}
	for _, e := range entries {
		if e.Yanked != nil {
			return nil, fmt.Errorf("%s is yanked from %s (%s); unyank it first",
				ref, source.Head.Channel, e.Yanked.Reason)
		}
	}
	return entries, nil
}

func picksOfEveryMinor(source *channel.Channel, addon string) ([]channel.Entry, error) {
	var cause error
	picked := map[string]bool{}
	for _, minor := range routes.Minors(source) {
		pick, err := routes.PickFor(source, addon, minor)
		if err != nil {
			cause = err
			continue
		}
		picked[bundle.BaseVersion(pick.Version)] = true
	}
	entries := slices.DeleteFunc(slices.Clone(source.Entries(addon)), func(e channel.Entry) bool {
		return !picked[bundle.BaseVersion(e.Version)] || e.Yanked != nil
	})
	if len(entries) == 0 {
		return nil, fmt.Errorf("channel %s offers %s to no Kubernetes version; name the version to promote: %w",
			source.Head.Channel, addon, cause)
	}
	return entries, nil
}

// warnPassedOver says why the versions above those that were taken stay behind.
func (d *draft) warnPassedOver(source *channel.Channel, addon string, taken []channel.Entry) {
	for _, e := range source.Entries(addon) {
		if e.Version == taken[0].Version {
			return
		}
		if d.base.Entry(addon, e.Version) != nil {
			continue
		}
		why := "is the pick of no Kubernetes minor"
		if obstacles := e.Obstacles(addon, ""); obstacles != 0 {
			why = e.Explain(obstacles)
		}
		if e.Yanked == nil {
			why += "; name the version to promote it"
		}
		d.warnf("%s was not promoted: in %s it %s", baseRef(addon, e.Version), source.Head.Channel, why)
	}
}

// added lists the versions that the draft adds.
func (d *draft) added() string {
	var refs []string
	for _, edit := range d.change.Edits {
		refs = append(refs, baseRef(edit.Addon, edit.Version).String())
	}
	return strings.Join(slices.Compact(refs), ", ")
}
