package rbac

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/manifest"
)

// The API server's own verdict on these rights is in test/e2e.

func TestDerive(t *testing.T) {
	objects, err := manifest.Parse("addon.yaml", []byte(`---
{apiVersion: v1, kind: Namespace, metadata: {name: web}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk, namespace: web}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: covered, namespace: web}}
---
{apiVersion: example.org/v1, kind: Gateway, metadata: {name: edge, namespace: web}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: web, namespace: web},
  rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: web, namespace: web},
  roleRef: {kind: Role, name: web}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: web},
  roleRef: {kind: ClusterRole, name: cluster-admin}}
`))
	if err != nil {
		t.Fatal(err)
	}
	chosen := &addon.Addon{
		Record:  addon.Record{Name: "web"},
		Objects: objects,
		Secrets: []addon.Secret{{Name: "key", Namespace: "web"}},
	}
	opts := Options{Name: "installer"}
	opts.Account.Namespace, opts.Account.Name = "ci", "deployer"
	result, err := Derive([]*addon.Addon{chosen}, opts)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range result.Objects {
		if o.Kind() == "Namespace" && o.Get("metadata", "labels") != nil {
			t.Errorf("%s may be the user's own, and is marked as one to delete", o)
		}
		rules, _ := o.Get("rules").([]any)
		for _, rule := range rules {
			line := o.Namespace() + ":"
			for _, field := range []string{"verbs", "resources", "resourceNames"} {
				values, _ := rule.(map[string]any)[field].([]any)
				for _, value := range values {
					line += " " + value.(string)
				}
			}
			got = append(got, line)
		}
	}
	want := []string{
		": bind clusterroles cluster-admin",
		": create delete get patch clusterrolebindings web",
		": create get patch namespaces web",
		": get namespaces kube-system",
		": get storageclasses",
		"kube-system: create delete get patch configmaps bundlectl.inventory.web",
		"web: * configmaps",
		"web: create delete get patch gateways edge",
		"web: create delete get patch rolebindings roles web",
		"web: create delete get patch secrets key",
		"web: create get patch persistentvolumeclaims disk",
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
	for _, phrase := range []string{`Role "web/web" grants a wildcard`, "binds cluster-admin", `taken to be "gateways"`} {
		if !strings.Contains(strings.Join(result.Warnings, "\n"), phrase) {
			t.Errorf("no warning with %q in %q", phrase, result.Warnings)
		}
	}
}

// TestRulesGrantExactlyTheRights compares what random rights allow with what
// their rules do, and checks that no right of the rules could go.
func TestRulesGrantExactlyTheRights(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(values ...string) string { return values[random.IntN(len(values))] }
	draw := func() right {
		if random.IntN(8) == 0 {
			return right{url: some("/a", "/a/b", "/a/*", "/a*", "*"), verb: some("get", "post", "*")}
		}
		return right{
			group:    some("", "apps", "*"),
			resource: some("a", "b", "a/scale", "*/scale", "*"),
			name:     some("", "x", "y"),
			verb:     some("get", "patch", "delete", "*"),
		}
	}
	allows := func(has, asks right) bool {
		if has.verb != "*" && has.verb != asks.verb || (has.url == "") != (asks.url == "") {
			return false
		}
		if prefix, wild := strings.CutSuffix(has.url, "*"); has.url != "" {
			return has.url == asks.url || wild && strings.HasPrefix(asks.url, prefix)
		}
		return (has.group == "*" || has.group == asks.group) && (has.name == "" || has.name == asks.name) &&
			(has.resource == "*" || has.resource == asks.resource || has.resource == "*/scale" && asks.resource == "a/scale")
	}
	for range 500 {
		var rights, granted []right
		for range 1 + random.IntN(20) {
			rights = append(rights, draw())
		}
		for _, rule := range rules(minimal(rights)) {
			granted = append(granted, rightsOf(rule, "")...)
		}
		for _, r := range rights {
			if !slices.ContainsFunc(granted, func(g right) bool { return allows(g, r) }) {
				t.Fatalf("%+v was lost from %+v", r, rights)
			}
		}
		for _, g := range granted {
			if !slices.Contains(rights, g) ||
				slices.ContainsFunc(granted, func(o right) bool { return o != g && allows(o, g) }) {
				t.Fatalf("%+v is granted, and not needed for %+v", g, rights)
			}
		}
	}
}
