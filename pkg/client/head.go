package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// Head returns a channel's current head, verified if the client has a Verifier.
func (c *Client) Head(ctx context.Context, name string) (head *channel.Head, err error) {
	whenStale := retry.Policy{
		If: retry.Is(trust.ErrStale), Attempts: max(c.opts.StaleRetries, 0) + 1,
		Delay: 330 * time.Millisecond, MaxDelay: 4 * time.Second,
	}
	err = whenStale.Do(ctx, func() error {
		head, err = c.head(ctx, name)
		return err
	})
	return head, err
}

func (c *Client) head(ctx context.Context, name string) (*channel.Head, error) {
	data, err := c.source.Head(ctx, name)
	if errors.Is(err, ErrNotFound) {
		return nil, c.noChannel(ctx, name)
	} else if err != nil {
		return nil, err
	}
	head, err := channel.ParseHead(data)
	if err == nil {
		err = c.verify(ctx, name, head)
	} else if v := c.opts.Verifier; v != nil && errors.Is(err, document.ErrNewer) {
		// Only the publisher may tell this reader that it is out of date.
		if envelope, openErr := trust.Open(data, channel.HeadPayloadType); openErr == nil {
			err = errors.Join(envelope.Verify(v.Keys), err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("channel %s in %s: %w", name, c.source, err)
	}
	return head, nil
}

func (c *Client) verify(ctx context.Context, name string, head *channel.Head) error {
	if c.opts.Verifier != nil {
		return c.opts.Verifier.Check(head.Envelope, name, head.Claims(c.History(ctx, head)))
	}
	if head.Channel != name {
		return fmt.Errorf("%w: this is the head of channel %q", bundle.ErrIntegrity, head.Channel)
	}
	return nil
}

// noChannel tells a wrong channel from a wrong address.
func (c *Client) noChannel(ctx context.Context, name string) error {
	catalog, err := c.source.Catalog(ctx)
	switch {
	case errors.Is(err, ErrNotFound):
		return layout.NoCatalog{At: c.source}
	case err != nil:
		return err
	case len(catalog.Channels) == 0:
		return fmt.Errorf("channel %s %w in %s, which has no channels", name, ErrNotFound, c.source)
	}
	return fmt.Errorf("channel %s %w in %s, which has: %s",
		name, ErrNotFound, c.source, strings.Join(catalog.Channels, ", "))
}

// History yields head and then each earlier one. They are as trustworthy as
// head, which names them by digest. It ends quietly where the catalog's copy does.
func (c *Client) History(ctx context.Context, head *channel.Head) iter.Seq2[*channel.Head, error] {
	return func(yield func(*channel.Head, error) bool) {
		for h := head; yield(h, nil) && h.Previous != nil; {
			previous, err := c.previous(ctx, h)
			if errors.Is(err, ErrNotFound) {
				return
			} else if err != nil {
				yield(nil, fmt.Errorf("the head before sequence %d of channel %s: %w", h.Sequence, h.Channel, err))
				return
			}
			h = previous
		}
	}
}

func (c *Client) previous(ctx context.Context, h *channel.Head) (*channel.Head, error) {
	if h.Previous.Size > channel.MaxHeadBytes {
		return nil, fmt.Errorf("%w: it is longer than the limit of %d bytes", bundle.ErrIntegrity, channel.MaxHeadBytes)
	}
	data, err := c.fetch(ctx, layout.ChannelsRepo, h.Previous.Document())
	if err != nil {
		return nil, err
	}
	return channel.ParseHead(data)
}

func (c *Client) isMirror(ctx context.Context) bool {
	catalog, err := c.source.Catalog(ctx)
	return err == nil && catalog.Role == channel.Mirror
}
