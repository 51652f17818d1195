package layout

import (
	"context"
	"errors"
	"fmt"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// maxPointerBytes bounds the files that no digest names.
const maxPointerBytes = channel.MaxHeadBytes

// Opener opens the files of a tree.
type Opener interface {
	// String is the tree's address, without secrets.
	fmt.Stringer
	// Open fails with [ErrNotFound] where there is no such file.
	Open(ctx context.Context, path string) (io.ReadCloser, error)
}

// Reader reads a catalog from a tree of files.
type Reader struct{ Opener }

// Catalog returns catalog.json.
func (r Reader) Catalog(ctx context.Context) (*channel.Catalog, error) {
	data, err := r.ReadFile(ctx, CatalogPath, maxPointerBytes)
	if err != nil {
		return nil, err
	}
	c, err := channel.ParseCatalog(data)
	if err != nil {
		return nil, fmt.Errorf("%s in %s: %w", CatalogPath, r, err)
	}
	return c, nil
}

// Head returns a channel's head envelope.
func (r Reader) Head(ctx context.Context, name string) ([]byte, error) {
	if err := channel.CheckName(name); err != nil {
		return nil, err
	}
	return r.ReadFile(ctx, HeadPath(name), maxPointerBytes)
}

// Tag returns the manifest that a tag names.
func (r Reader) Tag(ctx context.Context, repo, tag string) (ocispec.Descriptor, error) {
	if err := CheckTag(repo, tag); err != nil {
		return ocispec.Descriptor{}, err
	}
	data, err := r.ReadFile(ctx, TagPath(repo, tag), maxPointerBytes)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	d, err := ParseTag(data)
	if err != nil {
		return d, fmt.Errorf("%s in %s: %w", TagPath(repo, tag), r, err)
	}
	return d, nil
}

// Blob opens a blob, unverified.
func (r Reader) Blob(ctx context.Context, repo string, d ocispec.Descriptor) (io.ReadCloser, error) {
	if err := CheckDigest(d.Digest); err != nil {
		return nil, err
	}
	if web, ok := r.Opener.(*Web); ok {
		return web.openBlob(ctx, BlobPath(d.Digest), repo)
	}
	return r.Open(ctx, BlobPath(d.Digest))
}

// ReadFile returns a file of at most limit bytes.
func (r Reader) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	f, err := r.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	data, err := ReadAll(f, limit)
	if err != nil {
		return nil, fmt.Errorf("%s in %s: %w", path, r, err)
	}
	return data, nil
}

// ReadBlob reads, verifies and closes a blob that came from source.
func ReadBlob(r io.ReadCloser, d ocispec.Descriptor, source fmt.Stringer) ([]byte, error) {
	data, err := ReadAll(bundle.Verified(r, d), d.Size)
	if err != nil && !errors.Is(err, bundle.ErrIntegrity) {
		return nil, fmt.Errorf("read %s from %s: %w", d.Digest, source, err)
	}
	return data, err
}

// ReadAll reads and closes r. More than limit bytes is an integrity failure,
// which is what ends an endless response.
func ReadAll(r io.ReadCloser, limit int64) ([]byte, error) {
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: it is longer than the limit of %d bytes", bundle.ErrIntegrity, limit)
	}
	return data, err
}
