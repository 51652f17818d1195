package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

const (
	// MaxManifestBytes is the size past which common clients refuse a manifest.
	MaxManifestBytes = 4 << 20
	// maxTagListBytes bounds a whole listing, however it is paged.
	maxTagListBytes = 64 << 20
)

var manifestTypes = []string{
	ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageIndex,
	string(types.DockerManifestSchema2), string(types.DockerManifestList),
}

// IsManifest reports whether a registry keeps this type as a manifest.
func IsManifest(mediaType string) bool { return slices.Contains(manifestTypes, mediaType) }

var acceptManifests = http.Header{"Accept": {strings.Join(manifestTypes, ", ")}}

// Manifest fetches a manifest by tag or digest, in one request.
func (r *Remote) Manifest(ctx context.Context, repo, reference string) (bundle.Blob, error) {
	resp, data, err := r.read(ctx, request{repo: repo, target: "manifests/" + reference, header: acceptManifests}, MaxManifestBytes)
	if err != nil {
		return bundle.Blob{}, err
	}
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	blob := bundle.NewBlob(mediaType, data)
	for _, claim := range []digest.Digest{digest.Digest(resp.Header.Get("Docker-Content-Digest")), digest.Digest(reference)} {
		if claim.Validate() != nil {
			continue
		}
		if blob.Digest = claim.Algorithm().FromBytes(data); blob.Digest != claim {
			return bundle.Blob{}, fmt.Errorf("%w: %s sent manifest %s of %s as %s, but its digest is %s", bundle.ErrIntegrity, r.registry, reference, repo, claim, blob.Digest)
		}
	}
	return blob, nil
}

// PutManifest stores a manifest under a tag or its digest.
func (r *Remote) PutManifest(ctx context.Context, repo, reference string, m bundle.Blob) error {
	// A registry may not see a blob that was only just written, or that another
	// writer is writing again.
	return settle(ctx, errNotStored, func() error {
		resp, err := r.call(ctx, request{
			method: http.MethodPut, repo: repo, target: "manifests/" + reference,
			header: http.Header{"Content-Type": {m.MediaType}}, body: store.Bytes(m.Data), size: m.Size,
		})
		if err != nil {
			return err
		}
		// Under a tag, a registry cannot tell that the bytes were damaged on the way.
		if stored := digest.Digest(resp.Header.Get("Docker-Content-Digest")); stored.Validate() == nil && stored.Algorithm().FromBytes(m.Data) != stored {
			return fmt.Errorf("%s:%s: %w: %w: the registry got %s in place of %s", repo, reference, errNotStored, bundle.ErrIntegrity, stored, m.Digest)
		}
		return nil
	})
}

// settle tries again, for a few seconds, while try fails with passing.
func settle(ctx context.Context, passing error, try func() error) error {
	for pause := 20 * time.Millisecond; ; pause *= 2 {
		if err := try(); !errors.Is(err, passing) || pause > 3*time.Second {
			return err
		}
		if err := sleep(ctx, pause+rand.N(pause)); err != nil {
			return err
		}
	}
}

// DeleteManifest removes a manifest, and with it every tag that names it.
func (r *Remote) DeleteManifest(ctx context.Context, repo string, d digest.Digest) error {
	_, err := r.call(ctx, request{method: http.MethodDelete, repo: repo, target: "manifests/" + string(d)})
	return err
}

// Blob opens a blob, unverified.
func (r *Remote) Blob(ctx context.Context, repo string, d digest.Digest) (io.ReadCloser, error) {
	resp, err := r.do(ctx, request{method: http.MethodGet, repo: repo, target: "blobs/" + string(d)})
	if err != nil {
		return nil, fmt.Errorf("blob %s: %w", d, err)
	}
	return resp.Body, nil
}

// StatBlob describes a blob.
func (r *Remote) StatBlob(ctx context.Context, repo string, d digest.Digest) (ocispec.Descriptor, error) {
	resp, err := r.call(ctx, request{method: http.MethodHead, repo: repo, target: "blobs/" + string(d)})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return ocispec.Descriptor{Digest: d, Size: resp.ContentLength}, nil
}

// StatManifest describes a manifest.
func (r *Remote) StatManifest(ctx context.Context, repo string, d digest.Digest) (ocispec.Descriptor, error) {
	resp, err := r.call(ctx, request{method: http.MethodHead, repo: repo, target: "manifests/" + string(d), header: acceptManifests})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return ocispec.Descriptor{MediaType: resp.Header.Get("Content-Type"), Digest: d, Size: resp.ContentLength}, nil
}

