package server

import (
	"bytes"
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/catalog/store"
)

// responseOverhead is the most that a cached response costs, with the URL that its key is cut from.
const responseOverhead = 1024 + maxURLBytes

// response is a set of headers that can be sent many times. Its body is in the cache.
type response struct {
	// tag identifies the content. It has no hyphen, which clients take as the
	// sign of an ETag made from a file's time.
	tag                       string
	contentType, cacheControl []string
	// digest is set on the registry's responses.
	digest []string

	plain *body
	// gzipped is nil for content that is never compressed.
	gzipped *body
}

// body is a response's content in one encoding.
type body struct {
	etag []string
	key  any
	load loader
	// length is the Content-Length, once the body has been sent.
	length atomic.Pointer[[]string]
}

// newResponse returns an uncompressed response whose body is cached under key.
func (s *Server) newResponse(h store.Headers, tag string, key any, load loader) *response {
	return &response{
		tag: tag, contentType: []string{h.ContentType}, cacheControl: []string{s.cacheControl(h.CacheControl)},
		plain: &body{etag: []string{`"` + tag + `"`}, key: key, load: load},
	}
}

// withGzip lets resp be compressed for the clients that accept it.
func (s *Server) withGzip(resp *response) *response {
	tag := resp.tag + "-gzip"
	resp.gzipped = &body{etag: []string{`"` + tag + `"`}, key: tag, load: func(ctx context.Context) ([]byte, error) {
		data, err := load(ctx, s.cache, resp.plain.key, resp.plain.load)
		if err != nil {
			return nil, err
		}
		return compress(data), nil
	}}
	return resp
}

// bytesResponse is for a document that is already in memory.
func (s *Server) bytesResponse(data []byte, h store.Headers) *response {
	tag := digest.FromBytes(data).Encoded()
	resp := s.newResponse(h, tag, tag, func(context.Context) ([]byte, error) { return data, nil })
	if !compressible(data) {
		return resp
	}
	return s.withGzip(resp)
}

// compressible is false for gzip, and below the size at which a packet is saved.
func compressible(data []byte) bool {
	return len(data) >= 1024 && !bytes.HasPrefix(data, []byte("\x1f\x8b"))
}

// cacheControl keeps what needed credentials out of shared caches.
func (s *Server) cacheControl(value string) string {
	if s.access.restricted() {
		return "private, " + strings.TrimPrefix(value, "public, ")
	}
	return value
}

var (
	varyEncoding = []string{"Accept-Encoding"}
	gzipEncoding = []string{"gzip"}
	byteRanges   = []string{"bytes"}
)

// send writes resp. Requests share its header values, so nothing may append to them.
func (s *Server) send(w http.ResponseWriter, r *request, resp *response) (err error) {
	b, ranged := resp.plain, len(r.Header["Range"]) > 0
	if resp.gzipped != nil && !ranged && acceptsGzip(r.Header) {
		b = resp.gzipped
	}
	unchanged := resp.matches(r.Header)
	var data []byte
	if !unchanged {
		if data, err = s.bodyBytes(r, b); err != nil {
			return err
		}
	}
	size := len(data)
	if s.held.acquire(data) {
		defer s.held.release(data)
	} else if s.cache.fits(size) {
		data = nil
	} else {
		return httpError(http.StatusServiceUnavailable, "the server is busy sending other large responses")
	}
	h := w.Header()
	h["Etag"], h["Cache-Control"] = b.etag, resp.cacheControl
	if resp.gzipped != nil {
		h["Vary"] = varyEncoding
	}
	if resp.digest != nil {
		h["Docker-Content-Digest"], h["Accept-Ranges"] = resp.digest, byteRanges
	}
	if unchanged {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	h["Content-Type"] = resp.contentType
	if b == resp.gzipped {
		h["Content-Encoding"] = gzipEncoding
	}
	if !ranged {
		h["Content-Length"] = b.contentLength(size)
	}
	switch {
	case len(data) < size:
		s.sendFromCache(w, r, b, size)
	case ranged:
		http.ServeContent(w, oneRange(r.Request), "", time.Time{}, bytes.NewReader(data))
	case r.Method != http.MethodHead:
		_, _ = w.Write(data) // a client that hangs up is not our failure
	}
	return nil
}

func (b *body) contentLength(size int) []string {
	if b.length.Load() == nil {
		b.length.Store(&[]string{strconv.Itoa(size)})
	}
	return *b.length.Load()
}

func (s *Server) bodyBytes(r *request, b *body) ([]byte, error) {
	if data, ok := s.cache.get(b.key).([]byte); ok {
		return data, nil
	}
	return load(r.Context(), s.cache, b.key, b.load)
}

var gzipWriters = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, 7) // made once and sent often; higher levels gain little
	return w
}}

// compressing bounds the writers in use, which take a megabyte each.
var compressing = make(semaphore, 2)

func compress(data []byte) []byte {
	compressing <- struct{}{}
	defer func() { <-compressing }()
	var buf bytes.Buffer
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	w.Reset(&buf)
	_, _ = w.Write(data) // a buffer takes all
	_ = w.Close()
	return buf.Bytes()
}

// oneRange drops a request for several ranges, which could ask for the same
// bytes again and again.
func oneRange(r *http.Request) *http.Request {
	if strings.Contains(r.Header.Get("Range"), ",") {
		r = r.Clone(r.Context())
		r.Header.Del("Range")
	}
	return r
}

// matches takes the ETag of either encoding, weak or strong, as proxies that
// compress or decompress pass one off for the other.
func (resp *response) matches(h http.Header) bool {
	for _, value := range h["If-None-Match"] {
		for etag := range strings.SplitSeq(value, ",") {
			etag = strings.TrimSpace(etag)
			tag := strings.TrimSuffix(strings.Trim(strings.TrimPrefix(etag, "W/"), `"`), "-gzip")
			if etag == "*" || tag == resp.tag {
				return true
			}
		}
	}
	return false
}

func acceptsGzip(h http.Header) bool {
	for _, value := range h["Accept-Encoding"] {
		for offer := range strings.SplitSeq(value, ",") {
			if name, params, _ := strings.Cut(offer, ";"); strings.EqualFold(strings.TrimSpace(name), "gzip") {
				weight, weighted := strings.CutPrefix(strings.TrimSpace(params), "q=")
				return !weighted || strings.Trim(weight, "0.") != ""
			}
		}
	}
	return false
}
