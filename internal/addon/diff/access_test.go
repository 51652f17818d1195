package diff

import (
	"fmt"
	"strings"
	"testing"
)

func role(kind, metadata, rest string) string {
	return fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {%s}, %s}\n---\n", kind, metadata, rest)
}

func binding(kind, roleKind, roleName string) string {
	return role(kind, "name: b-"+roleName+", namespace: ns", fmt.Sprintf("roleRef: {kind: %s, name: %s}, subjects: [{kind: ServiceAccount, name: sa, namespace: ns}]", roleKind, roleName))
}

func bound(rules string) string {
	return role("ClusterRole", "name: r", "rules: ["+rules+"]") + binding("ClusterRoleBinding", "ClusterRole", "r")
}

func TestPermissionsGained(t *testing.T) {
	const readPods = `{apiGroups: [""], resources: [pods], verbs: [get, list]}`
	const sa = "ServiceAccount ns/sa "
	for _, tt := range []struct {
		name, from, to string
		gained         []string
		lost           int
	}{
		{"a verb and a resource", bound(readPods), bound(`{apiGroups: [""], resources: [pods, secrets, nodes], verbs: [list, get, watch]}`),
			[]string{sa + "cluster-wide: get, list, watch on secrets!", sa + "cluster-wide: get, list, watch on nodes", sa + "cluster-wide: watch on pods"}, 0},
		{"the same in other words", bound(readPods),
			role("ClusterRole", "name: renamed", `rules: [{apiGroups: [""], resources: [pods], verbs: [list]}, {apiGroups: [""], resources: [pods], verbs: [get]}]`) + binding("ClusterRoleBinding", "ClusterRole", "renamed"), nil, 0},
		{"a wildcard had it", bound(`{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}, {nonResourceURLs: ["/m*"], verbs: [get]}`), bound(readPods + `, {nonResourceURLs: [/metrics], verbs: [get]}`), nil, 2},
		{"to a wildcard", bound(readPods), bound(`{apiGroups: [apps], resources: ["*/scale"], verbs: [get, "*"]}, ` + readPods), []string{sa + "cluster-wide: * on *.apps/scale"}, 0},
		{"a binding widens", role("ClusterRole", "name: r", "rules: ["+readPods+"]") + binding("RoleBinding", "ClusterRole", "r"), bound(readPods), []string{sa + "cluster-wide: get, list on pods"}, 0},
		{"names are dropped", bound(`{apiGroups: [""], resources: [configmaps], resourceNames: [a], verbs: [get]}`), bound(`{apiGroups: [""], resources: [configmaps], verbs: [get]}`),
			[]string{sa + "cluster-wide: get on configmaps"}, 0},
		{"names are added", bound(readPods), bound(readPods + `, {apiGroups: [""], resources: [configmaps, pods], resourceNames: [b, a], verbs: [get]}`), []string{sa + "cluster-wide: get on configmaps named a, b"}, 0},
		{"a role from outside", bound(readPods), binding("ClusterRoleBinding", "ClusterRole", "cluster-admin"), []string{sa + "cluster-wide: all that ClusterRole cluster-admin allows!"}, 0},
		{"a role that nothing binds", role("Role", "name: r, namespace: ns", "rules: []"), role("Role", "name: r, namespace: ns", "rules: ["+readPods+"]"), []string{"holders of Role r in ns: get, list on pods"}, 0},
		{"into a standard role", bound(""), bound("") + role("ClusterRole", `name: more, labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}`, "rules: ["+readPods+"]"),
			[]string{"holders of ClusterRole view cluster-wide: get, list on pods"}, 0},
		{"through aggregation", bound(""), binding("ClusterRoleBinding", "ClusterRole", "r") + role("ClusterRole", "name: part, labels: {into: r}", "rules: ["+readPods+"]") +
			role("ClusterRole", "name: r", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {into: r}, matchExpressions: [{key: skip, operator: DoesNotExist}]}]}"),
			[]string{sa + "cluster-wide: get, list on pods"}, 0},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := compareYAML(t, tt.from, tt.to)
			var gained []string
			for _, g := range r.Gained {
				gained = append(gained, g.Subject+" "+g.Where()+": "+g.What()+map[bool]string{true: "!"}[g.Sensitive])
			}
			check(t, "gained", gained, tt.gained)
			check(t, "lost", len(r.Lost), tt.lost)
		})
	}
}

func TestRulesThatMultiplyOutAreCutShort(t *testing.T) {
	var words []string
	for i := range 1000 {
		words = append(words, fmt.Sprint("w", i))
	}
	list := "[" + strings.Join(words, ",") + "]"
	r := compareYAML(t, bound(""), bound(fmt.Sprintf("{apiGroups: %s, resources: %[1]s, resourceNames: %[1]s, verbs: %[1]s}", list)))
	check(t, "warnings", r.Warnings, []string{tooManyGrants})
}
