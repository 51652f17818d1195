package server

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/yaml"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
)

const appYAML = "/channels/stable/1.31/app.yaml"

func TestEachClusterGetsTheNewestThatFits(t *testing.T) {
	o := newOrigin(t)
	old, repacked, recent := addon(t, "app@1.0.0", ">=1.27"), addon(t, "app@1.0.0+2", ">=1.27"), addon(t, "app@2.0.0", ">=1.30")
	o.push("stable", old, repacked, recent)
	s := newTestServer(t, o.dir)
	for range 2 { // the second round comes from the cache
		for _, spelling := range []string{"1.31", "v1.31.4-eks-2d5f260", "v1.31.4+k3s1", "v1.31.4%2Bk3s1", "1.31+", "v1.34.0-rc.1"} {
			s.do("/channels/stable/" + spelling + "/app.yaml").is(recent.YAML)
		}
		s.do("/" + appYAML).is(recent.YAML)
		s.do("/channels/stable/1.28/app.yaml").is(repacked.YAML)
		s.do(appYAML + "?version=1.0.0").is(old.YAML)
		s.do(appYAML + "?version=1.0.0+2").is(repacked.YAML)
		s.do(appYAML + "?version=%3E%3D1+%3C2&utm=x").is(repacked.YAML)
		s.do("/packages/app/1.0.0_2/manifest.yaml").is(repacked.YAML).has("Cache-Control: " + store.CacheForever)
		s.do("/operator/1.28/packages/app/1.0.0--2/manifest.yaml").is(repacked.YAML)
	}
}

func TestErrorsAreProblemsAndNeverCached(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", ">=1.27"), addon(t, "app@2.0.0", ">=1.30"))
	s := newTestServer(t, o.dir)
	for request, want := range map[string]struct {
		status int
		phrase string
	}{
		"/channels/stable/1.26/app.yaml":                 {404, `"reasons"`},
		"/channels/stable/1.31/ap.yaml":                  {404, "nothing-fits"},
		"/channels/stabel/1.31/app.yaml":                 {404, "has stable"},
		"/channels/stable/latest/app.yaml":               {400, "not a Kubernetes version"},
		"/channels/stable/1.31/App.yaml":                 {400, "lower-case"},
		appYAML + "?version=%3E%3E1":                     {400, "malformed"},
		appYAML + "?version=":                            {400, "empty"},
		appYAML + "?version=1&version=2":                 {400, "once"},
		appYAML + "?version=%zz":                         {400, "malformed"},
		appYAML + "?cluster=" + strings.Repeat("c", 300): {400, "256"},
		appYAML + "?x=" + strings.Repeat("c", 2048):      {414, "2048"},
		"/channels/stable/1.31/index.json?version=1":     {400, "one add-on"},
		"/packages/app/3.0.0/manifest.yaml":              {404, "app@3.0.0 is not in this catalog"},
		"/blobs/sha256/" + strings.Repeat("0", 64):       {404, "no blob"},
		"/blobs/sha256/xyz":                              {400, "not a digest"},
		"/mirror.json":                                   {404, "not a mirror"},
		"/.lock":                                         {404, "no such route"},
		"PUT " + appYAML:                                 {405, "read-only"},
	} {
		r := s.do(request).want(want.status, want.phrase).has("Content-Type: application/problem+json", "Cache-Control: no-store", "ETag: ")
		if strings.Contains(r.Body.String(), o.dir) {
			t.Errorf("%s gives the catalog's place away: %s", request, r.Body)
		}
	}
}

func TestConditionalHeadAndGzip(t *testing.T) {
	o := newOrigin(t)
	app := addon(t, "app@1.0.0", "")
	o.push("stable", app)
	s := newTestServer(t, o.dir)
	etag := s.do(appYAML).Header().Get("ETag")
	for range 2 {
		s.do(appYAML).is(app.YAML).has("Content-Type: application/yaml", "Vary: Accept-Encoding", "Cache-Control: "+store.CacheBriefly)
		s.do("HEAD "+appYAML).is(nil).has("ETag: "+etag, "Content-Length: "+strconv.Itoa(len(app.YAML)))
		s.do(appYAML, "Accept-Encoding: gzip;q=0, br").is(app.YAML)
		s.do(appYAML, `If-None-Match: "other"`).is(app.YAML)
		s.do(appYAML, "Range: bytes=0-2", "Accept-Encoding: gzip").want(206, "---").has("Content-Encoding: ", "Content-Length: 3")

		zipped := s.do(appYAML, "Accept-Encoding: br, gzip;q=0.5").want(200).has("Content-Encoding: gzip")
		if got := readAll(t, must(gzip.NewReader(zipped.Body))(t)); !bytes.Equal(got, app.YAML) || zipped.Header().Get("ETag") == etag {
			t.Errorf("gzip gave %d bytes under the ETag %s", len(got), zipped.Header().Get("ETag"))
		}
		for _, known := range []string{etag, "W/" + etag, `"a", ` + etag, zipped.Header().Get("ETag"), "*"} {
			if r := s.do(appYAML, "If-None-Match: "+known).want(304).has("ETag: " + etag); r.Body.Len() > 0 {
				t.Errorf("a 304 has a body")
			}
		}
	}

	o.push("stable", addon(t, "other@1.0.0", ""))
	s.refresh(t.Context())
	s.do(appYAML, "If-None-Match: "+etag).want(304)
	newTestServer(t, o.url).do(appYAML, "If-None-Match: "+etag).want(304) // another replica
	o.push("stable", addon(t, "app@1.1.0", ""))
	s.refresh(t.Context())
	s.do(appYAML, "If-None-Match: "+etag).want(200, "app@1.1.0")
}

