package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// snapshot is what a catalog shows in one or two round trips.
type snapshot struct {
	// catalog is nil where there is none, or a damaged one.
	catalog        *channel.Catalog
	damagedCatalog bool
	// ids holds the start of each head's digest, by channel.
	ids map[string]string
	// head returns a head that ids lists.
	head func(ctx context.Context, name string) ([]byte, error)
	// receipt is blank where there is none. Its inventory waits for loadInventory.
	receipt       *receipt.Receipt
	loadInventory func(context.Context) error
}

func headID(d digest.Digest) string { return d.Encoded()[:16] }

func (v *snapshot) names() []string { return slices.Sorted(maps.Keys(v.ids)) }

// read fetches the heads of the named channels, or all. It passes over a catalog.json that
// is absent, and reports one that is damaged after it has done the rest.
func (v *snapshot) read(ctx context.Context, s store.Store, names []string) error {
	v.ids = map[string]string{}
	if lister, ok := s.(store.HeadLister); ok {
		found, err := lister.ListHeads(ctx)
		if err == nil {
			v.catalog, v.ids, v.head = found.Catalog, found.IDs, found.Read
		}
		return ignore(err, store.ErrNotFound)
	}
	var mu sync.Mutex
	heads := map[string][]byte{}
	v.head = func(_ context.Context, name string) ([]byte, error) { return heads[name], nil }
	readHeads := func(ctx context.Context, names []string) error {
		return parallel.Each(ctx, names, concurrency, func(ctx context.Context, name string) error {
			data, err := s.Head(ctx, name)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				heads[name], v.ids[name] = data, headID(digest.FromBytes(data))
			}
			return ignore(err, store.ErrNotFound) // a channel is listed before it has a head
		})
	}
	var catalogErr error
	readNamed := func(ctx context.Context) error { return readHeads(ctx, names) }
	err := parallel.All(ctx, readNamed, func(ctx context.Context) error {
		if v.catalog, catalogErr = s.Catalog(ctx); catalogErr == nil && len(names) == 0 {
			return readHeads(ctx, v.catalog.Channels)
		}
		return nil
	})
	catalogErr = ignore(catalogErr, store.ErrNotFound)
	if err == nil || (catalogErr != nil && !errors.Is(catalogErr, context.Canceled)) {
		return catalogErr
	}
	return err
}

func (v *snapshot) readReceipt(ctx context.Context, s store.Store) (err error) {
	if v.receipt, v.loadInventory, err = receipt.ReadSummary(ctx, s); err != nil {
		v.forgetReceipt()
	}
	return ignore(err, store.ErrNotFound)
}

func (v *snapshot) forgetReceipt() {
	v.receipt, v.loadInventory = &receipt.Receipt{}, func(context.Context) error { return nil }
}

func (r *run) readSource(ctx context.Context) error {
	v := &snapshot{}
	v.forgetReceipt()
	if err := refetch.Do(ctx, func() error { return v.read(ctx, r.from, r.opts.Channels) }); err != nil {
		return err
	}
	if v.catalog == nil {
		return layout.NoCatalog{At: r.from}
	}
	for _, name := range r.opts.Channels {
		if v.ids[name] == "" {
			return fmt.Errorf("channel %s %w in %s, which has: %s",
				name, store.ErrNotFound, r.from, strings.Join(v.catalog.Channels, ", "))
		}
	}
	if len(r.opts.Channels) > 0 {
		maps.DeleteFunc(v.ids, func(name, _ string) bool { return !slices.Contains(r.opts.Channels, name) })
	}
	if len(v.ids) == 0 && r.mode.addPicks == nil {
		return refuse(ErrNoChannels, "%s has no channel to mirror", r.from)
	}
	r.source, r.heads = v, nil
	if v.catalog.Role != channel.Mirror {
		return nil
	}
	return refetch.Do(ctx, func() error { return v.readReceipt(ctx, r.from) })
}

func (r *run) readDestination(ctx context.Context, names []string) error {
	v := &snapshot{}
	var catalogErr, receiptErr error
	var both sync.WaitGroup
	both.Go(func() { receiptErr = refetch.Do(ctx, func() error { return v.readReceipt(ctx, r.to.Store) }) })
	catalogErr = refetch.Do(ctx, func() error { return v.read(ctx, r.to.Store, names) })
	both.Wait()
	r.before, v.damagedCatalog = v, errors.Is(catalogErr, bundle.ErrIntegrity)
	if err := r.mode.onDamage(receiptErr); err != nil {
		return err
	}
	// Only a receipt shows that a catalog.json which cannot be read was a mirror's.
	wasMirror := v.receipt.Kind != "" && !v.receipt.Options.Writable
	if v.damagedCatalog && !wasMirror && !r.opts.Force {
		return refusal{catalogErr, ErrUnknownRole}
	}
	err := r.mode.onDamage(catalogErr)
	if err != nil || v.catalog != nil || len(v.receipt.Heads) == 0 || r.to.tree == nil {
		return err
	}
	// With catalog.json lost, the receipt says which heads to look for.
	names = nil
	for _, h := range v.receipt.Heads {
		names = append(names, h.Channel)
	}
	return ignore(v.read(ctx, r.to.Store, names), bundle.ErrIntegrity)
}
