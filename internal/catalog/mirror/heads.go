package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// readHeads parses the source's heads, and verifies them if any key is trusted.
func (r *run) readHeads(ctx context.Context) error {
	if r.heads != nil {
		return nil
	}
	names := r.source.names()
	heads := make([]*channel.Head, len(names))
	err := parallel.Each(ctx, names, concurrency, func(ctx context.Context, name string) (err error) {
		again := false
		return refetch.Do(ctx, func() error {
			heads[slices.Index(names, name)], err = r.readHead(ctx, name, again)
			again = true
			return err
		})
	})
	if err == nil {
		r.heads = heads
	}
	return err
}

func (r *run) readHead(ctx context.Context, name string, again bool) (*channel.Head, error) {
	source := &prefetched{Store: r.from}
	if !again {
		source.first = r.source.head
	}
	head, err := newClient(source, r.opts).Head(ctx, name)
	if _, isTree := r.from.(store.FileStore); err != nil || !isTree || r.opts.Client.Verifier != nil {
		return head, err
	}
	// Neither a digest nor a signature has vouched for these bytes, and a changed
	// sequence would stick. But every head is also stored under its digest.
	_, err = r.from.Stat(ctx, layout.ChannelsRepo, digest.FromBytes(head.Raw))
	if errors.Is(err, store.ErrNotFound) && !slices.Contains(r.source.receipt.Omitted, digest.FromBytes(head.Raw)) {
		return nil, fmt.Errorf("%w: the head of channel %s in %s matches no blob there, so it is damaged",
			bundle.ErrIntegrity, name, r.from)
	}
	return head, ignore(err, store.ErrNotFound)
}

// checkLostHeads refuses to prune a channel that the source still lists. One
// that was mirrored has had a head, so that is lost rather than yet to come.
func (r *run) checkLostHeads() error {
	if !r.opts.Prune || r.opts.Force || len(r.opts.Channels) > 0 {
		return nil
	}
	for _, name := range r.source.catalog.Channels {
		if r.source.ids[name] == "" && r.before.ids[name] != "" {
			return refuse(ErrLostHead,
				"%w: %s lists channel %s and has no head for it, so pruning would remove it from %s",
				bundle.ErrIntegrity, r.from, name, r.to)
		}
	}
	return nil
}

// heldHead returns the head that the destination has, or nil if it has none or
// a damaged one.
func (r *run) heldHead(ctx context.Context, name string) (head *channel.Head, err error) {
	if r.before.ids[name] == "" {
		return nil, nil
	}
	err = refetch.Do(ctx, func() error {
		data, err := r.before.head(ctx, name)
		if err == nil {
			head, err = channel.ParseHead(data)
		}
		return err
	})
	if err != nil {
		return nil, r.mode.onDamage(fmt.Errorf("the head of channel %s in %s: %w", name, r.to, err))
	}
	return head, nil
}

func (r *run) storedHead(name string, stored *channel.Head) (*receipt.Head, string) {
	if stored == nil {
		return r.before.receipt.Head(name), r.to.String()
	}
	return new(receipt.HeadOf(stored)), r.to.String()
}

// checkHead refuses to take a channel back, or to another line of history.
func (r *run) checkHead(ctx context.Context, head *channel.Head) error {
	name := head.Channel
	stored, err := r.heldHead(ctx, name)
	if err != nil || r.opts.Force {
		return err
	}
	have, where := r.mode.previousHead(name, stored)
	switch {
	case have == nil:
		return nil
	case have.Origin != head.Origin:
		return refuse(ErrConflict, "channel %s in %s comes from origin %q, and in %s from origin %q",
			name, where, have.Origin, r.from, head.Origin)
	case have.Signed && !receipt.HeadOf(head).Signed:
		return refuse(ErrConflict, "%w: channel %s is signed in %s, and its head in %s is not",
			trust.ErrUntrusted, name, where, r.from)
	}
	held := &channel.Head{Origin: have.Origin, Channel: name, Sequence: have.Sequence, Folded: have.Folded}
	err = head.Follows(held, r.client.History(ctx, head))
	switch {
	case errors.Is(err, trust.ErrStale):
		return refuse(ErrConflict, "channel %s is at sequence %d in %s, and at the older %d in %s",
			name, have.Sequence, where, head.Sequence, r.from)
	case errors.Is(err, trust.ErrForked):
		return refuse(ErrConflict, "channel %s in %s lacks changes that %s has at sequence %d: "+
			"its history has forked, as after a restore from a backup", name, r.from, where, have.Sequence)
	}
	return err
}
