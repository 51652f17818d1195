package store

import (
	"context"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
)

// Record names a document that a catalog has one of: a file in a tree, and a
// tag of [layout.ChannelsRepo] in a registry.
type Record struct{ Path, Tag string }

// The records of a catalog.
var (
	CatalogRecord = Record{layout.CatalogPath, "catalog"}
	ReceiptRecord = Record{layout.ReceiptPath, "mirror"}
	LeaseRecord   = Record{".lease", "mirror.lease"}
)

// Records reads and writes records.
type Records interface {
	// ReadRecord returns at most limit bytes, or fails with [ErrNotFound].
	ReadRecord(ctx context.Context, r Record, limit int64) ([]byte, error)
	// WriteRecord replaces a record. Keep lists stored blobs that it refers to.
	WriteRecord(ctx context.Context, r Record, data []byte, keep ...ocispec.Descriptor) error
	// UpdateRecord is as [Files.Update], but in a registry the last writer wins.
	UpdateRecord(ctx context.Context, r Record, edit func(old []byte) ([]byte, error)) error
	// DeleteRecord removes a record, if it is there.
	DeleteRecord(ctx context.Context, r Record) error
}

// ReadRecord implements [Records].
func (t *Tree) ReadRecord(ctx context.Context, r Record, limit int64) ([]byte, error) {
	return t.ReadFile(ctx, r.Path, limit)
}

// WriteRecord implements [Records].
func (t *Tree) WriteRecord(ctx context.Context, r Record, data []byte, _ ...ocispec.Descriptor) error {
	return t.files.Write(ctx, r.Path, int64(len(data)), Bytes(data), PointerHeaders)
}

// UpdateRecord implements [Records].
func (t *Tree) UpdateRecord(ctx context.Context, r Record, edit func([]byte) ([]byte, error)) error {
	return t.files.Update(ctx, r.Path, PointerHeaders, edit)
}

// DeleteRecord implements [Records].
func (t *Tree) DeleteRecord(ctx context.Context, r Record) error { return t.files.Remove(ctx, r.Path) }
