package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

const (
	// largeBytes is the size from which a blob is bound by the link and not by
	// round trips. Such a blob takes an eighth of the requests that may be under way.
	largeBytes = 4 << 20
	// statBytes is the size from which it pays to ask a registry before uploading.
	statBytes = 256 << 10
)

// repoBlob is a blob in a repository.
type repoBlob struct {
	repo string
	blob ocispec.Descriptor
}

// measure finds out what the destination lacks, and how large that is.
func (r *run) measure(ctx context.Context, p *plan) error {
	jobs := slices.DeleteFunc(p.jobs(), func(j *job) bool { return j.held || j.failure != nil })
	var all []repoBlob
	seen := map[[2]string]bool{}
	for _, j := range jobs {
		for n := range walk(j.roots) {
			if key := [2]string{r.to.scope(j.Repository), string(n.Digest)}; !seen[key] && !p.omitted[n.Digest] {
				seen[key], all = true, append(all, repoBlob{j.Repository, n.Descriptor})
			}
		}
	}
	var mu sync.Mutex
	err := parallel.Each(ctx, all, concurrency, func(ctx context.Context, at repoBlob) error {
		damaged, err := r.mode.findBlob(ctx, at)
		if damaged {
			mu.Lock()
			defer mu.Unlock()
			p.damaged[at.blob.Digest] = true
		}
		return err
	})
	if err != nil {
		return err
	}
	counted := map[digest.Digest]bool{}
	for _, j := range jobs {
		for n := range walk(j.roots) {
			if p.omitted[n.Digest] || r.to.has(j.Repository, n.Descriptor) {
				continue
			}
			j.lacks = true
			if !counted[n.Digest] && r.to.repositoryWith(n.Descriptor, "") == "" {
				counted[n.Digest] = true
				j.bytes, j.blobs = j.bytes+n.Size, j.blobs+1
			}
		}
		r.opts.Progress.TotalBytes.Add(j.bytes)
	}
	return parallel.Each(ctx, jobs, concurrency, r.findUntagged)
}

// findBlobCheaply goes by a tree's listing or a registry's receipt, and asks a registry only where that pays.
func (r *run) findBlobCheaply(ctx context.Context, at repoBlob) (damaged bool, err error) {
	has := r.to.has(at.repo, at.blob)
	switch {
	case r.to.tree != nil:
		r.to.setHas(at.repo, at.blob.Digest, has && r.to.files[layout.BlobPath(at.blob.Digest)] == at.blob.Size)
	case has:
	case at.blob.Size >= statBytes, r.before.catalog != nil && !r.before.receipt.Finished:
		err = r.to.stat(ctx, at.repo, at.blob)
	}
	return false, err
}

// findUntagged asks only about tags whose manifest is there.
func (r *run) findUntagged(ctx context.Context, j *job) error {
	j.untagged = make([]bool, len(j.Tags))
	for i, tag := range j.Tags {
		j.untagged[i] = true
		if r.to.has(j.Repository, tag.Descriptor()) {
			d, err := r.to.Tag(ctx, j.Repository, tag.Name)
			if err := ignore(ignore(err, store.ErrNotFound), bundle.ErrIntegrity); err != nil {
				return err
			}
			j.untagged[i] = err != nil || d.Digest != tag.Digest || d.Size != tag.Size || d.MediaType != tag.MediaType
		}
		j.lacks = j.lacks || j.untagged[i]
	}
	return nil
}

// reserve tells an archive of all its blobs, so that each goes straight to its place in the order.
func (r *run) reserve(ctx context.Context, p *plan) error {
	archive, ok := store.FilesOf(r.to.Store).(store.Archive)
	if !ok {
		return nil
	}
	sizes := map[string]int64{}
	for path, size := range r.to.files {
		if _, isBlob := layout.ParseBlobPath(path); isBlob {
			sizes[path] = size
		}
	}
	for _, j := range p.jobs() {
		for n := range walk(j.roots) {
			sizes[layout.BlobPath(n.Digest)] = n.Size
		}
	}
	for _, c := range p.channels {
		sizes[layout.BlobPath(digest.FromBytes(c.Head.Raw))] = int64(len(c.Head.Raw))
	}
	if err := archive.Reserve(ctx, sizes); err != nil {
		return fmt.Errorf("copy to %s: %w", r.to, err)
	}
	return nil
}

// copier is the one routine that moves content, whatever it is and wherever it goes.
type copier struct {
	*run
	*plan
	slots *semaphore.Weighted
}

