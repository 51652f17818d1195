package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/catalog/store"
)

// DeleteVersion implements [store.Purger]. Many registries delete manifests on
// request, and blobs only by themselves.
func (s *Store) DeleteVersion(
	ctx context.Context, addon, tag string, manifest ocispec.Descriptor, blobs []ocispec.Descriptor,
) error {
	var kept error
	for _, blob := range blobs {
		req := request{method: http.MethodDelete, repo: s.Repository(addon), target: "blobs/" + string(blob.Digest)}
		if _, err := s.remote.call(ctx, req); err != nil && !errors.Is(err, store.ErrNotFound) {
			kept = fmt.Errorf("%w: %v", store.ErrStillStored, err)
		}
	}
	if err := s.DeleteTag(ctx, addon, tag, manifest.Digest); err != nil {
		return err
	}
	return kept
}
