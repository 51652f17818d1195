package customize

import (
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/manifest"
)

// leaves reports whether a reference to a namespace as a whole must follow.
func (m mover) leaves(namespace string) bool {
	return namespace != "" && slices.Contains(m.homes, namespace) && !kinds.IsSystemNamespace(namespace)
}

// owns reports whether all that is in a namespace can be taken for the add-on's,
// such as what its controllers make there.
func (m mover) owns(namespace string) bool {
	return m.leaves(namespace) && !m.requires && m.has[manifest.ID{Kind: "Namespace", Name: namespace}]
}

// moved reports whether a reference to a core object must follow. With no kind,
// it is to an object of any.
func (m mover) moved(kind, namespace, name string) bool {
	has := m.has
	if kind == "" {
		has = m.names
	}
	if has[manifest.ID{Kind: kind, Namespace: namespace, Name: name}] {
		return slices.Contains(m.homes, namespace)
	}
	// Upstreams leave the namespace off an object, and guess it where they must refer to it.
	return kind != "" && has[manifest.ID{Kind: kind, Name: name}] || m.owns(namespace) ||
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
		if key == "matchExpressions" && v["key"] == nameLabel { // by which a webhook spares its own pods
			m.walk(v["values"], nameLabel)
		}
		named := m.reference(v, key)
		for k, child := range v {
			if k != "namespace" || !named {
				v[k] = m.walk(child, k)
			}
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

// reference reports whether fields name one object, and if that moves, rewrites its namespace.
func (m mover) reference(fields map[string]any, key string) bool {
	name, _ := fields["name"].(string)
	namespace, _ := fields["namespace"].(string)
	if name == "" || namespace == "" || key == "metadata" { // a template's metadata is no reference
		return false
	}
	kind := ""
	switch {
	case key == "subjects" && fields["kind"] == "ServiceAccount":
		kind = "ServiceAccount"
	case key == "service" || fields["kind"] == "Service":
		kind = "Service"
	case fields["kind"] == nil && !strings.Contains(key, "Ref") && !m.requires && m.leaves(namespace):
		return false // a setting, such as the lease that a controller is to make
	}
	if m.moved(kind, namespace, name) {
		fields["namespace"] = m.to
	}
	return true
}

// nameLabel is the label that every Namespace has its own name in.
const nameLabel = "kubernetes.io/metadata.name"

var (
	// hostName matches a name of two labels or more, with what tells it from a file's or a key's.
	hostName      = regexp.MustCompile(`(//|@)?(?:[*a-z0-9][a-z0-9-]*\.)+[a-z0-9][a-z0-9-]*(:[0-9])?`)
	namespaceFlag = regexp.MustCompile(`^(--?[\w.-]*namespace=)([a-z0-9-]+)$`)
)

func (m mover) text(s, key string) string {
	switch key {
	case "namespace", nameLabel, "matchNames":
		if m.leaves(s) {
			return m.to
		}
	case "cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret":
		namespace, name, found := strings.Cut(s, "/")
		if found && (m.moved("", namespace, name) || !m.requires && slices.Contains(m.homes, namespace)) {
			return m.to + "/" + name
		}
	case "name": // a subject that is a user or a group
		switch p := strings.Split(s, ":"); {
		case len(p) == 4 && p[0] == "system" && p[1] == "serviceaccount" && m.moved("ServiceAccount", p[2], p[3]),
			len(p) == 3 && p[0] == "system" && p[1] == "serviceaccounts" && m.leaves(p[2]):
			p[2] = m.to
			return strings.Join(p, ":")
		}
	case "args", "command":
		if flag := namespaceFlag.FindStringSubmatch(s); flag != nil && m.leaves(flag[2]) {
			return flag[1] + m.to
		}
	}
	return m.hosts(s, key == "dnsNames" || key == "commonName")
}

// hosts rewrites the DNS names of Services that move: NAME.NAMESPACE.svc, and
// NAME.NAMESPACE in a URL, before a port, or in text that is known to be a host.
func (m mover) hosts(text string, isHost bool) string {
	mentions := func(home string) bool { return home != "" && strings.Contains(text, "."+home) }
	if !strings.Contains(text, ".svc") && !slices.ContainsFunc(m.homes, mentions) {
		return text
	}
	return hostName.ReplaceAllStringFunc(text, func(match string) string {
		rest := strings.TrimLeft(match, "/@")
		host, _, _ := strings.Cut(rest, ":")
		labels := strings.Split(host, ".")
		n := slices.Index(labels[1:], "svc") // the index of the namespace
		switch {
		case n >= 1 && (m.moved("Service", labels[n], labels[n-1]) || labels[n-1] == "*" && m.leaves(labels[n])):
		case len(labels) == 2 && (isHost || host != match) && slices.Contains(m.homes, labels[1]) &&
			m.has[manifest.ID{Kind: "Service", Namespace: labels[1], Name: labels[0]}]:
			n = 1
		default:
			return match
		}
		labels[n] = m.to
		return strings.Replace(match, host, strings.Join(labels, "."), 1)
	})
}
