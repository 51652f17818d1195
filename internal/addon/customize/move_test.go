package customize

import (
	"regexp"
	"slices"
	"testing"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/manifest"
)

// TestCorpusMoves holds every real add-on to one rule: whatever referred to an
// object of the add-on before the move still does.
func TestCorpusMoves(t *testing.T) {
	links := func(objects []manifest.Object) (n int) {
		text := string(manifest.Encode(slices.DeleteFunc(slices.Clone(objects), func(o manifest.Object) bool {
			return o.Get("subjects") == nil && o.Get("webhooks") == nil && o.Get("spec", "service") == nil && o.Get("spec", "conversion") == nil
		})))
		for _, o := range objects {
			switch o.Kind() {
			case "ServiceAccount", "Service":
				n += len(regexp.MustCompile(`(ServiceAccount|service:)\n +name: `+o.Name()+`\n +namespace: `+o.Namespace()+`\n`).FindAllString(text, -1))
			case "Role":
				for _, binding := range objects {
					if binding.Kind() == "RoleBinding" && binding.Get("roleRef", "name") == o.Name() && binding.Namespace() == o.Namespace() {
						n++
					}
				}
			}
		}
		return n
	}
	total := 0
	for _, a := range testenv.Addons(t) {
		packed, err := pack.Source(t.Context(), a.Path, pack.Options{Draft: true, Exclude: a.Exclude})
		if err != nil {
			t.Fatal(err)
		}
		objects, err := packed.Bundle.Objects()
		if err != nil {
			t.Fatal(err)
		}
		table := kinds.Table{}
		table.Learn(objects)
		before := links(objects)
		moved := &addon.Addon{Bundle: packed.Bundle, Record: addon.Record{Customised: true}}
		job := Job{Addon: moved, Item: &addon.Item{Spec: addon.Spec{Namespace: "moved"}}}
		if err := Addons([]Job{job}, addon.PrintPartial); err != nil {
			t.Errorf("%s: %v", a, err)
			continue
		}
		objects = moved.Objects
		if namespace, _ := home(objects, table); links(objects) < before || namespace != "moved" && len(a.PodImages) > 0 {
			t.Errorf("%s runs in %s, and has %d of its %d references", a, namespace, links(objects), before)
		}
		total += before
	}
	if total < 150 {
		t.Errorf("only %d references were looked at", total)
	}
}
