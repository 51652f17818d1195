package publish

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
)

// maxEvents keeps a head small, however much one command changes.
const maxEvents = 100

// folder makes heads for one commit.
type folder struct {
	*Writer
	draft *draft
	own   store.Change
	// known is the latest state read, whose entry lists need not be read again.
	known *channel.Channel

	// mayWait lets a fold end in errContended.
	mayWait bool

	// What became of own.
	head     *channel.Head
	rejected string
}

// proposal is a pending change, as read.
type proposal struct {
	store.Change
	// change is nil for one that is dropped.
	change *Change
}

// fold implements [store.Fold].
func (f *folder) fold(ctx context.Context, raw []byte, pending []store.Change) (*store.Next, error) {
	base, err := f.at(ctx, f.draft.name(), raw, f.draft.why, f.known)
	if err != nil {
		return nil, err
	}
	f.known = base
	if done := foldedIn(base.Head, f.own); done != nil {
		f.head, f.rejected = base.Head, done.Rejected
		return nil, nil
	}
	if lapsed(f.own.Base, base.Head.Sequence) {
		return nil, errLapsed
	}
	proposals, err := f.readProposals(ctx, base.Head, pending)
	if err != nil {
		return nil, err
	}

	ch, head := base, f.successor(base.Head)
	for _, p := range proposals {
		record := channel.Folded{ID: p.ID, Base: p.Base}
		if p.change == nil {
			record.Rejected = "dropped, since it could not be verified"
		} else if next, err := f.foldOne(ctx, ch, head, p); err == nil {
			ch = next
		} else if !errors.Is(err, channel.ErrConflict) {
			return nil, err
		} else if len(proposals) > 1 && f.mayWait {
			return nil, errContended
		} else {
			record.Rejected = fmt.Sprintf("%.*s", MaxReasonBytes, err)
		}
		head.Sequence++
		head.Folded = append(head.Folded, record)
		if p.ID == f.own.ID {
			f.rejected = record.Rejected
		}
	}
	f.head = head
	return f.finish(base, ch, head)
}

// readProposals returns the changes that head lacks, in the order in which to
// fold them. Of racing changes a yank wins: it goes after any unyank, and before
// whatever would come to require its version.
func (f *folder) readProposals(ctx context.Context, head *channel.Head, pending []store.Change) ([]proposal, error) {
	var proposals []proposal
	for _, p := range unfolded(head, pending) {
		c, err := f.readChange(ctx, head, p, f.draft.why)
		if errors.Is(err, ErrBadChange) && f.draft.dropPending && p.ID != f.own.ID {
			c = nil
		} else if err != nil {
			return nil, err
		}
		proposals = append(proposals, proposal{p, c})
	}
	slices.SortStableFunc(proposals, func(a, b proposal) int { return cmp.Compare(a.rank(), b.rank()) })
	return proposals, nil
}

func (p proposal) rank() int {
	switch {
	case p.change.has(channel.OpYank), p.change.has(channel.OpPurge):
		return 1
	case p.change.has(channel.OpUnyank):
		return 0
	}
	return 2
}

func (c *Change) has(op channel.Op) bool {
	return c != nil && slices.ContainsFunc(c.Edits, func(e channel.Edit) bool { return e.Op == op })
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
func (f *folder) foldOne(
	ctx context.Context, ch *channel.Channel, head *channel.Head, p proposal,
) (*channel.Channel, error) {
	c := p.change
	// The draft's own check holds for as long as no other change comes between.
	checked := c.Force || p.ID == f.own.ID && bytes.Equal(ch.Index.Raw, f.draft.base.Index.Raw)
	affected, needed := reach(ch.Index, c.Edits)
	if checked {
		needed = editedAddons(c.Edits)
	}
	ch, err := f.client.LoadLists(ctx, ch, needed)
	if err != nil {
		return nil, err
	}
	next, events, err := apply(ch, c)
	if err != nil {
		return nil, err
	}
	if !checked {
		if broken, _ := unmet(ch, next, affected, events); len(broken) > 0 {
			return nil, fmt.Errorf("%w: %w: %s", channel.ErrConflict, ErrUnmet, strings.Join(reasonsOf(broken), "; "))
		}
	}
	for _, event := range events {
		event.Keys, event.Message = c.keys, c.Message
		if c.Skip > 0 && event.Op == channel.OpRecover { // readers look for it, so it is never among those left out
			head.Changes = slices.Insert(head.Changes, 0, event)
		} else {
			head.Changes = append(head.Changes, event)
		}
	}
	head.Sequence += c.Skip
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
	newest, err := kube.ParseVersion(c.NewestKubernetes)
	if err == nil && (c.Refresh || len(index.Addons) == 0 || newest.Compare(index.Newest()) < 0) {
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
