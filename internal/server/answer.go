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

const (
	// answerOverhead is about what an answer and its place in a memo cost.
	answerOverhead = 1024
	// minGzipBytes is the size below which compression saves no packet.
	minGzipBytes = 1024
)

// answer is a response with its headers made, ready to be sent many times.
type answer struct {
	route *routeMetrics
	// tag identifies the content. It has no hyphen, which clients take as the
	// sign of an ETag made from a file's time.
	tag                       string
	contentType, cacheControl []string
	// digest is set on the registry's answers.
	digest       []string
	compressible bool

	plain   variant
	gzipped atomic.Pointer[variant]
}

// variant is an answer's body in one encoding.
type variant struct {
	slot         *slot
	etag, length []string
}

func newVariant(s *slot, data []byte, tag string) variant {
	return variant{slot: s, etag: []string{`"` + tag + `"`}, length: []string{strconv.Itoa(len(data))}}
}

// content is what a route has found for a request.
type content struct {
	store.Headers
	data []byte
	// slot is where the cache keeps data. It is nil if the cache does not, and
	// then the answer is not memoised.
	slot *slot
	tag  string
	// digest, if set, makes this a registry's answer, which is never compressed.
	digest digest.Digest
	// volatile content may change while the snapshot stays.
	volatile bool
}

// owned is content that lives as long as the snapshot does.
func owned(data []byte, h store.Headers) content {
	return content{Headers: h, data: data, slot: newSlot("", data), tag: digest.FromBytes(data).Encoded()}
}

// passing is content that must be looked up again for the next request.
func passing(data []byte, h store.Headers) content {
	return content{Headers: h, data: data, tag: digest.FromBytes(data).Encoded(), volatile: true}
}

var (
	varyEncoding = []string{"Accept-Encoding"}
	gzipEncoding = []string{"gzip"}
	byteRanges   = []string{"bytes"}
)

func (s *Server) newAnswer(route *routeMetrics, c content) *answer {
	a := &answer{
		route: route, tag: c.tag, plain: newVariant(c.slot, c.data, c.tag),
		contentType: []string{c.ContentType}, cacheControl: []string{s.cacheControl(c.CacheControl)},
		compressible: c.digest == "" && len(c.data) >= minGzipBytes && !bytes.HasPrefix(c.data, []byte("\x1f\x8b")),
	}
	if c.digest != "" {
		a.digest = []string{string(c.digest)}
	}
	return a
}

// cacheControl keeps what needed credentials out of shared caches.
func (s *Server) cacheControl(value string) string {
	if s.access.restricted() {
		return "private, " + strings.TrimPrefix(value, "public, ")
	}
	return value
}

// respond sends c, and memoises the answer under the request's URL and aliases.
func (s *Server) respond(x *exchange, r *http.Request, c content, aliases ...string) error {
	a := s.newAnswer(x.route, c)
	v, data := &a.plain, c.data
	if a.wantsGzip(r) {
		zipped, slot, err := s.cache.get(r.Context(), c.tag+"-gzip", func(ctx context.Context) ([]byte, error) {
			return s.warmLane.run(ctx, func(context.Context) ([]byte, error) { return compress(c.data), nil })
		})
		if err != nil {
			return err
		}
		v, data = new(newVariant(slot, zipped, c.tag+"-gzip")), zipped
		a.gzipped.Store(v)
	}
	if !c.volatile && c.slot != nil {
		for _, key := range append(aliases, r.RequestURI) {
			x.snap.memo.put(key, a)
		}
	}
	a.write(x, r, v, data, a.matches(r))
	return nil
}

var gzipWriters = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, 7) // made once and sent often; higher levels gain little
	return w
}}

func compress(data []byte) []byte {
	var buf bytes.Buffer
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	w.Reset(&buf)
	_, _ = w.Write(data) // a buffer takes all
	_ = w.Close()
	return buf.Bytes()
}

// send answers from memory. It returns status 0, having written nothing, where
// the bytes that this request needs are not at hand.
func (a *answer) send(w http.ResponseWriter, r *http.Request) (status, size int) {
	v := &a.plain
	if a.wantsGzip(r) {
		if v = a.gzipped.Load(); v == nil {
			return 0, 0
		}
	}
	data, cached := v.slot.bytes()
	unchanged := a.matches(r)
	if !cached && !unchanged || len(r.Header["Range"]) > 0 {
		return 0, 0
	}
	return a.write(w, r, v, data, unchanged)
}

// write sets headers by their canonical names and shares their values, which
// spares every request that work. Nothing may append to them.
func (a *answer) write(w http.ResponseWriter, r *http.Request, v *variant, data []byte, unchanged bool) (status, size int) {
	h := w.Header()
	h["Etag"], h["Cache-Control"] = v.etag, a.cacheControl
	if a.compressible {
		h["Vary"] = varyEncoding
	}
	if a.digest != nil {
		h["Docker-Content-Digest"], h["Accept-Ranges"] = a.digest, byteRanges
	}
	if unchanged {
		w.WriteHeader(http.StatusNotModified)
		return http.StatusNotModified, 0
	}
	h["Content-Type"] = a.contentType
	if len(r.Header["Range"]) > 0 { // only on an exchange, which counts for itself
		http.ServeContent(w, oneRange(r), "", time.Time{}, bytes.NewReader(data))
		return 0, 0
	}
	h["Content-Length"] = v.length
	if v != &a.plain {
		h["Content-Encoding"] = gzipEncoding
	}
	if r.Method != http.MethodHead {
		size, _ = writeCorked(w, r, data) // a client that hangs up is not our failure
	}
	return http.StatusOK, size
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
func (a *answer) matches(r *http.Request) bool {
	for _, value := range r.Header["If-None-Match"] {
		for etag := range strings.SplitSeq(value, ",") {
			etag = strings.TrimSpace(etag)
			if etag == "*" || strings.TrimSuffix(strings.Trim(strings.TrimPrefix(etag, "W/"), `"`), "-gzip") == a.tag {
				return true
			}
		}
	}
	return false
}

func (a *answer) wantsGzip(r *http.Request) bool {
	if !a.compressible {
		return false
	}
	for _, value := range r.Header["Accept-Encoding"] {
		for offer := range strings.SplitSeq(value, ",") {
			if name, params, _ := strings.Cut(offer, ";"); strings.EqualFold(strings.TrimSpace(name), "gzip") {
				weight, weighted := strings.CutPrefix(strings.TrimSpace(params), "q=")
				return (!weighted || strings.Trim(weight, "0.") != "") && len(r.Header["Range"]) == 0
			}
		}
	}
	return false
}
