package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/gc"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

// checkChannels returns the channels that load whole.
func (c *checker) checkChannels(ctx context.Context, names []string) (channels []*channel.Channel, err error) {
	for _, name := range names {
		subject := "channel " + name
		head, err := c.client.Head(ctx, name)
		if errors.Is(err, store.ErrNotFound) && (c.receipt == nil || c.receipt.Head(name) == nil) {
			if err = c.checkNeverWritten(ctx, name); err == nil {
				c.report.Warnings = append(c.report.Warnings,
					fmt.Sprintf("channel %s is listed and has no head yet", name))
				continue
			}
		}
		var ch *channel.Channel
		if err == nil {
			c.report.Channels = append(c.report.Channels, Channel{name, head.Sequence})
			ch, err = c.checkChannel(ctx, head)
		}
		if err := c.record(subject, err); err != nil {
			return nil, err
		}
		if ch != nil {
			channels = append(channels, ch)
		}
	}
	return channels, nil
}

func (c *checker) checkNeverWritten(ctx context.Context, name string) error {
	var files []store.FileInfo
	for path, size := range c.files {
		files = append(files, store.FileInfo{Path: path, Size: size})
	}
	tree, _ := c.store.(store.FileStore) // nothing else has files
	return gc.CheckNeverWritten(ctx, tree, files, name, time.Now())
}

func (c *checker) checkChannel(ctx context.Context, head *channel.Head) (*channel.Channel, error) {
	subject := "channel " + head.Channel
	if rec := c.receipt; rec != nil && rec.Finished && !c.served { // which reads the two at different times
		if held := rec.Head(head.Channel); held == nil || held.Digest != digest.FromBytes(head.Raw) {
			c.problemf(subject, "its head, at sequence %d, is not the one that %s records",
				head.Sequence, layout.ReceiptPath)
		}
	}
	stored := channel.RefTo(head.Raw).Document()
	if err := c.checkBlob(ctx, "the head of "+subject, layout.ChannelsRepo, stored); err != nil {
		return nil, err
	}
	if c.omitted(head.Index.Digest) {
		return nil, nil
	}
	ch, err := c.client.Load(ctx, head, nil)
	if err != nil {
		return nil, err
	}
	// If any list fails, they are read one by one, so that each is named.
	names := slices.DeleteFunc(ch.Names(), func(name string) bool { return c.omitted(ch.Index.Addon(name).Digest) })
	whole, err := c.client.LoadLists(ctx, ch, names)
	if err != nil {
		loadOne := func(ctx context.Context, name string) error {
			_, err := c.client.LoadLists(ctx, ch, []string{name})
			return c.record(subject, err)
		}
		return nil, errors.Join(err, parallel.Each(ctx, names, concurrency, loadOne))
	}
	if c.report.Role == channel.Origin && !c.served {
		err = c.record("the history of "+subject, c.checkHistory(ctx, head))
	}
	return whole, err
}

// checkHistory follows an origin's heads to the first, and reads the states to
// which it can be rolled back.
func (c *checker) checkHistory(ctx context.Context, current *channel.Head) error {
	age, oldest := 0, current
	for head, err := range c.client.History(ctx, current) {
		if err != nil {
			return err
		}
		oldest, age = head, age+1
		if age > gc.KeptIndexes || c.wasRead(layout.ChannelsRepo, head.Index.Digest) {
			continue
		}
		_, err := c.store.Stat(ctx, layout.ChannelsRepo, head.Index.Digest)
		if c.copied && errors.Is(err, store.ErrNotFound) {
			continue
		}
		subject := fmt.Sprintf("sequence %d of channel %s", head.Sequence, head.Channel)
		past, err := c.client.Load(ctx, head, nil)
		if err == nil {
			err = parallel.Each(ctx, past.Index.Addons, concurrency, func(ctx context.Context, a channel.Addon) error {
				return c.checkBlob(ctx, subject, layout.ChannelsRepo, a.Document())
			})
		}
		if err := c.record(subject, err); err != nil {
			return err
		}
	}
	if oldest.Previous != nil && !c.copied {
		c.problemf("the history of channel "+current.Channel, "the head before sequence %d, %s, is missing",
			oldest.Sequence, oldest.Previous.Digest)
	}
	return nil
}
