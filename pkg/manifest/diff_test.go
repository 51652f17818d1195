package manifest_test

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/pkg/manifest"
)

// randomValue draws from few keys and names, so that two values have much in common.
func randomValue(r *rand.Rand, depth int) any {
	words := []string{"a", "b", "c/~", "0", "name=a", ""}
	switch kind := r.IntN(6); {
	case depth == 0 || kind == 0:
		return []any{nil, true, int64(1), 1.5, "a", "b", "<&>\r\n"}[r.IntN(7)]
	case kind <= 2:
		fields := map[string]any{}
		for range r.IntN(4) {
			fields[words[r.IntN(4)]] = randomValue(r, depth-1)
		}
		return fields
	default:
		list := []any{}
		for range r.IntN(5) {
			item := randomValue(r, depth-1)
			if kind > 3 {
				item = map[string]any{"name": words[r.IntN(len(words))], "value": item}
			}
			list = append(list, item)
		}
		return list
	}
}

func TestEditsTurnOneObjectIntoAnother(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	base := parse(t, widget)[0]
	for range 3000 {
		from, to := base.With("/spec", randomValue(r, 3)), base.With("/spec", randomValue(r, 3))
		before := string(manifest.Encode([]manifest.Object{from}))
		for _, edits := range [][]manifest.Edit{
			manifest.Diff([]manifest.Object{from}, []manifest.Object{to}, nil),
			manifest.DiffObject(from, to),
		} {
			stored, _ := json.Marshal(edits)
			edits = nil
			if err := json.Unmarshal(stored, &edits); err != nil {
				t.Fatal(err)
			}
			got, err := manifest.ApplyEdits([]manifest.Object{from}, edits)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(to.Content, got[0].Content); diff != "" {
				t.Fatalf("%s\nwith %s\n%s", before, stored, diff)
			}
		}
		if string(manifest.Encode([]manifest.Object{from})) != before {
			t.Fatal("the original was changed")
		}
	}
}

func TestTwoSetsOfEditsShareAList(t *testing.T) {
	spec := func(text string) []manifest.Object { return parse(t, widget+"spec: "+text+"\n") }
	base := spec("{containers: [{name: a}, {name: z, args: [--x]}]}")
	first := spec("{containers: [{name: a}, {name: b}, {name: z, args: [--x]}], labels: {one: '1'}}")
	second := spec("{containers: [{name: a}, {name: c}, {name: z, args: [--x, --y]}], labels: {two: '2'}}")
	both := spec("{containers: [{name: a}, {name: b}, {name: c}, {name: z, args: [--x, --y]}], labels: {one: '1', two: '2'}}")
	for _, order := range [][2][]manifest.Object{{first, second}, {second, first}} {
		got := base
		for _, to := range order {
			var err error
			if got, err = manifest.ApplyEdits(got, manifest.Diff(base, to, both)); err != nil {
				t.Fatal(err)
			}
		}
		if !got[0].Equal(both[0]) {
			t.Error(got[0].Get("spec"))
		}
	}
}
