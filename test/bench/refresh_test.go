package bench

import (
	"fmt"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// staleCatalog returns a channel whose ranges were all inferred before gates were known.
// It has two add-ons, of which one requires the other.
func staleCatalog(b *testing.B, bundles int) string {
	objects, err := manifest.Parse("pod.yaml",
		[]byte("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostUsers: false}}"))
	check(b, err)
	stale := &kube.Compatibility{Effective: kube.Any()}
	var items []publish.Item
	for i := range bundles {
		meta := bundle.Metadata{Name: addonName(i % 2), Version: fmt.Sprintf("1.%d.0", i/2)}
		if i%2 == 1 {
			meta.Requires = []bundle.Requirement{{Name: addonName(0)}}
		}
		packed, err := bundle.New(meta, objects, bundle.Options{})
		check(b, err)
		items = append(items, publish.Item{Bundle: packed, Channels: []string{"stable"}, Compatibility: stale})
	}
	root := b.TempDir()
	writer, err := publish.Open(b.Context(), store.NewTree(dir.New(root)), publish.Options{})
	check(b, err)
	_, err = writer.Push(b.Context(), items, publish.PushOptions{})
	check(b, err)
	return root
}

func BenchmarkRefresh(b *testing.B) {
	sh := testenv.NewShell(b)
	refresh := func(bundles int) func(int) cost {
		catalog := staleCatalog(b, bundles)
		return func(int) cost {
			return measure(sh, "bundlectl", "channel", "refresh", "stable", "--catalog", catalog, "--dry-run")
		}
	}
	costs := compare(1, refresh(2000), refresh(500))
	row("`channel refresh` of 2,000 bundles", "four times that of 500", costs[0].time(),
		cost{seconds: 4 * costs[1].seconds}.time(), 4*costs[1].seconds/costs[0].seconds, 0.8)
}
