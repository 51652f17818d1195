package manifest

import (
	"encoding/json"
	"fmt"
	"slices"

	"bundlectl.dev/internal/base/document"
)

// Op is what an [Edit] does.
type Op string

// The operations. With an empty path, Set adds an object and Remove drops one.
const (
	Set    Op = "set"
	Remove Op = "remove"
	// Insert adds an item to the list at the path.
	Insert Op = "insert"
)

// Edit is one difference between two sets of objects.
type Edit struct {
	Op Op `json:"op"`
	Field
	Value json.RawMessage `json:"value,omitempty"`
	// After lists items, nearest first. An inserted item goes after the first of
	// them that the list has, or else at its start.
	After []string `json:"after,omitempty"`
}

// ApplyEdits returns the objects with the edits made, and leaves the originals
// as they are. An edit names its object as it was before any of them, and does
// nothing if its object or list item is absent.
func ApplyEdits(objects []Object, edits []Edit) ([]Object, error) {
	objects = slices.Clone(objects)
	index := make(map[Ref]int, len(objects))
	for i, o := range objects {
		index[o.Ref()] = i
	}
	for _, e := range edits {
		value, err := e.value()
		if err != nil {
			return nil, err
		}
		i, found := index[e.Object]
		content, isObject := value.(map[string]any)
		switch {
		case e.Path == "" && e.Op == Set && isObject && found:
			objects[i].Content = content
		case e.Path == "" && e.Op == Set && isObject:
			objects = append(objects, Object{Content: content, File: "the install plan"})
		case e.Op != Set && e.Op != Remove && e.Op != Insert:
			return nil, fmt.Errorf("%s: unknown operation %.40q: %w", e.Field, e.Op, document.ErrNewer)
		case !found || objects[i].Content == nil:
		case e.Path == "":
			objects[i].Content = nil
		case e.Op == Set:
			objects[i] = objects[i].With(e.Path, value)
		case e.Op == Remove:
			objects[i] = objects[i].Without(e.Path)
		default:
			objects[i] = objects[i].update(SplitPath(e.Path), func(list any) any {
				return insert(list, value, e.After)
			})
		}
	}
	return slices.DeleteFunc(objects, func(o Object) bool { return o.Content == nil }), nil
}

// value decodes the edit's value with the types that Parse gives.
func (e Edit) value() (any, error) {
	for node, err := range document.Nodes(e.String(), e.Value) {
		if err != nil {
			return nil, err
		}
		return document.NewConverter(e.String()).Value(node)
	}
	return nil, nil
}

func insert(into, item any, after []string) any {
	list, _ := into.([]any)
	keys := itemKeys(list)
	at := 0
	for _, key := range after {
		at = slices.Index(keys, key) + 1
		if at > 0 {
			break
		}
	}
	return slices.Insert(slices.Clone(list), at, item)
}
