package server

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

func (s *testServer) tags(path string) []string {
	s.t.Helper()
	var all []string
	for path != "" {
		r := s.do(path).want(200)
		var list tagList
		if err := json.Unmarshal(r.Body.Bytes(), &list); err != nil || list.Tags == nil {
			s.t.Fatalf("%s: %v in %s", path, err, r.Body)
		}
		all = append(all, list.Tags...)
		path = strings.TrimSuffix(strings.TrimPrefix(r.Header().Get("Link"), "<"), `>; rel="next"`)
	}
	return all
}

// putImage stores a one-layer image as a mirror does.
func (o *origin) putImage(repo, tag string, layerData []byte) (m, layer bundle.Blob) {
	o.t.Helper()
	config, layer := bundle.NewBlob(ocispec.MediaTypeImageConfig, []byte("{}")), bundle.NewBlob(ocispec.MediaTypeImageLayer, layerData)
	image := ocispec.Manifest{Config: config.Descriptor, Layers: []ocispec.Descriptor{layer.Descriptor}} // older ones name no mediaType
	image.SchemaVersion = 2
	m = bundle.NewBlob(ocispec.MediaTypeImageManifest, must(json.Marshal(image))(o.t))
	must(0, store.PutAll(o.t.Context(), o.store, repo, config, layer))(o.t)
	must(0, o.store.SetTag(o.t.Context(), repo, tag, m))(o.t)
	return m, layer
}

func TestRegistryServesBundles(t *testing.T) {
	o := newOrigin(t)
	old, recent, loose := addon(t, "app@1.0.0+2", ">=1.29 <1.31"), addon(t, "app@2.0.0", "1.31"), addon(t, "app@3.0.0", "")
	o.push("stable-gke", old, recent)
	o.push("", loose)
	s := newTestServer(t, o.dir)

	s.do("/v2/").want(200).has("Docker-Distribution-API-Version: registry/2.0")
	for range 2 {
		for reference, b := range map[string]*bundle.Bundle{
			"1.0.0_2": old, "stable-gke-1.30": old, "stable-gke-1.31": recent, "stable-gke-1.31.4": recent, "3.0.0": loose, string(loose.Manifest.Digest): loose,
		} {
			headers := []string{"Content-Type: " + ocispec.MediaTypeImageManifest, "Docker-Content-Digest: " + string(b.Manifest.Digest), "Content-Length: " + strconv.Itoa(len(b.Manifest.Data))}
			s.do("/v2/app/manifests/"+reference, "Accept-Encoding: gzip").is(b.Manifest.Data).has(headers...)
			s.do("HEAD /v2/app/manifests/" + reference).is(nil).has(headers...)
		}
		blob := "/v2/app/blobs/" + string(old.Layer.Digest)
		s.do(blob).is(old.Layer.Data).has("Accept-Ranges: bytes")
		s.do(blob, "Range: bytes=10-").want(206, string(old.Layer.Data[10:])).has(fmt.Sprintf("Content-Range: bytes 10-%d/%d", old.Layer.Size-1, old.Layer.Size))
		s.do(blob, "Range: bytes=0-,0-").is(old.Layer.Data)
		s.do(blob, "Range: bytes=99999-").want(416)
	}

	want := strings.Fields("1.0.0_2 2.0.0 3.0.0 stable-gke-1.29 stable-gke-1.30 stable-gke-1.31")
	for query, want := range map[string][]string{"": want, "?n=2": want, "?n=4": want, "?n=0": nil, "?last=3.0.0": want[3:], "?last=2.5&n=1": want[2:]} {
		if got := s.tags("/v2/app/tags/list" + query); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", query, got, want)
		}
	}
	if got := newTestServer(t, o.url).tags("/v2/app/tags/list"); len(got) != len(want)-1 {
		t.Errorf("over a catalog that cannot be listed: got %v", got)
	}
	s.do("/v2/_catalog").want(200, `["app"]`)
}