// sourceError is a failure of the side that is read. It costs one item, where a
// failure to write ends the run.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (r *run) copy(ctx context.Context, p *plan) error {
	c := copier{r, p, semaphore.NewWeighted(2 * concurrency)}
	jobs := slices.DeleteFunc(p.jobs(), func(j *job) bool { return !j.lacks })
	slices.Reverse(jobs) // the documents and images take longest, so they start first
	return parallel.Each(ctx, jobs, concurrency, func(ctx context.Context, j *job) error {
		err := c.copyJob(ctx, j)
		cause, atSource := errors.AsType[sourceError](err)
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case !atSource:
			return fmt.Errorf("write %s to %s: %w", j.Name, r.to, err)
		case j.IsImage() || j.optional:
			j.failure = cause.error
			return nil
		}
		return r.describeSourceError(j, cause.error)
	})
}

func (c copier) copyJob(ctx context.Context, j *job) error {
	if len(j.Tags) == 0 {
		return c.copyNodes(ctx, j, j.roots)
	}
	// The item's own tag goes last, so that whoever finds it finds its signatures.
	for i, root := range slices.Backward(j.roots) {
		if err := c.copyNodes(ctx, j, root.children); err != nil {
			return err
		}
		if !j.untagged[i] {
			continue
		}
		had := c.to.has(j.Repository, root.Descriptor)
		err := c.limited(ctx, 0, func() error { return c.to.SetTag(ctx, j.Repository, j.Tags[i].Name, root.Blob) })
		if err != nil {
			return err
		}
		c.to.setHas(j.Repository, root.Digest, true)
		if !had {
			c.opts.Progress.Bytes.Add(root.Size)
		}
	}
	return nil
}

func (c copier) copyNodes(ctx context.Context, j *job, nodes []*node) error {
	return parallel.Each(ctx, nodes, concurrency, func(ctx context.Context, n *node) error {
		if err := c.copyNodes(ctx, j, n.children); err != nil || c.omitted[n.Digest] {
			return err
		}
		defer c.to.lockBlob(n.Digest)()
		if c.to.has(j.Repository, n.Descriptor) {
			return nil
		}
		err := c.limited(ctx, n.Size, func() error {
			return refetch.Do(ctx, func() error { return c.transfer(ctx, j, n) })
		})
		if err == nil && c.damaged[n.Digest] {
			err = c.checkRepaired(ctx, j.Repository, n.Descriptor)
		}
		c.to.setHas(j.Repository, n.Digest, err == nil)
		return err
	})
}

func (c copier) limited(ctx context.Context, size int64, do func() error) error {
	weight := int64(1)
	if size >= largeBytes {
		weight = 2 * concurrency / 8
	}
	if err := c.slots.Acquire(ctx, weight); err != nil {
		return err
	}
	defer c.slots.Release(weight)
	return do()
}

// transfer streams one blob. The store checks it against its digest.
func (c copier) transfer(ctx context.Context, j *job, n *node) error {
	m := &meter{total: &c.opts.Progress.Bytes}
	err := c.to.put(ctx, j.Repository, n.Descriptor, func() (io.ReadCloser, error) {
		m.reset()
		if n.Data != nil {
			return m.wrap(store.Bytes(n.Data)())
		}
		return m.wrap(j.open(ctx, n.Descriptor))
	})
	if err == nil {
		return nil
	}
	defer m.reset()
	if cause := m.failure.Load(); cause != nil {
		return sourceError{*cause}
	} else if errors.Is(err, bundle.ErrIntegrity) {
		return sourceError{err}
	}
	return err
}

// checkRepaired finds a registry that took the upload and kept its damaged copy.
func (c copier) checkRepaired(ctx context.Context, repo string, blob ocispec.Descriptor) error {
	still, err := c.to.verifyBlob(ctx, repo, blob)
	if still {
		return fmt.Errorf("%w: the store keeps its damaged copy of %s; "+
			"have its operator delete that blob, and repair again", bundle.ErrIntegrity, blob.Digest)
	}
	return err
}

// meter counts the bytes of one transfer, and notes a failure to read them,
// which a store may report as its own.
type meter struct {
	total   *atomic.Int64
	read    atomic.Int64
	failure atomic.Pointer[error]
}

func (m *meter) reset() {
	m.total.Add(-m.read.Swap(0))
	m.failure.Store(nil)
}

func (m *meter) wrap(r io.ReadCloser, err error) (io.ReadCloser, error) {
	if err != nil {
		m.failure.Store(&err)
		return nil, err
	}
	return &metered{ReadCloser: r, meter: m}, nil
}

type metered struct {
	io.ReadCloser
	*meter
	closed atomic.Bool
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.read.Add(int64(n))
	m.total.Add(int64(n))
	if err != nil && !errors.Is(err, io.EOF) && !m.closed.Load() {
		m.failure.Store(new(err))
	}
	return n, err
}

func (m *metered) Close() error {
	m.closed.Store(true)
	return m.ReadCloser.Close()
}
