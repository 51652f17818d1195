package customize

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"bundlectl.dev/pkg/manifest"
)

// strategicMerge uses the API server's library. Kustomize's filter drops a port
// whose number comes again with another protocol, as DNS has it.
func strategicMerge(o manifest.Object, patch map[string]any) (patched map[string]any, err error) {
	defer func() {
		// strategicpatch panics on some malformed lists, such as one with a null in it.
		if recover() != nil {
			err = errors.New("a list in the patch does not have the shape of the object's")
		}
	}()
	patch = runtime.DeepCopyJSON(patch)
	tagPorts(o.Content, patch)
	patched, err = strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(o.Content, patch, mergeKeysOf(o))
	untagPorts(patched)
	return patched, err
}

// mergeKeys knows by which key each list of a built-in kind merges. Where it
// knows nothing, as in a custom resource, a list is replaced.
type mergeKeys struct {
	known strategicpatch.LookupPatchMeta
}

func mergeKeysOf(o manifest.Object) mergeKeys {
	typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(o.APIVersion(), o.Kind()))
	if err != nil {
		return mergeKeys{}
	}
	known, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return mergeKeys{}
	}
	return mergeKeys{known}
}

func (m mergeKeys) Name() string { return "object" }

func (m mergeKeys) LookupPatchMetadataForStruct(
	key string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return m.lookup(strategicpatch.LookupPatchMeta.LookupPatchMetadataForStruct, key)
}

func (m mergeKeys) LookupPatchMetadataForSlice(
	key string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return m.lookup(strategicpatch.LookupPatchMeta.LookupPatchMetadataForSlice, key)
}

func (m mergeKeys) lookup(
	find func(strategicpatch.LookupPatchMeta, string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error),
	key string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if m.known != nil {
		if known, meta, err := find(m.known, key); err == nil {
			return mergeKeys{known}, meta, nil
		}
	}
	return mergeKeys{}, strategicpatch.PatchMeta{}, nil
}
