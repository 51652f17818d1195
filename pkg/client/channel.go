package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

const parallelReads = 32

// Channel returns a channel's current state, with the entries that are needed
// to resolve the named add-ons, or with all entries if none is named.
//
// Replicas and CDNs lag. If the catalog gives an older head than this client
// has already loaded, the client keeps the newer one. A head from a forked
// history is refused with [trust.ErrForked].
func (c *Client) Channel(ctx context.Context, name string, addons ...string) (*channel.Channel, error) {
	c.mu.Lock()
	last := c.loaded[name]
	c.mu.Unlock()

	head, err := c.Head(ctx, name)
	if err == nil && last != nil {
		err = head.Follows(last.Head, c.History(ctx, head))
	}
	switch {
	case last != nil && errors.Is(err, trust.ErrStale) && c.verify(ctx, name, last.Head) == nil:
		head = last.Head
	case err != nil:
		return nil, err
	}
	ch, err := c.Load(ctx, head, last)
	if err != nil {
		return nil, err
	}
	if len(addons) == 0 {
		addons = ch.Names()
	}
	if ch, err = c.LoadLists(ctx, ch, ch.Index.Closure(addons)); err != nil {
		return nil, err
	}
	if ch, err = c.LoadLists(ctx, ch, ch.Providers(needs(ch))); err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if now := c.loaded[name]; now == nil || ch.Head.Follows(now.Head, nil) == nil {
		c.loaded[name] = ch
	}
	return ch, nil
}

// needs returns the custom kinds that the loaded entries use and do not define.
func needs(ch *channel.Channel) []string {
	kinds := map[string]bool{}
	for _, list := range ch.Lists {
		for i := range list.Entries {
			for _, kind := range list.Entries[i].Needs {
				kinds[kind] = true
			}
		}
	}
	return slices.Collect(maps.Keys(kinds))
}

// Load returns the channel as it was at head. It reads the index alone, and
// takes over the entry lists of known, which may be nil, that have not changed.
func (c *Client) Load(ctx context.Context, head *channel.Head, known *channel.Channel) (*channel.Channel, error) {
	if known != nil && known.Head.Index == head.Index {
		return &channel.Channel{Head: head, Index: known.Index, Lists: known.Lists}, nil
	}
	index, err := loadDocument(ctx, c, head.Index, channel.ParseIndex)
	if err != nil {
		return nil, fmt.Errorf("the index of channel %s: %w", head.Channel, err)
	}
	ch := &channel.Channel{Head: head, Index: index, Lists: map[string]*channel.EntryList{}}
	if known != nil {
		for name, list := range known.Lists {
			if now := index.Addon(name); now != nil && now.Ref == known.Index.Addon(name).Ref {
				ch.Lists[name] = list
			}
		}
	}
	return ch, nil
}

// LoadLists returns ch with the entries of these add-ons loaded as well.
// Add-ons that the channel lacks are passed over.
func (c *Client) LoadLists(ctx context.Context, ch *channel.Channel, addons []string) (*channel.Channel, error) {
	missing := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(addons))), func(name string) bool {
		return ch.Lists[name] != nil || ch.Index.Addon(name) == nil
	})
	if len(missing) == 0 {
		return ch, nil
	}
	lists, err := parallel.Map(ctx, missing, parallelReads,
		func(ctx context.Context, name string) (*channel.EntryList, error) {
			list, err := loadDocument(ctx, c, ch.Index.Addon(name).Ref, channel.ParseEntryList)
			if err == nil && list.Name != name {
				err = fmt.Errorf("%w: it is the list of %s", bundle.ErrIntegrity, list.Name)
			}
			if err != nil {
				return nil, fmt.Errorf("the entry list of %s in channel %s: %w", name, ch.Head.Channel, err)
			}
			return list, nil
		})
	if err != nil {
		return nil, err
	}
	next := &channel.Channel{
		Head: ch.Head, Index: ch.Index, Lists: make(map[string]*channel.EntryList, len(ch.Lists)+len(lists)),
	}
	maps.Copy(next.Lists, ch.Lists)
	for _, list := range lists {
		next.Lists[list.Name] = list
	}
	return next, nil
}

func loadDocument[T any](ctx context.Context, c *Client, ref channel.Ref, parse func([]byte) (*T, error)) (*T, error) {
	if ref.Size > c.opts.MaxIndexBytes {
		return nil, fmt.Errorf("%w: it is %d bytes long and the limit is %d",
			ErrTooLarge, ref.Size, c.opts.MaxIndexBytes)
	}
	data, err := c.fetch(ctx, layout.ChannelsRepo, ref.Document())
	if errors.Is(err, ErrNotFound) {
		// Not ErrNotFound: the channel is there, and must not pass for a new one.
		return nil, fmt.Errorf("%w: %s is missing from %s", bundle.ErrIntegrity, ref.Digest, c.source)
	} else if err != nil {
		return nil, err
	}
	return parse(data)
}
