package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

const rbacGroup = "rbac.authorization.k8s.io"

// Rules multiply out, so a short manifest can hold very many permissions.
const maxPermissions = 200_000

var tooManyGrants = fmt.Sprintf("the RBAC rules multiply out to more than %d permissions, so not all are listed: "+
	"read the roles themselves", maxPermissions)

// target is what one subject may act on. Where the role is not in the
// manifest, its name is all that is known.
type target struct {
	subject, namespace    string
	group, resource, name string
	url, role             string
}

// access is what a manifest's roles and bindings allow: verbs, by target.
type access struct {
	verbs map[target][]string
	size  int
	cut   bool
}

// include adds what another allows.
func (a *access) include(other *access) {
	a.cut = a.cut || other.cut
	for t, verbs := range other.verbs {
		if !slices.Equal(a.verbs[t], verbs) {
			a.add(t, verbs)
		}
	}
}

func accessOf(objects []manifest.Object) *access {
	a := &access{verbs: map[target][]string{}}
	roles := map[manifest.ID]manifest.Object{}
	var clusterRoles []manifest.Object
	for _, o := range objects {
		if o.Group() == rbacGroup && strings.HasSuffix(o.Kind(), "Role") {
			roles[roleID(o.Kind(), o.Namespace(), o.Name())] = o
			if o.Kind() == "ClusterRole" {
				clusterRoles = append(clusterRoles, o)
			}
		}
	}
	bound := map[manifest.ID]bool{}
	grant := func(subject, namespace string, role manifest.Object) {
		for _, part := range a.withAggregated(role, clusterRoles) {
			bound[roleID(part.Kind(), part.Namespace(), part.Name())] = true
			a.addRules(target{subject: subject, namespace: namespace}, part)
		}
	}
	for _, o := range objects {
		if o.Group() != rbacGroup || !strings.HasSuffix(o.Kind(), "RoleBinding") {
			continue
		}
		ref := roleID(text(o.Get("roleRef", "kind")), o.Namespace(), text(o.Get("roleRef", "name")))
		for _, s := range items(o.Get("subjects")) {
			if role, known := roles[ref]; known {
				grant(subjectOf(s, o), scopeOf(o), role)
			} else {
				a.add(target{subject: subjectOf(s, o), namespace: scopeOf(o), role: ref.Kind + " " + ref.Name},
					[]string{"*"})
			}
		}
	}
	// A role that the manifest does not bind still reaches someone.
	for _, o := range objects {
		id := roleID(o.Kind(), o.Namespace(), o.Name())
		if _, isRole := roles[id]; !isRole || o.Group() != rbacGroup {
			continue
		}
		wasBound := bound[id]
		for _, standard := range []string{"admin", "edit", "view"} {
			if o.Get("metadata", "labels", rbacGroup+"/aggregate-to-"+standard) == "true" {
				a.addRules(target{subject: "holders of ClusterRole " + standard}, o)
				wasBound = true
			}
		}
		if !wasBound {
			a.addRules(target{subject: "holders of " + o.Kind() + " " + o.Name(), namespace: scopeOf(o)}, o)
		}
	}
	return a
}

func roleID(kind, namespace, name string) manifest.ID {
	if kind == "ClusterRole" {
		namespace = ""
	}
	return manifest.ID{Kind: kind, Namespace: namespace, Name: name}
}

// scopeOf returns "" for a role or binding that holds in the whole cluster.
func scopeOf(o manifest.Object) string {
	if strings.HasPrefix(o.Kind(), "Cluster") {
		return ""
	}
	return cmp.Or(o.Namespace(), "default")
}

func subjectOf(subject map[string]any, binding manifest.Object) string {
	kind, name := text(subject["kind"]), text(subject["name"])
	if kind == "ServiceAccount" {
		name = cmp.Or(text(subject["namespace"]), binding.Namespace(), "default") + "/" + name
	}
	return kind + " " + name
}

// withAggregated returns a role, and the cluster roles that flow into it.
func (a *access) withAggregated(role manifest.Object, clusterRoles []manifest.Object) []manifest.Object {
	parts, seen := []manifest.Object{role}, map[string]bool{role.Name(): true}
	for i := 0; i < len(parts); i++ {
		for _, selector := range items(parts[i].Get("aggregationRule", "clusterRoleSelectors")) {
			for _, other := range clusterRoles {
				if !a.spend() {
					return parts
				}
				if !seen[other.Name()] && selects(selector, other) {
					parts, seen[other.Name()] = append(parts, other), true
				}
			}
		}
	}
	return parts
}

func selects(selector map[string]any, o manifest.Object) bool {
	wanted, _ := selector["matchLabels"].(map[string]any)
	for key, value := range wanted {
		if label, has := o.Get("metadata", "labels", key).(string); !has || label != text(value) {
			return false
		}
	}
	for _, e := range items(selector["matchExpressions"]) {
		label, has := o.Get("metadata", "labels", text(e["key"])).(string)
		listed := has && slices.Contains(listOf[string](e["values"]), label)
		if !map[string]bool{"In": listed, "NotIn": !listed, "Exists": has, "DoesNotExist": !has}[text(e["operator"])] {
			return false
		}
	}
	return true
}

func (a *access) addRules(who target, role manifest.Object) {
	for _, rule := range items(role.Get("rules")) {
		verbs, names := listOf[string](rule["verbs"]), listOf[string](rule["resourceNames"])
		if names == nil {
			names = []string{""}
		}
		for _, url := range listOf[string](rule["nonResourceURLs"]) {
			if t := (target{subject: who.subject, url: url}); who.namespace == "" && !a.add(t, verbs) {
				return
			}
		}
		resources := listOf[string](rule["resources"])
		for _, group := range listOf[string](rule["apiGroups"]) {
			for _, resource := range resources {
				for _, name := range names {
					t := target{subject: who.subject, namespace: who.namespace, group: group, resource: resource,
						name: name}
					if !a.add(t, verbs) {
						return
					}
				}
			}
		}
	}
}

func (a *access) add(t target, verbs []string) bool {
	a.size += len(verbs)
	if !a.spend() {
		return false
	}
	a.verbs[t] = append(a.verbs[t], verbs...)
	return true
}

func (a *access) spend() bool {
	a.size++
	a.cut = a.size > maxPermissions
	return !a.cut
}

// allows reports whether a verb on a target follows from what is granted,
// through wildcards and wider scopes too.
func (a *access) allows(t target, verb string) bool {
	resources := []string{t.resource, "*"}
	if _, subresource, found := strings.Cut(t.resource, "/"); found {
		resources = append(resources, "*/"+subresource)
	}
	for _, t.namespace = range []string{t.namespace, ""} {
		admin := target{subject: t.subject, namespace: t.namespace, role: "ClusterRole cluster-admin"}
		if a.has(t, verb) || a.has(admin, "*") {
			return true
		}
		if t.role != "" {
			continue
		}
		for i := range len(t.url) + 1 {
			if t.url != "" && a.has(target{subject: t.subject, url: t.url[:i] + "*"}, verb) {
				return true
			}
		}
		for _, group := range []string{t.group, "*"} {
			for _, resource := range resources {
				for _, name := range []string{t.name, ""} {
					wider := t
					wider.group, wider.resource, wider.name, wider.role = group, resource, name, ""
					if t.url == "" && a.has(wider, verb) {
						return true
					}
				}
			}
		}
	}
	return false
}

func (a *access) has(t target, verb string) bool {
	return slices.ContainsFunc(a.verbs[t], func(v string) bool { return v == verb || v == "*" })
}
