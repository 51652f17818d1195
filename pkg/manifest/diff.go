package manifest

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"bundlectl.dev/internal/base/document"
)

// Diff returns the edits that turn one set of objects into another. They
// address list items by name or content, so that other edits can come between.
// Where several sets of edits insert at one place, they keep the order that the
// items have in the objects of order, which may be nil.
func Diff(from, to, order []Object) []Edit {
	before, wanted, model := byRef(from), byRef(to), byRef(order)
	var edits []Edit
	for _, o := range from {
		if _, stays := wanted[o.Ref()]; !stays {
			edits = append(edits, Edit{Op: Remove, Field: Field{Object: o.Ref()}})
		}
	}
	for _, o := range to {
		d := differ{object: o.Ref(), order: model[o.Ref()]}
		if old, found := before[o.Ref()]; found {
			d.value("", old.Content, o.Content)
		} else {
			d.add(Set, "", o.Content)
		}
		edits = append(edits, d.edits...)
	}
	return edits
}

// DiffObject returns the edits that turn one object into another, whose name
// may differ. They hold only for that very object, as they may count list items.
func DiffObject(from, to Object) []Edit {
	d := differ{object: from.Ref(), byIndex: true}
	d.value("", from.Content, to.Content)
	return d.edits
}

func byRef(objects []Object) map[Ref]Object {
	index := make(map[Ref]Object, len(objects))
	for _, o := range objects {
		index[o.Ref()] = o
	}
	return index
}

type differ struct {
	object  Ref
	order   Object
	byIndex bool
	edits   []Edit
}

func (d *differ) add(op Op, path string, value any, after ...string) {
	e := Edit{Op: op, Field: Field{Object: d.object, Path: path}, After: after}
	if op != Remove {
		data, _ := document.Marshal(value) // it holds only JSON's types
		e.Value = bytes.TrimSpace(data)
	}
	d.edits = append(d.edits, e)
}

// value goes down into what is new too, so that two sets of edits can each add
// an entry to a map or list that was absent.
func (d *differ) value(path string, from, to any) {
	if reflect.DeepEqual(from, to) {
		return
	}
	switch to := to.(type) {
	case map[string]any:
		if old, ok := from.(map[string]any); ok || (from == nil && len(to) > 0) {
			d.fields(path, old, to)
			return
		}
	case []any:
		if old, ok := from.([]any); ok || (from == nil && len(to) > 0) {
			d.items(path, old, to)
			return
		}
	}
	d.add(Set, path, to)
}

func (d *differ) fields(path string, from, to map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(from)) {
		if _, stays := to[key]; !stays {
			d.add(Remove, JoinPath(path, key), nil)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(to)) {
		if old, had := from[key]; had || to[key] != nil {
			d.value(JoinPath(path, key), old, to[key])
		} else {
			d.add(Set, JoinPath(path, key), nil)
		}
	}
}

func (d *differ) items(path string, from, to []any) {
	oldKeys, newKeys := itemKeys(from), itemKeys(to)
	if len(from) == len(to) && !slices.Equal(oldKeys, newKeys) && (d.byIndex || areUnnamedMaps(from)) {
		for i := range to {
			d.value(JoinPath(path, strconv.Itoa(i)), from[i], to[i])
		}
		return
	}
	start := len(d.edits)
	kept := map[string]any{}
	wanted := map[string]bool{}
	for _, key := range newKeys {
		wanted[key] = true
	}
	for i, key := range slices.Backward(oldKeys) { // backward, as repeated items are numbered
		if wanted[key] {
			kept[key] = from[i]
		} else {
			d.add(Remove, JoinPath(path, key), nil)
		}
	}
	list := slices.Clone(from)
	for i, key := range slices.Backward(oldKeys) {
		if !wanted[key] {
			list = slices.Delete(list, i, i+1)
		}
	}
	for i, key := range newKeys {
		if _, had := kept[key]; !had {
			after := d.predecessors(path, newKeys[:i], key)
			d.add(Insert, path, to[i], after...)
			list, _ = insert(list, to[i], after).([]any)
		}
	}
	sameItem := func(a, b any) bool {
		return text(a, "name") != "" && text(a, "name") == text(b, "name") || reflect.DeepEqual(a, b)
	}
	if !slices.EqualFunc(list, to, sameItem) { // items have changed places
		d.edits = d.edits[:start]
		d.add(Set, path, to)
		return
	}
	for i, key := range newKeys {
		d.value(JoinPath(path, key), list[i], to[i])
	}
}

// maxPredecessors bounds how many of an item's neighbours other edits may add or remove.
const maxPredecessors = 16

// predecessors lists what an inserted item should follow, nearest first.
func (d *differ) predecessors(path string, before []string, key string) []string {
	value, _ := d.order.Lookup(path)
	list, _ := value.([]any)
	all := itemKeys(list)
	if i := slices.Index(all, key); i >= 0 && (len(before) == 0 || slices.Contains(all[:i], before[len(before)-1])) {
		before = all[:i]
	}
	nearest := slices.Clone(before[max(0, len(before)-maxPredecessors):])
	slices.Reverse(nearest)
	return nearest
}

func areUnnamedMaps(list []any) bool {
	return !slices.ContainsFunc(list, func(item any) bool {
		fields, ok := item.(map[string]any)
		return !ok || fields["name"] != nil
	})
}
