package kube

import (
	"cmp"
	"maps"
	"slices"

	"bundlectl.dev/pkg/manifest"
)

// DroppedFields returns the paths of the fields that were sent to an API server
// and are not in its answer, but for those that it never stores as they come.
func DroppedFields(sent manifest.Object, stored map[string]any) []string {
	d := dropFinder{table: lifecycle()}
	var top *shape
	if kind, builtIn := d.table.kind(sent); builtIn {
		top = &shape{object: d.table.types[kind.typeName]}
	}
	content := maps.Clone(sent.Content)
	delete(content, "metadata")
	delete(content, "status")
	delete(content, "stringData")
	d.compare(content, stored, top)
	return d.found
}

type dropFinder struct {
	table *table
	path  fieldPath
	found []string
}

func (d *dropFinder) compare(sent, stored any, s *shape) {
	s = cmp.Or(s, &shape{})
	switch sent := sent.(type) {
	case []any:
		items, _ := stored.([]any)
		d.compareLists(sent, items, s)
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(sent)) {
			f := field{shape: s.element}
			if s.object != nil {
				f = d.table.fields(s.object)[key]
			}
			d.path.pushKey(sent, key)
			if value, kept := fields[key]; kept {
				d.compare(sent[key], value, f.shape)
			} else if !isBlank(sent[key]) || len(f.gates) > 0 && !isEmpty(sent[key]) {
				d.found = append(d.found, d.path.String())
			}
			d.path.pop()
		}
	}
}

// compareLists pairs items by their keys, since a server or a webhook may add others.
func (d *dropFinder) compareLists(sent, stored []any, s *shape) {
	byKey := map[string]any{}
	for _, item := range stored {
		byKey[listKey(item, s.keys)] = item
	}
	for i, item := range sent {
		d.path.pushIndex(i)
		if key := listKey(item, s.keys); key != "" && byKey[key] != nil {
			d.compare(item, byKey[key], s.element)
		} else if key == "" && len(sent) == len(stored) {
			d.compare(item, stored[i], s.element)
		}
		d.path.pop()
	}
}

// isBlank reports whether a value holds only zeros, which a server leaves out of most fields.
func isBlank(value any) bool {
	if fields, ok := value.(map[string]any); ok {
		return !slices.ContainsFunc(slices.Collect(maps.Values(fields)), func(v any) bool { return !isBlank(v) })
	}
	return isEmpty(value) || value == false || value == int64(0) || value == 0.0
}
