// Package store keeps catalogs. A store does two things: it keeps blobs by
// digest, and it advances a channel's head without losing a concurrent write.
// What a head or a change means is left to the callers.
//
// There are two implementations: [Tree], over anything that holds [Files], and
// the OCI registry in the registry folder. Package storetest holds both to one
// contract.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

var (
	// ErrNotFound marks something that is not in the store.
	ErrNotFound = layout.ErrNotFound
	// ErrReadOnly marks a write to a store that can only be read.
	ErrReadOnly = errors.New("read-only")
	// ErrRefused marks a request that a registry understood and would not do.
	ErrRefused = errors.New("the registry refused")
)

// Store is a catalog. Repositories are named as package layout says.
type Store interface {
	Reader
	ContentWriter
	ChannelWriter
	Purger
	Records

	// UpdateCatalog edits the catalog's description, or a blank one with no role.
	// Edit may be called more than once. A registry derives Channels itself.
	UpdateCatalog(ctx context.Context, edit func(*channel.Catalog) error) error
	// Close finishes the writes of a store that holds them back, and frees it.
	Close(ctx context.Context) error
}

// Reader reads and lists a catalog.
type Reader interface {
	client.Source

	// Stat describes a blob or a manifest. MediaType may be empty.
	Stat(ctx context.Context, repo string, d digest.Digest) (ocispec.Descriptor, error)
	// Addons lists the add-ons that have been pushed, sorted.
	Addons(ctx context.Context) ([]string, error)
	// Tags lists a repository's tags, sorted. An unknown repository has none.
	Tags(ctx context.Context, repo string) ([]string, error)
}

// ContentWriter stores and tags content.
type ContentWriter interface {
	// Put stores content, and fails with bundle.ErrIntegrity if it is not what d
	// says. A manifest goes after all that it names. Content that is there
	// already is made new again, so that garbage collection spares it.
	Put(ctx context.Context, repo string, d ocispec.Descriptor, open Opener) error
	// Claim stores a manifest with its blobs, and gives it a tag unless the tag is
	// taken. It returns what the tag names: of rival writers, exactly one gets its own.
	Claim(ctx context.Context, addon, tag string, manifest bundle.Blob, blobs ...bundle.Blob) (ocispec.Descriptor,
		error)
	// SetTag stores a manifest and points a tag at it, whatever it named before.
	SetTag(ctx context.Context, repo, tag string, manifest bundle.Blob) error
}

// ChannelWriter moves channels' heads.
type ChannelWriter interface {
	// Pending lists the changes that writers have proposed for a channel, folded
	// or not. Only a store with no compare-and-swap has any.
	Pending(ctx context.Context, channel string) ([]Change, error)
	// Advance moves a channel's head to what fold makes of the current head and
	// the pending changes, own among them. Fold may be called more than once.
	Advance(ctx context.Context, channel string, own Change, fold Fold) error
	// SetHead makes a copied head the current one.
	SetHead(ctx context.Context, channel string, next *Next) error
}

// Opener gives content from its start. It is called again for a retry.
type Opener func() (io.ReadCloser, error)

// Bytes is an Opener of data.
func Bytes(data []byte) Opener {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// Change is a proposal to edit a channel.
type Change struct {
	// Base is the sequence that its writer had seen, and ID is 16 hex digits of
	// its digest. Until Read's answer bears them out, they are only claims.
	Base uint64
	ID   string
	// Where is the change's address, for messages.
	Where string
	Read  func(context.Context) ([]byte, error)
}

// Fold returns the head that follows from head (nil for a new channel) and
// pending, or nil if head includes them all.
type Fold func(ctx context.Context, head []byte, pending []Change) (*Next, error)

// Next is a head that is ready to be stored.
type Next struct {
	Sequence uint64
	Head     []byte
	// Documents are the index, entry lists and earlier heads that Head brings
	// into the store. They are stored first.
	Documents [][]byte
	// Kept are documents that are stored already, and that Head needs too.
	Kept []ocispec.Descriptor
	// Back lets SetHead take the channel to a lower sequence.
	Back bool
}

// Blobs returns the documents and then the head, which the next head will name.
func (n *Next) Blobs() []bundle.Blob {
	blobs := make([]bundle.Blob, 0, len(n.Documents)+1)
	for _, data := range n.Documents {
		blobs = append(blobs, bundle.NewBlob(channel.DocumentMediaType, data))
	}
	return append(blobs, bundle.NewBlob(channel.DocumentMediaType, n.Head))
}

// PutAll stores blobs side by side.
func PutAll(ctx context.Context, s ContentWriter, repo string, blobs ...bundle.Blob) error {
	return parallel.Each(ctx, blobs, 16, func(ctx context.Context, b bundle.Blob) error {
		return s.Put(ctx, repo, b.Descriptor, Bytes(b.Data))
	})
}

// Read returns verified content that is at most limit bytes long.
func Read(ctx context.Context, s client.Source, repo string, d ocispec.Descriptor, limit int64) ([]byte, error) {
	if d.Size > limit {
		return nil, fmt.Errorf("%w: %s is %d bytes long, and the limit is %d",
			bundle.ErrIntegrity, d.Digest, d.Size, limit)
	}
	r, err := s.Blob(ctx, repo, d)
	if err != nil {
		return nil, err
	}
	return layout.ReadBlob(r, d, s)
}
