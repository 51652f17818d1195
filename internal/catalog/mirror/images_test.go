package mirror_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/testenv/images"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

var (
	platforms  = []string{"linux/amd64", "linux/arm64", "linux/s390x"}
	withImages = mirror.Options{Images: mirror.AllImages}
)

func TestImages(t *testing.T) {
	all := newWorld(t)
	outside := testenv.StartProxy(t, testenv.StartRegistry(t).Host)
	inside := testenv.StartProxy(t, testenv.StartRegistry(t).Host)
	base := images.Layer("base", 300<<10)
	baseDigest, err := base.Digest()
	all.ok(err)
	landed := func(catalog, ref string) string { return manifest.Relocate(ref, inside.Host+"/"+catalog) }

	tagged, pinned := outside.Host+"/team/tagged:v1", outside.Host+"/team/pinned:v1"
	taggedDigest := images.Push(t, tagged, images.Index("tagged", platforms, base))
	pinnedDigest := images.Push(t, pinned, images.Index("pinned", platforms, base))
	signature, referrer := images.Sign(t, outside.Host+"/team/tagged@"+taggedDigest)
	signatureDigest, _ := images.Pull(t, signature)
	app := "app@1.0.0; image " + tagged + "; image " + pinned + "@" + pinnedDigest

	t.Run("cross the gap whole, signed and sharing layers", func(t *testing.T) {
		w := all.in(t)
		w.push("origin", stable, app)
		outside.Requests()
		w.equal("images", w.mirror("origin", "site.tar", withImages).Images.Copied, 2)
		w.equal("fetches of the shared layer", len(matching(outside.Requests(), baseDigest.Hex)), 1)
		w.ok(os.RemoveAll(w.path("origin")))

		site := "oci://" + inside.Host + "/whole"
		dry := w.mirror("site.tar", site, mirror.Options{DryRun: true})
		host := strings.Replace(outside.Host, ":", "-", 1)
		w.equal("repositories", dry.Repositories, []string{"whole/" + host + "/team/pinned", "whole/" + host + "/team/tagged", "whole/app", "whole/bundlectl-channels"})
		w.equal("a dry run's writes", writes(inside.Requests()), "[]")
		w.mirror("site.tar", site, mirror.Options{})
		w.equal("uploads of the shared layer", len(matching(inside.Requests(), "PUT ", baseDigest.Hex)), 1)
		w.mirror(site, "onward", mirror.Options{})
		w.equal("requests to the outside", outside.Requests(), "[]")
		w.equal("onward", w.holds("onward"), w.holds("site.tar"))
		for ref, want := range map[string]string{tagged: taggedDigest, pinned: pinnedDigest, pinned + "@" + pinnedDigest: pinnedDigest, signature: signatureDigest} {
			got, _ := images.Pull(t, landed("whole", ref))
			w.equal(ref, got, want)
		}
		w.equal("referrers", images.Referrers(t, landed("whole", outside.Host+"/team/tagged@"+taggedDigest)), []string{referrer})
		w.mirror(site, "bare", mirror.Options{Images: mirror.NoImages})
		w.equal("with none", w.holds("bare"), "[app@1.0.0]")
	})

	t.Run("are thinned unless pinned", func(t *testing.T) {
		w := all.in(t)
		w.push("origin", stable, app, "also@1.0.0; image "+pinned)
		opts := mirror.Options{Images: mirror.AllImages, Platforms: []string{"linux/arm64"}}
		report := w.mirror("origin", "oci://"+inside.Host+"/thin", opts)
		w.fails(errors.New(fmt.Sprint(report.Warnings)), tagged, "signature")
		_, got := images.Pull(t, landed("thin", tagged))
		w.equal("the tagged image", got, "[linux/arm64]")
		whole, got := images.Pull(t, landed("thin", pinned))
		w.equal("the pinned image", fmt.Sprint(whole, got), fmt.Sprint(pinnedDigest, platforms))

		w.mirror("origin", "oci://"+inside.Host+"/thin", withImages)
		whole, _ = images.Pull(t, landed("thin", tagged))
		w.equal("without the flag", whole, taggedDigest)
		opts.Platforms = []string{"linux/riscv64"}
		_, err := w.try("origin", "none", opts)
		w.fails(err, tagged, "not built for linux/riscv64", "linux/s390x")
	})

	t.Run("warn of a cosign 3 signature that stays behind", func(t *testing.T) {
		w := all.in(t)
		signed, bare := outside.Host+"/team/modern", outside.Host+"/team/bare:v1"
		images.Push(t, bare, images.Index("bare", platforms))
		tag, _ := images.Sign(t, signed+"@"+images.Push(t, signed+":v1", images.Index("modern", platforms)))
		outside.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, tag[strings.LastIndex(tag, ":")+1:]) {
				next = http.NotFoundHandler()
			}
			next.ServeHTTP(w, r)
		})
		defer outside.Intercept(nil)
		w.push("origin", stable, "app@1.0.0; image "+signed+":v1; image "+bare)
		report := w.mirror("origin", "site", mirror.Options{Images: mirror.AllImages, Platforms: []string{"linux/arm64"}})
		w.equal("warnings", len(report.Warnings), 1)
		w.fails(errors.New(fmt.Sprint(report.Warnings)), signed, "signature")
	})

	t.Run("that cannot be fetched fail the run by name, after the rest", func(t *testing.T) {
		w := all.in(t)
		late, torn := outside.Host+"/team/late:v1", outside.Host+"/team/torn:v1"
		layer := images.Layer("torn", 2000)
		images.Push(t, torn, images.Image(base, layer))
		tornDigest, _ := layer.Digest()
		outside.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.URL.Path, tornDigest.Hex) {
				_, _ = w.Write(make([]byte, 2000))
			} else {
				next.ServeHTTP(w, r)
			}
		})
		w.push("origin", stable, app, "more@1.0.0; image "+late+"; image "+torn)
		for range 2 {
			report, err := w.try("origin", "site.tar", withImages)
			w.fails(err, late+" (used by more@1.0.0)", torn)
			w.equal("the rest", fmt.Sprint(len(report.Failed), len(w.holds("site.tar")), w.receipt("site.tar").Heads[0].Sequence), "2 4 1")
		}
		w.fails(w.verify("site.tar").Err(), late)
		outside.Intercept(nil)
		images.Push(t, late, images.Image(base))
		w.equal("the next run", w.mirror("origin", "site.tar", withImages).Images, mirror.Tally{Copied: 2, Skipped: 2})
	})

	t.Run("come through a proxy, under the policy", func(t *testing.T) {
		w := all.in(t)
		w.push("origin", stable, "app@1.0.0; image 127.0.0.1:1/x/tagged:v1", "two@1.0.0; image 127.0.0.1:2/x/tagged:v1")
		opts := mirror.Options{Images: mirror.AllImages, ImageSources: []string{"127.0.0.1:1/x=" + outside.Host + "/team", "127.0.0.1:2/x/tagged=" + outside.Host + "/team/pinned"}}
		w.mirror("origin", "oci://"+inside.Host+"/proxied", opts)
		for name, want := range map[string]string{"127.0.0.1-1": taggedDigest, "127.0.0.1-2": pinnedDigest} {
			got, _ := images.Pull(t, inside.Host+"/proxied/"+name+"/x/tagged:v1")
			w.equal(name, got, want)
		}
		var err error
		opts.Policy, err = trust.LoadPolicy(testenv.WriteFile(t, w.path("policy.yaml"), "{apiVersion: bundlectl.dev/v1, kind: Policy, deny: {schemes: [oci]}}"))
		w.ok(err)
		outside.Requests()
		_, err = w.try("origin", "denied", opts)
		w.equal("refused", fmt.Sprint(errors.Is(err, trust.ErrUntrusted), outside.Requests()), "true []")
	})

	t.Run("stay as they are until refreshed, are repaired, and are pruned", func(t *testing.T) {
		w := all.in(t)
		moving := outside.Host + "/team/moving"
		layer := images.Layer("first", 100)
		images.Push(t, moving, images.Image(layer))
		w.push("origin", stable, "app@1.0.0; image "+moving)
		w.mirror("origin", "site", withImages)
		first := w.receipt("site").Items[0]
		second := images.Push(t, moving, images.Image(base))
		w.push("origin", stable, "app@1.1.0; image "+moving)
		w.mirror("origin", "site", withImages)

		lost, _ := layer.Digest()
		testenv.WriteFile(t, w.path("site", layout.BlobPath(digest.Digest(lost.String()))), "rot")
		w.fails(w.verify("site").Err(), moving+":latest", lost.Hex)
		w.mirror("origin", "site", mirror.Options{Images: mirror.AllImages, Repair: true})
		w.mirror("origin", "site", mirror.Options{Prune: true})
		w.equal("the image", w.receipt("site").Items[0], first)
		w.mirror("origin", "site", mirror.Options{Images: mirror.AllImages, RefreshImages: true})
		w.equal("refreshed", w.receipt("site").Items[0].Tags[0].Digest, second)
		w.push("origin", stable, "app@2.0.0")
		w.equal("pruned", w.mirror("origin", "site", mirror.Options{Keep: 1, Prune: true}).Images.Removed, 1)
		w.equal("left", fmt.Sprint(w.verify("site").Checked), "{1 0 6 0}")
	})

	t.Run("go in a delta only if the site lacks them", func(t *testing.T) {
		w := all.in(t)
		next := outside.Host + "/team/next:v2"
		nextDigest := images.Push(t, next, images.Index("next", platforms, base))
		w.push("origin", stable, app, "lib@1.0.0")
		w.mirror("origin", "full.tar", withImages)
		w.push("origin", stable, "app@2.0.0; image "+tagged+"; image "+next)
		for _, site := range []string{"oci://" + inside.Host + "/delta", "site"} {
			w.mirror("full.tar", site, mirror.Options{Views: someViews})
			held := w.receipt(site)
			w.mirror("origin", "delta", mirror.Options{Images: mirror.AllImages, Since: held})
			for d := range held.Digests() {
				if _, carried := w.files("delta")[layout.BlobPath(d)]; carried {
					t.Errorf("the delta carries %s, which the site has", d)
				}
			}
			w.mirror("origin", "other", mirror.Options{Addons: []string{"lib"}})
			before := w.files("other")
			_, err := w.try("delta", "other", mirror.Options{})
			w.fails(err, "lacks its base")
			w.equal("unchanged", maps.Equal(before, w.files("other")), true)

			outside.Requests()
			report := w.mirror("delta", site, mirror.Options{Views: someViews})
			w.equal("imported", fmt.Sprint(report.Bundles, report.Images, outside.Requests()), "{1 2 0} {1 2 0} []")
		}
		got, _ := images.Pull(t, landed("delta", next))
		w.equal("the new image", got, nextDigest)
		_, err := w.try("origin", "site", mirror.Options{Since: w.receipt("site")})
		w.fails(err, "is a whole mirror")

		// The next delta replaces the last, and so does a whole mirror.
		w.mirror("origin", "delta", mirror.Options{Images: mirror.AllImages, Since: w.receipt("site")})
		w.equal("files in an empty delta", len(matching(keys(w.files("delta")), "blobs/")), 1)
		w.mirror("origin", "delta", withImages)
		w.equal("whole again", w.holds("delta"), w.holds("site"))
	})

	t.Run("are named when a site with images gets bundles without them", func(t *testing.T) {
		w := all.in(t)
		w.push("origin", stable, app)
		w.mirror("origin", "site", withImages)
		w.push("origin", stable, "app@2.0.0; image "+tagged+"; image "+outside.Host+"/team/new:v2")
		want := []string{outside.Host + "/team/new:v2"}
		w.equal("the delta", w.mirror("origin", "delta.tar", mirror.Options{Since: w.receipt("site")}).MissingImages, want)
		imported, err := w.try("delta.tar", "site", mirror.Options{})
		w.ok(err)
		w.equal("its import", imported.MissingImages, want)
		w.fails(w.verify("site").Err(), want[0], "which the mirror lacks")
		w.equal("a mirror with none", w.mirror("origin", "bare", mirror.Options{}).MissingImages, "[]")
	})

	t.Run("bring referrers from the API", func(t *testing.T) {
		w := all.in(t)
		server := httptest.NewServer(registry.New(registry.WithReferrersSupport(true), registry.Logger(log.New(io.Discard, "", 0))))
		defer server.Close()
		repo := strings.TrimPrefix(server.URL, "http://") + "/app"
		ref := repo + "@" + images.Push(t, repo+":v1", images.Image(base))
		_, referrer := images.Sign(t, ref)
		_, countersigned := images.Sign(t, repo+"@"+referrer)
		w.push("origin", stable, "app@1.0.0; image "+ref)
		w.mirror("origin", "oci://"+inside.Host+"/api", withImages)
		w.equal("referrers", images.Referrers(t, landed("api", ref)), []string{referrer})
		w.equal("theirs", images.Referrers(t, landed("api", repo+"@"+referrer)), []string{countersigned})
	})
}

func keys(files map[string]string) []string { return slices.Collect(maps.Keys(files)) }
