package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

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
	// DocumentConfigType is the media type of such a manifest's config.
	DocumentConfigType = "application/vnd.bundlectl.document.config.v1+json"
	documentAnnotation = "dev.bundlectl.document"
	// tagAnnotation gives each manifest its own digest, so that each can be deleted alone.
	tagAnnotation  = "dev.bundlectl.tag"
	maxInlineBytes = 32 << 10
)

var (
	// placeholder is the config, and the layer of a document that has no other.
	// Some registries refuse an empty blob, or a manifest with no layer.
	placeholder = []byte(`{"architecture":"unknown","os":"unknown","rootfs":{"type":"layers","diff_ids":[]}}`)
	// emptyTar is that layer in a standard image.
	emptyTar = make([]byte, 1024)
)

// writeDocument stores a document under a tag in ChannelsRepo. The kept blobs must
// be there already.
//
// A registry that scans images would withhold a document that looks like one, so
// documents have media types of their own. Only where those are refused are they
// standard images: most commands that write a catalog have no setting for that.
func (s *Store) writeDocument(ctx context.Context, tag string, data []byte, keep ...ocispec.Descriptor) error {
	annotations := map[string]string{tagAnnotation: tag}
	if len(data) <= maxInlineBytes {
		annotations[documentAnnotation] = string(data)
	} else {
		blob := bundle.NewBlob(channel.DocumentMediaType, data)
		if err := store.PutAll(ctx, s, layout.ChannelsRepo, blob); err != nil {
			return err
		}
		keep = append([]ocispec.Descriptor{blob.Descriptor}, keep...)
	}
	standard := s.standard.Load()
	err := s.putDocument(ctx, tag, annotations, keep, standard)
	if errors.Is(err, store.ErrRefused) && !standard && s.putDocument(ctx, tag, annotations, keep, true) == nil {
		s.standard.Store(true)
		return nil
	}
	return err
}

func (s *Store) putDocument(
	ctx context.Context, tag string, annotations map[string]string, layers []ocispec.Descriptor, standard bool,
) (err error) {
	config := bundle.NewBlob(DocumentConfigType, placeholder)
	filler := bundle.NewBlob(channel.DocumentMediaType, placeholder)
	if standard {
		filler = bundle.NewBlob(ocispec.MediaTypeImageLayer, emptyTar)
	}
	if len(layers) == 0 {
		if err := s.putOnce(ctx, filler); err != nil {
			return err
		}
		layers = []ocispec.Descriptor{filler.Descriptor}
	}
	if standard {
		if config, layers, err = asImage(layers); err != nil {
			return err
		}
	}
	if err := s.putOnce(ctx, config); err != nil {
		return err
	}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: config.Descriptor, Layers: layers, Annotations: annotations,
	})
	if err != nil {
		return err
	}
	blob := bundle.NewBlob(ocispec.MediaTypeImageManifest, manifest)
	return s.remote.PutManifest(ctx, s.Repository(layout.ChannelsRepo), tag, blob)
}

// asImage gives blobs the type of an image's layers, and returns a config that describes them.
func asImage(blobs []ocispec.Descriptor) (config bundle.Blob, layers []ocispec.Descriptor, err error) {
	image := ocispec.Image{
		Platform: ocispec.Platform{Architecture: "unknown", OS: "unknown"},
		RootFS:   ocispec.RootFS{Type: "layers"},
	}
	for _, blob := range blobs {
		blob.MediaType = ocispec.MediaTypeImageLayer
		layers = append(layers, blob)
		image.RootFS.DiffIDs = append(image.RootFS.DiffIDs, blob.Digest)
	}
	data, err := json.Marshal(image)
	return bundle.NewBlob(ocispec.MediaTypeImageConfig, data), layers, err
}

// putOnce stores a blob that many documents share.
func (s *Store) putOnce(ctx context.Context, blob bundle.Blob) error {
	_, err, _ := s.writes.Do(string(blob.Digest), func() (any, error) {
		if _, ok := s.stored.Load(blob.Digest); ok {
			return nil, nil
		}
		err := s.putMissing(ctx, blob)
		if err == nil {
			s.stored.Store(blob.Digest, true)
		}
		return nil, err
	})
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
	if m.Layers[0].MediaType == ocispec.MediaTypeImageLayer { // the catalog stays as it was made
		s.standard.Store(true)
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
	write := func(ctx context.Context) error { return s.writeDocument(ctx, r.Tag, data) }
	if r != store.CatalogRecord || old != nil {
		return write(ctx)
	}
	return parallel.All(ctx, write, func(ctx context.Context) error { return s.writeDocument(ctx, startTag, nil) })
}

// DeleteRecord implements [store.Records].
func (s *Store) DeleteRecord(ctx context.Context, r store.Record) error {
	return s.deleteDocument(ctx, r.Tag)
}

func (s *Store) where(tag string) string {
	return s.host + "/" + s.Repository(layout.ChannelsRepo) + ":" + tag
}
