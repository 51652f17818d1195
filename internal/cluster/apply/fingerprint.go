package apply

import (
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/cluster/fields"
)

// fingerprint hashes the manifest, the fields that our last apply owns, and the
// cluster's values for the manifest's fields. While that stays as an apply left
// it, another would change nothing, and is not sent.
func (rel *release) fingerprint(o *object, live *unstructured.Unstructured) string {
	manager := rel.managerOf(o)
	owned, _ := fields.Owned(live, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager }).ToJSON()
	// The UID keeps whoever may read only the inventory from testing guesses at a Secret.
	return hash([]any{live.GetUID(), owned, o.want.Object, restrict(live.Object, o.want.Object)})[:12]
}

// restrict returns the part of live that has the keys of want.
func restrict(live, want any) any {
	liveMap, _ := live.(map[string]any)
	wantMap, _ := want.(map[string]any)
	if liveMap == nil || wantMap == nil {
		return live
	}
	part := make(map[string]any, len(wantMap))
	for key, value := range wantMap {
		part[key] = restrict(liveMap[key], value)
	}
	return part
}

func (o *object) needsWrite() bool { return !o.upToDate }

// sameContent reports whether two states of an object differ only in what the server keeps for itself.
func sameContent(a, b *unstructured.Unstructured) bool {
	return a.GetResourceVersion() == b.GetResourceVersion() || reflect.DeepEqual(contentOf(a), contentOf(b))
}

// contentOf shares its values with u.
func contentOf(u *unstructured.Unstructured) map[string]any {
	content := maps.Clone(u.Object)
	delete(content, "status")
	metadata, _ := content["metadata"].(map[string]any)
	metadata = maps.Clone(metadata)
	for _, field := range serverMetadata {
		delete(metadata, field)
	}
	content["metadata"] = metadata
	return content
}
