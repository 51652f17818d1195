package transport

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"bundlectl.dev/internal/base/retry"
)

// resumable reports whether asking again is sure to give the same bytes: the
// answer has a strong ETag, or its address is a digest.
func resumable(req *http.Request, resp *http.Response) bool {
	if req.Method != http.MethodGet || resp.StatusCode != http.StatusOK {
		return false
	}
	path := req.URL.Path
	return strings.HasPrefix(resp.Header.Get("ETag"), `"`) || strings.Contains(path, "/sha256:") ||
		strings.Contains(path, "/sha256/")
}

// resumer carries on a download that broke off, from where it stopped.
type resumer struct {
	retrier *retrier
	req     *http.Request
	etag    string
	// ranged is false where offsets count bytes that net/http has decompressed.
	ranged   bool
	offset   int64
	attempts int

	mu     sync.Mutex // Close may come from another goroutine
	body   io.ReadCloser
	closed bool
}

func newResumer(r *retrier, req *http.Request, resp *http.Response) *resumer {
	return &resumer{retrier: r, req: req, etag: resp.Header.Get("ETag"), ranged: !resp.Uncompressed, body: resp.Body}
}

func (r *resumer) Read(p []byte) (int, error) {
	for {
		n, err := r.body.Read(p)
		r.offset += int64(n)
		if err == nil || err == io.EOF {
			return n, err
		}
		if r.attempts >= r.retrier.errorRetries(err) || r.reopen() != nil {
			return n, fmt.Errorf("download broke off after %d bytes: %w", r.offset, err)
		}
		if n > 0 {
			return n, nil
		}
	}
}

func (r *resumer) reopen() error {
	r.attempts++
	// Whatever goes wrong below, later reads must not take it for a clean end.
	failed := errors.New("the download cannot be resumed")
	if err := r.swap(brokenBody{failed}); err != nil {
		return err
	}
	if err := retry.Sleep(r.req.Context(), r.retrier.backoff.Backoff(r.attempts)); err != nil {
		return err
	}
	req := r.req.Clone(r.req.Context())
	if r.ranged && r.offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
	}
	resp, err := r.retrier.send(req)
	if err != nil {
		return err
	}
	if resp.Header.Get("ETag") != r.etag || !r.seek(resp) {
		_ = resp.Body.Close()
		return failed
	}
	return r.swap(resp.Body)
}

// seek reports whether resp's body now continues at our offset.
func (r *resumer) seek(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusPartialContent:
		return strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", r.offset))
	case http.StatusOK:
		_, err := io.CopyN(io.Discard, resp.Body, r.offset)
		return err == nil
	}
	return false
}

func (r *resumer) swap(body io.ReadCloser) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		_ = body.Close()
		return http.ErrBodyReadAfterClose
	}
	_ = r.body.Close()
	r.body = body
	return nil
}

func (r *resumer) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	return r.body.Close()
}

type brokenBody struct{ err error }

func (b brokenBody) Read([]byte) (int, error) { return 0, b.err }
func (brokenBody) Close() error               { return nil }
