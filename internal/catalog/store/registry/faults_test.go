package registry_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	inmemory "github.com/google/go-containerregistry/pkg/registry"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/client"
)

// quirk stands between a client and a well-behaved registry.
type quirk func(w http.ResponseWriter, r *http.Request, real http.Handler)

func quirky(t *testing.T, q quirk) *httptest.Server {
	t.Helper()
	testenv.Isolate(t)
	real := inmemory.New(inmemory.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { q(w, r, real) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func serve(t *testing.T, q quirk) (address string) {
	t.Helper()
	server := quirky(t, q)
	server.Start()
	return "oci://" + server.Listener.Addr().String() + "/addons"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got %v, want an error with %q", err, phrase)
		}
	}
}

func pull(t *testing.T, s store.Store, version string) (*bundle.Bundle, error) {
	c := client.FromSource(s, client.Options{})
	pick, _, err := c.Exact(t.Context(), "stable", "app", version)
	if err != nil {
		return nil, err
	}
	return c.Bundle(t.Context(), pick)
}

func roundTrip(t *testing.T, open func() store.Store) {
	t.Helper()
	must(t, storetest.Push(t.Context(), open(), storetest.Bundle(t, "app", "1.0.0", "")))
	_, err := pull(t, open(), "1.0.0")
	must(t, err)
}

func at(t *testing.T, address string) func() store.Store {
	return func() store.Store { return open(t, address) }
}

func TestATagIsResolvedOnce(t *testing.T) {
	var armed atomic.Bool
	var asked atomic.Int32
	address := serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		if armed.Load() && strings.HasSuffix(r.URL.Path, "/app/manifests/1.0.0") && asked.Add(1) > 1 {
			r.URL.Path = strings.TrimSuffix(r.URL.Path, "1.0.0") + "2.0.0" // the tag has moved
		}
		real.ServeHTTP(w, r)
	})
	first := storetest.Bundle(t, "app", "1.0.0", "")
	w, err := publish.Open(t.Context(), open(t, address), publish.Options{})
	must(t, err)
	_, err = w.Push(t.Context(), []publish.Item{{Bundle: first}, {Bundle: storetest.Bundle(t, "app", "2.0.0", "moved")}}, publish.PushOptions{})
	must(t, err)
	armed.Store(true)
	got, err := pull(t, open(t, address), "1.0.0")
	must(t, err)
	if !bytes.Equal(got.YAML, first.YAML) || asked.Load() != 1 {
		t.Errorf("asked for the tag %d times, and got %s", asked.Load(), got.YAML)
	}
}

func TestADigestHeaderThatDoesNotMatchIsAnIntegrityError(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Docker-Content-Digest", string(bundle.NewBlob("", []byte("other")).Digest))
		_, _ = io.WriteString(w, `{"schemaVersion":2}`)
	})
	if _, err := open(t, address).Tag(t.Context(), "app", "1.0.0"); !errors.Is(err, bundle.ErrIntegrity) {
		t.Errorf("got %v", err)
	}
}

func TestAManifestDamagedOnItsWayToATagIsSentAgain(t *testing.T) {
	var damaged atomic.Bool
	roundTrip(t, at(t, serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/manifests/1.0.0") && !damaged.Swap(true) {
			r.Body = io.NopCloser(io.MultiReader(r.Body, strings.NewReader(" ")))
		}
		real.ServeHTTP(w, r)
	})))
}

func TestEveryPageOfTagsIsReadAndForeignTagsAreIgnored(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/tags/list") {
			real.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		real.ServeHTTP(whole, httptest.NewRequest(http.MethodGet, r.URL.Path, nil))
		var list struct{ Tags []string }
		_ = json.Unmarshal(whole.Body.Bytes(), &list)
		tags := append(list.Tags, "latest", "sha256-"+strings.Repeat("a", 64)+".sig", "999999999999.stable", "change.stable.x")
		slices.Reverse(tags)
		from, _ := strconv.Atoi(r.URL.Query().Get("page"))
		if from+2 < len(tags) {
			w.Header().Set("Link", fmt.Sprintf(`<%s?page=%d>; rel="next"`, r.URL.Path, from+2))
		}
		list.Tags = tags[from:min(from+2, len(tags))]
		_ = json.NewEncoder(w).Encode(list)
	})
	for i := range 3 {
		must(t, storetest.Push(t.Context(), open(t, address), storetest.Bundle(t, "app", fmt.Sprintf("1.%d.0", i), "")))
	}
	ch, err := client.FromSource(open(t, address), client.Options{}).Channel(t.Context(), "stable")
	must(t, err)
	if ch.Head.Sequence != 3 || len(ch.Entries("app")) != 3 {
		t.Errorf("read sequence %d with %d entries, want 3 of each", ch.Head.Sequence, len(ch.Entries("app")))
	}
}

