package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Extract returns a manifest of the wanted fields of an object, and shares their values
// with it. client-go can do this only with the kind's OpenAPI schema, which is slow to fetch.
func Extract(live *unstructured.Unstructured, wanted *fieldpath.Set) *unstructured.Unstructured {
	all := Owned(live, func(metav1.ManagedFieldsEntry) bool { return true }).Union(wanted)
	u := &unstructured.Unstructured{Object: extract(live.Object, wanted, all).(map[string]any)}
	u.SetGroupVersionKind(live.GroupVersionKind())
	u.SetNamespace(live.GetNamespace())
	u.SetName(live.GetName())
	return u
}

// extract tells by all, which holds every manager's fields, which maps and lists are atomic.
func extract(from any, wanted, all *fieldpath.Set) any {
	child := func(from any, step fieldpath.PathElement) (part any, ok bool) {
		if !wanted.Members.Has(step) && wanted.WithPrefix(step).Empty() {
			return nil, false
		}
		if all.WithPrefix(step).Empty() {
			return from, true
		}
		return extract(from, wanted.WithPrefix(step), all.WithPrefix(step)), true
	}
	switch from := from.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, field := range from {
			if part, ok := child(field, fieldpath.PathElement{FieldName: &name}); ok {
				fields[name] = part
			}
		}
		return fields
	case []any:
		steps, items := slices.Collect(wanted.Members.All()), []any{}
		steps = slices.AppendSeq(steps, wanted.Children.All())
		for _, item := range from {
			i := slices.IndexFunc(steps, func(step fieldpath.PathElement) bool { return leadsTo(step, item) })
			if i >= 0 {
				part, _ := child(item, steps[i])
				items = append(items, part)
			}
		}
		return items
	}
	return from
}

// leadsTo reports whether a step of a path leads to this item of a list.
func leadsTo(step fieldpath.PathElement, item any) bool {
	if step.Value != nil {
		return value.Equals(*step.Value, value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	return step.Key != nil && !slices.ContainsFunc(*step.Key, func(key value.Field) bool {
		return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}
