package choose

import (
	"errors"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

func (w *fixture) lock(items string) *addon.Lock {
	w.Helper()
	list, err := addon.Parse("addons.yaml", []byte(header+"addons: ["+items+"]"))
	w.must(err)
	selection, err := Versions(w.Context(), addon.Request{List: list, Catalog: w.catalog}, w.cluster, w.sources)
	w.must(err)
	return new(addon.LockOf(list, selection, w.cluster.Kubernetes))
}

func (w *fixture) install(lock *addon.Lock) (*addon.Selection, error) {
	return Objects(w.Context(), addon.Request{Lock: lock, Catalog: w.catalog}, w.cluster, w.sources)
}

func TestALockAlone(t *testing.T) {
	w := newFixture(t)
	w.push("stable", "lib@1.0.0", "app@1.0.0 lib")
	w.pushObjects(bundle.Metadata{Name: "old", Version: "1.0.0", Kubernetes: "<1.32"}, pod("old"))
	plain, moved, old := w.lock("{name: app}"), w.lock("{name: app, imageRegistry: inside.invalid}"), w.lock("{name: old}")
	w.push("stable", "app@2.0.0 lib")
	w.apply("lib@1.0.0 app@2.0.0", "{name: app}")

	selection, err := w.install(plain)
	w.must(err)
	if lib, app := selection.Addons[0], selection.Addons[1]; !lib.Implied || app.Implied || app.Version != "1.0.0" {
		t.Errorf("got %+v and %+v", lib.Record, app.Record)
	}
	if _, err := w.install(moved); !errors.Is(err, ErrNeedsList) {
		t.Errorf("a lock that would drop a relocation gave %v", err)
	}
	w.cluster.Kubernetes = kube.Minor(32)
	if _, err := w.install(old); !errors.Is(err, channel.ErrNothingFits) {
		t.Errorf("a lock that does not run on the cluster gave %v", err)
	}
}

func TestAVersionMeansAllItsVariants(t *testing.T) {
	w := newFixture(t)
	objects, err := manifest.Parse("pod.yaml", []byte(pod("a")))
	w.must(err)
	var items []publish.Item
	for _, version := range []string{"1.0.0", "2.0.0"} {
		for from, variant := range map[int]string{20: "<1.31", 31: ">=1.31"} {
			meta := bundle.Metadata{Name: "a", Version: bundle.VariantVersion(version, kube.Minor(from)), Variant: variant}
			meta.UpgradeFrom = "<" + version
			b, err := bundle.New(meta, objects, bundle.Options{})
			w.must(err)
			items = append(items, publish.Item{Bundle: b, Channels: []string{"stable"}})
		}
	}
	_, err = w.writer().Push(t.Context(), items, publish.PushOptions{})
	w.must(err)
	follows := func(item, version string) {
		t.Helper()
		for _, minor := range []int{31, 30, 31} {
			w.cluster.Kubernetes = kube.Minor(minor)
			w.apply("a@"+bundle.VariantVersion(version, kube.Minor(map[int]int{30: 20, 31: 31}[minor])), item)
		}
	}
	follows("{name: a, version: 1.0.0}", "1.0.0")
	follows("{name: a, version: '<=1.0.0'}", "1.0.0")
	follows("{name: a}", "2.0.0")
	follows("{name: a, version: '<2'}", "2.0.0") // held, since only a pin goes back

	lock := w.lock("{name: a}")
	w.cluster.Kubernetes = kube.Minor(30)
	selection, err := w.install(lock)
	w.must(err)
	if !strings.Contains(strings.Join(selection.Warnings, ""), "is the variant for Kubernetes >=1.31") {
		t.Errorf("got the warnings %q", selection.Warnings)
	}
}
