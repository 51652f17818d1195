package apply

import (
	"context"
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

// dryRun reports what write and prune would do, from the server's dry runs.
func (rel *release) dryRun(ctx context.Context) error {
	if err := rel.generateSecrets(ctx, nil); err != nil {
		return err
	}
	for stage := range manifest.StageCount {
		objects := slices.DeleteFunc(slices.Clone(rel.objects),
			func(o *object) bool { return o.stage() != stage || o.generate != nil })
		err := parallel.Each(ctx, objects, concurrency, func(ctx context.Context, o *object) (err error) {
			o.preview, err = rel.dryRunObject(ctx, o)
			return err
		})
		if err != nil {
			return err
		}
		for _, o := range objects {
			if o.preview.Action == "" {
				rel.result.Unchanged++
				continue
			}
			rel.result.Changes = append(rel.result.Changes, o.preview)
			if o.isCRD() {
				kind := kinds.DefinedBy(o.content())
				rel.planned[manifest.ID{Group: kind.Group, Kind: kind.Kind}] = true
			} else if o.live == nil {
				rel.planned[o.ID()] = true
			}
		}
	}
	return rel.prune(ctx)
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
	after, err := rel.dryRunApply(ctx, o)
	switch {
	case rel.Recreate && o.needsRecreating(err):
		return Change{Ref: o.Ref, Action: Recreated}, nil
	case err != nil && !rel.needsPlanned(o, err):
		return Change{}, rel.explain(o, err)
	case err != nil || o.live == nil:
		return Change{Ref: o.Ref, Action: o.action()}, nil
	case o.adopt && !o.isSecret():
		after = rel.afterAdoption(ctx, o.live, after)
	}
	diff, err := unifiedDiff(o.live, after)
	if err != nil || diff == "" {
		return Change{}, err
	}
	return Change{Ref: o.Ref, Action: o.action(), Diff: diff}, nil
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
