package manifest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Ref names an object among others, of which a hook may share its ID.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Hook is the object's helm.sh/hook annotation, if it has one.
	Hook string `json:"hook,omitempty"`
}

// Ref returns the object's Ref.
func (o Object) Ref() Ref {
	hook := strings.TrimSpace(text(o.Content, "metadata", "annotations", hookAnnotation))
	return Ref{Group: o.Group(), Kind: o.Kind(), Namespace: o.Namespace(), Name: o.Name(), Hook: hook}
}

// ID returns the identity that the object has in a cluster.
func (r Ref) ID() ID { return ID{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name} }

func (r Ref) String() string { return r.ID().String() }

// Field is a place in an object.
type Field struct {
	Object Ref `json:"object"`
	// Path is a JSON pointer, in which a list's item is an index or, so that it
	// is found wherever it stands, name=NAME: /spec/containers/name=app/image.
	Path string `json:"path,omitempty"`
}

func (f Field) String() string {
	if f.Path == "" {
		return f.Object.String()
	}
	return f.Path + " of " + f.Object.String()
}

// Index returns the position of the field's object, or -1. An object that has
// moved to another namespace is found if no other has its kind and name.
func (f Field) Index(objects []Object) int {
	moved, candidates := -1, 0
	for i, o := range objects {
		ref := o.Ref()
		if ref == f.Object {
			return i
		}
		ref.Namespace = f.Object.Namespace
		if ref == f.Object {
			moved = i
			candidates++
		}
	}
	if candidates != 1 {
		return -1
	}
	return moved
}

// Lookup returns the value at a path, as [Field] spells one.
func (o Object) Lookup(path string) (value any, found bool) {
	value = o.Content
	for _, step := range SplitPath(path) {
		switch inner := value.(type) {
		case map[string]any:
			if value, found = inner[step]; !found {
				return nil, false
			}
		case []any:
			i := itemIndex(inner, step)
			if i < 0 {
				return nil, false
			}
			value = inner[i]
		default:
			return nil, false
		}
	}
	return value, true
}

// With returns the object with a value at a path. Maps that are missing on the
// way are made, and list items are not. The original is left as it is.
func (o Object) With(path string, value any) Object {
	return o.update(SplitPath(path), func(any) any { return value })
}

// Without returns the object less the value at a path. The original is left as it is.
func (o Object) Without(path string) Object {
	if _, found := o.Lookup(path); !found || path == "" {
		return o
	}
	steps := SplitPath(path)
	last := steps[len(steps)-1]
	return o.update(steps[:len(steps)-1], func(parent any) any {
		if list, ok := parent.([]any); ok {
			i := itemIndex(list, last)
			return slices.Delete(slices.Clone(list), i, i+1)
		}
		fields, _ := parent.(map[string]any)
		fields = maps.Clone(fields)
		delete(fields, last)
		return fields
	})
}

func (o Object) update(steps []string, change func(old any) any) Object {
	if value, ok := update(o.Content, steps, change); ok {
		o.Content, _ = value.(map[string]any)
	}
	return o
}

// update copies what lies on the way to a value, and shares the rest.
func update(value any, steps []string, change func(old any) any) (_ any, ok bool) {
	if len(steps) == 0 {
		return change(value), true
	}
	if list, isList := value.([]any); isList {
		i := itemIndex(list, steps[0])
		if i < 0 {
			return nil, false
		}
		list = slices.Clone(list)
		list[i], ok = update(list[i], steps[1:], change)
		return list, ok
	}
	old, isMap := value.(map[string]any)
	if !isMap && (value != nil || strings.HasPrefix(steps[0], "name=")) {
		return nil, false
	}
	fields := make(map[string]any, len(old)+1)
	maps.Copy(fields, old)
	fields[steps[0]], ok = update(old[steps[0]], steps[1:], change)
	return fields, ok
}

var (
	escapeStep   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeStep = strings.NewReplacer("~1", "/", "~0", "~")
)

// JoinPath adds keys to a path.
func JoinPath(path string, steps ...string) string {
	for _, step := range steps {
		path += "/" + escapeStep.Replace(step)
	}
	return path
}

// SplitPath returns the keys of a path.
func SplitPath(path string) []string {
	steps := strings.Split(path, "/")[1:]
	for i, step := range steps {
		steps[i] = unescapeStep.Replace(step)
	}
	return steps
}

// ItemSteps returns the step by which a path names each item of a list: by its
// name where it has one, and otherwise by its index.
func ItemSteps(list []any) []string {
	keys := itemKeys(list)
	for i, key := range keys {
		if !strings.HasPrefix(key, "name=") {
			keys[i] = strconv.Itoa(i)
		}
	}
	return keys
}

// itemKeys names each item of a list without regard to its position.
func itemKeys(list []any) []string {
	keys := make([]string, len(list))
	seen := make(map[string]int, len(list))
	for i, item := range list {
		var key string
		if name := text(item, "name"); name != "" {
			key = "name=" + name
		} else if s, ok := item.(string); ok && len(s) <= 200 {
			key = "text=" + s
		} else {
			data, _ := json.Marshal(item) // it holds only JSON's types
			key = fmt.Sprintf("hash=%.8x", sha256.Sum256(data))
		}
		seen[key]++
		keys[i] = key
		if seen[key] > 1 {
			keys[i] = fmt.Sprintf("%d:%s", seen[key], key)
		}
	}
	return keys
}

func itemIndex(list []any, step string) int {
	i, err := strconv.Atoi(step)
	if err != nil {
		return slices.Index(itemKeys(list), step)
	}
	if i < 0 || i >= len(list) {
		return -1
	}
	return i
}
