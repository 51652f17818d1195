package hooks

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/pkg/manifest"
)

const stashSuffix = ".bundlectl-hook"

// Keep returns the delete and rollback hooks, which must run when their bundle
// may be out of reach. They may be stored where anybody can read them: each
// Secret's data goes in a stash, a Secret to install with the add-on.
func Keep(all []manifest.Object) (kept []map[string]any, stashes []manifest.Object) {
	for _, hook := range all {
		if !RunsOn(hook, Delete, Rollback) {
			continue
		}
		if isSecret(hook) {
			stashes = append(stashes, stashOf(hook).With("/data", hook.Get("data")))
			hook = hook.Without("/data")
		}
		kept = append(kept, hook.Content)
	}
	return kept, stashes
}

// Restore undoes [Keep]. get returns a stash from the cluster, or nil.
func Restore(
	kept []map[string]any, get func(stash manifest.Object) (*unstructured.Unstructured, error),
) (all []manifest.Object, err error) {
	for _, content := range kept {
		hook := manifest.Object{Content: content}
		if isSecret(hook) {
			stash, err := get(stashOf(hook))
			if err != nil {
				return nil, err
			}
			if stash == nil {
				continue // the add-on was installed, or removed, only in part
			}
			hook = hook.With("/data", stash.Object["data"])
		}
		all = append(all, hook)
	}
	return all, nil
}

// IsStash reports whether an object holds the data of a hook.
func IsStash(id manifest.ID) bool {
	return id.Kind == "Secret" && strings.HasSuffix(id.Name, stashSuffix)
}

func isSecret(hook manifest.Object) bool { return hook.Group() == "" && hook.Kind() == "Secret" }

// stashOf names the events too, since two hooks may share a name.
func stashOf(hook manifest.Object) manifest.Object {
	name := fmt.Sprintf("%s.%s%s", hook.Name(), annotations(hook).Events[0], stashSuffix)
	return manifest.Object{Content: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"namespace": hook.Namespace(), "name": name},
	}}
}
