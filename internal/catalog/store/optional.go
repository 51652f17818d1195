package store

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/pkg/channel"
)

// The interfaces in this file are what only some stores can do.

// FileStore is a store that is a tree of files, with one pool of blobs.
type FileStore interface {
	Store
	Files() Files
	// ReadFile returns a file of at most limit bytes.
	ReadFile(ctx context.Context, path string, limit int64) ([]byte, error)
}

// FilesOf returns a store's files, or nil if it is no [FileStore].
func FilesOf(s Store) Files {
	if tree, ok := s.(FileStore); ok {
		return tree.Files()
	}
	return nil
}

// Locker is a [Files] that holds its writes back, and has one writer at a time.
type Locker interface {
	// Lock makes the caller that writer. It calls waiting if another must finish first.
	Lock(ctx context.Context, waiting func()) error
}

// Archive is a [Files] that is packed into one file, so that no host can serve it.
type Archive interface {
	Locker
	// Reserve sets room aside for the blobs that it will hold, given their sizes by
	// path. That spares Close from sorting them, which takes their space again.
	Reserve(ctx context.Context, sizes map[string]int64) error
}

// OlderRemover is a [Files] that can check a file's age and remove it as one step.
type OlderRemover interface {
	RemoveIfOlder(ctx context.Context, path string, than time.Time) (removed bool, err error)
}

// Registry is a store that keeps each repository's content apart.
type Registry interface {
	Store
	Mounter
	Deleter
	// Repository returns the host's name for one of the catalog's repositories.
	Repository(repo string) string
	// Exists is a cheaper Stat, for content whose media type is known.
	Exists(ctx context.Context, repo string, d ocispec.Descriptor) (bool, error)
}

// Mounter can link a blob from another repository.
type Mounter interface {
	// Mount is like Put for a blob that the repository from holds.
	Mount(ctx context.Context, repo, from string, d ocispec.Descriptor, open Opener) error
}

// Deleter removes things from a store that has no files to remove. What is
// already gone is no error.
type Deleter interface {
	// DeleteTag removes a tag with the manifest that it names, and so perhaps the
	// manifest's other tags too.
	DeleteTag(ctx context.Context, repo, tag string, manifest digest.Digest) error
	// DeleteChannels removes every head of some channels.
	DeleteChannels(ctx context.Context, names []string) error
	// DeleteAddons takes add-ons that have no version left out of [Reader.Addons].
	DeleteAddons(ctx context.Context, names []string) error
}

// HeadLister can learn of every channel's head in one round trip.
type HeadLister interface {
	ListHeads(ctx context.Context) (*Heads, error)
}

// Heads is the state of a catalog at one moment.
type Heads struct {
	Catalog *channel.Catalog
	// IDs holds, by channel, the first 16 hex digits of its head's digest.
	IDs map[string]string
	// Read returns the head that IDs names, or nil for a channel with none.
	Read func(ctx context.Context, name string) ([]byte, error)
}
