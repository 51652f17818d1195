package server

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/pkg/bundle"
)

func onlyStable(cfg *Config) { cfg.Channels = []string{"stable"} }

// wantAll asks side by side, since each refusal waits for a refresh.
func (s *testServer) wantAll(status int, paths []string) {
	var wg sync.WaitGroup
	for _, path := range paths {
		wg.Go(func() { s.do(path).want(status) })
	}
	wg.Wait()
}

// blobRoutes returns every way to ask for blobs, with their own repository and with another.
func blobRoutes(repo string, blobs ...bundle.Blob) (paths []string) {
	for _, b := range blobs {
		paths = append(paths, "/"+layout.BlobPath(b.Digest)+"?x-repository="+repo, "/v2/"+repo+"/blobs/"+string(b.Digest))
	}
	return append(paths, "/v2/"+repo+"/manifests/"+string(blobs[0].Digest))
}

func bundleRoutes(b *bundle.Bundle) []string {
	name, version := b.Config.Name, b.Config.Version
	return append(blobRoutes(name, b.Manifest, b.ConfigBlob, b.Layer),
		"/"+layout.BlobPath(b.Manifest.Digest), "/"+layout.BlobPath(b.Layer.Digest),
		"/packages/"+name+"/"+version+"/manifest.yaml", "/packages/"+name+"/"+version+"/bundle.json",
		"/operator/1.31/packages/"+name+"/"+version+"/manifest.yaml", "/v2/"+name+"/manifests/"+version,
		"/kops/stable/1.31/packages/"+name+"/"+version+"/manifest.yaml", "/ui/stable/addons/"+name+"?version="+version)
}

func (o *origin) documents(name string) (paths []string) {
	for d := range newTestServer(o.t, o.dir).snapshot.Load().channels[name].documents {
		paths = append(paths, "/"+layout.BlobPath(d), "/"+layout.BlobPath(d)+"?x-repository="+layout.ChannelsRepo)
	}
	return paths
}

func (o *origin) sign(b *bundle.Bundle) []string {
	tag := "sha256-" + b.Manifest.Digest.Encoded() + ".sig"
	m, layer := o.putImage(b.Config.Name, tag, []byte("signature of "+b.Config.Version))
	return append(blobRoutes(b.Config.Name, m, layer), "/v2/"+b.Config.Name+"/manifests/"+tag)
}

func TestOnlyWhatTheServedChannelsLeadToIsGiven(t *testing.T) {
	o := newOrigin(t)
	old, current := addon(t, "app@1.0.0", ""), addon(t, "app@2.0.0", "")
	next, other, loose := addon(t, "app@3.0.0", ""), addon(t, "embargoed@1.0.0", ""), addon(t, "app@4.0.0", "")
	o.push("stable", old)
	given := o.documents("stable")
	o.push("stable", current)
	o.push("internal", next, other)
	o.push("", loose)
	given = slices.Concat(given, o.documents("stable"), bundleRoutes(old), bundleRoutes(current), o.sign(old))
	hidden := slices.Concat(o.documents("internal"), bundleRoutes(next), bundleRoutes(other), bundleRoutes(loose),
		o.sign(next), []string{"/v2/embargoed/tags/list", "/v2/app/manifests/internal-1.31", "/ui/internal"})

	newTestServer(t, o.dir).wantAll(http.StatusOK, slices.DeleteFunc(slices.Clone(hidden), func(path string) bool {
		return strings.HasPrefix(path, "/ui/stable")
	}))
	s := newTestServer(t, o.dir, onlyStable)
	s.wantAll(http.StatusOK, given)
	s.wantAll(http.StatusNotFound, slices.Concat(hidden, blobRoutes("app", other.Manifest, other.Layer)))
	for _, path := range []string{"/", "/catalog.json", "/v2/_catalog", "/v2/app/tags/list", "/metrics"} {
		body := s.do(path).want(200).Body.String()
		for _, secret := range []string{"embargoed", `"internal`, "3.0.0", "4.0.0", next.Manifest.Digest.Encoded()} {
			if strings.Contains(body, secret) {
				t.Errorf("%s shows %s", path, secret)
			}
		}
	}

	// Another replica has handed out a head that this one has not seen.
	o.push("stable", next)
	s.do("/v2/app/blobs/" + string(next.Layer.Digest)).is(next.Layer.Data)
}

func TestAMirrorsImagesAndReceiptAreNarrowedToo(t *testing.T) {
	o := newOrigin(t)
	r := receipt.Receipt{Summary: receipt.Summary{
		Finished: true, Missing: []string{"embargoed@2.0.0"},
		Options: receipt.Options{Channels: []string{"embargoed", "stable"}, Addons: []string{"app", "embargoed@1"}},
	}}
	images := map[string][]string{}
	for name, channel := range map[string]string{"app": "stable", "embargoed": "embargoed"} {
		b := addon(t, name+"@1.0.0", "")
		o.push(channel, b)
		repo := "images/r.example/" + name
		m, layer := o.putImage(repo, "latest", []byte(name))
		images[name] = append(blobRoutes(repo, m, layer), "/v2/"+repo+"/manifests/latest", "/v2/"+repo+"/tags/list",
			"/"+layout.TagPath(repo, "latest"), "/v2/"+name+"/manifests/latest?ns=r.example")
		r.Heads = append(r.Heads, receipt.Head{Channel: channel, Digest: b.Manifest.Digest})
		r.Items = append(r.Items, receipt.Item{
			Name: name + "@1.0.0", Repository: name, Images: []string{"r.example/" + name},
			Tags: []receipt.Tag{{Name: "1.0.0", Digest: b.Manifest.Digest}},
		}, receipt.Item{
			Name: "r.example/" + name + ":latest", Repository: repo, Blobs: []digest.Digest{m.Digest, layer.Digest},
			Tags: []receipt.Tag{{Name: "latest", Digest: m.Digest}},
		})
	}
	o.becomeMirror()
	must(0, receipt.Write(t.Context(), o.store, r))(t)

	all, s := newTestServer(t, o.dir), newTestServer(t, o.dir, onlyStable)
	all.wantAll(http.StatusOK, images["embargoed"])
	all.do("/mirror.json").want(200, "embargoed")
	s.wantAll(http.StatusOK, images["app"])
	s.wantAll(http.StatusNotFound, images["embargoed"])
	body := s.do("/mirror.json").want(200).Body.Bytes()
	narrowed := must(receipt.Parse("mirror.json", body))(t)
	if strings.Contains(string(body), "embargoed") || narrowed.Counts.Bundles != 1 || narrowed.Counts.Images != 1 {
		t.Errorf("got %s", body)
	}
}
