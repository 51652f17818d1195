package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

// Ref names one version of an add-on.
type Ref struct{ Addon, Version string }

func (r Ref) String() string { return r.Addon + "@" + r.Version }

func addonsOf(refs []Ref) []string {
	names := make([]string, len(refs))
	for i, r := range refs {
		names[i] = r.Addon
	}
	return names
}

// AddOptions changes how versions enter a channel.
type AddOptions struct {
	// Kubernetes replaces the declared range, also of a version that is in the channel already.
	Kubernetes *string
	// Rollout is the share of clusters that new entries start at. Nil is all.
	Rollout *int
}

// Add enters versions that were pushed before in a channel.
func (w *Writer) Add(ctx context.Context, name string, refs []Ref, opts AddOptions) (*Report, error) {
	base, err := w.load(ctx, name, toEdit, addonsOf(refs)...)
	if err != nil {
		return nil, err
	}
	var entries sync.Map // Ref → *channel.Entry
	err = each(ctx, refs, func(ctx context.Context, ref Ref) error {
		entry, err := w.entryFor(ctx, base, ref, opts)
		entries.Store(ref, entry)
		return err
	})
	if err != nil {
		return nil, err
	}
	d := newDraft(base, nil)
	d.change.NewestKubernetes = newestKubernetes()
	for _, ref := range refs {
		stored, _ := entries.Load(ref)
		entry := stored.(*channel.Entry)
		d.change.Edits = append(d.change.Edits, addEdit(ref.Addon, entry))
		if opts.Kubernetes != nil {
			d.change.Edits = append(d.change.Edits, rangeEdit(ref.Addon, entry.Version, entry.Fit))
		}
	}
	d.warnHeldBack()
	return w.write(ctx, d)
}

func (w *Writer) entryFor(ctx context.Context, base *channel.Channel, ref Ref, opts AddOptions) (*channel.Entry, error) {
	var pick channel.Pick
	var err error
	if old := base.Entry(ref.Addon, ref.Version); old != nil {
		pick = old.Pick(ref.Addon)
	} else if pick, err = w.client.Pushed(ctx, ref.Addon, ref.Version); errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%w; push it first", err)
	} else if err != nil {
		return nil, err
	}
	b, err := w.client.Bundle(ctx, pick)
	if err != nil {
		return nil, err
	}
	declared := b.Config.Kubernetes
	if opts.Kubernetes != nil {
		declared = *opts.Kubernetes
	}
	compatibility, err := effective(b, declared)
	if err != nil {
		return nil, err
	}
	entry := entryOf(b, fitOf(declared, compatibility))
	entry.Rollout = opts.Rollout
	return entry, nil
}

func rangeEdit(addon, version string, fit channel.Fit) channel.Edit {
	return channel.Edit{Op: channel.OpRange, Addon: addon, Version: version, Fit: &fit}
}

// MaxReasonBytes bounds why a version is yanked, which every reader downloads.
const MaxReasonBytes = 1024

// Edit makes one edit (remove, yank, unyank or rollout) to each of these
// versions, all of which the channel must have.
func (w *Writer) Edit(ctx context.Context, name string, refs []Ref, edit channel.Edit) (*Report, error) {
	base, err := w.existing(ctx, name, toEdit, addonsOf(refs)...)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		if base.Entry(ref.Addon, ref.Version) == nil {
			return nil, notInChannel(base, ref)
		}
	}
	return w.write(ctx, newDraft(base, repeat(edit, refs)))
}

// EditEverywhere is Edit in each channel that has any of the versions.
func (w *Writer) EditEverywhere(ctx context.Context, refs []Ref, edit channel.Edit) (*Report, error) {
	if w.catalog == nil {
		return nil, layout.NoCatalog{At: w.store}
	}
	var drafts []*draft
	found := map[Ref]bool{}
	for _, name := range w.catalog.Channels {
		// Only the channels that are edited need this writer's key.
		seen, err := w.client.Channel(ctx, name, addonsOf(refs)...)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		here := slices.DeleteFunc(slices.Clone(refs), func(r Ref) bool { return seen.Entry(r.Addon, r.Version) == nil })
		if len(here) == 0 {
			continue
		}
		base, err := w.load(ctx, name, toEdit)
		if err != nil {
			return nil, err
		}
		for _, ref := range here {
			found[ref] = true
		}
		drafts = append(drafts, newDraft(base, repeat(edit, here)))
	}
	for _, ref := range refs {
		if !found[ref] {
			return nil, fmt.Errorf("%s is in no channel of %s", ref, w.store)
		}
	}
	return w.write(ctx, drafts...)
}

func repeat(edit channel.Edit, refs []Ref) []channel.Edit {
	edits := make([]channel.Edit, len(refs))
	for i, ref := range refs {
		edit.Addon, edit.Version = ref.Addon, ref.Version
		edits[i] = edit
	}
	return edits
}

func notInChannel(ch *channel.Channel, ref Ref) error {
	var versions []string
	for _, e := range ch.Entries(ref.Addon) {
		versions = append(versions, e.Version)
	}
	if len(versions) == 0 {
		return fmt.Errorf("channel %s has no add-on named %s", ch.Head.Channel, ref.Addon)
	}
	if len(versions) > 10 {
		versions = append(versions[:10], "...")
	}
	return fmt.Errorf("%s is not in channel %s, which has %s", ref, ch.Head.Channel, strings.Join(versions, ", "))
}
