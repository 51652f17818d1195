package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

const (
	// recoveryGap is how far a recovery puts the sequence past the highest that is
	// known to be lost. It also covers the heads of which no copy survives, and is
	// more than [channel.FoldWindow], so the new head lists no change of either side.
	recoveryGap = 1000
	// MaxSequence leaves room in the twelve digits that a registry's tags have.
	MaxSequence = 100_000_000_000
)

// RecoverOptions says what is known of the history that a restore lost.
type RecoverOptions struct {
	// Copies are mirrors or servers that followed the channel before the restore.
	Copies []client.Source
	// Sequence is the highest that some reader has seen.
	Sequence uint64
}

// Recover ends the fork that restoring an origin from a backup makes. It does
// again what the copies show was lost, and writes a head that the readers on
// both sides of the fork accept.
func (w *Writer) Recover(ctx context.Context, name string, opts RecoverOptions) (*Report, error) {
	base, err := w.load(ctx, name, toRecover)
	if err == nil && len(opts.Copies) == 0 {
		base, err = w.existing(ctx, name, toRecover)
	}
	if err != nil {
		return nil, err
	}
	if base, err = w.client.LoadLists(ctx, base, base.Names()); err != nil {
		return nil, err
	}
	signed, _ := w.remember(name, trust.Position{})
	highest := max(base.Head.Sequence, signed.Sequence, opts.Sequence)
	r := recovery{Writer: w, draft: newDraft(base, nil), state: base}
	for _, source := range opts.Copies {
		lost, err := w.readCopy(ctx, source, base.Head)
		if err == nil && lost != nil {
			highest = max(highest, lost.Head.Sequence)
			err = r.merge(ctx, lost, source)
		}
		if err == nil {
			err = r.notePurges(ctx, source)
		}
		if err != nil {
			return nil, fmt.Errorf("the copy in %s: %w", source, err)
		}
		if lost == nil {
			r.draft.warnf("the channel in %s has nothing that the origin lacks", source)
		}
	}
	if highest > MaxSequence {
		return nil, fmt.Errorf("sequence %d is past the limit of %d", highest, MaxSequence)
	}

	d := r.draft
	d.why, d.force = toRecover, true // what was withdrawn stays so, whoever requires it
	d.change.Skip = highest + recoveryGap - base.Head.Sequence - 1
	d.change.Event = &channel.Event{Op: channel.OpRecover, Detail: fmt.Sprintf("past sequence %d", highest)}
	report, err := w.write(ctx, d)
	if err != nil {
		return nil, err
	}
	return report, r.purgeAgain(ctx, report)
}

// readCopy returns a copy's state, or nil if that is a part of the origin's history.
func (w *Writer) readCopy(ctx context.Context, source client.Source, own *channel.Head) (*channel.Channel, error) {
	c := client.FromSource(source, client.Options{MaxIndexBytes: w.opts.MaxIndexBytes})
	lost, err := c.Channel(ctx, own.Channel)
	if err != nil {
		return nil, err
	}
	if err := w.checkHead(own.Channel, lost.Head, toRead); err != nil {
		return nil, err
	}
	if lost.Head.Origin != w.origin() {
		return nil, fmt.Errorf("%w: it comes from origin %q, and this catalog is %q",
			trust.ErrUntrusted, lost.Head.Origin, w.origin())
	}
	if lost.Head.Signed && len(w.opts.Keys) == 0 {
		return nil, fmt.Errorf("%w: it is signed, so %w", trust.ErrUntrusted, ErrNoKey)
	}
	for head, err := range w.client.History(ctx, own) {
		if err != nil || head.Sequence < lost.Head.Sequence {
			return lost, err
		}
		if bytes.Equal(head.Raw, lost.Head.Raw) {
			return nil, nil
		}
	}
	return lost, nil
}

// recovery gathers the edits of one Recover.
type recovery struct {
	*Writer
	draft *draft
	// state is the channel after the draft's edits so far.
	state *channel.Channel
	// purges holds those that only a copy's catalog records, as their versions were in no channel.
	purges channel.Withdrawals
}

