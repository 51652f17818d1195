package server

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

// origin is a catalog in a directory, behind a static host that can misbehave.
type origin struct {
	t     testing.TB
	dir   string
	store *store.Tree
	url   string
	keys  []*trust.PrivateKey

	down   atomic.Bool
	before atomic.Pointer[func(*http.Request)]
	mu     sync.Mutex
	gets   map[string]int
}

func newOrigin(t testing.TB) *origin {
	o := &origin{t: t, dir: t.TempDir(), gets: map[string]int{}}
	o.store = store.NewTree(dir.New(o.dir))
	files := http.FileServer(http.Dir(o.dir))
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before := o.before.Load(); before != nil {
			(*before)(r)
		}
		if o.down.Load() {
			w.WriteHeader(http.StatusNotImplemented) // a 5xx that is not worth a retry's wait
			return
		}
		if r.Method == http.MethodGet {
			o.mu.Lock()
			o.gets[r.URL.Path[1:]]++
			o.mu.Unlock()
		}
		files.ServeHTTP(w, r)
	}))
	t.Cleanup(host.Close)
	o.url = host.URL
	return o
}

func (o *origin) reads(d digest.Digest) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.gets[layout.BlobPath(d)]
}

func (o *origin) file(path string) string { return filepath.Join(o.dir, filepath.FromSlash(path)) }

func (o *origin) writer() *publish.Writer {
	o.t.Helper()
	return must(publish.Open(o.t.Context(), o.store, publish.Options{Keys: o.keys}))(o.t)
}

// push puts bundles in a channel, or in none if its name is empty.
func (o *origin) push(name string, bundles ...*bundle.Bundle) {
	o.t.Helper()
	items := make([]publish.Item, len(bundles))
	for i, b := range bundles {
		items[i] = publish.Item{Bundle: b, Channels: strings.Fields(name)}
	}
	must(o.writer().Push(o.t.Context(), items, publish.PushOptions{}))(o.t)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// addon makes a bundle of about 2 KB from "name@version", a Kubernetes range and
// its requirements.
func addon(t testing.TB, ref, kubernetes string, requires ...string) *bundle.Bundle {
	t.Helper()
	return paddedAddon(t, ref, kubernetes, strings.Repeat("x", 2000), requires...)
}

func paddedAddon(t testing.TB, ref, kubernetes, padding string, requires ...string) *bundle.Bundle {
	t.Helper()
	meta := bundle.Metadata{Kubernetes: kubernetes}
	meta.Name, meta.Version, _ = strings.Cut(ref, "@")
	for _, r := range requires {
		name, version, _ := strings.Cut(r, "@")
		meta.Requires = append(meta.Requires, bundle.Requirement{Name: name, Version: version})
	}
	objects := must(manifest.Parse("test.yaml", fmt.Appendf(nil, `apiVersion: v1
kind: Pod
metadata: {name: %s, annotations: {release: %q, padding: %q}}
spec: {containers: [{name: main, image: "upstream.example/app:1"}]}
`, meta.Name, ref, padding)))(t)
	return must(bundle.New(meta, objects, bundle.Options{}))(t)
}

// testServer refreshes only when its test says so.
type testServer struct {
	*Server
	t    testing.TB
	logs *lockedBuffer
}

func newTestServer(t testing.TB, catalog string, edits ...func(*Config)) *testServer {
	t.Helper()
	cfg := testConfig(t, catalog, edits...)
	logs := &lockedBuffer{}
	s := &testServer{must(assemble(t.Context(), cfg, slog.New(slog.NewTextHandler(logs, nil))))(t), t, logs}
	s.refresh(t.Context())
	return s
}

func testConfig(t testing.TB, catalog string, edits ...func(*Config)) *Config {
	cfg := DefaultConfig()
	cfg.Catalog, cfg.Trust.StateDir = catalog, t.TempDir()
	for _, edit := range edits {
		edit(cfg)
	}
	return cfg
}

func (s *testServer) warmUp() {
	s.t.Helper()
	if err := s.prefetchAll(s.t.Context(), s.snapshot.Load()); err != nil {
		s.t.Fatal(err)
	}
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

type reply struct {
	*httptest.ResponseRecorder
	t       testing.TB
	request string
}

// do sends "GET /path", or just "/path", with headers written as "Name: value".
func (s *testServer) do(request string, headers ...string) reply {
	method, target, found := strings.Cut(request, " ")
	if !found {
		method, target = http.MethodGet, request
	}
	r := httptest.NewRequest(method, target, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return reply{w, s.t, request}
}

func (r reply) want(status int, phrases ...string) reply {
	r.t.Helper()
	if r.Code != status {
		r.t.Errorf("%s: got %d, want %d: %.500s", r.request, r.Code, status, r.Body)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Body.String(), phrase) {
			r.t.Errorf("%s: no %q in %.500s", r.request, phrase, r.Body)
		}
	}
	return r
}

func (r reply) is(body []byte) reply {
	r.t.Helper()
	if r.want(http.StatusOK); !bytes.Equal(r.Body.Bytes(), body) {
		r.t.Errorf("%s: got %.300s\nwant %.300s", r.request, r.Body, body)
	}
	return r
}

func (r reply) has(headers ...string) reply {
	r.t.Helper()
	for _, header := range headers {
		if name, want, _ := strings.Cut(header, ": "); r.Header().Get(name) != want {
			r.t.Errorf("%s: %s is %q, want %q", r.request, name, r.Header().Get(name), want)
		}
	}
	return r
}

// metric returns the value of one series, or -1 if there is none.
func (s *testServer) metric(series string) float64 {
	for line := range strings.Lines(s.do("/metrics").Body.String()) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), metricPrefix+series+" "); found {
			return must(strconv.ParseFloat(value, 64))(s.t)
		}
	}
	return -1
}

func readAll(t testing.TB, r io.Reader) []byte {
	t.Helper()
	return must(io.ReadAll(r))(t)
}
