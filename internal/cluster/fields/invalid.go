package fields

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// DropNulls removes the null values at these paths, which are spelled as in
// the server's errors, and reports whether there were any. A create drops the
// nulls that a schema does not allow, but an apply is refused for them.
func DropNulls(object map[string]any, paths []string) bool {
	patterns := make([]string, len(paths))
	for i, path := range paths {
		patterns[i] = anyIndex(path)
	}
	return len(paths) > 0 && dropNulls(object, "", patterns)
}

func dropNulls(node any, at string, paths []string) (dropped bool) {
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			path := strings.TrimPrefix(at+"."+key, ".")
			if child == nil && slices.Contains(paths, path) {
				delete(node, key)
				dropped = true
			}
			dropped = dropNulls(child, path, paths) || dropped
		}
	case []any:
		for _, child := range node {
			dropped = dropNulls(child, at+".*", paths) || dropped
		}
	}
	return dropped
}

var index = regexp.MustCompile(`\[\d+\]`)

// anyIndex puts * for the indexes in a path. Those in an error count the items of
// the merged list, which is neither the manifest's nor the cluster's.
func anyIndex(path string) string { return index.ReplaceAllString(path, ".*") }

// Clashes returns the live fields that the manifest lacks and that may be why
// the server finds the merge of both invalid at this path: the field itself, or
// an item of its list with the same value there. With siblings, it returns all
// that stands beside the field, such as the value beside a valueFrom.
func (f *Field) Clashes(path string, siblings bool) *fieldpath.Set {
	segments := strings.Split(anyIndex(path), ".")
	leaf, parents := segments[len(segments)-1], segments[:len(segments)-1]
	clashes := &fieldpath.Set{}
	if len(parents) == 0 || parents[0] == "metadata" {
		return clashes
	}
	add := func(field *Field) {
		if field.InLive && !field.InWant && field.element != nil {
			clashes.Insert(field.path())
		}
	}
	for _, parent := range f.Find("/" + strings.Join(parents, "/")) {
		if !parent.InWant {
			if parent.isItem && parent.parent.InWant && (siblings || parent.repeats(leaf)) {
				add(parent)
			}
			continue
		}
		for _, child := range parent.children() {
			// What stands beside a field of the spec itself has nothing to do with it.
			if child.Key == leaf || siblings && len(parents) > 1 {
				add(child)
			}
		}
	}
	return clashes
}

// repeats reports whether a live item has the value of one of the manifest's under this key.
func (f *Field) repeats(key string) bool {
	live, _ := f.Live.(map[string]any)
	want, _ := f.parent.Want.([]any)
	return slices.ContainsFunc(want, func(item any) bool {
		values, _ := item.(map[string]any)
		return reflect.DeepEqual(values[key], live[key])
	})
}
