package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// discard is a connection that costs nothing, so that only our work is measured.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

func repeatedRequests(t testing.TB) map[string]func() {
	o := newOrigin(t)
	o.push("stable", paddedAddon(t, "app@1.0.0", "", strings.Repeat("x", 16<<10)))
	s := newTestServer(t, o.dir)
	requests := map[string]func(){}
	for name, header := range map[string]http.Header{
		"plain":     {},
		"gzip":      {"Accept-Encoding": {"gzip"}},
		"unchanged": {"If-None-Match": {s.do(appYAML).want(200).Header().Get("ETag")}},
	} {
		w, r := discard{http.Header{}}, httptest.NewRequest(http.MethodGet, appYAML+"?cluster=eu-1", nil)
		r.Header = header
		requests[name] = func() { s.ServeHTTP(w, r) }
	}
	return requests
}

func TestARepeatedRequestAllocatesLittle(t *testing.T) {
	for name, request := range repeatedRequests(t) {
		if n := testing.AllocsPerRun(200, request); n > 1 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkRepeatedRequest(b *testing.B) {
	for name, request := range repeatedRequests(b) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				request()
			}
		})
	}
}
