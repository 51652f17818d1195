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

// Survey is the state of a catalog as one listing of tags shows it.
type Survey struct {
	Catalog *channel.Catalog
	// HeadIDs holds, by channel, the first 16 hex digits of its head's digest.
	HeadIDs map[string]string

	store *Store
	tags  []string
}

// Survey learns of every channel's head in one round trip.
func (s *Store) Survey(ctx context.Context) (*Survey, error) {
	v := &Survey{store: s, HeadIDs: map[string]string{}}
	var listErr error
	var listing sync.WaitGroup
	listing.Go(func() { v.tags, listErr = s.list(ctx) })
	data, err := s.ReadNote(ctx, catalogTag, channel.MaxHeadBytes)
	listing.Wait()
	if listErr != nil {
		return nil, listErr
	}
	channels := channelsOf(v.tags)
	if errors.Is(err, store.ErrNotFound) && len(channels) > 0 {
		// The first writer is still at work, or a retention rule took the tag.
		data, err = store.EditCatalog(nil, func(c *channel.Catalog) (err error) {
			c.Role, err = s.roleByReceipt(ctx, v.tags)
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
	for _, tag := range v.tags { // sorted, so the highest stays
		if m := headPattern.FindStringSubmatch(tag); m != nil {
			v.HeadIDs[m[2]] = m[3]
		}
	}
	return v, nil
}

// roleByReceipt tells what a catalog with no description is. Only a copy has a
// receipt, and only a writable copy is an origin.
func (s *Store) roleByReceipt(ctx context.Context, tags []string) (channel.Role, error) {
	if !slices.Contains(tags, ReceiptTag) {
		return channel.Origin, nil
	}
	data, err := s.readListed(ctx, ReceiptTag, maxChangeBytes)
	var receipt struct{ Options struct{ Writable bool } }
	if json.Unmarshal(data, &receipt) == nil && receipt.Options.Writable {
		return channel.Origin, nil
	}
	return channel.Mirror, err
}

// Head returns the head that the survey saw, or nil for a channel with none.
func (v *Survey) Head(ctx context.Context, name string) ([]byte, error) {
	return v.store.highest(ctx, v.tags, name)
}
