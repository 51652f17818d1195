package apply

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/manifest"
)

// dryRun reports what an apply would do in the end, from the server's dry runs.
func (rel *release) dryRun(ctx context.Context) error {
	rel.previewHooks(false)
	rel.keepHooks()
	for stage := range manifest.StageCount {
		objects := filter(rel.objects, func(o *object) bool { return o.stage() == stage })
		changes, err := parallel.Map(ctx, objects, concurrency, rel.dryRunObject)
		if err != nil {
			return err
		}
		for i, o := range objects {
			if changes[i].Action == "" {
				rel.result.Unchanged++
				continue
			}
			rel.result.Changes = append(rel.result.Changes, changes[i])
			if o.isCRD() {
				kind := kinds.DefinedBy(o.content())
				rel.planned[manifest.ID{Group: kind.Group, Kind: kind.Kind}] = true
			} else if o.live == nil {
				rel.planned[o.ID()] = true
			}
		}
	}
	rel.previewRestarts()
	defer rel.previewHooks(true)
	return rel.prune(ctx, func(Entry) bool { return true }, nil)
}

// dryRunObject returns a Change with no Action for an object that would stay as it is.
func (rel *release) dryRunObject(ctx context.Context, o *object) (Change, error) {
	if o.isJob() {
		if due := rel.mustRun(o); due && o.live != nil {
			return Change{Ref: o.Ref, Action: Recreated}, nil
		} else if !due && o.adopt {
			return Change{Ref: o.Ref, Action: Adopted}, nil
		} else if !due {
			return Change{}, nil
		}
	}
	if !o.needsWrite() {
		return Change{}, nil
	}
	after, err := rel.dryRunApply(ctx, o)
	switch {
	case rel.Recreate && o.needsRecreating(err):
		o.rollsOut = true
		return Change{Ref: o.Ref, Action: Recreated}, nil
	case err != nil && !rel.needsPlanned(o, err) && !rel.isOwnAdmission(err) && !o.onlyNeedsAddress(err):
		return Change{}, rel.explain(o, err)
	case err != nil || o.live == nil:
		return Change{Ref: o.Ref, Action: o.action()}, nil
	}
	o.rollsOut = templateDiffers(o.live, after)
	diff, err := unifiedDiff(o.live, after)
	if err != nil || diff == "" {
		return Change{}, err
	}
	return Change{Ref: o.Ref, Action: o.action(), Diff: diff, OnlyLabels: o.adopt && onlyLabelsDiffer(o.live, after)}, nil
}

// previewRestarts adds the restarts that changed configuration would bring.
func (rel *release) previewRestarts() {
	rel.planRestarts()
	for _, o := range filter(rel.objects, func(o *object) bool { return o.restart != "" }) {
		i := slices.IndexFunc(rel.result.Changes, func(c Change) bool { return c.Ref == o.Ref })
		if i < 0 {
			i = len(rel.result.Changes)
			rel.result.add(o.Ref, Configured)
			rel.result.Unchanged--
		}
		rel.result.Changes[i].Reason, rel.result.Changes[i].OnlyLabels = restartReason, false
	}
}

// onlyLabelsDiffer passes over the marks of the earlier installer and of the operator too.
func onlyLabelsDiffer(before, after *unstructured.Unstructured) bool {
	rest := func(u *unstructured.Unstructured) map[string]any {
		content := &unstructured.Unstructured{Object: contentOf(u)}
		annotations := map[string]string{}
		maps.Copy(annotations, u.GetAnnotations())
		for _, key := range append([]string{ownerAnnotation}, installerMarks...) {
			delete(annotations, key)
		}
		content.SetAnnotations(annotations)
		content.SetLabels(nil)
		content.SetOwnerReferences(nil)
		return content.Object
	}
	return reflect.DeepEqual(rest(before), rest(after))
}

// needsPlanned reports whether a dry run failed only for want of something that
// the real apply would have made by then.
func (rel *release) needsPlanned(o *object, err error) bool {
	if id := o.ID(); rel.planned[manifest.ID{Group: id.Group, Kind: id.Kind}] || rel.servedByAddon(o) {
		return true
	}
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return false
	}
	for id := range rel.planned {
		if id.Name != "" && strings.Contains(err.Error(), `"`+id.Name+`" not found`) {
			return true
		}
	}
	return false
}

// unifiedDiff is empty for objects that differ only in what the server keeps for itself.
func unifiedDiff(before, after *unstructured.Unstructured) (string, error) {
	before, after = before.DeepCopy(), after.DeepCopy()
	if refOf(after).isSecret() {
		if err := ssa.SanitizeUnstructuredData(before, after); err != nil {
			return "", err
		}
	}
	var texts [2]string
	for i, u := range []*unstructured.Unstructured{before, after} {
		delete(u.Object, "status")
		for _, field := range serverMetadata {
			unstructured.RemoveNestedField(u.Object, "metadata", field)
		}
		// Tools keep whole copies of an object in annotations, a Secret's values included.
		for key, value := range u.GetAnnotations() {
			if key == lastApplied || refOf(u).isSecret() && strings.HasPrefix(value, "{") {
				unstructured.RemoveNestedField(u.Object, "metadata", "annotations", key)
			}
		}
		if len(u.GetAnnotations()) == 0 {
			u.SetAnnotations(nil)
		}
		texts[i] = strings.TrimPrefix(string(manifest.Encode([]manifest.Object{{Content: u.Object}})), "---\n")
	}
	return diff.Unified([]byte(texts[0]), []byte(texts[1])), nil
}
