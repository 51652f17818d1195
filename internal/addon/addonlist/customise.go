package addonlist

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// customise moves, labels, patches and relocates objects, in that order: so a
// patch sees the Namespace that a move adds, and an image that a patch brings in
// is relocated too. It changes objects in place.
func (s Spec) customise(objects []manifest.Object, meta bundle.Metadata, table kinds.Table) (_ []manifest.Object, field string, err error) {
	if !s.customised() && s.ImageRegistry == "" {
		return objects, "", nil
	}
	subjects := make([]subject, len(objects))
	for i, o := range objects {
		subjects[i] = subject{o, o.ID()}
	}
	if s.Namespace != "" {
		subjects = move(subjects, s.Namespace, table)
	}
	for _, o := range subjects {
		addLabels(o.Object, s.Labels)
	}
	for n, p := range s.Patches {
		if subjects, err = p.apply(subjects); err != nil {
			return nil, fmt.Sprintf("patches[%d]", n), err
		}
	}
	objects = objectsOf(subjects)
	if registry := strings.TrimSuffix(s.ImageRegistry, "/"); registry != "" {
		meta.RewriteImages(objects, func(ref string) string {
			if strings.HasPrefix(ref, registry+"/") {
				return ref // a patch put it there
			}
			return manifest.Relocate(ref, registry)
		})
	}
	if objects, err = manifest.Canonical(objects); err != nil {
		return nil, "", fmt.Errorf("after customising: %w", err)
	}
	return objects, "", nil
}

func objectsOf(subjects []subject) []manifest.Object {
	objects := make([]manifest.Object, len(subjects))
	for i, s := range subjects {
		objects[i] = s.Object
	}
	return objects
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
func (s Spec) placeSecrets(objects []manifest.Object, table kinds.Table) (_ []Secret, field string, err error) {
	secrets := slices.Clone(s.Secrets)
	namespace, single := home(objects, table)
	for n := range secrets {
		if !single && secrets[n].Namespace == "" && s.Namespace == "" {
			return nil, fmt.Sprintf("secrets[%d]", n), fmt.Errorf("the add-on runs in several namespaces: give secret %q one", secrets[n].Name)
		}
		secrets[n].Namespace = cmp.Or(secrets[n].Namespace, s.Namespace, namespace)
	}
	return secrets, "", nil
}