func TestPagesThatNeverEndAreRefused(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.Header().Set("Link", fmt.Sprintf(`<%s?again>; rel="next"`, r.URL.Path))
		_, _ = io.WriteString(w, `{"tags":["a"]}`)
	})
	if _, err := open(t, address).Head(t.Context(), "stable"); !errors.Is(err, bundle.ErrIntegrity) {
		t.Errorf("got %v", err)
	}
}

func TestAWriterWaitsUntilItsChangeIsListed(t *testing.T) {
	var hide atomic.Int32
	address := serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/change.") {
			hide.Store(3)
		}
		if strings.HasSuffix(r.URL.Path, "/tags/list") && hide.Add(-1) >= 0 {
			_, _ = io.WriteString(w, `{"tags":[]}`)
			return
		}
		real.ServeHTTP(w, r)
	})
	roundTrip(t, at(t, address))
	must(t, storetest.Push(t.Context(), open(t, address), storetest.Bundle(t, "app", "2.0.0", "")))
	ch, err := client.FromSource(open(t, address), client.Options{}).Channel(t.Context(), "stable")
	must(t, err)
	if len(ch.Entries("app")) != 2 {
		t.Errorf("the channel holds %v, want both versions", ch.Entries("app"))
	}
}

func TestEveryFifthRequestIsThrottledOrFails(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusBadGateway} {
		var requests atomic.Int32
		roundTrip(t, at(t, serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
			if requests.Add(1)%5 == 0 {
				w.Header().Set("Retry-After", "0") // package transport tests the length of the wait
				w.WriteHeader(status)
				return
			}
			real.ServeHTTP(w, r)
		})))
		if requests.Load() < 15 {
			t.Errorf("only %d requests were made", requests.Load())
		}
	}
}

func TestAStalledBlobIsRetriedAndThenNamed(t *testing.T) {
	var tries atomic.Int32
	release := make(chan struct{})
	defer close(release)
	address := serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		switch r.Method {
		case http.MethodPut:
			_, _ = io.CopyN(io.Discard, r.Body, 10)
		case http.MethodGet:
			_, _ = io.WriteString(w, "some")
			w.(http.Flusher).Flush()
		default:
			real.ServeHTTP(w, r)
			return
		}
		tries.Add(1)
		<-release
	})
	httpClient, err := transport.New(transport.Options{IdleTimeout: 300 * time.Millisecond})
	must(t, err)
	s, err := registry.Open(address, registry.Options{Transport: httpClient.Transport})
	must(t, err)
	blob := bundle.NewBlob("text/plain", bytes.Repeat([]byte("some"), 8<<20))

	err = store.PutAll(t.Context(), s, "app", blob)
	wantError(t, err, string(blob.Digest))
	if !errors.Is(err, transport.ErrIdle) || tries.Swap(0) < 2 {
		t.Errorf("the upload was not tried twice before %v", err)
	}
	_, err = store.Read(t.Context(), s, "app", blob.Descriptor, blob.Size)
	wantError(t, err, string(blob.Digest))
	if !errors.Is(err, transport.ErrIdle) || tries.Load() < 2 {
		t.Errorf("the download was not tried twice before %v", err)
	}
}

func TestARegistryThatTakesOnlyImages(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var m ocispec.Manifest
		if r.Method == http.MethodPut && len(body) == 0 {
			t.Errorf("an empty blob was sent to %s", r.URL)
		}
		if strings.Contains(r.URL.Path, "/manifests/") && json.Unmarshal(body, &m) == nil {
			if m.ArtifactType != "" || len(m.Layers) == 0 {
				t.Errorf("sent %s", body)
			}
			if m.Config.MediaType != ocispec.MediaTypeImageConfig {
				w.WriteHeader(http.StatusBadRequest)
				_, _ = io.WriteString(w, `{"errors":[{"code":"MANIFEST_INVALID","message":"unknown config type"}]}`)
				return
			}
		}
		real.ServeHTTP(w, r)
	})
	b := storetest.Bundle(t, "app", "1.0.0", "")
	wantError(t, storetest.Push(t.Context(), open(t, address), b), "MANIFEST_INVALID: unknown config type", "some registries do not know")

	objects, err := b.Objects()
	must(t, err)
	b, err = bundle.New(b.Config.Metadata, objects, bundle.Options{StandardConfigType: true})
	must(t, err)
	must(t, storetest.Push(t.Context(), open(t, address), b))
	_, err = pull(t, open(t, address), "1.0.0")
	must(t, err)
}

