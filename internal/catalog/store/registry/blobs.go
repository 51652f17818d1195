package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
)

// Blob opens a blob, unverified. The callers verify it, and must tell damage
// from other failures, which the error of a remote.Layer does not let them.
func (r *Remote) Blob(ctx context.Context, repo string, d digest.Digest) (io.ReadCloser, error) {
	resp, err := r.do(ctx, request{method: http.MethodGet, repo: repo, target: "blobs/" + string(d)})
	if err != nil {
		return nil, fmt.Errorf("blob %s: %w", d, err)
	}
	return resp.Body, nil
}

// StatBlob describes a blob.
func (r *Remote) StatBlob(ctx context.Context, repo string, d digest.Digest) (ocispec.Descriptor, error) {
	layer, err := remote.Layer(r.registry.Repo(repo).Digest(string(d)), r.options(ctx, repo)...)
	if err != nil {
		return ocispec.Descriptor{}, r.explain(repo, err)
	}
	size, err := layer.Size()
	return ocispec.Descriptor{Digest: d, Size: size}, r.explain(repo, err)
}

var errUpload = errors.New("the upload did not complete")

// PutBlob uploads a blob. If mountFrom names a repository on this host that
// holds it, the registry may link it and take no bytes. It takes two round trips
// where remote.WriteLayer takes four, and can replace a damaged blob.
func (r *Remote) PutBlob(
	ctx context.Context, repo string, d ocispec.Descriptor, open store.Opener, mountFrom string,
) error {
	// An upload that broke half way has spoiled its session, so it starts over.
	err := retry.Policy{If: retry.Is(errUpload), Attempts: 3}.Do(ctx, func() error {
		return r.upload(ctx, repo, d, open, mountFrom)
	})
	if err != nil {
		return fmt.Errorf("upload blob %s: %w", d.Digest, err)
	}
	return nil
}

func (r *Remote) upload(ctx context.Context, repo string, d ocispec.Descriptor, open store.Opener, from string) error {
	target := "blobs/uploads/"
	if from != "" {
		target += "?" + url.Values{"mount": {string(d.Digest)}, "from": {from}}.Encode()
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
		return fmt.Errorf("%w: %v", errUpload, err)
	}
	return err
}
