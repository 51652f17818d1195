package gc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// marks is the set of digests that something refers to.
type marks struct {
	*collector
	tree store.FileStore
	mu   sync.Mutex
	set  map[digest.Digest]bool
}

// add reports whether d is new to the set.
func (m *marks) add(d digest.Digest) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	fresh := !m.set[d]
	m.set[d] = true
	return fresh
}

func (c *collector) collectTree(ctx context.Context, tree store.FileStore) error {
	files, err := tree.Files().List(ctx, "")
	if err != nil {
		return err
	}
	m := &marks{collector: c, tree: tree, set: map[digest.Digest]bool{}}
	if err := m.mark(ctx, files); err != nil {
		return fmt.Errorf("nothing was removed, since the catalog could not be read in full: %w", err)
	}
	garbage := slices.DeleteFunc(files, func(f store.FileInfo) bool {
		d, isBlob := layout.ParseBlobPath(f.Path)
		return (!isBlob || m.set[d]) && !atomicfile.IsTemp(f.Path)
	})
	err = parallel.Each(ctx, garbage, atOnce, func(ctx context.Context, f store.FileInfo) error {
		removed, err := c.remove(ctx, tree.Files(), f)
		m.mu.Lock()
		defer m.mu.Unlock()
		if removed {
			c.report.Removed, c.report.Bytes = append(c.report.Removed, f.Path), c.report.Bytes+f.Size
		} else {
			c.report.Spared++
		}
		return err
	})
	slices.Sort(c.report.Removed)
	return err
}

// remove looks at a file's age once more, since a publisher may have written it
// again while the catalog was being read.
func (c *collector) remove(ctx context.Context, files store.Files, f store.FileInfo) (bool, error) {
	if old := f.Modified.Before(c.before); !old || c.opts.DryRun {
		return old, nil
	}
	return store.RemoveIfOlder(ctx, files, f.Path, c.before)
}

// mark starts from the files that the listing showed, and not from
// catalog.json, which could have lost a channel.
func (m *marks) mark(ctx context.Context, files []store.FileInfo) error {
	for _, name := range m.catalog.Channels {
		if !slices.ContainsFunc(files, func(f store.FileInfo) bool { return f.Path == layout.HeadPath(name) }) {
			// All that came with so young a head is young enough to be spared.
			if err := CheckNeverWritten(ctx, m.tree, files, name, m.before.Add(Grace/2)); err != nil {
				return err
			}
		}
	}
	rec := &receipt.Receipt{}
	if m.catalog.Role == channel.Mirror {
		if found, err := receipt.Read(ctx, m.tree); err == nil {
			rec = found
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	for _, d := range rec.Omitted { // so that the walk does not look for them
		m.add(d)
	}
	err := parallel.Each(ctx, files, atOnce, func(ctx context.Context, f store.FileInfo) error {
		if name, ok := layout.ParseHeadPath(f.Path); ok && !rec.IsDelta() {
			return m.markChannel(ctx, name)
		}
		repo, tag, ok := layout.ParseTagPath(f.Path)
		if !ok {
			return nil
		}
		d, err := m.tree.Tag(ctx, repo, tag)
		if err != nil {
			return err
		}
		return m.markGraph(ctx, repo, d)
	})
	for d := range rec.Blobs() { // after the walk, which stops at what is marked
		m.add(d)
	}
	return err
}

func (m *marks) markGraph(ctx context.Context, repo string, d ocispec.Descriptor) error {
	if !m.add(d.Digest) || !registry.IsManifest(d.MediaType) {
		return nil
	}
	data, err := store.Read(ctx, m.tree, repo, d, registry.MaxManifestBytes)
	if err != nil {
		return err
	}
	children, err := store.Children(bundle.Blob{Descriptor: d, Data: data})
	for _, child := range children {
		if err == nil {
			err = m.markGraph(ctx, repo, child)
		}
	}
	return err
}

func (m *marks) markChannel(ctx context.Context, name string) error {
	current, err := m.client.Head(ctx, name)
	if err != nil {
		return err
	}
	if err := m.markEntries(ctx, current); err != nil {
		return err
	}
	age, replacedLately := 0, true
	for head, err := range m.client.History(ctx, current) {
		if err != nil {
			return err
		}
		m.add(digest.FromBytes(head.Raw))
		// A reader or a slow writer may still be on a head that was current today.
		age++
		if replacedLately || (m.catalog.Role == channel.Origin && age <= KeptIndexes) {
			if err := m.markIndex(ctx, head); err != nil {
				return err
			}
		}
		replacedLately = head.Time.After(m.before)
	}
	return nil
}

func (m *marks) markIndex(ctx context.Context, head *channel.Head) error {
	if _, err := m.tree.Stat(ctx, layout.ChannelsRepo, head.Index.Digest); errors.Is(err, store.ErrNotFound) {
		return nil // a copy need not have the past
	}
	ch, err := m.client.Load(ctx, head, nil)
	if err != nil {
		return err
	}
	m.add(head.Index.Digest)
	for _, a := range ch.Index.Addons {
		m.add(a.Digest)
	}
	return nil
}

// markEntries keeps the bundles that a channel offers even if their tags are lost.
func (m *marks) markEntries(ctx context.Context, head *channel.Head) error {
	ch, err := m.client.Load(ctx, head, nil)
	if err == nil {
		ch, err = m.client.LoadLists(ctx, ch, ch.Names())
	}
	if err != nil {
		return err
	}
	for addon, list := range ch.Lists {
		for _, e := range list.Entries {
			err := m.markGraph(ctx, addon, e.Bundle())
			if err != nil && (m.catalog.Role == channel.Origin || !errors.Is(err, store.ErrNotFound)) {
				return err
			}
		}
	}
	return nil
}
