package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// maxCachedBlob is the largest manifest that registries take. A larger blob is
// most likely an image's layer, which is streamed so as not to flush the cache.
const maxCachedBlob = 4 << 20

func parseDigest(s string) (digest.Digest, error) {
	d, err := digest.Parse(s)
	if err != nil {
		return "", refuse(http.StatusBadRequest, "%.100q is not a digest", s).coded("DIGEST_INVALID")
	}
	return d, nil
}

// tooLargeError tells a caller that a blob must be streamed.
type tooLargeError struct{ ocispec.Descriptor }

func (e tooLargeError) Error() string { return fmt.Sprintf("%s is too large to cache", e.Digest) }

// smallBlob returns verified content of which only the digest is known.
func (s *source) smallBlob(ctx context.Context, repo string, d digest.Digest) (content, error) {
	c := content{Headers: store.BlobHeaders, tag: d.Encoded()}
	if c.data, c.slot = s.cache.peek(blobKey(d)); c.slot != nil {
		return c, nil
	}
	found, err := s.describe(ctx, "size "+repo+"@"+string(d), func(ctx context.Context) (ocispec.Descriptor, error) {
		found, err := s.store.Stat(ctx, repo, d)
		found.Digest = d
		return found, err
	})
	if err != nil {
		return c, err
	}
	if found.Size > maxCachedBlob {
		return c, tooLargeError{found}
	}
	c.data, c.slot, err = s.blob(ctx, repo, found)
	return c, err
}

func (s *Server) serveBlob(x *exchange, r *http.Request, repo string, d digest.Digest, asRegistry bool) error {
	c, err := s.source.smallBlob(r.Context(), repo, d)
	if large, ok := errors.AsType[tooLargeError](err); ok {
		err = s.streamBlob(x, r, repo, large.Descriptor)
	} else if err == nil {
		if asRegistry {
			c.digest = d
		}
		err = s.respond(x, r, c)
	}
	if errors.Is(err, store.ErrNotFound) {
		return refuse(http.StatusNotFound, "there is no blob %s in this catalog", d).coded("BLOB_UNKNOWN")
	}
	return err
}

// streamBlob passes a blob through. If it does not match its digest, the answer
// ends short of its length, so that no client or cache takes it for whole.
func (s *Server) streamBlob(x *exchange, r *http.Request, repo string, d ocispec.Descriptor) error {
	body := &blobStream{want: d}
	if r.Method != http.MethodHead {
		// The request's deadline is for finding the blob, and not for a long download.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		detach := context.AfterFunc(r.Context(), cancel)
		s.source.reads.Inc()
		opened, err := s.source.store.Blob(ctx, repo, d)
		if detach(); err != nil {
			return err
		}
		defer opened.Close()
		body.opened = opened
	}
	h := x.Header()
	h.Set("Content-Type", store.BlobHeaders.ContentType)
	h.Set("Cache-Control", s.cacheControl(store.BlobHeaders.CacheControl))
	h.Set("ETag", `"`+d.Digest.Encoded()+`"`)
	h.Set("Docker-Content-Digest", string(d.Digest))
	http.ServeContent(x, oneRange(r), "", time.Time{}, body)
	if body.err != nil {
		s.logFault("broke off "+r.URL.Path, body.err)
	}
	return nil
}

// blobStream lets http.ServeContent seek until its first read.
type blobStream struct {
	want   ocispec.Descriptor
	opened io.ReadCloser
	offset int64
	reader io.Reader
	err    error
}

func (b *blobStream) Seek(offset int64, whence int) (int64, error) {
	if b.reader != nil {
		return 0, errors.ErrUnsupported
	}
	if whence == io.SeekEnd {
		offset += b.want.Size
	}
	b.offset = offset
	return offset, nil
}

func (b *blobStream) Read(p []byte) (n int, err error) {
	if b.reader == nil {
		err = b.start()
	}
	if err == nil {
		n, err = b.reader.Read(p)
	}
	if err != io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		b.err = err
	}
	return n, err
}

func (b *blobStream) start() (err error) {
	// A part of a file cannot be checked without reading it all, and the client
	// that resumes a download checks the whole.
	if file, ok := b.opened.(io.Seeker); ok && b.offset > 0 {
		b.reader = b.opened
		_, err = file.Seek(b.offset, io.SeekStart)
		return err
	}
	b.reader = bundle.Verified(b.opened, b.want)
	_, err = io.CopyN(io.Discard, b.reader, b.offset)
	return err
}
