package bundle

import (
	"bytes"
	"compress/gzip"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// imageConfig is a bundle's config with the fields that an image's must have.
// Registries such as Quay check them whenever the media type is an image's.
type imageConfig struct {
	Config
	Architecture string         `json:"architecture"`
	OS           string         `json:"os"`
	RootFS       ocispec.RootFS `json:"rootfs"`
}

func (b *Bundle) imageConfig() (*imageConfig, error) {
	layer, err := gzip.NewReader(bytes.NewReader(b.Layer.Data))
	if err != nil {
		return nil, fmt.Errorf("read the layer: %w", err)
	}
	diffID, err := digest.FromReader(layer)
	if err != nil {
		return nil, fmt.Errorf("read the layer: %w", err)
	}
	rootFS := ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{diffID}}
	return &imageConfig{Config: b.Config, Architecture: "unknown", OS: "unknown", RootFS: rootFS}, nil
}
