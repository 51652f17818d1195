package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// Item is a bundle to push.
type Item struct {
	Bundle *bundle.Bundle
	// Compatibility saves working it out again for a bundle that is no variant. It may be nil.
	Compatibility *kube.Compatibility
	// Channels are the channels that the bundle enters.
	Channels []string
}

// PushOptions changes what Push does.
type PushOptions struct {
	// Repack gives other content under a taken version the next build number.
	Repack bool
	// Rollout is the share of clusters that new entries start at. Nil is all.
	Rollout *int
}

// PushedBundle is what became of one [Item].
type PushedBundle struct {
	channel.Pick
	// Status is "pushed", "unchanged" where the catalog had it already, "repaired"
	// where it had lost a part of it, or "purged".
	Status string `json:"status"`
}

// upload is an item on its way into the catalog.
type upload struct {
	Item
	// stored says that Bundle is the catalog's own copy.
	stored bool
	// lost is what the catalog lacks of a stored one.
	lost []bundle.Blob
}

// Push stores bundles and enters them in their channels. If any item fails a
// check, nothing is written; and no channel moves until all are stored.
func (w *Writer) Push(ctx context.Context, items []Item, opts PushOptions) (*Report, error) {
	uploads, err := distinct(items)
	if err != nil {
		return nil, err
	}
	defer w.tags.Clear()
	warnings, err := w.restoreTags(ctx, refsOf(uploads))
	if err != nil {
		return nil, err
	}
	drafts, err := w.planPush(ctx, uploads, opts)
	if errors.Is(err, channel.ErrConflict) { // another writer entered a version after it was found free
		drafts, err = w.planPush(ctx, uploads, opts)
	}
	if err != nil {
		return nil, err
	}
	planned := picksOf(uploads)
	if !w.opts.DryRun {
		if err := w.create(ctx); err != nil {
			return nil, err
		}
		if err := each(ctx, uploads, w.upload); err != nil {
			return nil, err
		}
	}
	report := w.newReport()
	report.Bundles, report.Warnings = picksOf(uploads), append(report.Warnings, warnings...)
	if !slices.Equal(planned, report.Bundles) { // another writer stored the same objects first
		if drafts, err = w.draftPush(ctx, uploads, opts); err != nil {
			return nil, err
		}
	}
	return report, w.commitAll(ctx, report, drafts)
}

// distinct merges items that are the same, and refuses rivals.
func distinct(items []Item) ([]*upload, error) {
	var uploads []*upload
	byRef := map[string]*upload{}
	for _, item := range items {
		ref := pickOf(item.Bundle).String()
		switch first := byRef[ref]; {
		case first == nil:
			byRef[ref] = &upload{Item: item}
			uploads = append(uploads, byRef[ref])
		case first.Bundle.Config.Same(item.Bundle.Config):
			first.Channels = slices.Concat(first.Channels, item.Channels)
		default:
			return nil, fmt.Errorf("two sources are both %s, with %s",
				ref, difference(first.Bundle.Config, item.Bundle.Config))
		}
	}
	return uploads, nil
}

// planPush checks the uploads against the catalog's versions, and then against its channels.
func (w *Writer) planPush(ctx context.Context, uploads []*upload, opts PushOptions) ([]*draft, error) {
	if err := w.compareAll(ctx, uploads, opts); err != nil {
		return nil, err
	}
	if err := each(ctx, uploads, w.findLost); err != nil {
		return nil, err
	}
	return w.draftPush(ctx, uploads, opts)
}

func (w *Writer) upload(ctx context.Context, u *upload) error {
	b, pick := u.Bundle, pickOf(u.Bundle)
	for _, blob := range u.lost {
		if err := store.PutAll(ctx, w.store, pick.Name, blob); err != nil {
			return fmt.Errorf("%s: %w", pick, err)
		}
	}
	if u.stored {
		return nil
	}
	winner, err := w.store.Claim(ctx, pick.Name, bundle.Tag(pick.Version), b.Manifest, b.ConfigBlob, b.Layer)
	switch {
	case errors.Is(err, store.ErrRefused) && b.ConfigBlob.MediaType == bundle.ConfigMediaType:
		return fmt.Errorf("%s: %w (%w)", pick, err, ErrConfigType)
	case err != nil:
		return fmt.Errorf("%s: %w", pick, err)
	case winner.Digest == pick.Digest:
		return nil
	}
	return w.reuse(ctx, u, channel.Pick{Name: pick.Name, Version: pick.Version,
		Ref: channel.Ref{Digest: winner.Digest, Size: winner.Size}})
}

// draftPush returns a checked draft for each channel that the uploads enter.
func (w *Writer) draftPush(ctx context.Context, uploads []*upload, opts PushOptions) ([]*draft, error) {
	entering := map[string][]*upload{}
	for _, u := range uploads {
		for _, name := range u.Channels {
			entering[name] = append(entering[name], u)
		}
	}
	var drafts []*draft
	for _, name := range slices.Sorted(maps.Keys(entering)) {
		base, err := w.load(ctx, name, toEdit, addonsOf(refsOf(entering[name]))...)
		if err != nil {
			return nil, err
		}
		var edits []channel.Edit
		for _, u := range entering[name] {
			fit, err := u.fit(base)
			if err != nil {
				return nil, err
			}
			entry := entryOf(u.Bundle, fit)
			entry.Rollout = opts.Rollout
			edits = append(edits, addEdit(u.Bundle.Config.Name, entry))
		}
		d := newDraft(base, edits)
		d.change.NewestKubernetes = newestKubernetes()
		if err := w.check(ctx, d); err != nil {
			return nil, err
		}
		d.warnHeldBack()
		drafts = append(drafts, d)
	}
	return drafts, nil
}

// fit reads the bundle's objects only if nothing else says where it runs.
func (u *upload) fit(ch *channel.Channel) (channel.Fit, error) {
	if e := enteredAs(ch, pickOf(u.Bundle)); e != nil {
		return e.Fit, nil
	}
	declared := u.Bundle.Config.Kubernetes
	if c := u.Compatibility; c != nil && u.Bundle.Config.Variant == "" {
		return channel.Fit{Kubernetes: c.Effective, Declared: declared, Limits: c.Limits, Dropped: c.Dropped}, nil
	}
	return fitOf(u.Bundle, declared)
}

func pickOf(b *bundle.Bundle) channel.Pick {
	ref := channel.Ref{Digest: b.Manifest.Digest, Size: b.Manifest.Size}
	return channel.Pick{Name: b.Config.Name, Version: b.Config.Version, Ref: ref, YAMLDigest: b.Config.YAMLDigest}
}

func refsOf(uploads []*upload) []Ref {
	refs := make([]Ref, len(uploads))
	for i, u := range uploads {
		refs[i] = Ref{u.Bundle.Config.Name, u.Bundle.Config.Version}
	}
	return refs
}

func picksOf(uploads []*upload) []PushedBundle {
	picks := make([]PushedBundle, len(uploads))
	for i, u := range uploads {
		picks[i] = PushedBundle{pickOf(u.Bundle), "pushed"}
		if len(u.lost) > 0 {
			picks[i].Status = "repaired"
		} else if u.stored {
			picks[i].Status = "unchanged"
		}
	}
	return picks
}
