package routes

import (
	"fmt"
	"strings"
	"testing"

	"bundlectl.dev/pkg/manifest"
)

func TestNamespacesForKops(t *testing.T) {
	crd := func(kind, scope string) string {
		return fmt.Sprintf("---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s}, "+
			"spec: {group: x.example, scope: %s, names: {kind: %s}}}\n", strings.ToLower(kind), scope, kind)
	}
	for name, tt := range map[string]struct{ objects, want string }{
		"built-in":        {"v1/Namespace/a v1/ConfigMap/ v1/Secret/a rbac.authorization.k8s.io/v1/ClusterRole/a", "- default a -"},
		"by a CRD":        {"x.example/v1/Pool/a x.example/v1/ClusterThing/", "- default"},
		"no CRD, spelled": {"v1/ConfigMap/a y.example/v1/Installation/ y.example/v1/Monitor/a", "a - a"},
		"no CRD, omitted": {"v1/ConfigMap/ y.example/v1/Monitor/ y.example/v1/ClusterIssuer/", "default default -"},
	} {
		text := crd("Pool", "Cluster") + crd("ClusterThing", "Namespaced")
		for object := range strings.FieldsSeq(tt.objects) {
			parts := strings.Split(object, "/")
			n := len(parts)
			text += fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: o, namespace: %q}}\n",
				strings.Join(parts[:n-2], "/"), parts[n-2], parts[n-1])
		}
		objects, err := manifest.Parse(name, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		scopes{}.setNamespaces(objects)
		var got []string
		for _, o := range objects[2:] {
			if namespace := o.Get("metadata", "namespace"); namespace == nil {
				got = append(got, "-")
			} else {
				got = append(got, fmt.Sprint(namespace))
			}
		}
		if strings.Join(got, " ") != tt.want {
			t.Errorf("%s: got %v, want %s", name, got, tt.want)
		}
	}
}
