package store

import (
	"context"
	"time"

	"bundlectl.dev/internal/base/layout"
)

// Files is a tree of files: a directory, a bucket, a git branch, an archive.
// Paths are relative and use slashes. A reader finds each file whole, old or new.
type Files interface {
	layout.Opener

	// Stat fails with [ErrNotFound] where there is no such file.
	Stat(ctx context.Context, path string) (FileInfo, error)
	// List returns every file below a folder ("" or ending in a slash), in any order.
	List(ctx context.Context, folder string) ([]FileInfo, error)

	// Write replaces a file with the size bytes that open gives. If reading them
	// fails, even at their end, the file is untouched.
	Write(ctx context.Context, path string, size int64, open Opener, h Headers) error
	// Copy replaces a file with another's content, without moving the bytes
	// where the store has a way.
	Copy(ctx context.Context, from, to string, h Headers) error
	// Update replaces a small file with what edit makes of it (nil: absent), and
	// loses no concurrent Update. If edit returns nil the file is untouched. Edit
	// may be called more than once, and may Write other files.
	Update(ctx context.Context, path string, h Headers, edit func(old []byte) ([]byte, error)) error
	// Remove deletes a file. One that is absent is no error.
	Remove(ctx context.Context, path string) error

	// Close finishes the writes of a tree that holds them back, and frees it.
	Close(ctx context.Context) error
}

// MaxUpdateBytes bounds the files that [Files.Update] edits in memory.
const MaxUpdateBytes = 64 << 20

// ConditionalWriter is a [Files] whose Update relies on its host's conditional writes.
type ConditionalWriter interface {
	// ConditionalWrites tests them, and says how the host mishandles them, if it does.
	ConditionalWrites(ctx context.Context) (flaw string, err error)
}

// FileInfo describes a file.
type FileInfo struct {
	Path     string
	Size     int64
	Modified time.Time
}

// Headers are what a host should send with a file.
type Headers struct {
	ContentType, CacheControl string
}

// How long caches may keep an answer.
const (
	// CacheForever suits what a digest or a version names.
	CacheForever = "public, max-age=31536000, immutable"
	// CacheBriefly suits what follows a channel.
	CacheBriefly = "public, max-age=30, stale-if-error=86400"
	// CacheNever suits heads: a cache must ask again, which costs a 304.
	CacheNever = "no-cache"
)

// The headers of a catalog's own files.
var (
	BlobHeaders    = Headers{"application/octet-stream", CacheForever}
	PointerHeaders = Headers{"application/json", CacheNever}
)
