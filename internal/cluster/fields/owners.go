package fields

import (
	"slices"

	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Owned returns the fields of the managers that match accepts.
func Owned(live *unstructured.Unstructured, match func(metav1.ManagedFieldsEntry) bool) *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, entry := range live.GetManagedFields() {
		if match(entry) {
			all = all.Union(setOf(entry))
		}
	}
	return all
}

// Transfer says which fields a manager takes over, so that its next apply removes those that it lacks.
type Transfer struct {
	To string
	// From accepts the managers that give up their fields.
	From func(metav1.ManagedFieldsEntry) bool
	// Except is what they keep.
	Except *fieldpath.Set
	// Paths are taken, with all that they hold, from whoever has them.
	Paths *fieldpath.Set
}

// Entries returns the object's managedFields after the transfer, and whether they differ.
func (t Transfer) Entries(live *unstructured.Unstructured) ([]metav1.ManagedFieldsEntry, bool) {
	taker := metav1.ManagedFieldsEntry{
		Manager: t.To, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(),
		FieldsType: "FieldsV1",
	}
	taken, changed := t.Paths, !t.Paths.Empty()
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		had := setOf(entry)
		if entry.Manager == taker.Manager && entry.Operation == taker.Operation && entry.Subresource == "" {
			taker, taken = entry, taken.Union(had)
			continue
		}
		keeps := had.RecursiveDifference(t.Paths)
		if entry.Subresource == "" && t.From(entry) {
			gives := keeps.RecursiveDifference(t.Except)
			taken, keeps = taken.Union(gives), keeps.Difference(gives)
			changed = changed || !gives.Empty()
		}
		if !keeps.Empty() {
			entries = append(entries, withFields(entry, keeps))
		}
	}
	return append(entries, withFields(taker, taken)), changed
}

func withFields(entry metav1.ManagedFieldsEntry, set *fieldpath.Set) metav1.ManagedFieldsEntry {
	encoded, _ := ssa.SetToFields(*set) // it was decoded from JSON
	entry.FieldsV1 = &encoded
	return entry
}

// Merge predicts what an apply of want by this manager makes of live, before
// defaults. A dry run cannot show that for fields which are yet to be transferred.
func Merge(want, live *unstructured.Unstructured, manager string) *unstructured.Unstructured {
	merged, _ := Compare(want, live).merge(manager)
	return &unstructured.Unstructured{Object: runtime.DeepCopyJSONValue(merged).(map[string]any)}
}

func (f *Field) merge(manager string) (merged any, stays bool) {
	onlyOurs := len(f.owners) > 0 && !slices.ContainsFunc(f.owners, func(o owner) bool { return o.manager != manager })
	if !f.InWant && onlyOurs && f.owners[0].self {
		return nil, false
	}
	switch f.Live.(type) {
	case map[string]any:
		if _, isMap := f.Want.(map[string]any); !f.atomic() && (isMap || !f.InWant) {
			return f.mergeMap(manager)
		}
	case []any:
		if len(f.owners) > 0 && !f.atomic() {
			return f.mergeList(manager), true
		}
	}
	if f.InWant {
		return f.Want, true
	}
	return f.Live, true
}

func (f *Field) mergeMap(manager string) (any, bool) {
	values := map[string]any{}
	for _, child := range f.children() {
		if merged, stays := child.merge(manager); stays {
			values[child.Key] = merged
		}
	}
	return values, f.InWant || len(values) > 0 || len(f.owners) == 0
}

func (f *Field) mergeList(manager string) []any {
	want, _ := f.Want.([]any)
	items := append([]any{}, want...)
	for _, child := range f.children() {
		merged, stays := child.merge(manager)
		if child.InWant {
			items[child.wantIndex] = merged
		} else if stays {
			items = append(items, merged)
		}
	}
	return items
}