func TestEveryStaticViewIsServed(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "lib@1.0.0+2", ""), addon(t, "app@1.0.0", "<1.31", "lib"), addon(t, "app@2.0.0", ">=1.31", "lib"))
	c := client.FromSource(o.store, client.Options{})
	opts := routes.Options{ImageRegistry: "inside.example/site"}
	docs := must(routes.Static(must(c.Channel(t.Context(), "stable"))(t), routes.Selection{
		Options: opts, Minors: []kube.Version{kube.Minor(30), kube.Minor(31)},
		Families: []routes.Family{routes.FamilyChannels, routes.FamilyOperator, routes.FamilyKops},
	}))(t)
	s := newTestServer(t, o.dir, func(cfg *Config) { cfg.ImageRegistry = opts.ImageRegistry })
	kinds := map[routes.Kind]bool{}
	for path, doc := range docs {
		s.do("/" + path).is(must(doc.Render(t.Context(), c.Bundle))(t)).has("Content-Type: " + doc.ContentType)
		kinds[must(routes.Parse(path))(t).Kind] = true
	}
	if len(kinds) != len(routes.Kinds) {
		t.Errorf("only these kinds were tried: %v", kinds)
	}
	s.do(appYAML).want(200, "inside.example/site/upstream.example/app:1")
	s.do("/packages/app/2.0.0/manifest.yaml").want(200, "image: upstream.example/app:1")
}

// The struct is what kops decodes, and the paths are resolved as it does.
func TestKopsChannel(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "lib@1.0.0+2", ""), addon(t, "app@1.0.0", "", "lib"))
	for _, registry := range []string{"", "inside.example"} {
		s := newTestServer(t, o.dir, func(cfg *Config) { cfg.ImageRegistry = registry })
		base := &url.URL{Path: "/kops/stable/v1.31.4/app.yaml"}
		var addons struct { // strict, so with no apiVersion and no prune rule
			Kind     string
			Metadata struct{ Name string }
			Spec     struct {
				Addons []struct{ Name, Version, Manifest, ManifestHash string }
			}
		}
		if err := yaml.UnmarshalStrict(s.do(base.Path).want(200).Body.Bytes(), &addons); err != nil || addons.Kind != "Addons" || len(addons.Spec.Addons) != 2 {
			t.Fatalf("got %+v, %v", addons, err)
		}
		for _, a := range addons.Spec.Addons {
			body := s.do(must(base.Parse(a.Manifest))(t).String()).want(200, a.Name+"@"+a.Version, registry).Body.Bytes()
			if got := digest.FromBytes(body).Encoded(); got != a.ManifestHash {
				t.Errorf("%s has the hash %s, and the channel says %s", a.Manifest, got, a.ManifestHash)
			}
		}
	}
}

func TestPagesShowTheSnapshot(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", "<1.30"))
	s := newTestServer(t, o.dir)
	o.push("stable", addon(t, "app@2.0.0", ">=1.30"))
	if body := s.do("/").want(200, "1.0.0").Body.String(); strings.Contains(body, "2.0.0") {
		t.Error("a page is ahead of the routes")
	}
	s.refresh(t.Context())
	s.do("/ui/stable/addons/app").want(200, "2.0.0", "upstream.example/app:1")
	for _, path := range []string{"/ui", "/ui/", "/ui/stable/history/", "/ui/stable/addons/app/"} {
		s.do(path).want(200, "2.0.0")
	}
	s.do("/ui/stable/history").want(200, "1.0.0", "2.0.0")
	s.do("/", "Accept-Encoding: gzip").want(200).has("Content-Encoding: gzip")
}

