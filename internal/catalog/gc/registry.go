package gc

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/channel"
)

// tagStore is a store whose garbage is tags of its repository of channels.
type tagStore interface {
	store.Store
	ExpiredClaims(ctx context.Context, tags []string, before time.Time) ([]string, error)
	DeleteDocuments(ctx context.Context, tags []string) error
}

// collectRegistry deletes the tags that have done their work. An origin's heads
// all stay, since each keeps only the blobs that it brought. A mirrored head
// keeps all that it needs, so there the earlier ones go.
func (c *collector) collectRegistry(ctx context.Context, reg tagStore) error {
	tags, err := reg.Tags(ctx, layout.ChannelsRepo)
	if err != nil {
		return err
	}
	expired, err := reg.ExpiredClaims(ctx, tags, c.before)
	if err != nil {
		return err
	}
	for _, name := range c.catalog.Channels {
		head, err := c.client.Head(ctx, name)
		if err != nil {
			return fmt.Errorf("%w: %w", errUnread, err)
		}
		folded, err := c.foldedChanges(ctx, reg, head)
		if err != nil {
			return fmt.Errorf("%w: %w", errUnread, err)
		}
		expired = append(expired, folded...)
		if c.catalog.Role == channel.Mirror && c.isMirrored(ctx, reg, head) {
			_, earlier := registry.HeadTags(tags, name)
			expired = append(expired, earlier...)
		}
	}
	c.report.Removed = append(c.report.Removed, slices.Sorted(slices.Values(expired))...)
	if c.opts.DryRun {
		return nil
	}
	return reg.DeleteDocuments(ctx, expired)
}

// foldedChanges returns the tags of the changes that a head of more than a day
// ago includes. The writer of a younger one may still be looking for its tag.
func (c *collector) foldedChanges(ctx context.Context, reg tagStore, current *channel.Head) ([]string, error) {
	pending, err := reg.Pending(ctx, current.Channel)
	if err != nil {
		return nil, err
	}
	left := map[string]bool{}
	for _, change := range pending {
		left[registry.ChangeTag(current.Channel, change.Base, change.ID)] = true
	}
	var expired []string
	oldest := current
	for head, err := range c.client.History(ctx, current) {
		if err != nil {
			return nil, err
		}
		oldest = head
		for _, f := range head.Folded {
			if tag := registry.ChangeTag(current.Channel, f.Base, f.ID); left[tag] && head.Time.Before(c.before) {
				expired = append(expired, tag)
				delete(left, tag)
			}
		}
	}
	c.report.Spared += len(left)
	return expired, c.checkHistoryEnd(ctx, reg, oldest)
}

// isMirrored reports whether a finished run wrote this head. A mirror that was
// forced over an origin may hold heads that a publisher wrote.
func (c *collector) isMirrored(ctx context.Context, reg tagStore, head *channel.Head) bool {
	rec, _, err := receipt.ReadSummary(ctx, reg)
	if err != nil || !rec.Finished {
		return false
	}
	held := rec.Head(head.Channel)
	return held != nil && held.Digest == digest.FromBytes(head.Raw)
}
