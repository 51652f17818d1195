// Package fields lays a manifest beside the live object, field by field, with
// the managers that server-side apply has recorded for each. It needs no cluster.
package fields

import (
	"maps"
	"slices"
	"strconv"

	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"bundlectl.dev/pkg/manifest"
)

// Field is one place in an object.
type Field struct {
	// Key is the field's name or, for an item of a list, its index in the live list.
	Key string
	// Want and Live are the values in the manifest and in the cluster, if there are any.
	Want, Live     any
	InWant, InLive bool

	parent *Field
	// isItem marks an item of a list, and wantIndex is its place in the manifest's.
	isItem    bool
	wantIndex int
	// element is the name that managers have for the field. Inside an atomic
	// value, which is owned and replaced as a whole, there is none.
	element *fieldpath.PathElement
	owners  []owner
}

// owner is a manager that owns a field, or something in it.
type owner struct {
	manager string
	self    bool
	below   *fieldpath.Set
}

// Compare returns the top of an object. Changes to its fields are made in want.
func Compare(want, live *unstructured.Unstructured) *Field {
	top := &Field{Want: want.Object, Live: live.Object, InWant: true, InLive: true}
	for _, entry := range live.GetManagedFields() {
		top.owners = append(top.owners, owner{manager: entry.Manager, below: setOf(entry)})
	}
	return top
}

func setOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	if entry.FieldsV1 == nil {
		return &fieldpath.Set{}
	}
	set, _ := ssa.FieldsToSet(*entry.FieldsV1) // the server has parsed it
	return &set
}

// Walk visits the fields in f, and those in each for which visit returns true.
func (f *Field) Walk(visit func(*Field) bool) {
	for _, child := range f.children() {
		if visit(child) {
			child.Walk(visit)
		}
	}
}

// Find returns the fields at a JSON pointer. In it, * stands for any key or
// index, and an item of a list may be given as name=NAME.
func (f *Field) Find(pointer string) []*Field {
	found := []*Field{f}
	for _, key := range manifest.SplitPath(pointer) {
		var next []*Field
		for _, parent := range found {
			for _, child := range parent.children() {
				if key == "*" || key == child.Key || child.isItem && key == "name="+nameOf(child.Live) {
					next = append(next, child)
				}
			}
		}
		found = next
	}
	return found
}

// Pointer returns the text by which [Field.Find] finds the field.
func (f *Field) Pointer() string {
	if f.parent == nil {
		return ""
	}
	key := f.Key
	if name := nameOf(f.Live); f.isItem && name != "" {
		key = "name=" + name
	}
	return manifest.JoinPath(f.parent.Pointer(), key)
}

// Manager returns the first manager of the field, or of something in it, that
// match accepts, or "".
func (f *Field) Manager(match func(manager string) bool) string {
	for _, o := range f.owners {
		if match(o.manager) {
			return o.manager
		}
	}
	return ""
}

// path is that of the field, or of the atomic value that holds it.
func (f *Field) path() fieldpath.Path {
	switch {
	case f.parent == nil:
		return nil
	case f.element == nil:
		return f.parent.path()
	}
	return append(f.parent.path(), *f.element)
}

// atomic reports whether the field is owned as a whole, or is inside one that is.
func (f *Field) atomic() bool {
	if f.parent == nil {
		return false
	}
	hasParts := slices.ContainsFunc(f.owners, func(o owner) bool { return !o.below.Empty() })
	return f.element == nil || len(f.owners) > 0 && !hasParts
}

// HasParts reports whether what the field holds is owned part by part.
func (f *Field) HasParts() bool {
	return f.InWant && slices.ContainsFunc(f.owners, func(o owner) bool { return !o.below.Empty() })
}

// children returns the keys of a map, from both sides, or the items of the live list.
func (f *Field) children() []*Field {
	var children []*Field
	switch live := f.Live.(type) {
	case map[string]any:
		want, _ := f.Want.(map[string]any)
		keys := slices.AppendSeq(slices.Collect(maps.Keys(live)), maps.Keys(want))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			child := f.child(key, &fieldpath.PathElement{FieldName: &key})
			child.Want, child.InWant = want[key]
			child.Live, child.InLive = live[key]
			children = append(children, child)
		}
	case []any:
		want, _ := f.Want.([]any)
		for i, item := range live {
			child := f.child(strconv.Itoa(i), f.elementOf(item))
			child.isItem, child.Live, child.InLive = true, item, true
			if n := child.indexIn(want, i); n >= 0 {
				child.Want, child.InWant, child.wantIndex = want[n], true, n
			}
			children = append(children, child)
		}
	}
	return children
}

func (f *Field) child(key string, element *fieldpath.PathElement) *Field {
	child := &Field{Key: key, parent: f}
	if f.atomic() {
		child.owners = f.owners
		return child
	}
	if element == nil {
		return child
	}
	child.element = element
	for _, o := range f.owners {
		o.self, o.below = o.below.Members.Has(*element), o.below.WithPrefix(*element)
		if o.self || !o.below.Empty() {
			child.owners = append(child.owners, o)
		}
	}
	return child
}

// elementOf returns the key by which managers know an item of this list, or nil.
func (f *Field) elementOf(item any) (found *fieldpath.PathElement) {
	try := func(e fieldpath.PathElement) {
		if matches(e, item) {
			found = &e
		}
	}
	for _, o := range f.owners {
		o.below.Members.Iterate(try)
		o.below.Children.Iterate(try)
	}
	return found
}

func matches(e fieldpath.PathElement, item any) bool {
	if e.Key == nil {
		return e.Value != nil && value.Equals(*e.Value, value.NewValueInterface(item))
	}
	values, _ := item.(map[string]any)
	for _, key := range *e.Key {
		has := values[key.Name]
		if has == nil && key.Name == "protocol" {
			has = "TCP" // the server's default is part of a port's key
		}
		if !value.Equals(key.Value, value.NewValueInterface(has)) {
			return false
		}
	}
	return true
}

// indexIn finds a live item in the manifest's list: by its key, its name or its position.
func (f *Field) indexIn(want []any, position int) int {
	switch name := nameOf(f.Live); {
	case f.element != nil:
		return slices.IndexFunc(want, func(item any) bool { return matches(*f.element, item) })
	case position < len(want) && nameOf(want[position]) == name:
		return position
	case name != "":
		return slices.IndexFunc(want, func(item any) bool { return nameOf(item) == name })
	}
	return -1
}

func nameOf(item any) string {
	values, _ := item.(map[string]any)
	name, _ := values["name"].(string)
	return name
}
