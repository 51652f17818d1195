// Package kinds answers, with no cluster, what discovery would say of an object:
// its resource name and whether it lives in a namespace. Built-in kinds come
// from package kube, and custom ones from the CRDs at hand.
package kinds

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// Table holds the custom kinds that are known. A nil Table knows built-in kinds alone.
type Table map[schema.GroupKind]kube.APIResource

// Learn adds the kinds that the CRDs among objects define.
func (t Table) Learn(objects []manifest.Object) {
	for _, o := range objects {
		if o.IsCRD() {
			plural, _ := o.Get("spec", "names", "plural").(string)
			t[DefinedBy(o)] = kube.APIResource{Name: plural, Namespaced: o.Get("spec", "scope") != "Cluster"}
		}
	}
}

// Resource returns an object's resource. For a kind that is not known, it is
// a guess by the conventions that most CRDs follow.
func (t Table) Resource(o manifest.Object) (r kube.APIResource, known bool) {
	if r, ok := kube.Resource(o.Group(), o.Kind()); ok {
		return r, true
	}
	if r, ok := t[schema.GroupKind{Group: o.Group(), Kind: o.Kind()}]; ok {
		return r, true
	}
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: o.Kind()})
	if kind := strings.ToLower(o.Kind()); strings.HasSuffix(kind, "ay") || strings.HasSuffix(kind, "ey") {
		plural.Resource = kind + "s" // not "gatewaies"
	}
	global := strings.HasPrefix(o.Kind(), "Cluster") || strings.HasSuffix(o.Kind(), "Class")
	return kube.APIResource{Name: plural.Resource, Namespaced: o.Namespace() != "" || !global}, false
}

// Namespaced reports whether an object lives in a namespace.
func (t Table) Namespaced(o manifest.Object) bool {
	r, _ := t.Resource(o)
	return r.Namespaced
}

// DefinedBy returns the kind that a CRD defines.
func DefinedBy(crd manifest.Object) schema.GroupKind {
	group, _ := crd.Get("spec", "group").(string)
	kind, _ := crd.Get("spec", "names", "kind").(string)
	return schema.GroupKind{Group: group, Kind: kind}
}

// IsNamespace reports whether id is that of a Namespace.
func IsNamespace(id manifest.ID) bool { return id.Group == "" && id.Kind == "Namespace" }

// IsSystemNamespace reports whether every cluster has a namespace of this name.
func IsSystemNamespace(name string) bool {
	return name == "default" || name == "kube-system" || name == "kube-public" || name == "kube-node-lease"
}

// Namespace returns a bare Namespace object.
func Namespace(name string) manifest.Object {
	return manifest.Object{Content: map[string]any{"apiVersion": "v1", "kind": "Namespace",
		"metadata": map[string]any{"name": name}}}
}
