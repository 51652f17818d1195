package publish

import (
	"context"
	"fmt"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
)

// Promote copies entries, with their ranges, from one channel to another. A
// Ref with no version stands for every Kubernetes minor's pick.
func (w *Writer) Promote(ctx context.Context, from, to string, refs []Ref, rollout *int) (*Report, error) {
	source, err := w.existing(ctx, from, toRead)
	if err != nil {
		return nil, err
	}
	if source, err = w.client.LoadLists(ctx, source, source.Index.Closure(addonsOf(refs))); err != nil {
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
			e.Rollout = rollout
			d.change.Edits = append(d.change.Edits, addEdit(ref.Addon, &e), rangeEdit(ref.Addon, e.Version, e.Fit))
		}
	}
	d.warnHeldBack()
	return w.write(ctx, d)
}

func promoted(source *channel.Channel, ref Ref) ([]channel.Entry, error) {
	// A copy of an entry must lose nothing, just as a rewritten one must not.
	if _, _, err := source.Apply([]channel.Edit{{Op: channel.OpRemove, Addon: ref.Addon}}); err != nil {
		return nil, err
	}
	if ref.Version != "" || source.Index.Addon(ref.Addon) == nil {
		e := source.Entry(ref.Addon, ref.Version)
		if e == nil {
			return nil, notInChannel(source, ref)
		}
		if e.Yanked != nil {
			return nil, fmt.Errorf("%s is yanked from %s (%s); unyank it first", ref, source.Head.Channel, e.Yanked.Reason)
		}
		return []channel.Entry{*e}, nil
	}
	var entries []channel.Entry
	var cause error
	seen := map[string]bool{}
	for _, minor := range routes.Minors(source) {
		if pick, err := routes.PickFor(source, ref.Addon, minor); err != nil {
			cause = err
		} else if !seen[pick.Version] {
			seen[pick.Version] = true
			entries = append(entries, *source.Entry(ref.Addon, pick.Version))
		}
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("channel %s offers %s to no Kubernetes version; name the version to promote: %w", source.Head.Channel, ref.Addon, cause)
	}
	return entries, nil
}
