package diff

import (
	"fmt"
	"strings"
	"testing"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func settings(data string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {" + data + "}}"
}

func changedObjects(t *testing.T, from, to Side) (*Report, []string) {
	t.Helper()
	r, err := Compare(from, to)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, o := range r.Objects {
		lines = append(lines, fmt.Sprint(o.Change, " ", o))
	}
	return r, lines
}

func TestTheInstallPlanIsContent(t *testing.T) {
	side := func(replicas, verb, command string, length int) Side {
		role := manifest.Edit{Op: manifest.Set, Value: fmt.Appendf(nil, `{"apiVersion": "rbac.authorization.k8s.io/v1",
			"kind": "ClusterRole", "metadata": {"name": "scrape"}, "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": [%q]}]}`, verb)}
		role.Object = manifest.Ref{Group: rbacGroup, Kind: "ClusterRole", Name: "scrape"}
		hook := manifest.Edit{Op: manifest.Set, Value: fmt.Appendf(nil, `{"apiVersion": "batch/v1", "kind": "Job",
			"metadata": {"name": "migrate", "annotations": {"helm.sh/hook": "pre-upgrade"}}, "spec": {"template": {"run": %q}}}`, command)}
		hook.Object = manifest.Ref{Group: "batch", Kind: "Job", Name: "migrate", Hook: "pre-upgrade"}
		return sideOf(t, bundle.Metadata{Plan: &bundle.Plan{
			Parameters: []bundle.Parameter{{Name: "replicas", Type: "integer", Default: &replicas}},
			Edits:      []manifest.Edit{hook},
			Changes:    []bundle.Change{{When: []bundle.Condition{{AnyAPI: []string{"watch.example/v1"}}}, Edits: []manifest.Edit{role}}},
			Secrets:    []bundle.Secret{{Name: "key", Random: []bundle.Random{{Key: "key", Length: length}}}},
		}}, settings("a: b"))
	}
	old := side("2", "get", "one", 16)
	if r, _ := changedObjects(t, old, old); !r.Same() || r.Unchanged != 3 {
		t.Errorf("a bundle differs from itself: %+v", r)
	}
	r, objects := changedObjects(t, old, side("3", "delete", "two", 8))
	check(t, "objects", objects, []string{
		`changed Job "migrate" (pre-upgrade hook)`, `changed ClusterRole "scrape", if watch.example/v1 is served`,
	})
	check(t, "plan", r.Plan, []Change{
		{`generated Secret "key": random key key, length 16`, `generated Secret "key": random key key, length 8`},
		{`parameter replicas: (integer, default "2")`, `parameter replicas: (integer, default "3")`},
	})
	if len(r.Gained) != 1 || r.Gained[0].What() != "delete on pods" || len(r.Immutable) > 0 {
		t.Errorf("gained %v, and %v is immutable", r.Gained, r.Immutable)
	}
}

func TestEveryVariantIsCompared(t *testing.T) {
	side := func(older, newer string) Side {
		s := sideOf(t, bundle.Metadata{Variant: ">=1.30"}, settings(newer))
		s.Variants = []*bundle.Bundle{sideOf(t, bundle.Metadata{Variant: "<1.30"}, settings(older)).Bundle, s.Bundle}
		return s
	}
	old := side("a: old, b: one", "a: new, b: one")
	for want, next := range map[string]Side{
		`changed ConfigMap "settings"`:                         side("a: old, b: two", "a: new, b: two"),
		`changed ConfigMap "settings", if Kubernetes is <1.30`: side("a: old, b: two", "a: new, b: one"),
	} {
		if _, got := changedObjects(t, old, next); strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
