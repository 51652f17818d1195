package publish

import (
	"fmt"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// A signature does not show that a head is the latest. A store that hid the
// newer ones could get a publisher to sign a history without its yanks, so a
// writer remembers the sequences that each of its keys has signed.

// remember records that the writer's keys signed a sequence, and returns the
// highest that any has. Zero only asks.
func (w *Writer) remember(name string, sequence uint64) (highest uint64, err error) {
	if w.opts.Memory == nil {
		return 0, nil
	}
	for _, key := range w.opts.Keys {
		record := digest.FromString(fmt.Sprintf("signed %q %q %q", w.origin(), name, key.Public().ID())).Encoded()[:32]
		signed, err := w.opts.Memory.Advance(record, sequence)
		if err != nil {
			return highest, err
		}
		highest = max(highest, signed)
	}
	return highest, nil
}

// checkLatest refuses a head that does not follow signed, which must have been asked for before
// the head was read: another writer here may sign a newer one at any time.
func (w *Writer) checkLatest(head *channel.Head, signed uint64) error {
	err := head.Position().Follows(trust.Position{Sequence: signed}, nil)
	if err == nil || w.opts.Force {
		return nil
	}
	return fmt.Errorf("channel %s in %s is at sequence %d, and this machine has signed %d, so %w: %w",
		head.Channel, w.store, head.Sequence, signed, ErrBehind, err)
}
