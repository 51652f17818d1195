package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// A signature does not show that a head is the latest. A store that hid the
// newer ones could get a publisher to sign a history without its yanks, so a
// writer remembers the last head that each of its keys has signed.

// remember records that the writer's keys signed a head, and returns the
// furthest that any has. The zero Position only asks.
func (w *Writer) remember(name string, head trust.Position) (furthest trust.Position, err error) {
	if w.opts.Memory == nil {
		return furthest, nil
	}
	for _, key := range w.opts.Keys {
		record := digest.FromString(fmt.Sprintf("signed %q %q %q", w.origin(), name, key.Public().ID())).Encoded()[:32]
		signed, err := w.opts.Memory.Advance(record, head)
		if err != nil {
			return furthest, err
		}
		furthest, _ = furthest.Advance(signed)
	}
	return furthest, nil
}

// checkLatest refuses a head that does not follow signed, which must have been asked
// for before the head was read: another writer here may sign a newer one at any time.
func (w *Writer) checkLatest(ctx context.Context, head *channel.Head, signed trust.Position) error {
	if w.opts.Force {
		return nil
	}
	err := head.Position().Follows(signed, head.Claims(w.client.History(ctx, head)).History)
	if !errors.Is(err, trust.ErrStale) && !errors.Is(err, trust.ErrForked) {
		return err
	}
	return fmt.Errorf("channel %s in %s is at sequence %d, and this machine has signed %d, so %w: %w",
		head.Channel, w.store, head.Sequence, signed.Sequence, ErrBehind, err)
}
