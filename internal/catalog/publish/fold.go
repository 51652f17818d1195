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
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
)

// maxEvents keeps a head small, however much one command changes.
const maxEvents = 100

var errLapsed = errors.New("other writers kept overtaking this change; try again")

// commit lands a draft's change, and returns the sequence of a head that has it.
func (w *Writer) commit(ctx context.Context, d *draft) (uint64, error) {
	f := &folder{Writer: w, draft: d, known: d.base}
	for range 10 {
		c := d.change
		c.APIVersion, c.Kind, c.Nonce = document.APIVersion, "ChannelChange", rand.Text()
		c.Origin, c.Channel, c.Base = cmp.Or(f.known.Head.Origin, w.origin()), d.name(), f.known.Head.Sequence
		var err error
		if f.own, err = w.seal(&c); err != nil {
			return 0, err
		}
		if err := w.store.Advance(ctx, c.Channel, f.own, f.fold); errors.Is(err, errLapsed) {
			continue // edits say what should hold, so making them twice does no harm
		} else if err != nil {
			return 0, err
		}
		if f.rejected != "" {
			return 0, fmt.Errorf("another writer changed channel %s first: %s", c.Channel, f.rejected)
		}
		return f.sequence, nil
	}
	return 0, errLapsed
}

// folder makes heads for one commit.
type folder struct {
	*Writer
	draft *draft
	own   store.Change
	// known is the latest state read, whose entry lists need not be read again.
	known *channel.Channel

	// What became of own.
	sequence uint64
	rejected string
}

// fold implements [store.Fold].
func (f *folder) fold(ctx context.Context, raw []byte, pending []store.Change) (*store.Next, error) {
	base, err := f.at(ctx, f.draft.name(), raw, f.draft.why, f.known)
	if err != nil {
		return nil, err
	}
	f.known = base
	if done := foldedIn(base.Head, f.own); done != nil {
		f.sequence, f.rejected = base.Head.Sequence, done.Rejected
		return nil, nil
	}
	if lapsed(f.own.Base, base.Head.Sequence) {
		return nil, errLapsed
	}

	ch, head := base, f.successor(base.Head)
	for _, p := range unfolded(base.Head, pending) {
		next, err := f.foldOne(ctx, ch, head, p)
		record := channel.Folded{ID: p.ID, Base: p.Base}
		switch {
		case err == nil:
			ch = next
		case errors.Is(err, channel.ErrConflict):
			record.Rejected = err.Error()
		case errors.Is(err, ErrBadChange) && f.draft.dropPending && p.ID != f.own.ID:
			record.Rejected = "dropped, since it could not be verified"
		default:
			return nil, err
		}
		head.Sequence++
		head.Folded = append(head.Folded, record)
		if p.ID == f.own.ID {
			f.rejected = record.Rejected
		}
	}
	f.sequence = head.Sequence
	return f.finish(base, ch, head)
}

// successor starts the head that follows old.
func (f *folder) successor(old *channel.Head) *channel.Head {
	head := &channel.Head{
		APIVersion: document.APIVersion, Kind: "ChannelHead",
		Origin: cmp.Or(old.Origin, f.origin()), Channel: old.Channel, Sequence: old.Sequence,
		Time: time.Now().UTC().Truncate(time.Second), ValidSeconds: old.ValidSeconds,
		Signed: len(f.opts.Keys) > 0, Folded: slices.Clone(old.Folded),
	}
	if old.Raw != nil {
		head.Previous = new(channel.RefTo(old.Raw))
	}
	return head
}

// foldOne applies one change to ch, and records its effects in head.
func (f *folder) foldOne(ctx context.Context, ch *channel.Channel, head *channel.Head, p store.Change) (*channel.Channel, error) {
	c, err := f.readChange(ctx, ch.Head, p, f.draft.why)
	if err != nil {
		return nil, err
	}
	if ch, err = f.client.LoadLists(ctx, ch, editedAddons(c.Edits)); err != nil {
		return nil, err
	}
	next, events, err := apply(ch, c)
	if err != nil {
		return nil, err
	}
	head.Changes = append(head.Changes, events...)
	if c.ValidSeconds != nil {
		head.ValidSeconds = *c.ValidSeconds
	}
	return next, nil
}

func apply(ch *channel.Channel, c *Change) (*channel.Channel, []channel.Event, error) {
	if ch.Index.Raw != nil {
		if err := document.CheckRewritable(ch.Index.Raw, "index", new(channel.Index)); err != nil {
			return nil, nil, err
		}
	}
	// The index vouches for a minor only if every range in it was worked out for that minor.
	index := *ch.Index
	if newest, err := kube.ParseVersion(c.NewestKubernetes); err == nil && (c.Refresh || len(index.Addons) == 0 || newest.Compare(index.Newest()) < 0) {
		index.NewestKubernetes = c.NewestKubernetes
	}
	next, events, err := (&channel.Channel{Head: ch.Head, Index: &index, Lists: ch.Lists}).Apply(c.Edits)
	if c.Event != nil {
		events = slices.Insert(events, 0, *c.Event)
	}
	return next, events, err
}

// finish signs head over the state ch, and gathers what is new since base.
func (f *folder) finish(base, ch *channel.Channel, head *channel.Head) (*store.Next, error) {
	if ch.Index.Raw == nil { // a new channel, and every change was rejected
		var err error
		if ch, _, err = ch.Apply(nil); err != nil {
			return nil, err
		}
	}
	head.Index = channel.RefTo(ch.Index.Raw)
	head.Folded = slices.DeleteFunc(head.Folded, func(c channel.Folded) bool { return lapsed(c.Base, head.Sequence) })
	if len(head.Changes) > maxEvents {
		head.Changes, head.MoreChanges = head.Changes[:maxEvents], len(head.Changes)-maxEvents
	}
	if head.ValidSeconds > 0 {
		head.Expires = head.Time.Add(time.Duration(head.ValidSeconds) * time.Second)
	}
	payload, err := document.Marshal(head)
	if err != nil {
		return nil, err
	}
	next := &store.Next{Sequence: head.Sequence, Documents: newDocuments(base, ch)}
	next.Head, err = trust.Seal(channel.HeadPayloadType, payload, f.opts.Keys)
	return next, err
}

// newDocuments returns ch's index, and its entry lists that base lacks.
func newDocuments(base, ch *channel.Channel) [][]byte {
	documents := [][]byte{ch.Index.Raw}
	for _, a := range ch.Index.Addons {
		if old := base.Index.Addon(a.Name); old == nil || old.Ref != a.Ref {
			documents = append(documents, ch.Lists[a.Name].Raw)
		}
	}
	return documents
}

func editedAddons(edits []channel.Edit) []string {
	names := make([]string, len(edits))
	for i, e := range edits {
		names[i] = e.Addon
	}
	slices.Sort(names)
	return slices.Compact(names)
}
