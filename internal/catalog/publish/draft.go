package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// Report is what a writer did, or with DryRun would do.
type Report struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	DryRun     bool            `json:"dryRun"`
	Bundles    []PushedBundle  `json:"bundles"`
	Channels   []ChannelReport `json:"channels"`
	Warnings   []string        `json:"warnings"`
}

// ChannelReport is what a writer did to one channel.
type ChannelReport struct {
	Channel string `json:"channel"`
	// Sequence is the channel's afterwards.
	Sequence uint64 `json:"sequence"`
	// Changes is empty where the channel was already as asked, and no head was made.
	Changes []channel.Event `json:"changes"`
	// Moves says what clusters get now in place of what they got.
	Moves []Move `json:"moves"`
}

func (w *Writer) newReport() *Report {
	return &Report{document.APIVersion, "PublishReport", w.opts.DryRun, []PushedBundle{}, []ChannelReport{}, []string{}}
}

// draft is a change that has been checked and not yet written.
type draft struct {
	base   *channel.Channel
	change Change
	why    purpose
	// dropPending folds changes that fail verification as rejected.
	dropPending bool
	// force is Options.Force for this change alone.
	force bool

	report   ChannelReport
	warnings []string
}

func newDraft(base *channel.Channel, edits []channel.Edit) *draft {
	return &draft{base: base, change: Change{Edits: edits}, why: toEdit}
}

func (d *draft) name() string { return d.base.Head.Channel }

// warnf adds a warning, once however many variants give rise to it.
func (d *draft) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(d.warnings, text) {
		d.warnings = append(d.warnings, text)
	}
}

// check works out what a draft would do, and refuses one that must not land.
func (w *Writer) check(ctx context.Context, d *draft) (err error) {
	affected, needed := reach(d.base.Index, d.change.Edits)
	if d.base, err = w.client.LoadLists(ctx, d.base, needed); err != nil {
		return err
	}
	if err := d.checkGates(); err != nil {
		return err
	}
	next, events, err := apply(d.base, &d.change)
	if err != nil {
		return fmt.Errorf("channel %s: %w", d.name(), err)
	}
	d.report = ChannelReport{d.name(), d.base.Head.Sequence, append([]channel.Event{}, events...), []Move{}}
	if len(events) == 0 {
		return nil
	}
	d.report.Moves = moves(d.base, next, affected)

	broken, partial := unmet(d.base, next, affected, events)
	if len(broken) > 0 && !w.opts.Force && !d.force {
		advice := "Publish what is required first or in the same command"
		if !d.change.has(channel.OpAdd) {
			advice = "Publish another version that meets it first, or withdraw what requires it too"
		}
		return fmt.Errorf("%w in channel %s:\n  %s\n%s",
			ErrUnmet, d.name(), strings.Join(reasonsOf(broken), "\n  "), advice)
	}
	d.warnings = slices.Concat(d.warnings, reasonsOf(broken), reasonsOf(partial), w.droppedKeys(d))
	if err := w.checkSizes(d, next); err != nil {
		return err
	}
	return w.checkPending(ctx, d)
}

// droppedKeys warns where the next head will lack a signature that readers may rely on.
func (w *Writer) droppedKeys(d *draft) (warnings []string) {
	if d.base.Head.Envelope == nil {
		return nil
	}
	for _, id := range d.base.Head.Envelope.KeyIDs() {
		if !slices.ContainsFunc(w.opts.Keys, func(k *trust.PrivateKey) bool { return k.Public().ID() == id }) {
			warnings = append(warnings, fmt.Sprintf("key %s no longer signs channel %s: "+
				"readers that trust only that key will refuse it", id, d.name()))
		}
	}
	return warnings
}

// checkSizes warns the publisher before any reader is refused.
func (w *Writer) checkSizes(d *draft, next *channel.Channel) error {
	var largest int64
	for _, data := range newDocuments(d.base, next) {
		largest = max(largest, int64(len(data)))
	}
	limit := w.opts.MaxIndexBytes
	text := fmt.Sprintf("the index or an entry list of channel %s would be %d bytes long, "+
		"and readers take at most %d; "+
		"remove old versions, or raise their limit", d.name(), largest, limit)
	if largest > limit {
		return fmt.Errorf("%w: %s", client.ErrTooLarge, text)
	}
	if largest > limit/4*3 {
		d.warnings = append(d.warnings, text)
	}
	return nil
}

// checkPending finds a planted change before our own is written, which would
// otherwise land later, long after this command has failed.
func (w *Writer) checkPending(ctx context.Context, d *draft) error {
	if d.dropPending {
		return nil
	}
	pending, err := w.store.Pending(ctx, d.name())
	if err != nil {
		return err
	}
	head := d.base.Head
	if len(unfolded(head, pending)) > 0 {
		// Read after the listing, this head is no older than any change's base.
		ch, err := w.load(ctx, d.name(), d.why)
		if err != nil {
			return err
		}
		head = ch.Head
	}
	for _, p := range unfolded(head, pending) {
		if _, err := w.readChange(ctx, head, p, d.why); err != nil {
			return err
		}
	}
	return nil
}

// write checks every draft, and then commits each.
func (w *Writer) write(ctx context.Context, drafts ...*draft) (*Report, error) {
	for _, d := range drafts {
		if err := w.check(ctx, d); err != nil {
			return nil, err
		}
	}
	report := w.newReport()
	return report, w.commitAll(ctx, report, drafts)
}

// commitAll commits checked drafts, and adds each one that lands to the report.
func (w *Writer) commitAll(ctx context.Context, report *Report, drafts []*draft) error {
	for _, d := range drafts {
		err := w.commitDraft(ctx, d)
		if err != nil && len(report.Channels) > 0 {
			return fmt.Errorf("the channels before %s are done, so run the command again: %w", d.name(), err)
		} else if err != nil {
			return err
		}
		report.Channels = append(report.Channels, d.report)
		report.Warnings = append(report.Warnings, d.warnings...)
	}
	return nil
}

func (w *Writer) commitDraft(ctx context.Context, d *draft) error {
	if len(d.report.Changes) == 0 || w.opts.DryRun {
		return nil
	}
	if err := w.create(ctx); err != nil {
		return err
	}
	head, err := w.commit(ctx, d)
	if err != nil {
		return err
	}
	d.report.Sequence = head.Sequence
	if _, err := w.remember(d.name(), head.Position()); err != nil {
		d.warnf("the sequence that was signed cannot be remembered: %v", err)
	}
	return nil
}
