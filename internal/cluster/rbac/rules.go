package rbac

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/manifest"
)

// right is one verb on one thing. An empty namespace or name stands for all.
type right struct {
	namespace, group, resource, name, url, verb string
}

func rightsOf(rule rbacv1.PolicyRule, namespace string) (rights []right) {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	for _, verb := range rule.Verbs {
		for _, url := range rule.NonResourceURLs {
			rights = append(rights, right{url: url, verb: verb})
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, name := range names {
					rights = append(rights, right{namespace: namespace, group: group, resource: resource, name: name, verb: verb})
				}
			}
		}
	}
	return rights
}

func (r right) wild() bool { return strings.Contains(r.group+r.resource+r.url+r.verb, "*") }

// wider returns every right that would make this one needless.
func (r right) wider() []right {
	all := []right{r}
	widen := func(change func(*right)) {
		for _, w := range all {
			change(&w)
			all = append(all, w)
		}
	}
	widen(func(w *right) { w.verb = "*" })
	if r.url != "" {
		path := strings.TrimSuffix(r.url, "*")
		for _, w := range all {
			for end := range len(path) + 1 {
				all = append(all, right{url: path[:end] + "*", verb: w.verb})
			}
		}
		return all
	}
	widen(func(w *right) { w.namespace = "" })
	widen(func(w *right) { w.name = "" })
	widen(func(w *right) { w.group = "*" })
	if _, subresource, found := strings.Cut(r.resource, "/"); found {
		widen(func(w *right) { w.resource = "*/" + subresource })
	}
	widen(func(w *right) { w.resource = "*" })
	return all
}

// minimal drops every right that another covers.
func minimal(rights []right) []right {
	has := map[right]bool{}
	for _, r := range rights {
		has[r] = true
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(has)), func(r right) bool {
		return slices.ContainsFunc(r.wider(), func(w right) bool { return w != r && has[w] })
	})
}

// rules writes the rights of one namespace as few rules that grant no more.
func rules(rights []right) []rbacv1.PolicyRule {
	var all []rbacv1.PolicyRule
	for _, r := range rights {
		rule := rbacv1.PolicyRule{Verbs: []string{r.verb}}
		if r.url != "" {
			rule.NonResourceURLs = []string{r.url}
		} else {
			rule.APIGroups, rule.Resources = []string{r.group}, []string{r.resource}
		}
		if r.name != "" {
			rule.ResourceNames = []string{r.name}
		}
		all = append(all, rule)
	}
	all = merge(all, func(r *rbacv1.PolicyRule) *[]string { return &r.Verbs })
	all = merge(all, func(r *rbacv1.PolicyRule) *[]string { return &r.ResourceNames })
	all = merge(all, func(r *rbacv1.PolicyRule) *[]string { return &r.Resources })
	all = merge(all, func(r *rbacv1.PolicyRule) *[]string { return &r.NonResourceURLs })
	slices.SortFunc(all, func(a, b rbacv1.PolicyRule) int {
		return cmp.Or(slices.Compare(a.NonResourceURLs, b.NonResourceURLs), slices.Compare(a.APIGroups, b.APIGroups),
			slices.Compare(a.Resources, b.Resources), slices.Compare(a.ResourceNames, b.ResourceNames),
			slices.Compare(a.Verbs, b.Verbs))
	})
	return all
}

// merge joins the rules that differ only in one field. A rule that leaves the
// field empty means something else than a list does, and stays apart.
func merge(all []rbacv1.PolicyRule, field func(*rbacv1.PolicyRule) *[]string) (merged []rbacv1.PolicyRule) {
	index := map[string]int{}
	for _, rule := range all {
		rest := rule
		*field(&rest) = nil
		key := fmt.Sprintf("%t %q", len(*field(&rule)) == 0,
			[][]string{rest.Verbs, rest.APIGroups, rest.Resources, rest.ResourceNames, rest.NonResourceURLs})
		if i, found := index[key]; found {
			*field(&merged[i]) = append(*field(&merged[i]), *field(&rule)...)
		} else {
			index[key], merged = len(merged), append(merged, rule)
		}
	}
	for i := range merged {
		slices.Sort(*field(&merged[i]))
	}
	return merged
}

func describe(rule rbacv1.PolicyRule) string {
	verbs := strings.Join(rule.Verbs, ", ")
	if len(rule.NonResourceURLs) > 0 {
		return verbs + " on " + strings.Join(rule.NonResourceURLs, ", ")
	}
	return fmt.Sprintf("%s on %s in the API groups %q", verbs, strings.Join(rule.Resources, ", "), rule.APIGroups)
}

func (d *derivation) objects(opts Options) ([]manifest.Object, error) {
	byNamespace := map[string][]right{}
	for _, r := range minimal(d.rights) {
		byNamespace[r.namespace] = append(byNamespace[r.namespace], r)
	}
	objects := []manifest.Object{{Content: map[string]any{
		"apiVersion": "v1", "kind": "ServiceAccount",
		"metadata": map[string]any{"namespace": opts.Account.Namespace, "name": opts.Account.Name},
	}}}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		kind := "Role"
		switch {
		case namespace == "":
			kind = "ClusterRole"
		case d.namespaces[namespace] && !kinds.IsSystemNamespace(namespace):
			// Not marked as the add-on's, since it may have been there, with all that it holds.
			objects = append(objects, kinds.Namespace(namespace))
		}
		meta, apiVersion := metav1.ObjectMeta{Namespace: namespace, Name: opts.Name}, rbacv1.SchemeGroupVersion.String()
		for _, typed := range []any{
			&rbacv1.Role{
				TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, ObjectMeta: meta,
				Rules: rules(byNamespace[namespace]),
			},
			&rbacv1.RoleBinding{
				TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "Binding"}, ObjectMeta: meta,
				RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: opts.Name},
				Subjects: []rbacv1.Subject{
					{Kind: rbacv1.ServiceAccountKind, Namespace: opts.Account.Namespace, Name: opts.Account.Name},
				},
			},
		} {
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
			if err != nil {
				return nil, err
			}
			objects = append(objects, manifest.Object{Content: content})
		}
	}
	return manifest.Canonical(objects)
}
