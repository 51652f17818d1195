package customize

import (
	"cmp"
	"maps"
	"slices"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/bundle"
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

// mover moves an add-on's own namespaces to one other, with the references to what moves.
type mover struct {
	to    string
	homes []string
	table kinds.Table
	// has holds the identities in the bundle before the move, and of the Secrets that it has made.
	has map[manifest.ID]bool
	// names holds the same by namespace and name alone.
	names map[manifest.ID]bool
	// requires says that other add-ons may have objects in its namespaces.
	requires bool
}

func newMover(objects []object, secrets []bundle.Secret, to string, requires bool, table kinds.Table) *mover {
	m := &mover{to: to, homes: homes(contents(objects), table), table: table, requires: requires}
	m.has, m.names = map[manifest.ID]bool{}, map[manifest.ID]bool{}
	for _, o := range objects {
		m.has[o.ID()] = true
		if name, ok := o.Get("spec", "secretName").(string); ok {
			m.has[manifest.ID{Kind: "Secret", Namespace: o.Namespace(), Name: name}] = true
		}
	}
	for _, s := range secrets {
		m.has[manifest.ID{Kind: "Secret", Namespace: s.Namespace, Name: s.Name}] = true
	}
	for id := range m.has {
		m.names[manifest.ID{Namespace: id.Namespace, Name: id.Name}] = true
	}
	return m
}

// move changes the objects in place, and adds the Namespace if they need one.
func (m mover) move(objects []object) []object {
	var out []object
	exists, needed := kinds.IsSystemNamespace(m.to), false
	for _, o := range objects {
		metadata, _ := o.Get("metadata").(map[string]any)
		switch {
		case kinds.IsNamespace(o.ID()) && (o.Name() == m.to || slices.Contains(m.homes, o.Name())):
			if exists {
				continue // one Namespace is enough, and the cluster's own are not ours to label
			}
			metadata["name"], exists = m.to, true
		case m.table.Namespaced(o.Object) && m.moves(o.Object):
			metadata["namespace"], needed = m.to, true
		}
		m.follow(o.Object)
		out = append(out, o)
	}
	if needed && !exists {
		namespace := kinds.Namespace(m.to)
		out = append(out, object{Object: namespace, original: namespace.Ref()})
	}
	return out
}

// secret returns a generated secret as it is after the move.
func (m mover) secret(s bundle.Secret) bundle.Secret {
	if slices.Contains(m.homes, s.Namespace) {
		s.Namespace = m.to
	}
	if s.Certificate != nil {
		c := *s.Certificate
		c.CommonName, c.DNSNames = m.hosts(c.CommonName, true), slices.Clone(c.DNSNames)
		for i, name := range c.DNSNames {
			c.DNSNames[i] = m.hosts(name, true)
		}
		s.Certificate = &c
	}
	return s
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

// home is the namespace of an add-on's workloads, where there is just one.
func home(objects []manifest.Object, table kinds.Table) (string, bool) {
	all := homes(objects, table)
	if len(all) == 0 {
		return "default", true
	}
	return cmp.Or(all[0], "default"), len(all) == 1
}
