package bundle

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// ConfigMediaType is the media type of a bundle's config, unless it was packed
// with Options.StandardConfigType.
const ConfigMediaType = "application/vnd.bundlectl.config.v1+json"

// Bundle is one version of one add-on. Its fields agree with each other, and
// are not to be changed.
type Bundle struct {
	Config Config
	// YAML is manifest.yaml. It is empty for a set.
	YAML []byte
	// Manifest is the OCI manifest, whose digest is the bundle's. It names the other two.
	Manifest, ConfigBlob, Layer Blob
}

// Options adjust the artifact, never what it holds.
type Options struct {
	// StandardConfigType makes the config a valid one of an image, for
	// registries that refuse types which they do not know.
	StandardConfigType bool
}

// New builds a bundle. The same metadata and objects, in any order, give the
// same bytes. With requirements and no objects, the bundle is a set.
func New(meta Metadata, objects []manifest.Object, opts Options) (*Bundle, error) {
	meta, err := meta.normalized()
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 && len(meta.Requires) == 0 {
		return nil, fmt.Errorf("%s has no objects: a bundle needs some, or else requires, which make it a set",
			meta.Name)
	}
	if objects, err = manifest.Canonical(objects); err != nil {
		return nil, err
	}
	if err := checkClusterWide(objects); err != nil {
		return nil, err
	}
	all, err := meta.Plan.AllObjects(objects)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Config: describe(meta, objects, all)}
	if b.YAML, err = manifest.EncodeWithin(objects); err != nil {
		return nil, err
	}
	b.Config.YAMLDigest = digest.FromBytes(b.YAML)
	if b.Layer, err = newLayer(b.YAML); err != nil {
		return nil, err
	}
	configType := ConfigMediaType
	if opts.StandardConfigType {
		configType = ocispec.MediaTypeImageConfig
	}
	if err := b.seal(configType); err != nil {
		return nil, err
	}
	return b, nil
}

// checkClusterWide finds the rivals that only a needless namespace tells apart,
// which package manifest cannot: it does not know which kinds have none.
func checkClusterWide(objects []manifest.Object) error {
	seen := map[manifest.ID]manifest.Object{}
	for _, o := range objects {
		id := kube.StoredID(o)
		if id.Namespace != "" {
			continue
		}
		metadata, _ := o.Content["metadata"].(map[string]any)
		metadata, o.Content = maps.Clone(metadata), maps.Clone(o.Content)
		delete(metadata, "namespace")
		o.Content["metadata"] = metadata
		if first, twice := seen[id]; twice {
			if _, err := manifest.Canonical([]manifest.Object{first, o}); err != nil {
				return err
			}
		}
		seen[id] = o
	}
	return nil
}

// WithVersion returns the same objects and metadata under another version.
func (b *Bundle) WithVersion(version string) (*Bundle, error) {
	version, err := NormalizeVersion(version)
	if err != nil {
		return nil, err
	}
	repacked := *b
	repacked.Config.Version = version
	if err := repacked.seal(b.ConfigBlob.MediaType); err != nil {
		return nil, err
	}
	return &repacked, nil
}

// Objects parses the manifest. The caller may change what it gets.
func (b *Bundle) Objects() ([]manifest.Object, error) {
	return manifest.ParseVerbatim(b.Config.Name+"@"+b.Config.Version+"/"+manifestFile, b.YAML)
}

// seal writes the config and the OCI manifest. The manifest has no artifactType,
// which some registries refuse, and no time, which would change the digest.
func (b *Bundle) seal(configType string) error {
	var content any = b.Config
	if configType == ocispec.MediaTypeImageConfig {
		image, err := b.imageConfig()
		if err != nil {
			return err
		}
		content = image
	}
	config, err := document.Marshal(content)
	if err != nil {
		return err
	}
	if len(config) > maxConfigSize {
		return fmt.Errorf("the install plan and the lists of kinds and images of %s take more than %d MiB, the "+
			"limit for a bundle", b.Config.Name, maxConfigSize>>20)
	}
	b.ConfigBlob = NewBlob(configType, config)
	annotations := map[string]string{
		ocispec.AnnotationTitle:   b.Config.Name,
		ocispec.AnnotationVersion: b.Config.Version,
	}
	if b.Config.Description != "" {
		annotations[ocispec.AnnotationDescription] = b.Config.Description
	}
	data, err := json.Marshal(ocispec.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		MediaType:   ocispec.MediaTypeImageManifest,
		Config:      b.ConfigBlob.Descriptor,
		Layers:      []ocispec.Descriptor{b.Layer.Descriptor},
		Annotations: annotations,
	})
	if err != nil {
		return fmt.Errorf("encode the OCI manifest: %w", err)
	}
	b.Manifest = NewBlob(ocispec.MediaTypeImageManifest, data)
	return nil
}
