package apply

import (
	"context"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// installers are the managers whose fields become ours on adoption, so that a
// later version can drop them. Those of `kubectl edit`, `scale` and `rollout
// restart` are left out: taking away a restart's annotation is another restart.
var installers = func() (all []ssa.FieldManager) {
	for _, name := range []string{
		"kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-last-applied",
		"before-first-apply", "helm",
	} {
		for _, operation := range []metav1.ManagedFieldsOperationType{"Update", "Apply"} {
			all = append(all, ssa.FieldManager{Name: name, ExactMatch: true, OperationType: operation})
		}
	}
	return all
}()

var installerAnnotations = []string{lastApplied, helmRelease, helmNamespace}

// afterAdoption takes the result of a dry-run apply, which still has what the
// earlier installer set and the bundle does not, and removes that as adoption
// will. Without this a dry run would hide the very changes that restart pods.
func (rel *release) afterAdoption(
	ctx context.Context, live, merged *unstructured.Unstructured,
) *unstructured.Unstructured {
	theirs, staying := &fieldpath.Set{}, &fieldpath.Set{}
	for _, entry := range merged.GetManagedFields() {
		if entry.FieldsV1 == nil {
			continue
		}
		set, err := ssa.FieldsToSet(*entry.FieldsV1)
		if err != nil {
			continue
		}
		if entry.Subresource == "" &&
			slices.ContainsFunc(installers, func(m ssa.FieldManager) bool { return m.Name == entry.Manager }) {
			theirs = theirs.Union(&set)
		} else {
			staying = staying.Union(&set)
		}
	}
	after := merged.DeepCopy()
	without(after.Object, theirs, staying)
	for _, key := range installerAnnotations {
		unstructured.RemoveNestedField(after.Object, "metadata", "annotations", key)
	}
	// The installer also owns every default, which the server would put back.
	defaulted := after.DeepCopy()
	if err := rel.client.Patch(ctx, defaulted, client.MergeFrom(live), client.DryRunAll); err != nil {
		return after
	}
	return defaulted
}

// without removes from a map or list the fields in gone, but for those in staying.
func without(node any, gone, staying *fieldpath.Set) any {
	keep := func(element fieldpath.PathElement, child any) (any, bool) {
		_, staysBelow := staying.Children.Get(element)
		if gone.Members.Has(element) && !staying.Members.Has(element) && !staysBelow {
			return nil, false
		}
		return without(child, gone.WithPrefix(element), staying.WithPrefix(element)), true
	}
	switch v := node.(type) {
	case map[string]any:
		for key, child := range v {
			var kept bool
			if v[key], kept = keep(fieldpath.PathElement{FieldName: &key}, child); !kept {
				delete(v, key)
			}
		}
	case []any:
		items := []any{}
		for _, item := range v {
			kept := true
			if element, found := elementOf(item, gone); found {
				item, kept = keep(element, item)
			}
			if kept {
				items = append(items, item)
			}
		}
		return items
	}
	return node
}

// elementOf finds the key by which a set knows a list's item.
func elementOf(item any, set *fieldpath.Set) (element fieldpath.PathElement, found bool) {
	fields, _ := item.(map[string]any)
	try := func(e fieldpath.PathElement) {
		switch {
		case e.Value != nil && value.Equals(*e.Value, value.NewValueInterface(item)),
			e.Key != nil && !slices.ContainsFunc(*e.Key, func(f value.Field) bool { return !value.Equals(f.Value, value.NewValueInterface(fields[f.Name])) }):
			element, found = e, true
		}
	}
	set.Members.Iterate(try)
	set.Children.Iterate(try)
	return element, found
}
