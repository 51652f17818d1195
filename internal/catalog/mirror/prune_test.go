package mirror_test

import (
	"maps"
	"os"
	"testing"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/testenv/images"
)

func TestARepairPrunesOnlyWhatIsNotSelected(t *testing.T) {
	w := newWorld(t)
	host := testenv.StartRegistry(t).Host
	for _, name := range []string{"app", "lib", "old"} {
		images.Push(t, host+"/"+name+":latest", images.Image(images.Layer(name, 100)))
		w.push("origin", stable, name+"@1.0.0; image "+host+"/"+name)
	}
	w.mirror("origin", "site", withImages)
	w.mirror("origin", "part", mirror.Options{Addons: []string{"app"}})
	// Neither source has the images, and the part lacks lib as well.
	opts := mirror.Options{Addons: []string{"app", "lib"}, Repair: true, Prune: true}
	for _, from := range []string{"origin", "part"} {
		w.mirror(from, "site", opts)
		w.equal("from "+from, w.holds("site"), []string{host + "/app:latest", host + "/lib:latest", "app@1.0.0", "lib@1.0.0"})
	}
	opts.Images = mirror.NoImages
	w.mirror("part", "site", opts)
	w.equal("with no images", w.holds("site"), "[app@1.0.0 lib@1.0.0]")
}

func TestAHeadThatTheSourceLostPrunesNoChannel(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	w.push("origin", []string{"alpha"}, "app@2.0.0")
	w.mirror("origin", "site", mirror.Options{Prune: true})
	before := w.files("site")
	w.ok(os.Remove(w.path("origin", layout.HeadPath("stable"))))
	_, err := w.try("origin", "site", mirror.Options{Prune: true})
	w.fails(err, "lists channel stable and has no head")
	w.equal("unchanged", maps.Equal(before, w.files("site")), true)
	w.equal("removed when asked", w.mirror("origin", "site", mirror.Options{Prune: true, Channels: []string{"alpha"}}).Removed, "[channel stable app@1.0.0]")
}
