package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/manifest"
)

// Ref names an object in a cluster.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// RefOf names an object.
func RefOf(o manifest.Object) Ref { return Ref{o.APIVersion(), o.Kind(), o.Namespace(), o.Name()} }

func refOf(u *unstructured.Unstructured) Ref { return RefOf(manifest.Object{Content: u.Object}) }

// ID is the object's identity. The old extensions group was a second name for
// objects of other groups: pruning one name would delete the other's object.
func (r Ref) ID() manifest.ID {
	group := r.kind().Group
	if group == "extensions" {
		switch r.Kind {
		case "Ingress", "NetworkPolicy":
			group = "networking.k8s.io"
		case "PodSecurityPolicy":
			group = "policy"
		default:
			group = "apps"
		}
	}
	return manifest.ID{Group: group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

func (r Ref) String() string { return r.ID().String() }

func (r Ref) kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

func (r Ref) is(group, kind string) bool { return r.Kind == kind && r.kind().Group == group }

func (r Ref) isNamespace() bool  { return kinds.IsNamespace(r.ID()) }
func (r Ref) isCRD() bool        { return r.is("apiextensions.k8s.io", "CustomResourceDefinition") }
func (r Ref) isJob() bool        { return r.is("batch", "Job") }
func (r Ref) isSecret() bool     { return r.is("", "Secret") }
func (r Ref) isAPIService() bool { return r.is("apiregistration.k8s.io", "APIService") }

// isWorkload reports whether the object rolls its pods out when its template changes.
func (r Ref) isWorkload() bool {
	return r.ID().Group == "apps" && (r.Kind == "Deployment" || r.Kind == "StatefulSet" || r.Kind == "DaemonSet")
}

func (r Ref) makesPods() bool {
	group := r.ID().Group
	return group == "apps" || group == "batch" || r.is("", "Pod") || r.is("", "ReplicationController")
}

// serves reports whether r is the APIService for a custom resource.
func (r Ref) serves(o Ref) bool {
	return r.isAPIService() && r.Name == o.kind().Version+"."+o.kind().Group && o.stage() == manifest.StageCustom
}

func (r Ref) isVolume() bool {
	return r.is("", "PersistentVolumeClaim") || r.is("", "PersistentVolume")
}

// HoldsData reports whether deleting the object would take users' data with it,
// so that it is deleted only on request.
func (r Ref) HoldsData() bool { return r.isCRD() || r.isNamespace() || r.isVolume() }

func (r Ref) stage() manifest.Stage { return r.ID().Stage() }
