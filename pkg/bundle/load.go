package bundle

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/manifest"
)

const (
	maxManifestSize = 4 << 20 // what registries and their clients take
	maxConfigSize   = 16 << 20
	maxLayerSize    = manifest.MaxSize + 1<<20 // with room for the tar's and gzip's framing
)

// ErrNewer marks a bundle that only a later release of this package can read.
var ErrNewer = document.ErrNewer

// Fetch returns the content that a descriptor names. It need not check it, but
// should read no more than d.Size bytes.
type Fetch func(ctx context.Context, d ocispec.Descriptor) ([]byte, error)

// LoadConfig fetches the OCI manifest that d names and its config, but not the layer.
func LoadConfig(ctx context.Context, d ocispec.Descriptor, fetch Fetch) (*Config, error) {
	b, err := loadHead(ctx, d, fetch)
	if err != nil {
		return nil, err
	}
	return &b.Config, nil
}

// Load fetches and checks the whole bundle whose OCI manifest d names. No blob
// is fetched whose stated size is past its limit.
func Load(ctx context.Context, d ocispec.Descriptor, fetch Fetch) (*Bundle, error) {
	b, err := loadHead(ctx, d, fetch)
	if err != nil {
		return nil, err
	}
	if b.Layer, err = fetchBlob(ctx, b.Layer.Descriptor, fetch, "layer", maxLayerSize); err != nil {
		return nil, err
	}
	ref := b.Config.Name + "@" + b.Config.Version
	if b.YAML, err = readLayer(b.Layer.Data); err != nil {
		return nil, fmt.Errorf("%w: the layer of %s: %w", ErrIntegrity, ref, err)
	}
	if got := digest.FromBytes(b.YAML); got != b.Config.YAMLDigest {
		return nil, fmt.Errorf("%w: the %s of %s has the digest %s, but its config says %s",
			ErrIntegrity, manifestFile, ref, got, b.Config.YAMLDigest)
	}
	return b, nil
}

// loadHead returns a bundle whose layer is only a descriptor.
func loadHead(ctx context.Context, d ocispec.Descriptor, fetch Fetch) (*Bundle, error) {
	var b Bundle
	var err error
	if b.Manifest, err = fetchBlob(ctx, d, fetch, "OCI manifest", maxManifestSize); err != nil {
		return nil, err
	}
	b.Manifest.Descriptor = ocispec.Descriptor{
		MediaType: ocispec.MediaTypeImageManifest, Digest: d.Digest, Size: d.Size,
	}
	notBundle := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s is not a bundle: %w", ErrIntegrity, d.Digest, fmt.Errorf(format, args...))
	}
	var m ocispec.Manifest
	switch err := json.Unmarshal(b.Manifest.Data, &m); {
	case err != nil:
		return nil, notBundle("malformed OCI manifest: %w", err)
	case m.Config.MediaType != ConfigMediaType && m.Config.MediaType != ocispec.MediaTypeImageConfig:
		return nil, notBundle("its config has the type %.100q", m.Config.MediaType)
	case len(m.Layers) != 1 || m.Layers[0].MediaType != ocispec.MediaTypeImageLayerGzip:
		return nil, notBundle("it does not have exactly one layer of type %s", ocispec.MediaTypeImageLayerGzip)
	}
	b.Layer.Descriptor = m.Layers[0]
	if b.ConfigBlob, err = fetchBlob(ctx, m.Config, fetch, "config", maxConfigSize); err != nil {
		return nil, err
	}
	if err := document.Unmarshal(b.ConfigBlob.Data, configKind, &b.Config); errors.Is(err, document.ErrNewer) {
		return nil, fmt.Errorf("bundle %s: %w", d.Digest, err)
	} else if err != nil {
		return nil, notBundle("%w", err)
	}
	if err := b.Config.check(); err != nil {
		return nil, notBundle("%w", err)
	}
	return &b, nil
}

// check holds a stored config to the rules for new ones, since its names end up in paths.
func (c Config) check() error {
	normal, err := c.normalized()
	if err != nil {
		return err
	}
	if normal.Version != c.Version {
		return fmt.Errorf("its version %q is not spelled %q", c.Version, normal.Version)
	}
	if err := c.YAMLDigest.Validate(); err != nil {
		return fmt.Errorf("yamlDigest: %w", err)
	}
	return nil
}

func fetchBlob(ctx context.Context, d ocispec.Descriptor, fetch Fetch, what string, limit int64) (Blob, error) {
	if err := d.Digest.Validate(); err != nil {
		return Blob{}, fmt.Errorf("%w: the %s is named by the malformed digest %.100q", ErrIntegrity, what, d.Digest)
	}
	if d.Size <= 0 || d.Size > limit {
		return Blob{}, fmt.Errorf("%w: %s %s claims %d bytes, and the limit is %d MiB",
			ErrIntegrity, what, d.Digest, d.Size, limit>>20)
	}
	data, err := fetch(ctx, d)
	if err != nil {
		return Blob{}, err
	}
	if _, err := io.Copy(io.Discard, Verified(io.NopCloser(bytes.NewReader(data)), d)); err != nil {
		return Blob{}, err
	}
	return Blob{Descriptor: d, Data: data}, nil
}
