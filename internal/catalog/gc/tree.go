package gc

import (
	"cmp"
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
	"bundlectl.dev/pkg/client"
)

// marks is the set of digests that something refers to.
type marks struct {
	*collector
	tree   store.FileStore
	client *client.Client

	mu  sync.Mutex
	set map[digest.Digest]bool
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
	settles := c.setsAside(tree.Files()) && !c.opts.DryRun
	if settles { // after a run that was stopped
		if _, err := c.settleAside(ctx, tree); err != nil {
			return err
		}
	}
	files, err := tree.Files().List(ctx, "")
	if err != nil {
		return err
	}
	used, err := c.mark(ctx, tree, files)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnread, err)
	}
	garbage := slices.DeleteFunc(files, func(f store.FileInfo) bool {
		d, isBlob := layout.ParseBlobPath(f.Path)
		return (!isBlob || used[d]) && !atomicfile.IsTemp(f.Path)
	})
	removed, err := parallel.Map(ctx, garbage, concurrency, func(ctx context.Context, f store.FileInfo) (bool, error) {
		return c.remove(ctx, tree.Files(), f)
	})
	var restored []string
	if settles && len(garbage) > 0 {
		var settleErr error
		restored, settleErr = c.settleAside(ctx, tree)
		err = cmp.Or(err, settleErr)
	}
	if err != nil {
		return err
	}
	for i, f := range garbage {
		if !removed[i] {
			c.report.Spared++
		} else if !slices.Contains(restored, f.Path) {
			c.report.Removed = append(c.report.Removed, f.Path)
			c.report.Bytes += f.Size
		}
	}
	slices.Sort(c.report.Removed)
	return nil
}

// mark returns the digests in use. It starts from the files that the listing
// showed, and not from catalog.json, which could have lost a channel.
func (c *collector) mark(
	ctx context.Context, tree store.FileStore, files []store.FileInfo,
) (map[digest.Digest]bool, error) {
	m := &marks{collector: c, tree: tree, client: client.FromSource(tree, c.opts.Client), set: map[digest.Digest]bool{}}
	for _, name := range m.catalog.Channels {
		if !slices.ContainsFunc(files, func(f store.FileInfo) bool { return f.Path == layout.HeadPath(name) }) {
			// All that came with so young a head is young enough to be spared.
			if err := CheckNeverWritten(ctx, tree, files, name, m.before.Add(Grace/2)); err != nil {
				return nil, err
			}
		}
	}
	rec := &receipt.Receipt{}
	if m.catalog.Role == channel.Mirror {
		if found, err := receipt.Read(ctx, tree); err == nil {
			rec = found
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	for _, d := range rec.Omitted { // so that the walk does not look for them
		m.add(d)
	}
	err := parallel.Each(ctx, files, concurrency, func(ctx context.Context, f store.FileInfo) error {
		if name, ok := layout.ParseHeadPath(f.Path); ok && !rec.IsDelta() {
			return m.markChannel(ctx, name)
		}
		repo, tag, ok := layout.ParseTagPath(f.Path)
		if !ok {
			return nil
		}
		d, err := tree.Tag(ctx, repo, tag)
		if err != nil {
			return err
		}
		return m.markGraph(ctx, repo, d)
	})
	for d := range rec.Blobs() { // after the walk, which stops at what is marked
		m.add(d)
	}
	return m.set, err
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
	age, replacedLately, oldest := 0, true, current
	for head, err := range m.client.History(ctx, current) {
		if err != nil {
			return err
		}
		m.add(digest.FromBytes(head.Raw))
		// A reader or a slow writer may still be on a head that was current today.
		age++
		oldest = head
		kept := m.catalog.Role == channel.Origin && age <= KeptIndexes
		if replacedLately || kept {
			if err := m.markIndex(ctx, head, kept); err != nil {
				return err
			}
		}
		replacedLately = head.Time.After(m.before)
	}
	return m.checkHistoryEnd(ctx, m.tree, oldest)
}

// markIndex keeps a head's index and lists. One that is not required may be gone already.
func (m *marks) markIndex(ctx context.Context, head *channel.Head, required bool) error {
	if _, err := m.tree.Stat(ctx, layout.ChannelsRepo, head.Index.Digest); errors.Is(err, store.ErrNotFound) {
		if !required {
			return nil
		}
		return m.checkMissing(ctx, m.tree, head, "the index of", head.Index.Digest)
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
