package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// MaxReasonBytes bounds a yank's reason and a change's message, which every reader downloads.
const MaxReasonBytes = 1024

// Ref names a version of an add-on. For a yank or an unyank it may name a range.
type Ref struct{ Addon, Version string }

func (r Ref) String() string { return r.Addon + "@" + r.Version }

func addonsOf(refs []Ref) []string {
	names := make([]string, len(refs))
	for i, r := range refs {
		names[i] = r.Addon
	}
	return names
}

// Edit makes one edit (remove, yank, unyank or rollout) to each of these
// versions, all of which the channel must know.
func (w *Writer) Edit(ctx context.Context, name string, refs []Ref, edit channel.Edit) (*Report, error) {
	base, err := w.existing(ctx, name, toEdit, addonsOf(refs)...)
	if err != nil {
		return nil, err
	}
	var edits []channel.Edit
	for _, ref := range refs {
		found := Expand(base, ref, edit)
		if len(found) == 0 {
			return nil, notInChannel(base, ref)
		}
		edits = append(edits, found...)
	}
	d := newDraft(base, edits)
	d.warnOtherBuilds()
	return w.write(ctx, d)
}

// EditEverywhere is Edit in each channel that knows any of the versions.
func (w *Writer) EditEverywhere(ctx context.Context, refs []Ref, edit channel.Edit) (*Report, error) {
	drafts, found, err := w.draftEverywhere(ctx, refs, edit)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		if !found[ref] {
			return nil, fmt.Errorf("%s is in no channel of %s", ref, w.store)
		}
	}
	return w.write(ctx, drafts...)
}

// draftEverywhere also says which of the versions some channel knows.
func (w *Writer) draftEverywhere(ctx context.Context, refs []Ref, edit channel.Edit) ([]*draft, map[Ref]bool, error) {
	if w.catalog == nil {
		return nil, nil, layout.NoCatalog{At: w.store}
	}
	var drafts []*draft
	found := map[Ref]bool{}
	for _, name := range w.catalog.Channels {
		// Only the channels that are edited need this writer's key.
		seen, err := w.client.Channel(ctx, name, addonsOf(refs)...)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		var edits []channel.Edit
		for _, ref := range refs {
			here := Expand(seen, ref, edit)
			found[ref] = found[ref] || len(here) > 0
			edits = append(edits, here...)
		}
		if len(edits) == 0 {
			continue
		}
		base, err := w.load(ctx, name, toEdit)
		if err != nil {
			return nil, nil, err
		}
		drafts = append(drafts, newDraft(base, edits))
	}
	return drafts, found, nil
}

// Expand returns edit once for each version in the channel that ref names. A ref
// with build metadata never stands for all builds.
func Expand(ch *channel.Channel, ref Ref, edit channel.Edit) []channel.Edit {
	allowed, err := bundle.ParseConstraint(ref.Version)
	if err != nil {
		return nil
	}
	edit.Addon = ref.Addon
	edit.AllBuilds = edit.AllBuilds && !strings.Contains(ref.Version, "+")
	exact, isExact := allowed.Exact()
	var edits []channel.Edit
	for _, version := range knownVersions(ch, ref.Addon, edit.Op) {
		named := bundle.BaseVersion(version)
		if edit.AllBuilds {
			named, _, _ = strings.Cut(version, "+")
		}
		if !allowed.Allows(version) && !allowed.Allows(named) {
			continue
		}
		edit.Version = named
		if isExact {
			edit.Version = exact
		}
		if e := ch.Entry(ref.Addon, version); edit.Op == channel.OpRollout && edit.Percent > 0 {
			edit.Expect = new(e.Percent())
		}
		if !slices.ContainsFunc(edits, func(e channel.Edit) bool { return e.Version == edit.Version }) {
			edits = append(edits, edit)
		}
	}
	return edits
}

// knownVersions returns the versions that an edit can name: those with an entry,
// and for some edits those that were removed after a yank.
func knownVersions(ch *channel.Channel, addon string, op channel.Op) (versions []string) {
	for _, e := range ch.Entries(addon) {
		versions = append(versions, e.Version)
	}
	if op == channel.OpRemove || op == channel.OpRollout {
		return versions
	}
	for _, w := range ch.Index.Withdrawn {
		if w.Addon == addon && (!w.Purged || op == channel.OpPurge) {
			versions = append(versions, w.Version)
		}
	}
	return versions
}

// warnOtherBuilds says where a yank of one build leaves another on offer.
func (d *draft) warnOtherBuilds() {
	next, _, err := d.base.Apply(d.change.Edits)
	if err != nil {
		return // check reports it
	}
	for _, edit := range d.change.Edits {
		if edit.Op != channel.OpYank || edit.AllBuilds {
			continue
		}
		release, _, _ := strings.Cut(edit.Version, "+")
		all := channel.Withdrawal{Addon: edit.Addon, Version: release, AllBuilds: true}
		for _, e := range next.Entries(edit.Addon) {
			if e.Yanked == nil && all.Covers(edit.Addon, e.Version) {
				d.warnf("%s, another build of the version, stays on offer", baseRef(edit.Addon, e.Version))
				break
			}
		}
	}
}

// baseRef names a version as people do, whichever variant it is.
func baseRef(addon, version string) Ref { return Ref{addon, bundle.BaseVersion(version)} }

func notInChannel(ch *channel.Channel, ref Ref) error {
	if ch.Purged(ref.Addon, ref.Version) {
		return fmt.Errorf("%s was purged, which cannot be undone", ref)
	}
	var versions []string
	for _, e := range ch.Entries(ref.Addon) {
		versions = append(versions, bundle.BaseVersion(e.Version))
	}
	versions = slices.Compact(versions)
	if len(versions) == 0 {
		return fmt.Errorf("channel %s has no add-on named %s", ch.Head.Channel, ref.Addon)
	}
	if len(versions) > 10 {
		versions = append(versions[:10], "...")
	}
	return fmt.Errorf("%s is not in channel %s, which has %s", ref, ch.Head.Channel, strings.Join(versions, ", "))
}
