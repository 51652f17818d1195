package store

import (
	"context"
	"errors"
	"path"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
)

// ErrStillStored marks a version that is gone, but whose blobs the store would not delete.
var ErrStillStored = errors.New("its blobs can be fetched by digest until the registry collects its garbage")

// Purger deletes content at once, where garbage collection would wait.
type Purger interface {
	// DeleteVersion deletes blobs, and then a manifest and the tag that names it,
	// so that a call that fails can be made again. What is absent is no error.
	DeleteVersion(ctx context.Context, addon, tag string, manifest ocispec.Descriptor, blobs []ocispec.Descriptor) error
}

// DeleteVersion implements [Purger].
func (t *Tree) DeleteVersion(
	ctx context.Context, addon, tag string, manifest ocispec.Descriptor, blobs []ocispec.Descriptor,
) error {
	if err := errors.Join(layout.CheckTag(addon, tag), layout.CheckDigest(manifest.Digest)); err != nil {
		return err
	}
	var paths []string
	for _, blob := range blobs {
		paths = append(paths, layout.BlobPath(blob.Digest))
	}
	// A catalog that began as a mirror has the version's plain manifest beside its tag.
	tagPath := layout.TagPath(addon, tag)
	beside, err := t.files.List(ctx, path.Dir(tagPath)+"/")
	if err != nil {
		return err
	}
	for _, f := range beside {
		if f.Path != tagPath {
			paths = append(paths, f.Path)
		}
	}
	for _, p := range append(paths, layout.BlobPath(manifest.Digest), tagPath) {
		if err := t.files.Remove(ctx, p); err != nil {
			return err
		}
	}
	return nil
}