// merge takes over a copy's versions, ranges and rollouts. Whatever either side
// has yanked, purged or halted stays so.
func (r *recovery) merge(ctx context.Context, lost *channel.Channel, source client.Source) error {
	var edits, lifted []channel.Edit
	for _, e := range routes.List(lost).Entries {
		if r.state.Purged(e.Name, e.Version) || r.purged().Find(e.Name, e.Version) != nil {
			continue
		}
		found, err := r.entryEdits(ctx, e.Name, e.Entry, source)
		if err != nil {
			return err
		}
		edits = append(edits, found...)
		// A build that was offered again under a yank of all builds.
		if e.Yanked == nil && r.state.YankOf(e.Name, e.Version) == nil &&
			lost.Index.Withdrawn.Find(e.Name, e.Version) != nil {
			lifted = append(lifted, channel.Edit{Op: channel.OpUnyank, Addon: e.Name, Version: e.Version})
		}
	}
	for _, w := range lost.Index.Withdrawn {
		if slices.Contains(r.state.Index.Withdrawn, w) {
			continue
		}
		edit := purgeEdit(w)
		if !w.Purged {
			edit.Op, edit.FromSpec = channel.OpYank, w.FromSpec
		}
		edits = append(edits, edit)
	}
	edits = append(edits, lifted...)
	r.draft.change.Edits = append(r.draft.change.Edits, edits...)
	var err error
	r.state, _, err = r.state.Apply(edits)
	return err
}

func (r *recovery) entryEdits(
	ctx context.Context, addon string, lost *channel.Entry, source client.Source,
) (edits []channel.Edit, err error) {
	named := channel.Edit{Addon: addon, Version: lost.Version}
	switch own := r.state.Entry(addon, lost.Version); {
	case own == nil:
		restored, err := r.restoreBundle(ctx, lost.Pick(addon), source)
		if err != nil {
			return nil, err
		}
		if restored {
			edits = append(edits, addEdit(addon, lost))
		}
	case own.Ref != lost.Ref:
		r.draft.warnf("%s was pushed again after the restore with other content, and clusters may run either; "+
			"yank it and raise the version", lost.Pick(addon))
	default:
		edits = append(edits, rangeEdit(addon, lost.Version, lost.Fit))
		if own.Halt == nil {
			rollout := named
			rollout.Op, rollout.Percent = channel.OpRollout, lost.Percent()
			if lost.Halt != nil {
				rollout.Reason = lost.Halt.Reason
			}
			edits = append(edits, rollout)
		}
	}
	if lost.Yanked != nil {
		named.Op, named.Reason, named.FromSpec = channel.OpYank, lost.Yanked.Reason, lost.Yanked.FromSpec
		edits = append(edits, named)
	}
	return edits, nil
}

// restoreBundle stores again a bundle that the origin lost, if the copy has it.
func (r *recovery) restoreBundle(ctx context.Context, pick channel.Pick, source client.Source) (bool, error) {
	b, err := r.client.Bundle(ctx, pick)
	if isLost(err) {
		b, err = client.FromSource(source, client.Options{}).Bundle(ctx, pick)
	}
	if isLost(err) || errors.Is(err, client.ErrNotMirrored) {
		r.draft.warnf("%s is lost, since %s does not hold it: push it again", pick, source)
		return false, nil
	}
	if err != nil || r.opts.DryRun {
		return true, err
	}
	if err := r.create(ctx); err != nil {
		return false, err
	}
	u := &upload{Item: Item{Bundle: b}}
	err = r.upload(ctx, u)
	if errors.Is(err, ErrImmutable) || err == nil && u.Bundle.Manifest.Digest != pick.Digest {
		r.draft.warnf("%s is left out, since its number was used again after the restore", pick)
		return false, nil
	}
	return true, err
}

// notePurges takes a copy's word for a purge only where nothing is signed. No
// signature covers a catalog's own list, and a purge cannot be undone.
func (r *recovery) notePurges(ctx context.Context, source client.Source) error {
	copied, err := source.Catalog(ctx)
	if err != nil {
		return err
	}
	for _, record := range copied.Purged {
		switch {
		case r.purged().Find(record.Addon, record.Version) != nil, r.state.Purged(record.Addon, record.Version):
		case len(r.opts.Keys) == 0:
			r.purges = append(r.purges, record)
		default:
			r.draft.warnf(`%s says that %s was purged, but no signed channel does; if that is so, run "bundlectl purge" again`,
				source, Ref{record.Addon, record.Version})
		}
	}
	return nil
}

// purgeAgain deletes the content that the backup brought back after its purge.
func (r *recovery) purgeAgain(ctx context.Context, report *Report) error {
	for _, record := range slices.Concat(r.state.Index.Withdrawn, r.purges) {
		if !record.Purged || r.purged().Find(record.Addon, record.Version) != nil || r.catalog == nil {
			continue
		}
		ref := Ref{record.Addon, record.Version}
		purged, err := r.Purge(ctx, ref, PurgeOptions{AllBuilds: record.AllBuilds, Reason: record.Reason})
		if err != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf(
				`the backup brought back %s, which was purged; run "bundlectl purge" again: %v`, ref, err))
			continue
		}
		report.Bundles = append(report.Bundles, purged.Bundles...)
		report.Warnings = append(report.Warnings, purged.Warnings...)
	}
	return ctx.Err()
}
