package mirror_test

import (
	"archive/tar"
	"bytes"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/testenv/images"
)

func TestARefusedRunLeavesNoLeaseAtANewPlace(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	for phrase, opts := range map[string]mirror.Options{
		"add-on ap not found": {Addons: []string{"ap"}}, "channel beta not found": {Channels: []string{"beta"}},
		"nothing fits": {Kubernetes: "1.20"}, "no images to filter": {Platforms: []string{"linux/amd64"}},
	} {
		for _, to := range []string{"new/site", "new/site.tar"} {
			_, err := w.try("origin", to, opts)
			w.fails(err, phrase)
			_, err = os.Stat(w.path("new"))
			w.equal(to+" is absent after "+phrase, os.IsNotExist(err), true)
		}
	}
	testenv.WriteFile(t, w.path("web/index.html"), "theirs")
	_, err := w.try("origin", "web", mirror.Options{Views: someViews})
	w.fails(err, "index.html")
	w.equal("files", w.files("web"), "map[index.html:theirs]")
	testenv.WriteFile(t, w.path("images/blobs/sha256/"+strings.Repeat("a", 64)), "{}")
	_, err = w.try("origin", "images", mirror.Options{})
	w.fails(err, "blobs/sha256/aaaa")
}

func TestAnArchiveOfOtherFilesIsRefused(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	w.ok(writer.AddFS(fstest.MapFS{"oci-layout": {}, "blobs/sha256/" + strings.Repeat("a", 64): {}}))
	w.ok(writer.Close())
	testenv.WriteFile(t, w.path("images.tar"), archive.String())
	_, err := w.try("origin", "images.tar", mirror.Options{Prune: true})
	w.refused(err, mirror.ErrConflict, "(oci-layout)")
	w.equal("unchanged", testenv.ReadFile(t, w.path("images.tar")) == archive.String(), true)
}

func TestAnOriginThatLostItsDescriptionIsNotTakenForAnEmptyPlace(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	w.mirror("origin", "older", mirror.Options{})
	w.push("origin", stable, "app@2.0.0")
	w.ok(os.Remove(w.path("origin", layout.CatalogPath)))
	before := w.files("origin")
	_, err := w.try("older", "origin", mirror.Options{Prune: true})
	w.refused(err, mirror.ErrConflict, layout.HeadPath("stable"))
	w.equal("unchanged", maps.Equal(before, w.files("origin")), true)
}

func TestAVersionFromElsewhereIsNotReplaced(t *testing.T) {
	w := newWorld(t)
	w.push("one", stable, "app@1.0.0")
	w.push("two", []string{"extra"}, "app@1.0.0; kube 1.31")
	w.mirror("one", "site", mirror.Options{Views: someViews})
	before := w.files("site")
	_, err := w.try("two", "site", mirror.Options{Views: someViews})
	w.refused(err, mirror.ErrConflict, "other content as app@1.0.0")
	w.equal("unchanged", maps.Equal(before, w.files("site")), true)
	w.equal("forced", w.mirror("two", "site", mirror.Options{Force: true, Prune: true}).Bundles.Copied, 1)

	charts := testenv.StartRegistry(t).Host + "/charts"
	theirs := images.Push(t, charts+"/app:1.0.0", images.Image(images.Layer("chart", 100)))
	_, err = w.try("one", "oci://"+charts, mirror.Options{})
	w.refused(err, mirror.ErrConflict, charts+"/app holds tags", "(1.0.0)")
	got, _ := images.Pull(t, charts+"/app:1.0.0")
	w.equal("their tag", got, theirs)
	w.mirror("one", "oci://"+charts, mirror.Options{Force: true})
}

func TestARegistryThatLostItsDescriptionKeepsItsRole(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	host := testenv.StartRegistry(t).Host
	for role, opts := range map[string]mirror.Options{"mirror": {}, "origin": {Writable: true}} {
		site := "oci://" + host + "/" + role
		w.mirror("origin", site, opts)
		w.ok(w.open(site, catalog.Mirror).DeleteRecord(t.Context(), store.CatalogRecord))
		w.equal("role", w.verify(site).Role, role)
	}
	w.push("origin", stable, "app@2.0.0")
	w.equal("the next run", w.mirror("origin", "oci://"+host+"/mirror", mirror.Options{}).Bundles.Copied, 1)
}
