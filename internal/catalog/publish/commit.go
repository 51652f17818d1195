package publish

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/pkg/channel"
)

var (
	errLapsed = errors.New("other writers kept overtaking this change; try again")
	// errContended marks a fold whose outcome hangs on the order of racing changes.
	errContended = errors.New("racing changes conflict")
)

var (
	// Edits say what should hold, so making them twice does no harm.
	whenLapsed = retry.Policy{If: retry.Is(errLapsed), Attempts: 10}
	// whenContended waits a few seconds for a rival's head before changes that
	// conflict are folded. A rival that saw only its own change is about to write
	// a head with it and report success, so that head should decide the order.
	whenContended = retry.Policy{
		If: retry.Is(errContended), Attempts: 5, Delay: 250 * time.Millisecond, MaxDelay: 2 * time.Second,
	}
)

// commit stores a draft's change, and returns a head that has it.
func (w *Writer) commit(ctx context.Context, d *draft) (*channel.Head, error) {
	f := &folder{Writer: w, draft: d, known: d.base}
	if err := whenLapsed.Do(ctx, func() error { return f.propose(ctx) }); err != nil {
		return nil, err
	}
	f.confirm(ctx)
	if f.rejected != "" {
		return nil, fmt.Errorf("%w channel %s first: %s", ErrOvertaken, d.name(), f.rejected)
	}
	return f.head, nil
}

// propose seals the draft's change on the latest head known, and moves the channel to a head that has it.
func (f *folder) propose(ctx context.Context) (err error) {
	c := f.draft.change
	c.APIVersion, c.Kind, c.Nonce = document.APIVersion, "ChannelChange", rand.Text()
	c.Origin, c.Channel, c.Base = cmp.Or(f.known.Head.Origin, f.origin()), f.draft.name(), f.known.Head.Sequence
	c.Message, c.Force = f.opts.Message, f.opts.Force || f.draft.force
	if f.own, err = f.seal(&c); err != nil {
		return err
	}
	attempt := 0
	return whenContended.Do(ctx, func() error {
		attempt++
		f.mayWait = attempt < whenContended.Attempts
		return f.store.Advance(ctx, c.Channel, f.own, f.fold)
	})
}

// confirm takes the word of a fuller head, if a rival in a registry has written
// one that put its own change first. Ours is stored even if this cannot be read.
func (f *folder) confirm(ctx context.Context) {
	canLose := func(e channel.Edit) bool { return e.Op != channel.OpAdd || len(e.Entry.Requires) > 0 }
	if !slices.ContainsFunc(f.draft.change.Edits, canLose) {
		return
	}
	pending, err := f.store.Pending(ctx, f.draft.name())
	if err != nil || len(unfolded(f.head, pending)) == 0 {
		return
	}
	raw, err := f.store.Head(ctx, f.draft.name())
	if err != nil {
		return
	}
	latest, err := f.verify(f.draft.name(), raw, f.draft.why)
	if err != nil {
		return
	}
	if done := foldedIn(latest, f.own); done != nil {
		f.rejected = done.Rejected
	}
}