func TestRolloutsGoByClusterIDAndAreCachedByCohort(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "lib@1.0.0", ""), addon(t, "app@1.0.0", "", "lib"), addon(t, "other@1.0.0", ""))
	for _, b := range []*bundle.Bundle{addon(t, "lib@2.0.0", ""), addon(t, "app@2.0.0", "", "lib"), addon(t, "other@2.0.0", "")} {
		items := []publish.Item{{Bundle: b, Channels: []string{"stable"}}}
		must(o.writer().Push(t.Context(), items, publish.PushOptions{Rollout: new(50)}))(t)
	}
	s := newTestServer(t, o.dir)
	for i := range 300 {
		id := fmt.Sprint("cluster-", i)
		version := func(name string) string {
			if (&channel.Entry{Version: "2.0.0", Rollout: new(50)}).OfferedTo(name, id) {
				return name + "@2.0.0"
			}
			return name + "@1.0.0"
		}
		s.do(fmt.Sprintf("/channels/stable/v1.31.4-gke.%d/app/all.yaml?cluster=%s", i, id)).want(200, version("app"), version("lib"))
		s.do("/operator/1.31/stable?cluster="+id).want(200, fmt.Sprintf("\"other\"\n  version: %q", version("other")[6:]))
	}
	s.do(appYAML).want(200, "app@1.0.0")
	views := 0
	for key := range s.cache.entries {
		if _, ok := key.(viewKey); ok {
			views++
		}
	}
	if want := 4 + 8 + 1; views != want {
		t.Errorf("the cache holds %d responses, want %d", views, want)
	}
}

func TestAServerIsACatalog(t *testing.T) {
	o := newOrigin(t)
	app, loose := addon(t, "app@1.0.0", ""), addon(t, "loose@1.0.0", "")
	o.push("stable", app)
	o.push("alpha", app)
	o.push("", loose)
	first := newTestServer(t, o.dir)
	for _, f := range must(o.store.Files().List(t.Context(), ""))(t) {
		first.do("/" + f.Path).is(must(os.ReadFile(o.file(f.Path)))(t))
	}
	host := httptest.NewServer(first)
	defer host.Close()
	second := newTestServer(t, host.URL, func(cfg *Config) { cfg.Channels = []string{"stable"} })
	second.do(appYAML).is(app.YAML)
	newTestServer(t, host.URL).do("/packages/loose/1.0.0/manifest.yaml").is(loose.YAML)
	second.do("/catalog.json").want(200, `"channels":["stable"]`)
	second.do("/channels/alpha/head.json").want(404)
}

func TestAMirrorSaysWhatItLeftOut(t *testing.T) {
	o := newOrigin(t)
	kept, left := addon(t, "app@1.0.0", "<1.30"), addon(t, "app@2.0.0", ">=1.30")
	o.push("stable", kept)
	s := newTestServer(t, o.dir)
	o.push("stable", left)
	o.becomeMirror(left)
	s.refresh(t.Context())

	s.do("/channels/stable/1.29/app.yaml").is(kept.YAML)
	for _, path := range []string{appYAML, "/channels/stable/1.31/app.json", "/kops/stable/1.31/app.yaml", "/packages/app/2.0.0/bundle.json", "/v2/app/manifests/stable-1.31"} {
		s.do(path).want(404, "not mirrored")
	}
	if tags := s.tags("/v2/app/tags/list"); !slices.Contains(tags, "stable-1.29") || slices.Contains(tags, "stable-1.31") || slices.Contains(tags, "2.0.0") {
		t.Errorf("got the tags %v", tags)
	}
}

func (o *origin) becomeMirror(without ...*bundle.Bundle) {
	o.t.Helper()
	err := o.store.UpdateCatalog(o.t.Context(), func(c *channel.Catalog) error {
		c.Role = channel.Mirror
		return nil
	})
	for _, b := range without {
		for _, path := range []string{layout.BlobPath(b.Manifest.Digest), layout.TagPath(b.Config.Name, b.Config.Version)} {
			if err == nil {
				err = os.Remove(o.file(path))
			}
		}
	}
	if err != nil {
		o.t.Fatal(err)
	}
}

func FuzzRoutes(f *testing.F) {
	o := newOrigin(f)
	app := addon(f, "app@1.0.0", ">=1.20")
	o.push("stable", app)
	s := newTestServer(f, o.dir)
	for _, seed := range []string{
		appYAML + "?version=%3E1&cluster=a", "/channels/stable/index.json", "/operator/1.31/stable", "/packages/app/1.0.0/bundle.json",
		"/packages/..%2f..%2fx/1.0.0/bundle.json", "/images/a.example/b/_tags/..json", "/blobs/sha256/" + app.Layer.Digest.Encoded() + "?x-repository=../x",
		"/v2/app/manifests/stable-1.31", "/v2/app/tags/list?n=1&last=1", "/v2/library/x/manifests/1?ns=docker.io", "/v2/app/referrers/" + string(app.Manifest.Digest), "/ui/",
	} {
		f.Add(seed, "bytes=1-2")
	}
	f.Fuzz(func(t *testing.T, target, header string) {
		u, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		w := httptest.NewRecorder()
		s.ServeHTTP(w, &http.Request{Method: http.MethodGet, URL: u, RequestURI: target, Header: http.Header{"Range": {header}, "If-None-Match": {header}, "Accept-Encoding": {header}}})
		if w.Code >= 500 || strings.Contains(w.Body.String(), o.dir) {
			t.Fatalf("%s: %d %s", target, w.Code, w.Body)
		}
	})
}
