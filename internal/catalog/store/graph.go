package store

import (
	"encoding/json"
	"fmt"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/pkg/bundle"
)

// Children returns what an OCI or Docker manifest, or an index of them, names.
// Layers that registries are not meant to hold are left out, as is the subject.
func Children(manifest bundle.Blob) ([]ocispec.Descriptor, error) {
	var m struct {
		Config            *ocispec.Descriptor
		Layers, Manifests []ocispec.Descriptor
	}
	if err := json.Unmarshal(manifest.Data, &m); err != nil {
		return nil, fmt.Errorf("%w: manifest %s is malformed: %v", bundle.ErrIntegrity, manifest.Digest, err)
	}
	children := m.Manifests
	if m.Config != nil {
		children = append(children, *m.Config)
	}
	for _, layer := range m.Layers {
		foreign := strings.Contains(layer.MediaType, ".foreign.") ||
			strings.Contains(layer.MediaType, ".nondistributable.")
		if !foreign || len(layer.URLs) == 0 {
			children = append(children, layer)
		}
	}
	for _, child := range children {
		if err := layout.CheckDigest(child.Digest); err != nil {
			return nil, fmt.Errorf("manifest %s: %w", manifest.Digest, err)
		}
		if child.Size < 0 {
			return nil, fmt.Errorf("%w: manifest %s gives %s a negative size",
				bundle.ErrIntegrity, manifest.Digest, child.Digest)
		}
	}
	return children, nil
}
