package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/prometheus/client_golang/prometheus"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

const (
	parallelReads = 16
	// revalidateTimeout is how long the catalog gets to better an answer that is at hand.
	revalidateTimeout = 3 * time.Second
)

// source is the catalog as requests see it: a [client.Source] that reads each
// blob once, and never shows the catalog's address.
type source struct {
	store store.Store
	cache *cache
	// heads reads the store itself. bundles reads through the cache.
	heads, bundles *client.Client
	verifies       bool

	catalog atomic.Pointer[channel.Catalog]
	reading semaphore
	reads   prometheus.Counter
}

func openSource(
	ctx context.Context, cfg *Config, c *cache, reads prometheus.Counter, log *slog.Logger,
) (*source, error) {
	opts, err := cfg.catalogOptions()
	if err != nil {
		return nil, err
	}
	verifier, err := cfg.verifier(opts.Policy, log)
	if err != nil {
		return nil, err
	}
	s := &source{cache: c, verifies: verifier != nil, reading: make(semaphore, parallelReads), reads: reads}
	if s.store, err = catalog.Open(ctx, cfg.Catalog, opts); err != nil {
		return nil, err
	}
	s.heads = client.FromSource(s.store, client.Options{Verifier: verifier, MaxIndexBytes: int64(cfg.MaxIndexBytes)})
	s.bundles = client.FromSource(s, client.Options{})
	return s, nil
}

func (*source) String() string { return "this catalog" }

// Catalog returns the description that the last refresh found.
func (s *source) Catalog(context.Context) (*channel.Catalog, error) {
	if c := s.catalog.Load(); c != nil {
		return c, nil
	}
	return nil, store.ErrNotFound
}

func (s *source) Head(ctx context.Context, name string) ([]byte, error) {
	return s.store.Head(ctx, name)
}

func (s *source) Tag(ctx context.Context, repo, tag string) (ocispec.Descriptor, error) {
	return s.describe(ctx, layout.TagPath(repo, tag), func(ctx context.Context) (ocispec.Descriptor, error) {
		return s.store.Tag(ctx, repo, tag)
	})
}

// describe is latest for a descriptor.
func (s *source) describe(
	ctx context.Context, key string, find func(context.Context) (ocispec.Descriptor, error),
) (ocispec.Descriptor, error) {
	data, err := s.latest(ctx, key, func(ctx context.Context) ([]byte, error) {
		d, err := find(ctx)
		if err != nil {
			return nil, err
		}
		return layout.EncodeTag(d)
	})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return layout.ParseTag(data)
}

func (s *source) Blob(ctx context.Context, repo string, d ocispec.Descriptor) (io.ReadCloser, error) {
	data, err := load(ctx, s.cache, d.Digest, s.blobLoader(repo, d))
	return io.NopCloser(bytes.NewReader(data)), err
}

// blobLoader reads verified content, which is cached under its digest. Callers bound d.Size.
func (s *source) blobLoader(repo string, d ocispec.Descriptor) loader {
	return func(ctx context.Context) ([]byte, error) {
		return s.read(ctx, func(ctx context.Context) ([]byte, error) {
			return store.Read(ctx, s.store, repo, d, d.Size)
		})
	}
}

// latest reads something that can change, such as an image's tag. While the
// catalog cannot say, its last answer stands.
func (s *source) latest(ctx context.Context, key string, read loader) ([]byte, error) {
	last, known := s.cache.get(key).([]byte)
	if known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, revalidateTimeout)
		defer cancel()
	}
	data, err := s.cache.reload(ctx, key, func(ctx context.Context) ([]byte, error) { return s.read(ctx, read) })
	if err != nil && known && !errors.Is(err, store.ErrNotFound) {
		return last, nil
	}
	return data, err
}

func (s *source) read(ctx context.Context, read loader) ([]byte, error) {
	s.reads.Inc()
	return s.reading.run(ctx, read)
}
