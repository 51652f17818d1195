package addon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/pkg/bundle"
)

// Merge returns the list that several stand for. A later one overrides, item by
// item and field by field, and adds to labels, parameters, patches and the like.
//
// A list that adds add-ons keeps its catalog and channel to the items that it
// names, so that two teams' lists can be applied together. One that adds none
// replaces the catalog and channel of the lists before it.
func Merge(lists ...*List) *List {
	merged := &List{APIVersion: lists[0].APIVersion, Kind: Kind, Parameters: map[string]string{}, places: places{}}
	merged.Catalog, merged.Channel = lists[0].Catalog, lists[0].Channel
	var origins []Spec // for each item, the catalog and channel that it takes from its list
	index := map[string]int{}
	for _, l := range lists {
		merged.ImageRegistry = cmp.Or(l.ImageRegistry, merged.ImageRegistry)
		maps.Copy(merged.Parameters, l.Parameters)
		maps.Copy(merged.places, l.places)
		adds := false
		for _, item := range l.Addons {
			if _, seen := index[item.Name]; !seen {
				index[item.Name], adds = len(merged.Addons), adds || !item.Off()
				merged.Addons = append(merged.Addons, Item{Name: item.Name, places: places{"": item.places[""]}})
				origins = append(origins, Spec{})
			}
			i := index[item.Name]
			merged.Addons[i].override(item)
			origins[i] = Spec{Catalog: cmp.Or(l.Catalog, origins[i].Catalog),
				Channel: cmp.Or(l.Channel, origins[i].Channel)}
		}
		if !adds {
			merged.Catalog, merged.Channel = cmp.Or(l.Catalog, merged.Catalog), cmp.Or(l.Channel, merged.Channel)
			for i, origin := range origins {
				origins[i] = Spec{Catalog: cmp.Or(l.Catalog, origin.Catalog),
					Channel: cmp.Or(l.Channel, origin.Channel)}
			}
		}
	}
	for i, origin := range origins {
		if item := &merged.Addons[i]; !item.Direct() {
			item.Catalog, item.Channel = cmp.Or(item.Catalog, origin.Catalog), cmp.Or(item.Channel, origin.Channel)
		}
	}
	return merged
}

// override lays a later item of the same name over i.
func (i *Item) override(later Item) {
	if later.Direct() || i.Direct() && later.Catalog+later.Channel != "" {
		i.Path, i.URL, i.Digest, i.Git, i.OCI = later.Path, later.URL, later.Digest, later.Git, later.OCI
		i.ConfigMap, i.Catalog, i.Channel = later.ConfigMap, "", ""
	}
	i.Enabled = cmp.Or(later.Enabled, i.Enabled)
	i.Version = cmp.Or(later.Version, i.Version)
	i.Catalog = cmp.Or(later.Catalog, i.Catalog)
	i.Channel = cmp.Or(later.Channel, i.Channel)
	i.Namespace = cmp.Or(later.Namespace, i.Namespace)
	i.ImageRegistry = cmp.Or(later.ImageRegistry, i.ImageRegistry)
	for _, field := range append(later.SourceFields(), "enabled") {
		if field != "enabled" || later.Enabled != nil {
			i.places[field] = later.places.find(field)
		}
	}
	for name := range later.Parameters {
		i.places["parameters."+name] = later.places.find("parameters." + name)
	}
	i.Labels, i.Parameters = mergeMaps(i.Labels, later.Labels), mergeMaps(i.Parameters, later.Parameters)

	sameAddon := func(a, b bundle.Requirement) bool { return a.Name == b.Name }
	sameSecret := func(a, b Secret) bool { return a.Name == b.Name && a.Namespace == b.Namespace }
	i.Requires = mergeSlices(i, later, "requires", i.Requires, later.Requires, sameAddon)
	i.Secrets = mergeSlices(i, later, "secrets", i.Secrets, later.Secrets, sameSecret)
	i.Patches = mergeSlices(i, later, "patches", i.Patches, later.Patches, nil)
	i.IgnoreFields = mergeSlices(i, later, "ignoreFields", i.IgnoreFields, later.IgnoreFields, nil)
}

func mergeMaps(earlier, later map[string]string) map[string]string {
	if earlier == nil {
		return maps.Clone(later)
	}
	maps.Copy(earlier, later)
	return earlier
}

// mergeSlices appends the later values, each in place of an earlier one that is the same.
func mergeSlices[T any](i *Item, later Item, field string, values, more []T, same func(a, b T) bool) []T {
	earlier := len(values)
	for n, value := range more {
		at := -1
		if same != nil {
			at = slices.IndexFunc(values[:earlier], func(other T) bool { return same(other, value) })
		}
		if at < 0 {
			at, values = len(values), append(values, value)
		}
		values[at] = value
		i.places[fmt.Sprintf("%s[%d]", field, at)] = later.places.find(fmt.Sprintf("%s[%d]", field, n))
	}
	return values
}
