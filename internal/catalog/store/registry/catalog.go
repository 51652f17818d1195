package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

// ListHeads implements [store.HeadLister].
func (s *Store) ListHeads(ctx context.Context) (*store.Heads, error) { return s.describe(ctx, s.list) }

// describe reads the catalog's description while it lists the tags.
func (s *Store) describe(ctx context.Context, list func(context.Context) (view, error)) (*store.Heads, error) {
	var tags []string
	v := &store.Heads{IDs: map[string]string{}}
	v.Read = func(ctx context.Context, name string) ([]byte, error) { return s.highest(ctx, tags, name) }
	var listErr error
	var listing sync.WaitGroup
	listing.Go(func() {
		var listed view
		listed, listErr = list(ctx)
		tags = listed.tags
	})
	data, err := s.readDocument(ctx, store.CatalogRecord.Tag, channel.MaxHeadBytes)
	listing.Wait()
	if listErr != nil {
		return nil, listErr
	}
	channels := channelsOf(tags)
	if errors.Is(err, store.ErrNotFound) && len(channels) > 0 {
		// The first writer is still at work, or a retention rule took the tag.
		data, err = store.EditCatalog(nil, func(c *channel.Catalog) (err error) {
			c.Role, err = s.roleByReceipt(ctx, tags)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	if v.Catalog, err = channel.ParseCatalog(data); err != nil {
		return nil, fmt.Errorf("the description of %s: %w", s, err)
	}
	v.Catalog.Channels = channels
	if v.Catalog.Raw, err = document.Marshal(v.Catalog); err != nil {
		return nil, err
	}
	for _, tag := range tags { // sorted, so the highest stays
		if m := headPattern.FindStringSubmatch(tag); m != nil && channel.CheckName(m[2]) == nil {
			v.IDs[m[2]] = m[3]
		}
	}
	return v, nil
}

// roleByReceipt tells what a catalog with no description is. Only a copy has a
// receipt, and only a writable copy is an origin.
func (s *Store) roleByReceipt(ctx context.Context, tags []string) (channel.Role, error) {
	if !slices.Contains(tags, store.ReceiptRecord.Tag) {
		return channel.Origin, nil
	}
	data, err := s.readListed(ctx, store.ReceiptRecord.Tag, maxChangeBytes)
	var receipt struct{ Options struct{ Writable bool } }
	if json.Unmarshal(data, &receipt) == nil && receipt.Options.Writable {
		return channel.Origin, nil
	}
	return channel.Mirror, err
}
