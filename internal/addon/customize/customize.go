// Package customize turns bundles into the objects that one cluster gets.
package customize

import (
	"cmp"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// Check reports the first patch of a list that could be applied to nothing.
func Check(list *addon.List) error {
	for _, item := range list.Addons {
		for n, p := range item.Patches {
			if _, err := compile(p); err != nil {
				return item.Error(fmt.Sprintf("patches[%d]", n), err)
			}
		}
	}
	return nil
}

// Addons gives add-ons their objects and secrets, as their items say.
func Addons(addons []*addon.Addon, items map[string]*addon.Item, purpose addon.Purpose) error {
	addons = slices.DeleteFunc(slices.Clone(addons), func(a *addon.Addon) bool { return a.Bundle == nil })
	changes := func(a *addon.Addon) bool { return a.Customised || a.ImageRegistry != "" || a.Source != "" }
	if purpose == addon.Print && !slices.ContainsFunc(addons, changes) {
		return nil
	}
	table := kinds.Table{}
	for _, a := range addons {
		objects, err := a.Bundle.Objects()
		if err != nil {
			return fmt.Errorf("%s: %w", a.Name, err)
		}
		a.Objects = objects
		table.Learn(objects)
	}
	for _, a := range addons {
		item := *items[a.Name]
		item.ImageRegistry = a.ImageRegistry
		var err error
		if a.Objects, err = Objects(a.Objects, &item, a.Bundle.Config.Metadata, table); err != nil {
			return err
		}
		if a.Secrets, err = placeSecrets(a.Objects, &item, table); err != nil {
			return err
		}
	}
	return nil
}

// Objects moves, labels, patches and relocates objects, in that order: so a
// patch sees the Namespace that a move adds, and an image that a patch brings in
// is relocated too. It changes the objects in place.
func Objects(
	in []manifest.Object, item *addon.Item, meta bundle.Metadata, table kinds.Table,
) ([]manifest.Object, error) {
	if !item.Customised() && item.ImageRegistry == "" {
		return in, nil
	}
	objects := make([]object, len(in))
	for i, o := range in {
		objects[i] = object{o, o.ID()}
	}
	if item.Namespace != "" {
		objects = move(objects, item.Namespace, table)
	}
	for _, o := range objects {
		addLabels(o.Object, item.Labels)
	}
	for n, p := range item.Patches {
		var err error
		if objects, err = applyPatch(p, objects); err != nil {
			return nil, item.Error(fmt.Sprintf("patches[%d]", n), err)
		}
	}
	out := contents(objects)
	meta.Relocate(out, item.ImageRegistry)
	out, err := manifest.Canonical(out)
	if err != nil {
		return nil, item.Error("", fmt.Errorf("after customising: %w", err))
	}
	return out, nil
}

func contents(objects []object) []manifest.Object {
	out := make([]manifest.Object, len(objects))
	for i, o := range objects {
		out[i] = o.Object
	}
	return out
}

func addLabels(o manifest.Object, labels map[string]string) {
	if len(labels) == 0 {
		return
	}
	set, ok := o.Get("metadata", "labels").(map[string]any)
	if !ok {
		set = map[string]any{}
		o.Get("metadata").(map[string]any)["labels"] = set
	}
	for key, value := range labels {
		set[key] = value
	}
}

// placeSecrets returns the declared secrets, each with its namespace.
func placeSecrets(objects []manifest.Object, item *addon.Item, table kinds.Table) ([]addon.Secret, error) {
	secrets := slices.Clone(item.Secrets)
	namespace, single := home(objects, table)
	for n := range secrets {
		if !single && secrets[n].Namespace == "" && item.Namespace == "" {
			err := fmt.Errorf("the add-on runs in several namespaces: give secret %q one", secrets[n].Name)
			return nil, item.Error(fmt.Sprintf("secrets[%d]", n), err)
		}
		secrets[n].Namespace = cmp.Or(secrets[n].Namespace, item.Namespace, namespace)
	}
	return secrets, nil
}
