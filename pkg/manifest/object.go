// Package manifest reads Kubernetes objects as the API server would, writes
// them in one canonical form, and finds and rewrites the images that they name.
// It knows nothing of files, bundles or which APIs a cluster serves.
package manifest

import (
	"fmt"
	"reflect"
	"strings"
)

// Object is one Kubernetes object and the place that it was read from.
type Object struct {
	// Content holds JSON values as k8s.io/apimachinery's Unstructured does:
	// map[string]any, []any, string, int64, float64, bool and nil.
	Content map[string]any
	// File and Line say where the object starts. Line is 0 if a program made it.
	File string
	Line int
}

// ID is what makes two objects the same object to a cluster.
type ID struct {
	Group, Kind, Namespace, Name string
}

// String gives the ID as messages spell it: Deployment "kube-system/dns".
func (id ID) String() string {
	if id.Namespace == "" {
		return fmt.Sprintf("%s %q", id.Kind, id.Name)
	}
	return fmt.Sprintf("%s %q", id.Kind, id.Namespace+"/"+id.Name)
}

// APIVersion returns the object's group and version, such as apps/v1.
func (o Object) APIVersion() string { return text(o.Content, "apiVersion") }

// Kind returns the object's kind.
func (o Object) Kind() string { return text(o.Content, "kind") }

// Group returns the object's API group, which is empty for the core group.
func (o Object) Group() string {
	if group, _, found := strings.Cut(o.APIVersion(), "/"); found {
		return group
	}
	return ""
}

// Name returns metadata.name.
func (o Object) Name() string { return text(o.Content, "metadata", "name") }

// Namespace returns metadata.namespace.
func (o Object) Namespace() string { return text(o.Content, "metadata", "namespace") }

// ID returns the object's identity.
func (o Object) ID() ID {
	return ID{Group: o.Group(), Kind: o.Kind(), Namespace: o.Namespace(), Name: o.Name()}
}

// StoredID is ID, but sees through the extensions group, which was a second door
// to objects that other groups hold.
func (o Object) StoredID() ID {
	id := o.ID()
	if id.Group == "extensions" {
		switch id.Kind {
		case "DaemonSet", "Deployment", "ReplicaSet":
			id.Group = "apps"
		case "Ingress", "NetworkPolicy":
			id.Group = "networking.k8s.io"
		case "PodSecurityPolicy":
			id.Group = "policy"
		}
	}
	return id
}

// String names the object for a message: Deployment "kube-system/dns".
func (o Object) String() string { return o.ID().String() }

// Position returns "file:line", or as much of that as is known.
func (o Object) Position() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// IsCRD reports whether the object is a CustomResourceDefinition.
func (o Object) IsCRD() bool {
	return o.Kind() == "CustomResourceDefinition" && o.Group() == "apiextensions.k8s.io"
}

// Equal reports whether two objects have the same content.
func (o Object) Equal(other Object) bool { return reflect.DeepEqual(o.Content, other.Content) }

// Get returns the value under a path of keys, or nil if there is none.
func (o Object) Get(path ...string) any { return get(o.Content, path...) }

func get(value any, path ...string) any {
	for _, key := range path {
		fields, ok := value.(map[string]any)
		if !ok {
			return nil
		}
		value = fields[key]
	}
	return value
}

func text(value any, path ...string) string {
	s, _ := get(value, path...).(string)
	return s
}
