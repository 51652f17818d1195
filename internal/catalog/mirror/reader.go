package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/client"
)

// refetch repeats a read whose bytes arrived damaged or broke off, before the source
// counts as damaged. A request that fails outright has been retried by the transport.
var refetch = retry.Policy{Attempts: 4, Delay: 20 * time.Millisecond, If: func(err error) bool {
	if broken, ok := errors.AsType[*net.OpError](err); ok && broken.Op == "read" {
		return true
	}
	return errors.Is(err, bundle.ErrIntegrity) || errors.Is(err, io.ErrUnexpectedEOF)
}}

// prefetched gives a client the head that has been fetched already, and asks the
// store only if the client wants a newer one.
type prefetched struct {
	store.Store
	first func(context.Context, string) ([]byte, error)
}

func (s *prefetched) Head(ctx context.Context, name string) ([]byte, error) {
	if first := s.first; first != nil {
		s.first = nil
		return first(ctx, name)
	}
	return s.Store.Head(ctx, name)
}

func newClient(source client.Source, opts Options) *client.Client {
	return client.FromSource(source, opts.Client)
}

// reader is the source as a client sees it while a run plans and renders. The
// client has bounded the sizes.
type reader struct {
	store.Store
	run *run
}

func (s reader) Blob(ctx context.Context, repo string, d ocispec.Descriptor) (io.ReadCloser, error) {
	// What the destination has need not cross the slow link again.
	if s.run.to.has(repo, d) {
		if data, err := store.Read(ctx, s.run.to, repo, d, d.Size); err == nil {
			return io.NopCloser(bytes.NewReader(data)), nil
		}
	}
	data, err := fetch(ctx, s.run.sourceRepo(repo), d)
	return io.NopCloser(bytes.NewReader(data)), err
}

// opener opens the content of one repository, unverified.
type opener func(context.Context, ocispec.Descriptor) (io.ReadCloser, error)

// sourceRepo reads a repository of the source. What a delta leaves out is read
// from the destination.
func (r *run) sourceRepo(repo string) opener {
	return func(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
		if _, omitted := slices.BinarySearch(r.source.receipt.Omitted, d.Digest); omitted {
			return r.to.Blob(ctx, r.to.repositoryWith(d, repo), d)
		}
		return r.from.Blob(ctx, repo, d)
	}
}

// fetch returns verified content. The caller bounds its size.
func fetch(ctx context.Context, open opener, d ocispec.Descriptor) (data []byte, err error) {
	err = refetch.Do(ctx, func() error {
		r, err := open(ctx, d)
		if err == nil {
			data, err = layout.ReadAll(bundle.Verified(r, d), d.Size)
		}
		return err
	})
	return data, err
}
