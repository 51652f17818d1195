package doctor_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/doctor"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/testenv/hosted"
)

// verdict sums up a report: the roles, and then each check that did not end well.
func verdict(t *testing.T, address string) string {
	t.Helper()
	r, err := doctor.Run(t.Context(), address, catalog.Options{})
	if r == nil || (err == nil) != (r.Origin || r.Mirror) {
		t.Fatalf("%s: got %+v, %v", address, r, err)
	}
	var words []string
	add := func(word string, is bool) {
		if is {
			words = append(words, word)
		}
	}
	add("origin", r.Origin)
	add("mirror", r.Mirror)
	add("standard", r.StandardConfigType)
	for _, check := range r.Checks {
		add(fmt.Sprintf("%s (%s)", check.Name, check.Status), check.Status == doctor.Warning || check.Status == doctor.Failed)
	}
	add("litter", len(r.LeftBehind) > 0)
	return strings.Join(words, ", ")
}

func answers(method string, status int) hosted.Habit {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == method {
				w.WriteHeader(status)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

func TestRegistries(t *testing.T) {
	testenv.Isolate(t)
	// lateOnce hides one new tag from one listing.
	lateOnce := func(next http.Handler) http.Handler {
		hide := false
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if hide && strings.HasSuffix(r.URL.Path, "/tags/list") {
				hide = r.URL.Query().Get("n") != "1"
				_, _ = w.Write([]byte(`{"tags":[]}`))
				return
			}
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "-listed") {
				hide = true
			}
			next.ServeHTTP(w, r)
		})
	}
	limitsOnce := func(next http.Handler) http.Handler {
		var limited atomic.Bool
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/sha256:") && !limited.Swap(true) {
				w.Header().Set("Retry-After", "0")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	for want, habits := range map[string][]hosted.Habit{
		"origin, mirror": {hosted.DeletesTagsFirst(), hosted.WithholdsImages(), hosted.CachedPages(time.Hour)},
		"origin, mirror, standard, media types (warning)": {hosted.OnlyImages()},
		"origin, mirror, listing lag (warning)":           {lateOnce},
		"origin, mirror, rate limits (warning)":           {limitsOnce},
		"origin, mirror, deletes (warning), litter":       {hosted.NoDeletes()},
		"origin, moving a tag (warning)":                  {hosted.ImmutableTags()},
		"creating a repository (failed)":                  {answers(http.MethodPost, http.StatusNotFound)},
		"sign-in (failed)":                                {answers(http.MethodGet, http.StatusForbidden)},
	} {
		server := httptest.NewServer(hosted.New(habits...))
		defer server.Close()
		address := "oci://" + server.Listener.Addr().String() + "/addons"
		if got := verdict(t, address); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		s, err := catalog.Open(t.Context(), address, catalog.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, repo := range []string{"bundlectl-doctor", "bundlectl-channels"} {
			if tags, _ := s.Tags(t.Context(), repo); len(tags) > 0 && !strings.Contains(want, "litter") {
				t.Errorf("%s: left %v", want, tags)
			}
		}
	}
}

func TestDisks(t *testing.T) {
	root := t.TempDir()
	for path, want := range map[string]string{"": "origin, mirror", "new/catalog": "origin, mirror", "site.tar": "mirror"} {
		if got := verdict(t, filepath.Join(root, path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	if left, err := os.ReadDir(root); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestBuckets(t *testing.T) {
	minio := testenv.StartMinIO(t)
	testenv.Isolate(t)
	proxy := testenv.StartProxy(t, minio.URL)
	address, _ := minio.Bucket(t)
	address = strings.Replace(address, minio.URL, proxy.URL, 1)
	if got := verdict(t, address); got != "origin, mirror" {
		t.Errorf("got %q", got)
	}
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("If-Match") == "" { // else it answers that all went well
			next.ServeHTTP(w, r)
		}
	})
	if got := verdict(t, address); got != "mirror, conditional writes (warning)" {
		t.Errorf("with If-Match ignored, got %q", got)
	}
	s, err := catalog.Open(t.Context(), address, catalog.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if left, err := store.FilesOf(s).List(t.Context(), ""); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
	if got := verdict(t, strings.Replace(address, "bucket-", "absent-", 1)); got != "writing (failed)" {
		t.Errorf("with no bucket, got %q", got)
	}
}
