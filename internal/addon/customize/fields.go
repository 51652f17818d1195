package customize

import (
	"cmp"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// follow returns a field of the bundle as it is named now, or false if its object is gone.
func follow(field manifest.Field, objects []object) (manifest.Field, bool) {
	i := slices.IndexFunc(objects, func(o object) bool { return o.original == field.Object })
	if i >= 0 {
		field.Object = objects[i].Ref()
	}
	return field, i >= 0
}

func followAll(fields []manifest.Field, objects []object) (kept []manifest.Field) {
	for _, field := range fields {
		if field, exists := follow(field, objects); exists {
			kept = append(kept, field)
		}
	}
	return kept
}

// setIgnored lists the fields that the plan and the item leave to others.
func (j Job) setIgnored(installOnly []manifest.Field, objects []object) error {
	j.Ignore = followAll(installOnly, objects)
	for n, ignored := range j.Item.IgnoreFields {
		matches, err := target(ignored.Target).compile()
		if err == nil && !slices.ContainsFunc(objects, matches) && !j.possible(matches) {
			err = target(ignored.Target).missed("target", objects)
		}
		if err != nil {
			return j.Item.Error(fmt.Sprintf("ignoreFields[%d]", n), err)
		}
		for _, o := range objects {
			for _, path := range ignored.Paths {
				if matches(o) {
					j.Ignore = append(j.Ignore, manifest.Field{Object: o.Ref(), Path: path})
				}
			}
		}
	}
	return nil
}

// setSecrets lists the plan's generated secrets and the item's, each with its
// namespace. The item's replaces one of the same name. If a patch has deleted a
// Secret, the user provides it, and nothing is generated.
func (j Job) setSecrets(
	planned []bundle.Secret, objects []object, deleted []manifest.Ref, moved *mover, table kinds.Table,
) error {
	if len(planned)+len(j.Item.Secrets) == 0 {
		return nil
	}
	namespace, single := home(contents(objects), table)
	namespace = cmp.Or(j.Item.Namespace, namespace)
	for _, s := range planned {
		field := manifest.Field{Object: manifest.Ref{Kind: "Secret", Namespace: s.Namespace, Name: s.Name}}
		if now, exists := follow(field, objects); exists {
			s.Name, s.Namespace = now.Object.Name, now.Object.Namespace
		} else if slices.Contains(deleted, field.Object) {
			continue
		}
		if moved != nil {
			s = moved.secret(s)
		}
		s.Namespace, s.Restarts = cmp.Or(s.Namespace, namespace), followAll(s.Restarts, objects)
		var copies []bundle.Copy
		for _, c := range s.Copies {
			if to, exists := follow(c.To, objects); exists {
				c.To = to
				copies = append(copies, c)
			}
		}
		s.Copies = copies
		j.Secrets = append(j.Secrets, s)
	}
	for n, s := range j.Item.Secrets {
		if !single && s.Namespace == "" && j.Item.Namespace == "" {
			err := fmt.Errorf("the add-on runs in several namespaces: give secret %q one", s.Name)
			return j.Item.Error(fmt.Sprintf("secrets[%d]", n), err)
		}
		s.Namespace = cmp.Or(s.Namespace, namespace)
		i := slices.IndexFunc(j.Secrets, func(o bundle.Secret) bool { return o.String() == s.String() })
		if i < 0 {
			j.Secrets = append(j.Secrets, s)
			continue
		}
		s.Copies = slices.Concat(j.Secrets[i].Copies, s.Copies)
		s.Restarts = slices.Concat(j.Secrets[i].Restarts, s.Restarts)
		j.Secrets[i] = s
	}
	return nil
}
