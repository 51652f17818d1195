package diff

import (
	"fmt"
	"maps"
	"reflect"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// Refusal is a change to a field that cannot change. The object must be
// deleted and made again.
type Refusal struct {
	Object string `json:"object"`
	Field  string `json:"field"`
}

func (r Refusal) String() string { return fmt.Sprintf("%s: %s cannot be changed", r.Object, r.Field) }

// fixedField is a field that an API server lets nobody change.
type fixedField struct {
	path string
	// unset is what the server takes the field to be where it is absent.
	unset any
	// when, if set, must hold for the field to be fixed.
	when func(old, next manifest.Object) bool
}

var selector = fixedField{path: "spec.selector"}

// The group is "" for the core group.
var fixedFields = map[manifest.ID][]fixedField{
	{Group: "apps", Kind: "DaemonSet"}:  {selector},
	{Group: "apps", Kind: "Deployment"}: {selector},
	{Group: "apps", Kind: "ReplicaSet"}: {selector},
	{Group: "apps", Kind: "StatefulSet"}: {
		selector, {path: "spec.serviceName"}, {path: "spec.volumeClaimTemplates"},
		{path: "spec.podManagementPolicy", unset: "OrderedReady"},
	},
	{Group: "batch", Kind: "Job"}: {
		selector, {path: "spec.template"}, {path: "spec.completionMode", unset: "NonIndexed"},
		{path: "spec.podFailurePolicy"},
		{path: "spec.completions", unset: int64(1),
			when: func(old, _ manifest.Object) bool { return old.Get("spec", "completionMode") != "Indexed" }},
	},
	{Kind: "Service"}: {{path: "spec.clusterIP", when: asksForAddress}},
	{Kind: "ConfigMap"}: {
		{path: "immutable", when: sealed}, {path: "data", when: sealed}, {path: "binaryData", when: sealed},
	},
	{Kind: "Secret"}: {
		{path: "type", unset: "Opaque"}, {path: "immutable", when: sealed}, {path: "data", when: sealed},
		{path: "stringData", when: sealed},
	},
	{Kind: "PersistentVolumeClaim"}: {
		selector, {path: "spec.accessModes"}, {path: "spec.volumeMode", unset: "Filesystem"}, {path: "spec.dataSource"},
		{path: "spec.storageClassName",
			when: func(old, _ manifest.Object) bool { return old.Get("spec", "storageClassName") != nil }},
	},
	{Kind: "ResourceQuota"}: {{path: "spec.scopes"}},

	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: {{path: "spec.scope", unset: "Namespaced"},
		{path: "spec.names.kind"}},
	{Group: "discovery.k8s.io", Kind: "EndpointSlice"}: {{path: "addressType"}},
	{Group: "networking.k8s.io", Kind: "IngressClass"}: {{path: "spec.controller"}},
	{Group: "node.k8s.io", Kind: "RuntimeClass"}:       {{path: "handler"}},
	{Group: rbacGroup, Kind: "ClusterRoleBinding"}:     {{path: "roleRef.name"}},
	{Group: rbacGroup, Kind: "RoleBinding"}:            {{path: "roleRef.kind"}, {path: "roleRef.name"}},
	{Group: "scheduling.k8s.io", Kind: "PriorityClass"}: {{path: "value"},
		{path: "preemptionPolicy", unset: "PreemptLowerPriority"}},
	{Group: "storage.k8s.io", Kind: "CSIDriver"}: {
		{path: "spec.attachRequired", unset: true}, {path: "spec.volumeLifecycleModes", unset: []any{"Persistent"}},
	},
	{Group: "storage.k8s.io", Kind: "StorageClass"}: {
		{path: "provisioner"}, {path: "parameters"}, {path: "reclaimPolicy", unset: "Delete"},
		{path: "volumeBindingMode", unset: "Immediate"},
	},
}

func sealed(old, _ manifest.Object) bool { return old.Get("immutable") == true }

// asksForAddress is false where the server keeps the address that it gave.
func asksForAddress(old, next manifest.Object) bool {
	address, _ := next.Get("spec", "clusterIP").(string)
	return address != "" && old.Get("spec", "type") != "ExternalName"
}

func refusals(old, next manifest.Object) (all []Refusal) {
	id := next.StoredID()
	for _, f := range fixedFields[manifest.ID{Group: id.Group, Kind: id.Kind}] {
		if (f.when == nil || f.when(old, next)) && !reflect.DeepEqual(f.of(old), f.of(next)) {
			all = append(all, Refusal{next.String(), f.path})
		}
	}
	return all
}

// of returns the field's value as the server would hold it.
func (f fixedField) of(o manifest.Object) any {
	value := withoutBlanks(o.Get(strings.Split(f.path, ".")...))
	switch {
	case value != nil:
		return value
	case f.path == selector.path && o.StoredID().Group == "apps":
		// The beta workloads took their selector from the template.
		return withoutBlanks(map[string]any{"matchLabels": o.Get("spec", "template", "metadata", "labels")})
	}
	return f.unset
}

// withoutBlanks drops the nulls and empty collections that generators leave,
// which mean the same as no field.
func withoutBlanks(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := make(map[string]any, len(value))
		for key, item := range value {
			kept[key] = withoutBlanks(item)
		}
		maps.DeleteFunc(kept, func(_ string, item any) bool { return item == nil })
		if len(kept) > 0 {
			return kept
		}
		return nil
	case []any:
		kept := make([]any, len(value))
		for i, item := range value {
			kept[i] = withoutBlanks(item)
		}
		if len(kept) > 0 {
			return kept
		}
		return nil
	}
	return value
}
