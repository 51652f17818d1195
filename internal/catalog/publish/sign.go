package publish

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"bundlectl.dev/pkg/channel"
)

// SignOptions changes what Sign does.
type SignOptions struct {
	// ValidFor is how long this head and later ones are accepted. Zero is for
	// ever, and nil keeps the channel's setting.
	ValidFor *time.Duration
	// DropPending discards the pending changes that cannot be verified.
	DropPending bool
}

// Sign makes a new head with the same entries, signed by the writer's keys. It
// starts signing a channel, renews its expiry, or changes its keys.
func (w *Writer) Sign(ctx context.Context, name string, opts SignOptions) (*Report, error) {
	if len(w.opts.Keys) == 0 {
		return nil, errors.New("there is no key to sign with")
	}
	base, err := w.existing(ctx, name, toSign)
	if err != nil {
		return nil, err
	}
	d := newDraft(base, nil)
	d.why, d.dropPending = toSign, opts.DropPending
	ids := make([]string, len(w.opts.Keys))
	for i, key := range w.opts.Keys {
		ids[i] = key.Public().ID()
	}
	d.change.Event = &channel.Event{Op: "sign", Detail: strings.Join(ids, ", ")}
	if opts.ValidFor != nil {
		d.change.ValidSeconds = new(int64((*opts.ValidFor + time.Second - 1) / time.Second))
	}
	report, err := w.write(ctx, d)
	if err == nil && !base.Head.Envelope.Signed() {
		report.Warnings = append(report.Warnings,
			fmt.Sprintf("channel %s had no signature: this one vouches for all that it holds", name))
	}
	return report, err
}
