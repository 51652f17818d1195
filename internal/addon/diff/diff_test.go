package diff

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

func sideOf(t testing.TB, meta bundle.Metadata, documents ...string) Side {
	t.Helper()
	objects, err := manifest.Parse("test.yaml", []byte(strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	meta.Name, meta.Version = "app", "1.0.0"
	b, err := bundle.New(meta, objects, bundle.Options{})
	if err != nil {
		t.Fatal(err)
	}
	c, err := kube.Effective(meta.Kubernetes, objects)
	if err != nil {
		t.Fatal(err)
	}
	return Side{Bundle: b, Kubernetes: c.Effective}
}

func compareYAML(t testing.TB, from, to string) *Report {
	t.Helper()
	r, err := Compare(sideOf(t, bundle.Metadata{}, from), sideOf(t, bundle.Metadata{}, to))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestCompare(t *testing.T) {
	const workload = `{apiVersion: %s, kind: DaemonSet, metadata: {name: d, namespace: ns}, spec: {template: {spec: {containers: [
  {name: first, image: "same.example/a:1"}, {name: second, image: %q}, {name: third, image: %q}]}}}}`
	from := sideOf(t, bundle.Metadata{Requires: []bundle.Requirement{{Name: "lib", Version: "1"}, {Name: "old"}}},
		fmt.Sprintf(workload, "extensions/v1beta1", "x.example/b:1", "k8s.gcr.io/c:1"),
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: stays}}", "{apiVersion: v1, kind: ConfigMap, metadata: {name: goes}}")
	to := sideOf(t, bundle.Metadata{Kubernetes: ">=1.25", UpgradeFrom: "1", Requires: []bundle.Requirement{{Name: "lib", Version: "2"}}, ExtraImages: []string{"x.example/new:1"}},
		fmt.Sprintf(workload, "apps/v1", "x.example/b:2", "registry.k8s.io/moved/c:2"),
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: stays}}", "{apiVersion: v1, kind: ConfigMap, metadata: {name: comes}}")
	r, err := Compare(from, to)
	if err != nil {
		t.Fatal(err)
	}
	check(t, "images", r.Images, []Change{{"k8s.gcr.io/c:1", "registry.k8s.io/moved/c:2"}, {"x.example/b:1", "x.example/b:2"}, {"", "x.example/new:1"}})
	check(t, "range", r.Kubernetes, &Change{"<1.16", ">=1.25"})
	check(t, "requires", r.Requires, []Change{{"lib@1", "lib@2"}, {"old", ""}})
	check(t, "upgradeFrom", r.UpgradeFrom, &Change{"", "1"})
	var objects []string
	for _, o := range r.Objects {
		objects = append(objects, o.Change+" "+o.String())
	}
	check(t, "objects", objects, []string{`added ConfigMap "comes"`, `changed DaemonSet "ns/d"`, `removed ConfigMap "goes"`})
	check(t, "unchanged", r.Unchanged, 1)
	check(t, "a new object's lines", r.Objects[0].Hunks, []Hunk{{Lines: []string{"+apiVersion: v1", "+kind: ConfigMap", "+metadata:", "+  name: comes"}}})

	same, err := Compare(from, from)
	if data, _ := json.Marshal(same); err != nil || !same.Same() || r.Same() || strings.Contains(string(data), "null") {
		t.Errorf("a bundle compared with itself gave %s, %v", data, err)
	}
}

func TestHunksSayWhereTheyAre(t *testing.T) {
	const pod = `apiVersion: v1
kind: Pod
metadata:
  name: p
  annotations:
    script: |
      a: 1
      nested:
        - x

        - y
        - z
        - %s
spec:
  containers:
  - {name: first, image: a.example/a, args: [a, b, c, d, e, f, g]}
  - {name: second, image: a.example/a, args: [h, %s, i, j, k, l, m, n, o], env: [{name: MODE, value: %s}]}
`
	var paths []string
	for _, h := range compareYAML(t, fmt.Sprintf(pod, "old", "old", "old"), fmt.Sprintf(pod, "new", "new", "new")).Objects[0].Hunks {
		paths = append(paths, h.Path)
	}
	check(t, "paths", paths, []string{"metadata.annotations.script", "spec.containers[second].args", "spec.containers[second].env[MODE]"})
}

func TestSecretValuesAreHidden(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, data: {kept: c2VjcmV0}, stringData: {password: %[2]s},\n" +
		" metadata: {name: %[1]s, annotations: {kubectl.kubernetes.io/last-applied-configuration: %[2]s}}}\n---\n"
	r := compareYAML(t, fmt.Sprintf(secret, "s", "hunter1")+fmt.Sprintf(secret, "gone", "hunter3"), fmt.Sprintf(secret, "s", "hunter2")+fmt.Sprintf(secret, "new", "hunter4"))
	data, _ := json.Marshal(r)
	if text := string(data); strings.Contains(text, "hunter") || strings.Contains(text, "c2VjcmV0") || !strings.Contains(text, "(hidden, old)") || r.Count(Changed) != 1 {
		t.Errorf("got %s", text)
	}
}

func TestANamespaceDoesNotTellClusterWideObjectsApart(t *testing.T) {
	const binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b, namespace: %q}, roleRef: {name: %s}}"
	r := compareYAML(t, fmt.Sprintf(binding, "stray", "view"), fmt.Sprintf(binding, "", "edit"))
	check(t, "objects", len(r.Objects), 1)
	check(t, "refusals", r.Immutable, []Refusal{{`ClusterRoleBinding "b"`, "roleRef.name"}})
}

