package diff

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// Grant is something that RBAC lets a subject do.
type Grant struct {
	// Subject is who: "ServiceAccount kube-system/dns", or "holders of
	// ClusterRole view" for a role that the manifest does not bind.
	Subject string `json:"subject"`
	// Namespace is absent for a grant in the whole cluster.
	Namespace string `json:"namespace,omitempty"`
	// Role names a bound role that is not in the manifest, whose rules are
	// unknown. Such a grant has no verbs or resources.
	Role  string   `json:"role,omitempty"`
	Verbs []string `json:"verbs,omitempty"`
	// Resources are spelled as kubectl does (deployments.apps/scale), or are URL paths.
	Resources []string `json:"resources,omitempty"`
	// Names limits the grant to objects of these names.
	Names []string `json:"names,omitempty"`
	// Sensitive marks wildcards, and what leads to secrets or to more rights.
	Sensitive bool `json:"sensitive,omitempty"`
}

// What gives the grant without its subject and scope: "get, list on pods".
func (g Grant) What() string {
	if g.Role != "" {
		return "all that " + g.Role + " allows"
	}
	what := strings.Join(g.Verbs, ", ") + " on " + strings.Join(g.Resources, ", ")
	if g.Names != nil {
		what += " named " + strings.Join(g.Names, ", ")
	}
	return what
}

// Where gives the scope: "cluster-wide", or "in kube-system".
func (g Grant) Where() string {
	if g.Namespace == "" {
		return "cluster-wide"
	}
	return "in " + g.Namespace
}

// Grants returns all that a manifest's roles and bindings allow, and whether
// that is complete.
func Grants(objects []manifest.Object) (grants []Grant, complete bool) {
	a := accessOf(objects)
	return a.beyond(&access{}), !a.cut
}

// beyond returns what a allows and other does not, in few lines.
func (a *access) beyond(other *access) []Grant {
	// Names are gathered first, and then resources that share verbs and names.
	type line struct {
		target
		verbs string
	}
	names := map[line][]string{}
	for t, verbs := range a.verbs {
		verbs = slices.Compact(slices.Sorted(slices.Values(verbs)))
		if slices.Contains(verbs, "*") {
			verbs = []string{"*"}
		}
		verbs = slices.DeleteFunc(verbs, func(verb string) bool { return other.allows(t, verb) })
		if len(verbs) > 0 {
			name := t.name
			t.name = ""
			if name != "" {
				t.name = "some"
			}
			key := line{t, strings.Join(verbs, "\x00")}
			names[key] = append(names[key], name)
		}
	}
	merged := map[[6]string]*Grant{}
	for l, names := range names {
		g := Grant{Subject: l.subject, Namespace: l.namespace, Role: l.role, Verbs: strings.Split(l.verbs, "\x00")}
		if l.name != "" {
			g.Names = slices.Sorted(slices.Values(names))
		}
		g.Sensitive = isSensitive(l.target, g.Verbs)
		key := [6]string{g.Subject, g.Namespace, g.Role, l.verbs, strings.Join(g.Names, "\x00"),
			strconv.FormatBool(g.Sensitive)}
		if merged[key] == nil {
			merged[key] = &g
		}
		if g.Role != "" {
			g.Verbs = nil
		} else {
			merged[key].Resources = append(merged[key].Resources, l.spelled())
		}
	}

	grants := make([]Grant, 0, len(merged))
	for g := range maps.Values(merged) {
		slices.Sort(g.Resources)
		grants = append(grants, *g)
	}
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(strconv.FormatBool(b.Sensitive), strconv.FormatBool(a.Sensitive)), cmp.Compare(a.Role, b.Role),
			slices.Compare(a.Resources, b.Resources), slices.Compare(a.Verbs, b.Verbs),
			slices.Compare(a.Names, b.Names))
	})
	return grants
}

func (t target) spelled() string {
	if t.group == "" {
		return t.url + t.resource
	}
	resource, subresource, _ := strings.Cut(t.resource, "/")
	return strings.TrimSuffix(resource+"."+t.group+"/"+subresource, "/")
}

func isSensitive(t target, verbs []string) bool {
	can := func(some ...string) bool {
		return slices.ContainsFunc(verbs, func(verb string) bool { return verb == "*" || slices.Contains(some, verb) })
	}
	switch {
	case t.role != "":
		return slices.Contains([]string{"ClusterRole cluster-admin", "ClusterRole admin", "ClusterRole edit"}, t.role)
	case t.group == "*", t.group == "" && t.resource == "*":
		return true
	case t.group == rbacGroup, t.group == "admissionregistration.k8s.io":
		return can("create", "update", "patch", "bind", "escalate")
	case t.group == "" &&
		slices.Contains([]string{"secrets", "pods/exec", "pods/attach", "nodes/proxy", "serviceaccounts/token"}, t.resource):
		return true
	}
	return slices.Contains(verbs, "impersonate") ||
		t.group == "" && slices.Contains([]string{"users", "groups", "serviceaccounts"}, t.resource) && can()
}
