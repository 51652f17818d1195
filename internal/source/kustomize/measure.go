package kustomize

import (
	"cmp"
	"fmt"
	"path/filepath"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/manifest"
)

// A JSON patch that copies a field into itself doubles it each time. The
// library's only limit is a global one, on what the copies of one patch add.
func init() { jsonpatch.AccumulatedCopySizeLimit = 1 << 20 }

// size is what kustomize would read for a path, with each base counted as often as it is named.
type size struct{ objects, files, bytes int }

// measure refuses what is past a bundle's limits before kustomize starts, whose
// time grows with the square of the number of objects.
func (k *kustomizeFS) measure(path string, known map[string]size) (size, error) {
	if target, err := fetch.RealPath(path); err == nil {
		path = cmp.Or(FileIn(target), target)
	}
	if total, seen := known[path]; seen {
		return total, nil
	}
	known[path] = size{} // kustomize reports a cycle
	data, err := k.ReadFile(path)
	if err != nil {
		return size{}, err
	}
	total := size{objects: k.counts[path], files: 1, bytes: len(data)}
	for _, ref := range k.named[path] {
		inner, err := k.measure(fetch.Resolve(filepath.Dir(path), ref), known)
		if err != nil {
			return size{}, err
		}
		total = size{total.objects + inner.objects, total.files + inner.files, total.bytes + inner.bytes}
		if total.objects > manifest.MaxObjects || total.files > 2*manifest.MaxObjects {
			return size{}, fmt.Errorf("%s: more than %d objects, the limit for a bundle",
				k.spell(path), manifest.MaxObjects)
		} else if total.bytes > manifest.MaxSize {
			return size{}, fmt.Errorf("%s: it builds more than %d MiB, the limit for a bundle",
				k.spell(path), manifest.MaxSize>>20)
		}
	}
	known[path] = total
	return total, nil
}