func TestLostCRDVersions(t *testing.T) {
	crd := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, metadata: {name: %s}, spec: {%s}}\n---\n", name, spec)
	}
	r := compareYAML(t,
		crd("a.x.io", "versions: [{name: v1, served: true, storage: true}, {name: v2, served: true}, {name: v3, served: true}, {name: v4}, {name: v5, served: true}]")+crd("b.x.io", "version: v1"),
		crd("a.x.io", "versions: [{name: v2, served: false}, {name: v5, served: true, storage: true}]"))
	check(t, "versions", r.CRDVersions, []LostVersion{
		{"a.x.io", "v1", "dropped", true}, {"a.x.io", "v2", "unserved", false}, {"a.x.io", "v3", "dropped", false}, {"b.x.io", "v1", "deleted", true},
	})
}

// Manifests have been through no schema, so any value may stand anywhere.
func FuzzCompare(f *testing.F) {
	old, next := editedManifests()
	f.Add(old[:600], next[:600])
	f.Add(bound(`{apiGroups: [""], resources: [pods], verbs: [get]}`), bound(`{nonResourceURLs: ["/*"], verbs: 1}`))
	f.Add(`{apiVersion: v1, kind: Secret, metadata: {name: s}, data: [[a, {name: b}], "x\n- y\n"]}`, `{apiVersion: v1, kind: Secret, metadata: {name: s}, data: [[c, {name: d}], "x\n\n- z\n"]}`)
	f.Fuzz(func(t *testing.T, from, to string) {
		var sides [2]Side
		for i, text := range []string{from, to} {
			objects, err := manifest.Parse("fuzz.yaml", []byte(text))
			if err == nil {
				sides[i].Bundle, err = bundle.New(bundle.Metadata{Name: "app", Version: "1.0.0"}, objects, bundle.Options{})
			}
			if err != nil {
				return
			}
		}
		r, err := Compare(sides[0], sides[1])
		if err != nil {
			t.Fatal(err)
		}
		if same := sides[0].Bundle.Config.YAMLDigest == sides[1].Bundle.Config.YAMLDigest; r.Same() != same {
			t.Errorf("the manifests are the same: %v, but the report is %+v", same, r)
		}
	})
}