// tokens is a registry that signs in as Docker Hub and GHCR do. Each token
// lasts a few requests, and blobs are downloaded from another host.
func tokens(t *testing.T) quirk {
	var issued, uses atomic.Int32
	var behind atomic.Pointer[http.Handler]
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the credentials followed a redirect to %s", r.Host)
		}
		(*behind.Load()).ServeHTTP(w, r)
	}))
	t.Cleanup(storage.Close)
	return func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		behind.Store(&real)
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && password == "open-sesame":
			_, _ = fmt.Fprintf(w, `{"token":"t%d"}`, issued.Add(1))
		case r.URL.Path == "/token":
			w.WriteHeader(http.StatusUnauthorized)
		case !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer t") || uses.Add(1)%7 == 0:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/"):
			http.Redirect(w, r, storage.URL+r.URL.Path, http.StatusTemporaryRedirect)
		default:
			real.ServeHTTP(w, r)
		}
	}
}

func hostOf(address string) string {
	return strings.TrimSuffix(strings.TrimPrefix(address, "oci://"), "/addons")
}

func TestTokensFromACredentialHelperStayWithTheRegistry(t *testing.T) {
	address := serve(t, tokens(t))
	dir := t.TempDir()
	helper := testenv.WriteFile(t, filepath.Join(dir, "docker-credential-test"), "#!/bin/sh\necho '{\"Username\":\"user\",\"Secret\":\"open-sesame\"}'\n")
	must(t, os.Chmod(helper, 0o755))
	testenv.WriteFile(t, filepath.Join(dir, "config.json"), fmt.Sprintf(`{"credHelpers":{%q:"test"}}`, hostOf(address)))
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	roundTrip(t, at(t, address))
}

func TestAMissingRepositoryAndAWrongPasswordDiffer(t *testing.T) {
	r := testenv.StartPrivateRegistry(t)
	address := "oci://" + r.Host + "/addons"
	testenv.Isolate(t, r.Login)
	_, err := client.FromSource(open(t, address), client.Options{}).Channel(t.Context(), "stable")
	wantError(t, err, "there is no catalog at "+address)

	testenv.Isolate(t, testenv.DockerLogin(t, r.Host, "user", "not-the-password"))
	_, readErr := client.FromSource(open(t, address), client.Options{}).Channel(t.Context(), "stable")
	_, writeErr := publish.Open(t.Context(), open(t, address), publish.Options{})
	for _, err := range []error{readErr, writeErr} {
		wantError(t, err, "refused the credentials", "docker login")
		if errors.Is(err, store.ErrNotFound) || strings.Contains(err.Error(), "not-the-password") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAPrivateCA(t *testing.T) {
	server := quirky(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) { real.ServeHTTP(w, r) })
	ca := testenv.NewCA(t)
	pair, err := transport.LoadKeyPair(ca.Issue(t, "registry"))
	must(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*pair}}
	server.StartTLS()
	address := "oci://" + server.Listener.Addr().String() + "/addons"

	_, err = open(t, address).Catalog(t.Context())
	wantError(t, err, "unknown authority", registry.ErrUnknownCA.Error())
	roundTrip(t, func() store.Store {
		s, err := catalog.Open(t.Context(), address, catalog.Options{Use: catalog.Publish, CAFile: ca.File})
		must(t, err)
		return s
	})
}

func TestAnAnswerThatBreaksOffIsAskedForAgain(t *testing.T) {
	var asked sync.Map
	var broken atomic.Int32
	roundTrip(t, at(t, serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		if r.Method == http.MethodGet && !strings.Contains(r.URL.Path, "/blobs/") {
			if _, before := asked.LoadOrStore(r.URL.Path, true); !before {
				broken.Add(1)
				w.Header().Set("Content-Length", "100")
				_, _ = io.WriteString(w, "{")
				return
			}
		}
		real.ServeHTTP(w, r)
	})))
	if broken.Load() < 3 {
		t.Errorf("only %d answers broke off", broken.Load())
	}
}

func TestVersionsStoredSideBySideMarkTheirAddonOnce(t *testing.T) {
	var marks atomic.Int32
	s := open(t, serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/addon.app") {
			marks.Add(1)
		}
		real.ServeHTTP(w, r)
	}))
	b := storetest.Bundle(t, "app", "1.0.0", "")
	must(t, store.PutAll(t.Context(), s, "app", b.ConfigBlob, b.Layer))
	must(t, parallel.Each(t.Context(), []string{"1.0.0", "1.1.0", "1.2.0", "1.3.0"}, 4, func(ctx context.Context, tag string) error {
		return s.SetTag(ctx, "app", tag, b.Manifest)
	}))
	if marks.Load() != 1 {
		t.Errorf("got %d marks", marks.Load())
	}
}
