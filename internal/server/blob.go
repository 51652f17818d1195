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
		return "", httpError(http.StatusBadRequest, "%.100q is not a digest", s).withCode("DIGEST_INVALID")
	}
	return d, nil
}

// tooLargeError tells a caller that a blob must be streamed.
type tooLargeError struct{ ocispec.Descriptor }

func (e tooLargeError) Error() string { return fmt.Sprintf("%s is too large to cache", e.Digest) }

// cachedBlob is verified content, with the way to read it again once it is evicted.
type cachedBlob struct {
	digest digest.Digest
	data   []byte
	load   loader
}

// smallBlob returns content of which only the digest is known.
func (s *source) smallBlob(ctx context.Context, repo string, d digest.Digest) (cachedBlob, error) {
	if data, ok := s.cache.get(d).([]byte); ok {
		return cachedBlob{d, data, s.blobLoader(repo, ocispec.Descriptor{Digest: d, Size: int64(len(data))})}, nil
	}
	b := cachedBlob{digest: d}
	found, err := s.describe(ctx, "size "+repo+"@"+string(d), func(ctx context.Context) (ocispec.Descriptor, error) {
		found, err := s.store.Stat(ctx, repo, d)
		found.Digest = d
		return found, err
	})
	if err != nil {
		return b, err
	}
	if found.Size > maxCachedBlob {
		return b, tooLargeError{found}
	}
	b.load = s.blobLoader(repo, found)
	b.data, err = load(ctx, s.cache, d, b.load)
	return b, err
}

// registryResponse is never compressed, since clients check it against its digest.
func (s *Server) registryResponse(b cachedBlob, h store.Headers) *response {
	resp := s.newResponse(h, b.digest.Encoded(), b.digest, b.load)
	resp.digest = []string{string(b.digest)}
	return resp
}

// serveBlob takes "" for a repository that the client did not name.
func (s *Server) serveBlob(w http.ResponseWriter, r *request, repo string, d digest.Digest, asRegistry bool) error {
	var b cachedBlob
	err := s.checkBlob(r.Context(), r.snap, repo, d)
	if repo == "" {
		repo = r.snap.repositoryOf(d)
	}
	if err == nil {
		b, err = s.source.smallBlob(r.Context(), repo, d)
	}
	switch large, tooLarge := errors.AsType[tooLargeError](err); {
	case tooLarge:
		err = s.streamBlob(w, r, repo, large.Descriptor)
	case err != nil:
	case asRegistry:
		err = s.send(w, r, s.registryResponse(b, store.BlobHeaders))
	default:
		resp := s.newResponse(store.BlobHeaders, d.Encoded(), d, b.load)
		if compressible(b.data) {
			resp = s.withGzip(resp)
		}
		err = s.send(w, r, resp)
	}
	if errors.Is(err, store.ErrNotFound) {
		return httpError(http.StatusNotFound, "there is no blob %s in this catalog", d).withCode("BLOB_UNKNOWN")
	}
	return err
}

// streamBlob passes a blob through. If it does not match its digest, the answer
// ends short of its length, so that no client or cache takes it for whole.
func (s *Server) streamBlob(w http.ResponseWriter, r *request, repo string, d ocispec.Descriptor) error {
	body := &blobStream{want: d}
	if r.Method != http.MethodHead {
		// The request's deadline is for finding the blob, and not for a long download.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		detach := context.AfterFunc(r.Context(), cancel)
		s.source.reads.Inc()
		opened, err := s.source.store.Blob(ctx, repo, d)
		detach()
		if err != nil {
			return err
		}
		defer opened.Close()
		body.opened = opened
	}
	h := w.Header()
	h.Set("Content-Type", store.BlobHeaders.ContentType)
	h.Set("Cache-Control", s.cacheControl(store.BlobHeaders.CacheControl))
	h.Set("ETag", `"`+d.Digest.Encoded()+`"`)
	h.Set("Docker-Content-Digest", string(d.Digest))
	http.ServeContent(w, oneRange(r.Request), "", time.Time{}, body)
	if body.err != nil {
		s.logError("broke off "+r.URL.Path, body.err)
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