// PutBlob uploads a blob. If mountFrom names a repository on this host that
// holds it, the registry may link it and take no bytes.
func (r *Remote) PutBlob(ctx context.Context, repo string, d ocispec.Descriptor, open store.Opener, mountFrom string) (err error) {
	// The transport repeats a request, but an upload that broke half way has
	// spoiled its session, so the whole of it is tried again too.
	for range 3 {
		err = r.upload(ctx, repo, d, open, mountFrom)
		if !errors.Is(err, errSession) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("upload blob %s: %w", d.Digest, err)
	}
	return nil
}

var errSession = errors.New("the upload did not complete")

func (r *Remote) upload(ctx context.Context, repo string, d ocispec.Descriptor, open store.Opener, mountFrom string) error {
	target := "blobs/uploads/"
	if mountFrom != "" {
		target += "?" + url.Values{"mount": {string(d.Digest)}, "from": {mountFrom}}.Encode()
	}
	resp, err := r.call(ctx, request{method: http.MethodPost, repo: repo, target: target})
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%v; this registry needs its repositories to be created first", err)
	} else if err != nil || resp.StatusCode == http.StatusCreated {
		return err
	}
	location, err := resp.Location()
	if err != nil {
		return fmt.Errorf("%s started an upload and gave no address for it: %w", r.registry, err)
	}
	location.RawQuery = strings.TrimPrefix(location.RawQuery+"&digest="+url.QueryEscape(string(d.Digest)), "&")
	_, err = r.call(ctx, request{
		method: http.MethodPut, repo: repo, target: location.String(),
		header: http.Header{"Content-Type": {"application/octet-stream"}}, body: store.Verifying(open, d), size: d.Size,
	})
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrRefused) {
		return fmt.Errorf("%w: %v", errSession, err)
	}
	return err
}

// call is do for requests whose answer is in the headers.
func (r *Remote) call(ctx context.Context, req request) (answer, error) {
	resp, err := r.do(ctx, req)
	if err != nil {
		return answer{}, err
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection is kept
	return answer{resp}, resp.Body.Close()
}

// read gets a body of at most limit bytes. The transport cannot repeat a request
// whose answer has begun, so one that breaks off is asked for again here.
func (r *Remote) read(ctx context.Context, req request, limit int64) (answer, []byte, error) {
	req.method = http.MethodGet
	for attempt := 1; ; attempt++ {
		resp, err := r.do(ctx, req) //nolint:bodyclose // ReadAll closes it
		if err != nil {
			return answer{}, nil, err
		}
		data, err := layout.ReadAll(resp.Body, limit)
		if err == nil {
			return answer{resp}, data, nil
		}
		if attempt == 3 || errors.Is(err, bundle.ErrIntegrity) || ctx.Err() != nil {
			return answer{}, nil, fmt.Errorf("read %s%s: %w", r.registry, resp.Request.URL.Path, err)
		}
	}
}

// answer is a response whose body is closed.
type answer struct{ *http.Response }

var nextLink = regexp.MustCompile(`<([^>]+)>\s*;[^,]*rel="?next"?`)

// Tags lists a repository's tags from every page, sorted.
func (r *Remote) Tags(ctx context.Context, repo string) ([]string, error) {
	var tags []string
	seen, budget := map[string]bool{}, int64(maxTagListBytes)
	for target := "tags/list?n=1000"; ; {
		resp, data, err := r.read(ctx, request{repo: repo, target: target}, budget)
		if errors.Is(err, store.ErrNotFound) && len(seen) > 0 {
			return nil, fmt.Errorf("a later page of tags: %v", err) // not an empty repository
		} else if err != nil {
			return nil, err
		}
		var page struct{ Tags []string }
		if err := json.Unmarshal(data, &page); err != nil {
			return nil, fmt.Errorf("the tags of %s/%s: %w", r.registry, repo, err)
		}
		tags, budget = append(tags, page.Tags...), budget-max(int64(len(data)), 4096)
		link := nextLink.FindStringSubmatch(strings.Join(resp.Header.Values("Link"), ","))
		if link == nil {
			slices.Sort(tags)
			return slices.Compact(tags), nil
		}
		next, err := resp.Request.URL.Parse(link[1])
		if err != nil || seen[next.String()] || budget <= 0 {
			return nil, fmt.Errorf("%w: the pages of tags of %s/%s never end", bundle.ErrIntegrity, r.registry, repo)
		}
		target, seen[next.String()] = next.String(), true
	}
}
