package customize

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/manifest"
)

// homes returns the namespaces that are an add-on's own: those that it runs pods
// in, or else those that it creates, or else all that it uses. What it keeps in
// any other, such as a binding in kube-system, is there for a reason. An object
// with no namespace counts as "".
func homes(objects []manifest.Object, table kinds.Table) []string {
	running, created, used := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, o := range objects {
		switch {
		case kinds.IsNamespace(o.ID()):
			created[o.Name()] = true
		case o.Get("spec", "template", "spec", "containers") != nil, o.Get("spec", "jobTemplate") != nil,
			o.Kind() == "Pod":
			running[o.Namespace()] = true
		case table.Namespaced(o):
			used[o.Namespace()] = true
		}
	}
	for _, found := range []map[string]bool{running, created, used} {
		if len(found) > 0 {
			return slices.Sorted(maps.Keys(found))
		}
	}
	return nil
}

// mover moves an add-on's own namespaces to one other, with the references to them.
type mover struct {
	to    string
	homes []string
	// has holds the identities in the bundle, before the move.
	has map[manifest.ID]bool
}

func move(objects []object, to string, table kinds.Table) []object {
	m := mover{to: to, homes: homes(contents(objects), table), has: map[manifest.ID]bool{}}
	for _, s := range objects {
		m.has[s.original] = true
	}
	var out []object
	exists, needed := kinds.IsSystemNamespace(to), false
	for _, s := range objects {
		metadata, _ := s.Get("metadata").(map[string]any)
		switch {
		case kinds.IsNamespace(s.original) && (s.Name() == to || slices.Contains(m.homes, s.Name())):
			if exists {
				continue // one Namespace is enough, and the cluster's own are not ours to label
			}
			metadata["name"], exists = to, true
		case table.Namespaced(s.Object) && m.moves(s.Object):
			metadata["namespace"], needed = to, true
		}
		m.follow(s.Object)
		out = append(out, s)
	}
	if needed && !exists {
		namespace := kinds.Namespace(to)
		out = append(out, object{namespace, namespace.ID()})
	}
	return out
}

func (m mover) moves(o manifest.Object) bool {
	if o.Kind() == "RoleBinding" && o.Get("roleRef", "kind") == "Role" && o.Namespace() != "" {
		// A binding must stay beside its Role, and the cluster's Roles stay.
		role, _ := o.Get("roleRef", "name").(string)
		if kinds.IsSystemNamespace(o.Namespace()) &&
			!m.has[manifest.ID{Group: o.Group(), Kind: "Role", Namespace: o.Namespace(), Name: role}] {
			return false
		}
	}
	return o.Namespace() == "" || slices.Contains(m.homes, o.Namespace())
}

// owns reports whether all that is in a namespace can be taken for the add-on's.
func (m mover) owns(namespace string) bool {
	return namespace != "" && slices.Contains(m.homes, namespace) && !kinds.IsSystemNamespace(namespace)
}

// moved reports whether a reference to a core object must follow.
func (m mover) moved(kind, namespace, name string) bool {
	if m.has[manifest.ID{Kind: kind, Namespace: namespace, Name: name}] {
		return namespace == "" || slices.Contains(m.homes, namespace)
	}
	// Upstreams leave the namespace off an object, and guess it where they must refer to it.
	return m.has[manifest.ID{Kind: kind, Name: name}] || m.owns(namespace) ||
		kind == "ServiceAccount" && name == "default" && slices.Contains(m.homes, namespace)
}

func (m mover) follow(o manifest.Object) {
	if o.IsCRD() { // its schemas are no references
		m.walk(o.Get("metadata", "annotations"), "")
		m.walk(o.Get("spec", "conversion"), "")
		return
	}
	for key, value := range o.Content {
		if key == "metadata" {
			m.walk(o.Get("metadata", "annotations"), "")
			m.walk(o.Get("metadata", "labels"), "")
		} else {
			m.walk(value, key)
		}
	}
}

// walk rewrites the references in a value that stands under key.
func (m mover) walk(value any, key string) any {
	switch v := value.(type) {
	case map[string]any:
		name, _ := v["name"].(string)
		namespace, _ := v["namespace"].(string)
		if key == "subjects" && v["kind"] == "ServiceAccount" && namespace != "" &&
			m.moved("ServiceAccount", namespace, name) ||
			key == "service" && namespace != "" && m.moved("Service", namespace, name) {
			v["namespace"] = m.to
		}
		if key == "matchExpressions" && v["key"] == nameLabel { // by which a webhook spares its own pods
			m.walk(v["values"], nameLabel)
		}
		for k, child := range v {
			v[k] = m.walk(child, k)
		}
	case []any:
		for i, child := range v {
			v[i] = m.walk(child, key)
		}
	case string:
		return m.text(v, key)
	}
	return value
}

// nameLabel is the label that every Namespace has its own name in.
const nameLabel = "kubernetes.io/metadata.name"

var (
	serviceName   = regexp.MustCompile(`([a-z0-9][a-z0-9-]*)\.([a-z0-9][a-z0-9-]*)\.svc\b`)
	namespaceFlag = regexp.MustCompile(`^(--?[\w.-]*namespace=)([a-z0-9-]+)$`)
)

func (m mover) text(s, key string) string {
	switch key {
	case "namespace", nameLabel, "matchNames":
		if m.owns(s) {
			return m.to
		}
	case "cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret":
		if namespace, name, found := strings.Cut(s, "/"); found && slices.Contains(m.homes, namespace) {
			return m.to + "/" + name
		}
	case "name": // a subject that is a user or a group
		switch p := strings.Split(s, ":"); {
		case len(p) == 4 && p[0] == "system" && p[1] == "serviceaccount" && m.moved("ServiceAccount", p[2], p[3]),
			len(p) == 3 && p[0] == "system" && p[1] == "serviceaccounts" && m.owns(p[2]):
			p[2] = m.to
			return strings.Join(p, ":")
		}
	case "args", "command":
		if flag := namespaceFlag.FindStringSubmatch(s); flag != nil && m.owns(flag[2]) {
			return flag[1] + m.to
		}
	}
	if !strings.Contains(s, ".svc") {
		return s
	}
	return serviceName.ReplaceAllStringFunc(s, func(host string) string {
		if p := strings.Split(host, "."); m.moved("Service", p[1], p[0]) {
			return p[0] + "." + m.to + ".svc"
		}
		return host
	})
}

// home is the namespace of an add-on's workloads, where there is just one.
func home(objects []manifest.Object, table kinds.Table) (string, bool) {
	all := homes(objects, table)
	if len(all) == 0 {
		return "default", true
	}
	return cmp.Or(all[0], "default"), len(all) == 1
}
