package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// ReferrersTag is where clients look for a manifest's referrers in a registry
// that has no API for them. cosign 2 adds a suffix to it.
func ReferrersTag(d digest.Digest) string {
	return fmt.Sprintf("%s-%.64s", d.Algorithm(), d.Encoded())
}

// Referrers asks the referrers API for the manifests whose subject is d, and
// returns them as one index. With no such API, or no referrers, it fails with
// [store.ErrNotFound]. remote.Referrers would read only the first page.
func (r *Remote) Referrers(ctx context.Context, repo string, d digest.Digest) (bundle.Blob, error) {
	all := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	budget := int64(MaxManifestBytes)
	for target := "referrers/" + string(d); target != ""; {
		req := request{repo: repo, target: target, header: http.Header{"Accept": {all.MediaType}}}
		resp, data, err := r.read(ctx, req, max(budget, 0))
		if errors.Is(err, store.ErrRefused) { // older registries answer an unknown route with 400 or 405
			break
		} else if err != nil {
			return bundle.Blob{}, fmt.Errorf("the referrers of %s: %w", d, err)
		}
		var page ocispec.Index
		if !strings.HasPrefix(resp.Header.Get("Content-Type"), all.MediaType) || json.Unmarshal(data, &page) != nil {
			break // a proxy's page, and not the API
		}
		all.Manifests = append(all.Manifests, page.Manifests...)
		budget -= max(int64(len(data)), 4096)
		target = resp.next()
	}
	if len(all.Manifests) == 0 {
		return bundle.Blob{}, fmt.Errorf("referrers of %s: %w", d, store.ErrNotFound)
	}
	slices.SortFunc(all.Manifests,
		func(a, b ocispec.Descriptor) int { return strings.Compare(string(a.Digest), string(b.Digest)) })
	data, err := json.Marshal(all)
	return bundle.NewBlob(all.MediaType, data), err
}
