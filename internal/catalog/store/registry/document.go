package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Each document has a manifest in ChannelsRepo. A small one
// rides in an annotation, so that reading or writing it is one request. A
// large one is the first layer. The other layers are blobs that the manifest keeps
// from the registry's garbage collection.
const (
	documentAnnotation = "dev.bundlectl.document"
	// tagAnnotation gives each manifest its own digest, so that each can be deleted alone.
	tagAnnotation  = "dev.bundlectl.tag"
	maxInlineBytes = 32 << 10
)

// placeholder is every document's config. Registries that refuse unknown config
// types and empty blobs take this one.
var placeholder = bundle.NewBlob(ocispec.MediaTypeImageConfig,
	[]byte(`{"architecture":"unknown","os":"unknown","rootfs":{"type":"layers","diff_ids":[]}}`))

// writeDocument stores a document under a tag in ChannelsRepo. The kept blobs must
// be there already.
func (s *Store) writeDocument(ctx context.Context, tag string, data []byte, keep ...ocispec.Descriptor) error {
	if err := s.putPlaceholder(ctx); err != nil {
		return err
	}
	m := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: placeholder.Descriptor, Layers: keep, Annotations: map[string]string{tagAnnotation: tag},
	}
	if len(data) <= maxInlineBytes {
		m.Annotations[documentAnnotation] = string(data)
	} else {
		blob := bundle.NewBlob(channel.DocumentMediaType, data)
		if err := store.PutAll(ctx, s, layout.ChannelsRepo, blob); err != nil {
			return err
		}
		m.Layers = append([]ocispec.Descriptor{blob.Descriptor}, keep...)
	}
	if len(m.Layers) == 0 { // some registries want at least one
		m.Layers = []ocispec.Descriptor{channel.RefTo(placeholder.Data).Document()}
	}
	manifest, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return s.remote.PutManifest(ctx, s.Repository(layout.ChannelsRepo), tag, bundle.NewBlob(m.MediaType, manifest))
}

// once runs a step until it has succeeded.
type once struct {
	mu   sync.Mutex
	done bool
}

func (s *Store) putPlaceholder(ctx context.Context) error {
	s.placeholder.mu.Lock()
	defer s.placeholder.mu.Unlock()
	if s.placeholder.done {
		return nil
	}
	err := s.putMissing(ctx, placeholder)
	s.placeholder.done = err == nil
	return err
}

// putMissing stores those blobs that ChannelsRepo lacks. Writers that fold the
// same changes make the same entry lists.
func (s *Store) putMissing(ctx context.Context, blobs ...bundle.Blob) error {
	return parallel.Each(ctx, blobs, 16, func(ctx context.Context, b bundle.Blob) error {
		_, err := s.remote.StatBlob(ctx, s.Repository(layout.ChannelsRepo), b.Digest)
		if errors.Is(err, store.ErrNotFound) {
			return s.Put(ctx, layout.ChannelsRepo, b.Descriptor, store.Bytes(b.Data))
		}
		return err
	})
}

// readDocument returns the document, of at most limit bytes, under a tag in ChannelsRepo.
func (s *Store) readDocument(ctx context.Context, tag string, limit int64) ([]byte, error) {
	blob, err := s.remote.Manifest(ctx, s.Repository(layout.ChannelsRepo), tag)
	if err != nil {
		return nil, err
	}
	var m ocispec.Manifest
	if err := json.Unmarshal(blob.Data, &m); err != nil || len(m.Layers) == 0 {
		return nil, fmt.Errorf("%w: %s holds no document of ours", bundle.ErrIntegrity, s.where(tag))
	}
	if data, ok := m.Annotations[documentAnnotation]; ok {
		return []byte(data), nil
	}
	data, err := store.Read(ctx, s, layout.ChannelsRepo, m.Layers[0], limit)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%w: the document of %s is missing", bundle.ErrIntegrity, s.where(tag))
	}
	return data, err
}

// readListed is readDocument for a tag that a listing has shown. Registries list a
// tag a moment before it can be read. If it stays unreadable, the error is not
// ErrNotFound, which would pass for a new channel.
func (s *Store) readListed(ctx context.Context, tag string, limit int64) (data []byte, err error) {
	err = briefly(store.ErrNotFound).Do(ctx, func() error {
		data, err = s.readDocument(ctx, tag, limit)
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%w: %s is listed but cannot be read", bundle.ErrIntegrity, s.where(tag))
	}
	return data, err
}

// ReadRecord implements [store.Records].
func (s *Store) ReadRecord(ctx context.Context, r store.Record, limit int64) ([]byte, error) {
	return s.readDocument(ctx, r.Tag, limit)
}

// WriteRecord implements [store.Records].
func (s *Store) WriteRecord(ctx context.Context, r store.Record, data []byte, keep ...ocispec.Descriptor) error {
	return s.writeDocument(ctx, r.Tag, data, keep...)
}

// UpdateRecord implements [store.Records].
func (s *Store) UpdateRecord(ctx context.Context, r store.Record, edit func([]byte) ([]byte, error)) error {
	old, err := s.readDocument(ctx, r.Tag, channel.MaxHeadBytes)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	data, err := edit(old)
	if err != nil || data == nil {
		return err
	}
	return s.writeDocument(ctx, r.Tag, data)
}

// DeleteRecord implements [store.Records].
func (s *Store) DeleteRecord(ctx context.Context, r store.Record) error {
	return s.deleteDocument(ctx, r.Tag)
}

func (s *Store) where(tag string) string {
	return s.host + "/" + s.Repository(layout.ChannelsRepo) + ":" + tag
}
