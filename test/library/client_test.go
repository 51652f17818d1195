package library

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
)

// host is a signed catalog on a static host that records what it answers.
type host struct {
	t         *testing.T
	root, url string
	key       *trust.PrivateKey

	mu       sync.Mutex
	statuses []int
	failing  int
	// etag makes a file's ETag.
	etag func([]byte) string
}

func newHost(t *testing.T) *host {
	key, err := trust.GenerateKey(trust.Ed25519)
	check(t, err)
	h := &host{t: t, root: t.TempDir(), key: key, etag: func(data []byte) string { return digest.FromBytes(data).Encoded() }}
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	h.url = server.URL + "/prefix"
	return h
}

func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	data, err := os.ReadFile(h.path(strings.TrimPrefix(r.URL.Path, "/prefix/")))
	status, etag := http.StatusOK, `"`+h.etag(data)+`"`
	switch h.failing--; {
	case h.failing >= 0:
		status = http.StatusServiceUnavailable
	case err != nil:
		status = http.StatusNotFound
	case r.Header.Get("If-None-Match") == etag:
		status = http.StatusNotModified
	}
	h.statuses = append(h.statuses, status)
	w.Header().Set("ETag", etag)
	w.WriteHeader(status)
	_, _ = w.Write(data)
}

func (h *host) path(name string) string { return filepath.Join(h.root, name) }

// answered returns the statuses given since it was last called.
func (h *host) answered() (statuses []int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	statuses, h.statuses = h.statuses, nil
	return statuses
}

func (h *host) push(name, version string, channels ...string) *bundle.Bundle {
	w, err := publish.Open(h.t.Context(), store.NewTree(dir.New(h.root)), publish.Options{Keys: []*trust.PrivateKey{h.key}})
	check(h.t, err)
	b := storetest.Bundle(h.t, name, version, version)
	_, err = w.Push(h.t.Context(), []publish.Item{{Bundle: b, Channels: channels}}, publish.PushOptions{})
	check(h.t, err)
	return b
}

