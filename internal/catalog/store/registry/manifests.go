package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// MaxManifestBytes is the size past which common clients refuse a manifest.
const MaxManifestBytes = 4 << 20

var manifestTypes = []string{
	ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageIndex,
	string(types.DockerManifestSchema2), string(types.DockerManifestList),
}

// IsManifest reports whether a registry keeps this type as a manifest.
func IsManifest(mediaType string) bool { return slices.Contains(manifestTypes, mediaType) }

// briefly retries for a few seconds, while a registry catches up with a write.
func briefly(err error) retry.Policy {
	return retry.Policy{If: retry.Is(err), Attempts: 9, Delay: 40 * time.Millisecond, MaxDelay: 5 * time.Second}
}

// Manifest fetches a manifest by tag or digest. remote.Get would take 100 MB,
// and would not notice that a tag's manifest was damaged on its way.
func (r *Remote) Manifest(ctx context.Context, repo, reference string) (bundle.Blob, error) {
	accept := http.Header{"Accept": {strings.Join(manifestTypes, ", ")}}
	req := request{repo: repo, target: "manifests/" + reference, header: accept}
	resp, data, err := r.read(ctx, req, MaxManifestBytes)
	if err != nil {
		return bundle.Blob{}, err
	}
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	blob := bundle.NewBlob(mediaType, data)
	for _, claim := range []digest.Digest{resp.digest(), digest.Digest(reference)} {
		if claim.Validate() != nil {
			continue
		}
		blob.Digest = claim.Algorithm().FromBytes(data)
		if blob.Digest != claim {
			return bundle.Blob{}, fmt.Errorf("%w: %s sent manifest %s of %s as %s, but its digest is %s",
				bundle.ErrIntegrity, r.registry, reference, repo, claim, blob.Digest)
		}
	}
	return blob, nil
}

// PutManifest stores a manifest under a tag or its digest. remote.Put would not
// notice that it was damaged on its way, which under a tag the registry cannot tell.
func (r *Remote) PutManifest(ctx context.Context, repo, reference string, m bundle.Blob) error {
	// A registry may not see a blob that was only just written, or that another
	// writer is writing again.
	return briefly(errNotStored).Do(ctx, func() error {
		resp, err := r.call(ctx, request{
			method: http.MethodPut, repo: repo, target: "manifests/" + reference,
			header: http.Header{"Content-Type": {m.MediaType}}, body: store.Bytes(m.Data), size: m.Size,
		})
		if err != nil {
			return err
		}
		if stored := resp.digest(); stored.Validate() == nil && stored.Algorithm().FromBytes(m.Data) != stored {
			return fmt.Errorf("%s:%s: %w: %w: the registry got %s in place of %s",
				repo, reference, errNotStored, bundle.ErrIntegrity, stored, m.Digest)
		}
		return nil
	})
}

// StatManifest describes the manifest that a tag or digest names.
func (r *Remote) StatManifest(ctx context.Context, repo, reference string) (ocispec.Descriptor, error) {
	d, err := remote.Head(r.reference(repo, reference), r.options(ctx, repo)...)
	if err != nil {
		return ocispec.Descriptor{}, r.explain(repo, err)
	}
	return ocispec.Descriptor{MediaType: string(d.MediaType), Digest: digest.Digest(d.Digest.String()),
		Size: d.Size}, nil
}

// DeleteManifest removes a tag, or by digest a manifest.
func (r *Remote) DeleteManifest(ctx context.Context, repo, reference string) error {
	return r.explain(repo, remote.Delete(r.reference(repo, reference), r.options(ctx, repo)...))
}

// errNotStored marks a manifest that is worth sending again.
var errNotStored = errors.New("the manifest was not stored")
