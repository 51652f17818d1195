package server

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
)

// evicting is a client so slow that the cache forgets everything between its reads.
type evicting struct {
	*httptest.ResponseRecorder
	cache *cache
}

func (e evicting) Write(p []byte) (int, error) {
	e.cache.evictIf(func(any) bool { return true })
	return e.ResponseRecorder.Write(p)
}

func TestABodyThatCannotBeHeldArrivesWhole(t *testing.T) {
	o := newOrigin(t)
	app := paddedAddon(t, "app@1.0.0", "", hex.EncodeToString(noise(1, 100<<10)))
	o.push("stable", app)
	s := newTestServer(t, o.dir)
	s.held.acquire(make([]byte, maxHeldBytes))
	get := func(path, header, value string) []byte {
		w, r := evicting{httptest.NewRecorder(), s.cache}, httptest.NewRequest(http.MethodGet, path, nil)
		r.Header.Set(header, value)
		s.ServeHTTP(w, r)
		if w.Header().Get("Content-Length") != strconv.Itoa(w.Body.Len()) {
			t.Errorf("%s: got %d with %v and %d bytes", path, w.Code, w.Header(), w.Body.Len())
		}
		return w.Body.Bytes()
	}
	zipped := must(gzip.NewReader(bytes.NewReader(get(appYAML, "Accept-Encoding", "gzip"))))(t)
	for name, pair := range map[string][2][]byte{
		"plain": {get(appYAML, "Accept", "*/*"), app.YAML},
		"gzip":  {readAll(t, zipped), app.YAML},
		"range": {get(appYAML, "Range", "bytes=50000-"), app.YAML[50000:]},
		"blob":  {get(fmt.Sprint("/v2/app/blobs/", app.Layer.Digest), "Accept", "*/*"), app.Layer.Data},
	} {
		if !bytes.Equal(pair[0], pair[1]) {
			t.Errorf("%s: got %d other bytes for %d", name, len(pair[0]), len(pair[1]))
		}
	}
	if s.held.size != maxHeldBytes {
		t.Errorf("%d bytes are held", s.held.size)
	}
}
