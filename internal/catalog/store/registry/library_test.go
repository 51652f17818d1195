package registry_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/bundle"
)

// These tests show why some requests are our own. When one fails because
// go-containerregistry has caught up, that request can go.

func repository(t *testing.T, address string) name.Repository {
	repo, err := name.NewRepository(strings.TrimPrefix(address, "oci://") + "/app")
	must(t, err)
	return repo
}

func TestOurUploadTakesHalfTheLibrarysRoundTrips(t *testing.T) {
	var requests atomic.Int32
	address := serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		if r.URL.Path != "/v2/" {
			requests.Add(1)
		}
		real.ServeHTTP(w, r)
	})
	must(t, remote.WriteLayer(repository(t, address), static.NewLayer([]byte("theirs"), "text/plain")))
	theirs := requests.Swap(0)
	must(t, store.PutAll(t.Context(), open(t, address), "app", bundle.NewBlob("text/plain", []byte("ours"))))
	if ours := requests.Load(); ours != 2 || theirs != 4 {
		t.Errorf("we made %d requests, and the library %d", ours, theirs)
	}
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error) { return m, nil }

func TestTheLibraryMissesDamageUnderATag(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request, real http.Handler) {
		if r.Method == http.MethodPut {
			r.Body = io.NopCloser(io.MultiReader(r.Body, strings.NewReader(" ")))
		} else if strings.Contains(r.URL.Path, "/manifests/") {
			w.Header().Set("Docker-Content-Digest", string(bundle.NewBlob("", nil).Digest))
			_, _ = io.WriteString(w, "{}")
			return
		}
		real.ServeHTTP(w, r)
	})
	tag := repository(t, address).Tag("1.0.0")
	must(t, remote.Put(tag, rawManifest(storetest.Bundle(t, "app", "1.0.0", "").Manifest.Data)))
	_, err := remote.Get(tag)
	must(t, err)
}

func TestTheLibraryHidesThatABlobIsDamaged(t *testing.T) {
	blob := bundle.NewBlob("text/plain", []byte("right"))
	address := serve(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = w.Write(bytes.ToUpper(blob.Data))
	})
	layer, err := remote.Layer(repository(t, address).Digest(string(blob.Digest)))
	must(t, err)
	content, err := layer.Compressed()
	must(t, err)
	_, theirs := io.ReadAll(bundle.Verified(content, blob.Descriptor))
	_, ours := store.Read(t.Context(), open(t, address), "app", blob.Descriptor, blob.Size)
	if !errors.Is(ours, bundle.ErrIntegrity) || errors.Is(theirs, bundle.ErrIntegrity) {
		t.Errorf("we got %v, and through the library %v", ours, theirs)
	}
}
