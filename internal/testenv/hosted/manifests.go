package hosted

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func isManifest(method string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == method && strings.Contains(r.URL.Path, "/manifests/") }
}

// get asks for something else in the repository of a request for a manifest.
func get(next http.Handler, r *http.Request, method, target string) (status int, header http.Header, body []byte) {
	other := r.Clone(r.Context())
	repo, _, _ := strings.Cut(r.URL.Path, "/manifests/")
	other.Method, other.URL.Path = method, repo+"/"+target
	answer := record(next, other)
	return answer.Code, answer.Header(), answer.Body.Bytes()
}

// checkManifests refuses the manifests for which accept is false.
func checkManifests(accept func(m ocispec.Manifest, blob func(ocispec.Descriptor) []byte) bool) Habit {
	return when(isManifest(http.MethodPut), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var m ocispec.Manifest
		_ = json.Unmarshal(body, &m)
		blob := func(d ocispec.Descriptor) []byte {
			_, _, data := get(next, r, http.MethodGet, "blobs/"+string(d.Digest))
			return data
		}
		if m.MediaType == ocispec.MediaTypeImageManifest && !accept(m, blob) {
			refuse(w, http.StatusBadRequest, "MANIFEST_INVALID")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// FewReferences refuses a manifest with 200 references, as GitLab does.
func FewReferences() Habit {
	return checkManifests(func(m ocispec.Manifest, _ func(ocispec.Descriptor) []byte) bool { return len(m.Layers)+1 < 200 })
}

// OnlyImages takes nothing but valid images, as Quay up to 3.11 does.
func OnlyImages() Habit {
	return checkManifests(func(m ocispec.Manifest, blob func(ocispec.Descriptor) []byte) bool {
		var config ocispec.Image
		return m.Config.MediaType == ocispec.MediaTypeImageConfig && json.Unmarshal(blob(m.Config), &config) == nil &&
			config.OS != "" && config.Architecture != "" && len(config.RootFS.DiffIDs) == len(m.Layers) &&
			!slices.ContainsFunc(m.Layers, func(layer ocispec.Descriptor) bool {
				return !strings.HasPrefix(layer.MediaType, ocispec.MediaTypeImageLayer)
			})
	})
}

// WithholdsImages serves no manifest that looks like an image, as Harbor does until it has scanned one.
func WithholdsImages() Habit {
	return when(isManifest(http.MethodGet), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := record(next, r)
		var m ocispec.Manifest
		if json.Unmarshal(answer.Body.Bytes(), &m) == nil && m.Config.MediaType == ocispec.MediaTypeImageConfig {
			refuse(w, http.StatusPreconditionFailed, "PROJECTPOLICYVIOLATION")
			return
		}
		replay(w, answer)
	})
}

// ManifestsPerSecond answers 429 to manifests past a rate, as ECR does.
func ManifestsPerSecond(rate float64) Habit {
	var mu sync.Mutex
	tokens, filled := rate, time.Now()
	return when(isManifest(http.MethodPut), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		tokens, filled = min(rate, tokens+rate*time.Since(filled).Seconds()), time.Now()
		allowed := tokens >= 1
		if allowed {
			tokens--
		}
		mu.Unlock()
		if !allowed {
			refuse(w, http.StatusTooManyRequests, "TOOMANYREQUESTS")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// ImmutableTags refuses to point a tag at another manifest.
func ImmutableTags() Habit {
	return when(isManifest(http.MethodPut), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		_, reference, _ := strings.Cut(r.URL.Path, "/manifests/")
		status, _, old := get(next, r, http.MethodGet, "manifests/"+reference)
		if status == http.StatusOK && !bytes.Equal(old, body) {
			refuse(w, http.StatusBadRequest, "TAG_INVALID")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// DeletesTagsFirst keeps a manifest while it has a tag, as Google's registries do.
func DeletesTagsFirst() Habit {
	return when(isManifest(http.MethodDelete), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		var list struct{ Tags []string }
		_, _, body := get(next, r, http.MethodGet, "tags/list")
		_ = json.Unmarshal(body, &list)
		for _, tag := range list.Tags {
			_, header, _ := get(next, r, http.MethodHead, "manifests/"+tag)
			if strings.HasSuffix(r.URL.Path, "/manifests/"+header.Get("Docker-Content-Digest")) {
				refuse(w, http.StatusBadRequest, "GOOGLE_MANIFEST_DANGLING_TAG")
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// NoDeletes answers 405 to every delete, as GHCR does.
func NoDeletes() Habit {
	isDelete := func(r *http.Request) bool { return r.Method == http.MethodDelete }
	return when(isDelete, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, http.StatusMethodNotAllowed, "UNSUPPORTED")
	})
}
