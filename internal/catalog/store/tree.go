package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Tree is a catalog kept as files.
type Tree struct {
	layout.Reader
	files Files
}

// NewTree returns the catalog in files.
func NewTree(files Files) *Tree { return &Tree{layout.Reader{Opener: files}, files} }

// Files implements [FileStore].
func (t *Tree) Files() Files { return t.files }

// Stat implements [Store].
func (t *Tree) Stat(ctx context.Context, repo string, d digest.Digest) (ocispec.Descriptor, error) {
	if err := layout.CheckDigest(d); err != nil {
		return ocispec.Descriptor{}, err
	}
	if web, ok := t.files.(webFiles); ok {
		size, err := web.Size(ctx, layout.BlobPath(d), repo)
		return ocispec.Descriptor{Digest: d, Size: size}, err
	}
	info, err := t.files.Stat(ctx, layout.BlobPath(d))
	return ocispec.Descriptor{Digest: d, Size: info.Size}, err
}

// Addons implements [Store].
func (t *Tree) Addons(ctx context.Context) ([]string, error) {
	files, err := t.files.List(ctx, "packages/")
	var names []string
	for _, f := range files {
		if parts := strings.Split(f.Path, "/"); len(parts) == 4 && f.Path == layout.TagPath(parts[1], parts[2]) {
			names = append(names, parts[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Tags implements [Store].
func (t *Tree) Tags(ctx context.Context, repo string) ([]string, error) {
	if err := layout.CheckRepo(repo); err != nil {
		return nil, err
	}
	prefix, suffix := layout.TagPathAround(repo)
	files, err := t.files.List(ctx, prefix)
	var tags []string
	for _, f := range files {
		tag, ok := strings.CutSuffix(strings.TrimPrefix(f.Path, prefix), suffix)
		if ok && layout.CheckTag(repo, tag) == nil {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return tags, err
}

// UpdateCatalog implements [Store].
func (t *Tree) UpdateCatalog(ctx context.Context, edit func(*channel.Catalog) error) error {
	return t.files.Update(ctx, layout.CatalogPath, PointerHeaders, func(old []byte) ([]byte, error) {
		return EditCatalog(old, edit)
	})
}

// EditCatalog returns what edit makes of a stored description (nil: none), or
// nil if that is the same.
func EditCatalog(old []byte, edit func(*channel.Catalog) error) ([]byte, error) {
	c := &channel.Catalog{APIVersion: document.APIVersion, Kind: "Catalog"}
	if old != nil {
		var err error
		if c, err = channel.ParseCatalog(old); err != nil {
			return nil, err
		}
	}
	before, err := document.Marshal(c)
	if err != nil {
		return nil, err
	}
	if err := edit(c); err != nil {
		return nil, err
	}
	if c.Role == "" {
		return nil, fmt.Errorf("%s: %w", layout.CatalogPath, ErrNotFound)
	}
	c.Channels = append([]string{}, slices.Compact(slices.Sorted(slices.Values(c.Channels)))...)
	data, err := document.Marshal(c)
	if err != nil || bytes.Equal(data, before) {
		return nil, err
	}
	if old != nil {
		if err := document.CheckRewritable(old, layout.CatalogPath, new(channel.Catalog)); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// Put implements [Store].
func (t *Tree) Put(ctx context.Context, _ string, d ocispec.Descriptor, open Opener) error {
	if err := layout.CheckDigest(d.Digest); err != nil {
		return err
	}
	return t.files.Write(ctx, layout.BlobPath(d.Digest), d.Size, Verifying(open, d), BlobHeaders)
}

// Verifying returns an Opener whose content fails unless it is what d says.
func Verifying(open Opener, d ocispec.Descriptor) Opener {
	return func() (io.ReadCloser, error) {
		r, err := open()
		if err != nil {
			return nil, err
		}
		return bundle.Verified(r, d), nil
	}
}

// Claim implements [Store].
func (t *Tree) Claim(
	ctx context.Context, addon, tag string, manifest bundle.Blob, blobs ...bundle.Blob,
) (winner ocispec.Descriptor, err error) {
	if err := PutAll(ctx, t, addon, blobs...); err != nil {
		return winner, err
	}
	pointer, err := t.putManifest(ctx, addon, tag, manifest)
	if err != nil {
		return winner, err
	}
	err = t.files.Update(ctx, layout.TagPath(addon, tag), PointerHeaders, func(old []byte) (next []byte, err error) {
		if old == nil {
			winner = manifest.Descriptor
			return pointer, nil
		}
		winner, err = layout.ParseTag(old)
		return nil, err
	})
	if err != nil || winner.Digest != manifest.Digest {
		return winner, err
	}
	return winner, t.confirm(ctx, append(slices.Clip(blobs), manifest)...)
}

// SetTag implements [Store].
func (t *Tree) SetTag(ctx context.Context, repo, tag string, manifest bundle.Blob) error {
	pointer, err := t.putManifest(ctx, repo, tag, manifest)
	if err != nil {
		return err
	}
	return t.files.Write(ctx, layout.TagPath(repo, tag), int64(len(pointer)), Bytes(pointer), PointerHeaders)
}

func (t *Tree) putManifest(ctx context.Context, repo, tag string, manifest bundle.Blob) (pointer []byte, err error) {
	if err := layout.CheckTag(repo, tag); err != nil {
		return nil, err
	}
	if err := t.Put(ctx, repo, manifest.Descriptor, Bytes(manifest.Data)); err != nil {
		return nil, err
	}
	return layout.EncodeTag(manifest.Descriptor)
}

// Pending implements [Store].
func (*Tree) Pending(context.Context, string) ([]Change, error) { return nil, nil }

// Advance implements [Store].
func (t *Tree) Advance(ctx context.Context, name string, own Change, fold Fold) error {
	if err := t.list(ctx, name); err != nil {
		return err
	}
	var blobs []bundle.Blob
	err := t.files.Update(ctx, layout.HeadPath(name), PointerHeaders, func(head []byte) ([]byte, error) {
		next, err := fold(ctx, head, []Change{own})
		if err != nil || next == nil {
			return nil, err
		}
		blobs = next.Blobs()
		return next.Head, PutAll(ctx, t, layout.ChannelsRepo, blobs...)
	})
	if err != nil {
		return err
	}
	return t.confirm(ctx, blobs...)
}

// SetHead implements [Store].
func (t *Tree) SetHead(ctx context.Context, name string, next *Next) error {
	if err := t.list(ctx, name); err != nil {
		return err
	}
	if err := PutAll(ctx, t, layout.ChannelsRepo, next.Blobs()...); err != nil {
		return err
	}
	return t.files.Write(ctx, layout.HeadPath(name), int64(len(next.Head)), Bytes(next.Head), PointerHeaders)
}

// list names a channel in catalog.json, since a static host lists no files.
func (t *Tree) list(ctx context.Context, name string) error {
	if err := channel.CheckName(name); err != nil {
		return err
	}
	return t.UpdateCatalog(ctx, func(c *channel.Catalog) error {
		c.Channels = append(c.Channels, name)
		return nil
	})
}

// Close implements [Store].
func (t *Tree) Close(ctx context.Context) error { return t.files.Close(ctx) }