func (h *host) client(verify bool) *client.Client {
	var opts client.Options
	if verify {
		opts.Verifier = &trust.Verifier{Keys: []trust.PublicKey{h.key.Public()}}
	}
	c, err := client.New(h.url, opts)
	check(h.t, err)
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var app = channel.Query{Addons: []bundle.Requirement{{Name: "app"}}, Kubernetes: kube.Minor(31)}

func resolves(t *testing.T, c *client.Client, want string) channel.Pick {
	t.Helper()
	r, err := c.Resolve(t.Context(), "stable", app)
	check(t, err)
	if r.Addons[0].Version != want {
		t.Errorf("got %v, want version %s", r.Addons, want)
	}
	return r.Addons[0]
}

func TestAClientReadsOnlyWhatItAsksAboutAndPollsWithOneRequest(t *testing.T) {
	h := newHost(t)
	h.push("app", "1.0.0", "stable")
	h.push("other", "1.0.0", "stable")
	c := h.client(true)
	if resolves(t, c, "1.0.0"); len(h.answered()) != 3 {
		t.Error("want three requests: the head, the index and one list")
	}
	if resolves(t, c, "1.0.0"); h.statuses[0] != http.StatusNotModified || len(h.answered()) != 1 {
		t.Error("want one conditional request")
	}
	h.push("other", "2.0.0", "stable")
	if resolves(t, c, "1.0.0"); len(h.answered()) != 2 {
		t.Error("want two requests: the unchanged list is kept")
	}
	h.push("app", "2.0.0", "stable")
	h.failing = 2
	resolves(t, c, "2.0.0")
}

func TestAnETagMadeOfSizeAndTimeIsNotReliedOn(t *testing.T) {
	h := newHost(t)
	h.etag = func([]byte) string { return "6b2e0a10-33a" }
	h.push("app", "1.0.0", "stable")
	c := h.client(false)
	resolves(t, c, "1.0.0")
	h.push("app", "2.0.0", "stable")
	resolves(t, c, "2.0.0")
}

func TestAPollerKeepsItsHeadWhileAReplicaLags(t *testing.T) {
	for _, verify := range []bool{false, true} {
		h := newHost(t)
		h.push("app", "1.0.0", "stable")
		old := testenv.ReadFile(t, h.path(layout.HeadPath("stable")))
		h.push("app", "2.0.0", "stable")
		c := h.client(verify)
		resolves(t, c, "2.0.0")
		testenv.WriteFile(t, h.path(layout.HeadPath("stable")), old)
		resolves(t, c, "2.0.0")
		if _, err := c.Head(t.Context(), "stable"); errors.Is(err, trust.ErrStale) != verify {
			t.Errorf("verifying %v: Head gave %v", verify, err)
		}
	}
}

func TestNoChangedByteGoesUnnoticed(t *testing.T) {
	h := newHost(t)
	h.push("app", "1.0.0", "stable")
	head := testenv.ReadFile(t, h.path(layout.HeadPath("stable")))
	blobs, _ := filepath.Glob(h.path("blobs/sha256/*"))
	if len(blobs) != 6 {
		t.Fatalf("got %d blobs, want a head, an index, a list and a bundle's three", len(blobs))
	}
	for _, blob := range blobs {
		good := testenv.ReadFile(t, blob)
		if good == head { // read only for the history
			continue
		}
		for _, bad := range []string{"x" + good[1:], good[:len(good)-1], good + "x"} {
			testenv.WriteFile(t, blob, bad)
			c := h.client(false)
			r, err := c.Resolve(t.Context(), "stable", app)
			if err == nil {
				_, err = c.Bundles(t.Context(), r.Addons)
			}
			if !errors.Is(err, bundle.ErrIntegrity) {
				t.Errorf("%s: got %v", filepath.Base(blob), err)
			}
		}
		testenv.WriteFile(t, blob, good)
	}
}

func TestAnExactVersionMustBeInTheSignedIndex(t *testing.T) {
	h := newHost(t)
	first, outside := h.push("app", "1.0.0", "stable"), h.push("app", "2.0.0")
	pick, _, err := h.client(false).Exact(t.Context(), "stable", "app", "2.0.0")
	if err != nil || pick.Digest != outside.Manifest.Digest {
		t.Errorf("with no key: got %v, %v", pick, err)
	}
	if _, _, err := h.client(true).Exact(t.Context(), "stable", "app", "2.0.0"); !errors.Is(err, trust.ErrUntrusted) {
		t.Errorf("with a key: got %v", err)
	}

	// A tag that is pointed elsewhere misleads neither.
	testenv.WriteFile(t, h.path(layout.TagPath("app", "1.0.0")), testenv.ReadFile(t, h.path(layout.TagPath("app", "2.0.0"))))
	pick, _, err = h.client(true).Exact(t.Context(), "stable", "app", "1.0.0")
	check(t, err)
	if b, err := h.client(true).Bundle(t.Context(), pick); err != nil || !bytes.Equal(b.YAML, first.YAML) {
		t.Errorf("got another manifest, or %v", err)
	}
	pick, err = h.client(false).Pushed(t.Context(), "app", "1.0.0")
	check(t, err)
	if _, err := h.client(false).Bundle(t.Context(), pick); !errors.Is(err, bundle.ErrIntegrity) {
		t.Errorf("a bundle under another's tag: got %v", err)
	}
}

func TestABundleThatAMirrorLeftOutIsNotMirrored(t *testing.T) {
	h := newHost(t)
	h.push("app", "1.0.0", "stable")
	check(t, os.Remove(h.path(layout.BlobPath(h.push("app", "2.0.0", "stable").Manifest.Digest))))
	testenv.WriteFile(t, h.path("catalog.json"), strings.Replace(testenv.ReadFile(t, h.path("catalog.json")), `"role":"origin"`, `"role":"mirror"`, 1))
	c := h.client(true)
	if _, err := c.Bundle(t.Context(), resolves(t, c, "2.0.0")); !errors.Is(err, client.ErrNotMirrored) {
		t.Errorf("got %v", err)
	}
}

func TestErrorsHoldNoSecretFromTheAddress(t *testing.T) {
	for _, address := range []string{
		"http://user:hunter2@127.0.0.1:1/x?token=hunter2",
		strings.Replace(newHost(t).url, "://", "://user:hunter2@", 1) + "?token=hunter2",
		"http://user:hunter2@127.0.0.1:port",
	} {
		c, err := client.New(address, client.Options{})
		if err == nil {
			_, err = c.Resolve(t.Context(), "stable", app)
		}
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}
