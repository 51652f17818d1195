package bundle

import (
	"slices"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// describe gathers what a config says about canonical objects. Kinds and images
// are those of all, which has the install plan's objects too.
func describe(meta Metadata, objects, all []manifest.Object) Config {
	c := Config{APIVersion: document.APIVersion, Kind: configKind, Metadata: meta, Objects: len(objects)}
	for _, o := range all {
		c.Kinds = append(c.Kinds, o.APIVersion()+"/"+o.Kind())
	}
	for _, o := range objects {
		if !kube.IsBuiltInGroup(o.Group()) {
			c.Needs = append(c.Needs, o.APIVersion()+"/"+o.Kind())
		}
		if o.IsCRD() {
			c.Provides = append(c.Provides, o.Name())
			c.Serves = append(c.Serves, servedKinds(o)...)
		}
	}
	c.Kinds, c.Provides, c.Serves = sortedSet(c.Kinds), sortedSet(c.Provides), sortedSet(c.Serves)
	c.Needs = sortedSet(slices.DeleteFunc(c.Needs, func(kind string) bool {
		_, served := slices.BinarySearch(c.Serves, kind)
		return served
	}))
	found := slices.DeleteFunc(manifest.Images(all), func(ref string) bool {
		return slices.Contains(meta.NotImages, ref)
	})
	c.Images = sortedSet(append(found, meta.ExtraImages...))
	return c
}

func servedKinds(crd manifest.Object) []string {
	group, _ := crd.Get("spec", "group").(string)
	kind, _ := crd.Get("spec", "names", "kind").(string)
	versions, _ := crd.Get("spec", "versions").([]any)
	if only, ok := crd.Get("spec", "version").(string); ok && len(versions) == 0 {
		return []string{group + "/" + only + "/" + kind} // the v1beta1 spelling
	}
	var served []string
	for _, item := range versions {
		version, _ := item.(map[string]any)
		if name, ok := version["name"].(string); ok && version["served"] != false {
			served = append(served, group+"/"+name+"/"+kind)
		}
	}
	return served
}
