package publish

import (
	"context"
	"fmt"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
)

// Rollback makes a new head under which clusters get what they got at an
// earlier sequence. What was added since is yanked, not removed, since only a
// yank moves a cluster back. Every yank and halt made since stays.
func (w *Writer) Rollback(ctx context.Context, name string, to uint64) (*Report, error) {
	base, err := w.existing(ctx, name, toEdit)
	if err != nil {
		return nil, err
	}
	if to == 0 || to > base.Head.Sequence {
		return nil, fmt.Errorf("channel %s has sequences 1 to %d; see \"bundlectl channel log %s\"",
			name, base.Head.Sequence, name)
	}
	if base, err = w.client.LoadLists(ctx, base, base.Names()); err != nil {
		return nil, err
	}
	target, latest, err := w.walkBack(ctx, base, to)
	if err != nil {
		return nil, err
	}

	d := newDraft(base, nil)
	d.force = true // a way back must not depend on what came after
	reason := fmt.Sprintf("rolled back to sequence %d", to)
	for _, ref := range latest.order {
		was, now := target.Entry(ref.Addon, ref.Version), latest.entries[ref]
		if base.Purged(ref.Addon, ref.Version) || w.purged().Find(ref.Addon, ref.Version) != nil {
			continue
		}
		d.change.Edits = append(d.change.Edits, restore(ref, was, now, reason)...)
		if was != nil && was.Yanked == nil && now.Yanked != nil {
			d.warnStaysYanked(baseRef(ref.Addon, ref.Version), now.Yanked)
		}
	}
	if _, events, err := base.Apply(d.change.Edits); err == nil && len(events) > 0 {
		d.change.Event = &channel.Event{Op: "rollback", Detail: fmt.Sprintf("to sequence %d", to)}
	}
	return w.write(ctx, d)
}

// pastEntries holds the last state of every entry that some head has had.
type pastEntries struct {
	order   []Ref
	entries map[Ref]*channel.Entry
}

// walkBack returns the channel at a sequence, and what it has held since.
func (w *Writer) walkBack(ctx context.Context, ch *channel.Channel, to uint64) (*channel.Channel, pastEntries, error) {
	seen := pastEntries{entries: map[Ref]*channel.Entry{}}
	later := ch.Head.Sequence
	for head, err := range w.client.History(ctx, ch.Head) {
		if err != nil {
			return nil, seen, err
		}
		if head.Sequence < to {
			return nil, seen, fmt.Errorf("sequence %d landed together with other changes; choose %d or %d",
				to, head.Sequence, later)
		}
		if ch, err = w.client.Load(ctx, head, ch); err == nil {
			ch, err = w.client.LoadLists(ctx, ch, ch.Names())
		}
		if err != nil { // not an integrity failure: gc removes old indexes
			return nil, seen, fmt.Errorf("sequence %d can no longer be read: %v", head.Sequence, err)
		}
		for _, e := range routes.List(ch).Entries {
			if ref := (Ref{e.Name, e.Version}); seen.entries[ref] == nil {
				seen.order, seen.entries[ref] = append(seen.order, ref), e.Entry
			}
		}
		later = head.Sequence
		if later == to {
			return ch, seen, nil
		}
	}
	return nil, seen, fmt.Errorf("the history starts at sequence %d", later)
}

// restore returns the edits that bring an entry from its latest state to how
// it was, which is nil if it was not there.
func restore(ref Ref, was, latest *channel.Entry, reason string) []channel.Edit {
	edit := channel.Edit{Addon: ref.Addon, Version: ref.Version}
	edits := []channel.Edit{addEdit(ref.Addon, latest)} // in case it was removed
	if was != nil {
		rollout := edit
		rollout.Op, rollout.Percent = channel.OpRollout, was.Percent()
		if was.Halt != nil {
			rollout.Reason = was.Halt.Reason
		}
		rollout.Expect = new(latest.Percent())
		edits = append(edits, rangeEdit(ref.Addon, ref.Version, was.Fit))
		if latest.Halt == nil {
			edits = append(edits, rollout)
		}
	}
	switch edit.Op = channel.OpYank; {
	case latest.Yanked != nil:
	case was == nil:
		edit.Reason = reason
		edits = append(edits, edit)
	case was.Yanked != nil:
		edit.Reason = was.Yanked.Reason
		edits = append(edits, edit)
	}
	return edits
}
