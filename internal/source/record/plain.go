package record

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// addHooks decides, for each of a scenario's hooks, what a plain consumer gets.
func (m *model) addHooks(objects []manifest.Object) {
	taken := map[manifest.ID]bool{}
	for _, o := range objects { // hooks come last
		hook, isHook := o.Hook()
		if !isHook || m.fixed[o.Ref()] {
			taken[o.ID()] = true
			continue
		}
		onInstall := hook.RunsOn("pre-install", "post-install")
		leftInPlace := !runsOnce(o) && !slices.Contains(hook.DeletePolicies, "hook-succeeded")
		stays := onInstall && (hook.RunsOn("pre-upgrade", "post-upgrade") || leftInPlace)
		planned := bundle.PlannedHook{Object: o.Ref(), LeftOut: !stays}
		switch {
		case stays && runsOnce(o):
		case taken[o.ID()]: // the object of that name stands in for it
			planned.LeftOut = true
		case stays:
			taken[o.ID()] = true
			continue
		default:
			planned.Required = hook.RunsOn("pre-install") && !slices.Contains(m.OptionalHooks, o.Name())
		}
		if !slices.ContainsFunc(m.hooks, func(h bundle.PlannedHook) bool { return h.Object == planned.Object }) {
			m.hooks = append(m.hooks, planned)
		}
	}
}

// installOnly returns the fields that an upgrade removes, and does not replace.
func (m *model) installOnly() (fields []manifest.Field, _ error) {
	for _, change := range m.plan.Changes {
		others := slices.DeleteFunc(slices.Clone(change.When), func(c bundle.Condition) bool { return c.Upgrade })
		if len(others) == len(change.When) {
			continue
		}
		installed, _, err := m.plan.Expand(m.objects, m.base.with(others...).holds)
		if err != nil {
			return nil, err
		}
		for _, e := range change.Edits {
			replaced := slices.ContainsFunc(change.Edits, func(o manifest.Edit) bool {
				return o.Op == manifest.Insert && o.Object == e.Object && o.Path == path.Dir(e.Path)
			})
			i := e.Index(installed)
			if i >= 0 && e.Op == manifest.Remove && e.Path != "" && e.Object.Hook == "" && !replaced {
				fields = append(fields, leaves(installed[i], e.Path)...)
			}
		}
	}
	return fields, nil
}

// leaves goes down into a map such as annotations, which others may add to.
func leaves(o manifest.Object, at string) (fields []manifest.Field) {
	value, found := o.Lookup(at)
	entries, _ := value.(map[string]any)
	if last := path.Base(at); last == "annotations" || last == "labels" || last == "data" {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			fields = append(fields, manifest.Field{Object: o.Ref(), Path: manifest.JoinPath(at, key)})
		}
	} else if found {
		fields = []manifest.Field{{Object: o.Ref(), Path: at}}
	}
	return fields
}

// variant derives manifest.yaml from the model, and the edits that lead back from it.
func (m *model) variant(plainObjects []manifest.Object) (Variant, error) {
	plan := m.plan
	plan.Hooks, plan.Secrets = m.hooks, m.withDeclared(plan.Secrets)
	for _, p := range m.Parameters {
		p.Description = norm.NFC.String(strings.Join(strings.Fields(p.Description), " "))
		plan.Parameters = append(plan.Parameters, m.guarded(p))
	}
	targets, err := m.targetChanges(plainObjects)
	if err != nil {
		return Variant{}, err
	}
	plan.Changes = slices.Concat(plan.Changes, targets)
	if plan.InstallOnly, err = m.installOnly(); err != nil {
		return Variant{}, err
	}
	if plan.Equal(nil) && len(m.checksums) == 0 {
		return Variant{Objects: m.objects, Plan: &plan}, nil
	}
	// An object may come out under another name, so its Line says which one it was.
	numbered := slices.Clone(m.objects)
	for i := range numbered {
		numbered[i].Line = i + 1
	}
	plain, err := plan.Apply(numbered, bundle.Inputs{AllowMissing: true})
	if err != nil {
		return Variant{}, err
	}
	kept := make([]bool, len(m.objects))
	for i, o := range plain.Objects {
		if o.Line == 0 {
			plan.Edits = append(plan.Edits, manifest.Diff([]manifest.Object{o}, nil, nil)...)
			continue
		}
		original := m.objects[o.Line-1]
		kept[o.Line-1], plain.Objects[i].Line = true, original.Line
		plan.Edits = append(plan.Edits, manifest.DiffObject(o, original)...)
	}
	for i, o := range m.objects {
		if !kept[i] {
			plan.Edits = append(plan.Edits, manifest.Diff(nil, []manifest.Object{o}, nil)...)
		}
	}
	return Variant{Objects: plain.Objects, Plan: &plan}, nil
}

// withDeclared adds the Secrets of bundlectl.yaml. One that was also found keeps the places where its values go.
func (m *model) withDeclared(found []bundle.Secret) []bundle.Secret {
	secrets := slices.Clone(found)
	for _, declared := range m.Secrets {
		i := slices.IndexFunc(secrets, func(s bundle.Secret) bool {
			return s.Name == declared.Name && cmp.Or(declared.Namespace, s.Namespace) == s.Namespace
		})
		if i < 0 {
			secrets = append(secrets, declared)
			continue
		}
		for _, random := range secrets[i].Random {
			if !slices.ContainsFunc(declared.Random, func(r bundle.Random) bool { return r.Key == random.Key }) {
				declared.Random = append(slices.Clip(declared.Random), random)
			}
		}
		secrets[i].Random = declared.Random
		secrets[i].Certificate = cmp.Or(declared.Certificate, secrets[i].Certificate)
	}
	return secrets
}