func TestRegistryErrors(t *testing.T) {
	o := newOrigin(t)
	app := addon(t, "app@1.0.0", ">=1.30")
	o.push("stable", app)
	s := newTestServer(t, o.dir)
	absent := "sha256:" + strings.Repeat("0", 64)
	for request, want := range map[string]string{
		"/v2/app/manifests/latest":                           "404 MANIFEST_UNKNOWN",
		"/v2/app/manifests/stable-1.29":                      "404 MANIFEST_UNKNOWN",
		"/v2/app/manifests/" + absent:                        "404 MANIFEST_UNKNOWN",
		"/v2/app/manifests/" + string(app.ConfigBlob.Digest): "404 MANIFEST_UNKNOWN",
		"/v2/app/manifests/sha256:short":                     "400 DIGEST_INVALID",
		"/v2/app/blobs/" + absent:                            "404 BLOB_UNKNOWN",
		"/v2/none/tags/list":                                 "404 NAME_UNKNOWN",
		"/v2/bundlectl-channels/tags/list":                   "404 NAME_UNKNOWN",
		"/v2/App/tags/list":                                  "400 NAME_INVALID",
		"/v2/app/tags/list?n=-1":                             "400 PAGINATION_NUMBER_INVALID",
		"POST /v2/app/blobs/uploads/":                        "405 UNSUPPORTED",
		"PUT /v2/app/manifests/2.0.0":                        "405 UNSUPPORTED",
		"DELETE /v2/app/manifests/1.0.0":                     "405 UNSUPPORTED",
	} {
		r := s.do(request).has("Content-Type: application/json")
		var body registryErrors
		if err := json.Unmarshal(r.Body.Bytes(), &body); err != nil || len(body.Errors) != 1 || fmt.Sprint(r.Code, " ", body.Errors[0].Code) != want {
			t.Errorf("%s: got %d %s, want %s", request, r.Code, r.Body, want)
		}
	}
}

func TestRegistryServesImages(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", ""))
	const repo = "images/docker.io/library/busybox"
	m, layer := o.putImage(repo, "1", []byte("layer"))
	other, _ := o.putImage("images/r.example-5000/images/app", "1", []byte("other"))
	s := newTestServer(t, o.url)

	for _, path := range []string{
		repo + "/manifests/1",
		repo + "/manifests/1?ns=docker.io",
		"library/busybox/manifests/1?ns=docker.io",
		"library/busybox/manifests/" + string(m.Digest) + "?ns=docker.io",
	} {
		s.do("/v2/" + path).is(m.Data).has("Content-Type: " + ocispec.MediaTypeImageManifest)
	}
	s.do("/v2/library/busybox/blobs/" + string(layer.Digest) + "?ns=docker.io").is(layer.Data)
	s.do("/v2/images/app/manifests/1?ns=r.example:5000").is(other.Data)
	s.do("/v2/app/manifests/1.0.0?ns=r.example").want(404) // an image of that name is not our add-on
	s.do("/"+layout.TagPath(repo, "1")).want(200, string(m.Digest))

	referrers := "/v2/" + repo + "/referrers/" + string(m.Digest)
	s.do(referrers).is([]byte(emptyIndex)).has("Content-Type: " + ocispec.MediaTypeImageIndex)
	index := bundle.NewBlob(ocispec.MediaTypeImageIndex, fmt.Appendf(nil, `{"schemaVersion":2,"manifests":[{"digest":%q}]}`, other.Digest))
	must(0, o.store.SetTag(t.Context(), repo, "sha256-"+m.Digest.Encoded(), index))(t)
	s.do(referrers).is(index.Data)

	moved, _ := o.putImage(repo, "1", []byte("moved"))
	s.do("/v2/" + repo + "/manifests/1").is(moved.Data)
	o.down.Store(true)
	s.do("/v2/" + repo + "/manifests/1").is(moved.Data)
}

func TestLargeLayersAreStreamedAndChecked(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", ""))
	_, layer := o.putImage("images/r.example/app", "1", noise(1, maxCachedBlob+1000))
	path := "/v2/images/r.example/app/blobs/" + string(layer.Digest)
	for _, catalog := range []string{o.dir, o.url} { // a file can seek, and a download cannot
		s := newTestServer(t, catalog)
		s.do(path).is(layer.Data)
		s.do("HEAD "+path).is(nil).has("Content-Length: "+strconv.Itoa(len(layer.Data)), "Docker-Content-Digest: "+string(layer.Digest))
		s.do(path, "Range: bytes=4194000-").want(206, string(layer.Data[4194000:])).has("Content-Length: 1304")
		if used := s.metric("cache_bytes"); used > 1<<20 {
			t.Errorf("the cache holds %v bytes", used)
		}
	}

	testenv.WriteFile(t, o.file(layout.BlobPath(layer.Digest)), string(noise(2, len(layer.Data))))
	host := httptest.NewServer(newTestServer(t, o.dir))
	defer host.Close()
	resp, err := http.Get(host.URL + path)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if n, err := io.Copy(io.Discard, resp.Body); err == nil {
		t.Errorf("a damaged layer came whole: %d bytes", n)
	}
}
