package addonlist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
)

// ErrNoCatalog marks an add-on that names no source, where no default is set.
var ErrNoCatalog = errors.New("no catalog to choose it from")

// Options describe the cluster that a list is resolved for, and how sources are reached.
type Options struct {
	// Kubernetes is the cluster's version, and Cluster its id in staged rollouts.
	Kubernetes kube.Version
	Cluster    string
	// Installed tells what the cluster has. Nil stands for nothing.
	Installed Installed
	// Elsewhere names add-ons that somebody else installs. They meet requirements.
	Elsewhere []string

	// Catalog, Channel and ImageRegistry hold where the list says nothing.
	Catalog, Channel, ImageRegistry string
	// Open returns a client, with the trust that is due, for a catalog.
	Open func(ctx context.Context, address string) (*client.Client, error)
	// Network reaches direct references, under its source policy.
	Network catalog.Options
	// ConfigMaps reads the bundles that are kept in the cluster.
	ConfigMaps ConfigMapReader
}

// resolver is one call of Resolve.
type resolver struct {
	list *List
	Options
	selection Selection
	// items holds the list's items, and one made up for each add-on that is implied.
	items  map[string]*Item
	chosen map[string]*Addon
	// installed holds the records that were asked for; nil for one that is not installed.
	installed map[string]*Record
	// asked holds the add-ons that some channel is asked for.
	asked map[string]bool
	// bystanders are the installed add-ons that the list does not name.
	bystanders []Record
}

// Resolve chooses, fetches and customises the list's add-ons, and all that they
// require. It never chooses a version below the installed one, unless that one
// is yanked or the lower one is pinned.
func (l *List) Resolve(ctx context.Context, opts Options) (*Selection, error) {
	opts.Catalog, opts.Channel = cmp.Or(l.Catalog, opts.Catalog), cmp.Or(l.Channel, opts.Channel, channel.Default)
	r := &resolver{list: l, Options: opts, items: map[string]*Item{}, chosen: map[string]*Addon{}, installed: map[string]*Record{}, asked: map[string]bool{}}
	if _, err := (Spec{Channel: opts.Channel, ImageRegistry: opts.ImageRegistry}).check(); err != nil {
		return nil, err
	}
	if err := r.takeStock(ctx); err != nil {
		return nil, err
	}
	for _, item := range l.Enabled() {
		if item.Direct() {
			if err := r.direct(ctx, r.items[item.Name]); err != nil {
				return nil, err
			}
		}
	}
	groups, err := r.groups(ctx)
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		if err := r.choose(ctx, g); err != nil {
			return nil, err
		}
	}
	if err := r.checkRequirements(ctx); err != nil {
		return nil, err
	}
	if err := r.order(); err != nil {
		return nil, err
	}
	if err := r.customise(); err != nil {
		return nil, err
	}
	return &r.selection, nil
}

func (r *resolver) takeStock(ctx context.Context) error {
	for _, item := range r.list.Addons {
		r.items[item.Name] = &item
		if item.off() {
			r.selection.Off = append(r.selection.Off, item.Name)
			continue
		}
		record, err := r.record(ctx, item.Name)
		if err != nil {
			return err
		}
		if r.list.bare && record != nil && record.Customised {
			return fmt.Errorf("%s was installed with a namespace, labels, patches or secrets, which this would undo: apply its AddonList with -f", item.Name)
		}
	}
	if r.Installed == nil {
		return nil
	}
	all, err := r.Installed.Records(ctx)
	for _, record := range all {
		if r.installed[record.Name] = &record; r.items[record.Name] == nil {
			r.bystanders = append(r.bystanders, record)
		}
	}
	if err == nil && len(all) > 0 {
		r.Installed = nil // there is nothing more to ask
	}
	return err
}

func (r *resolver) record(ctx context.Context, name string) (record *Record, err error) {
	record, asked := r.installed[name]
	if !asked && r.Installed != nil {
		record, err = r.Installed.Record(ctx, name)
		r.installed[name] = record
	}
	return record, err
}

// add puts a chosen bundle in the selection.
func (r *resolver) add(item *Item, b *bundle.Bundle) *Addon {
	addon := &Addon{Bundle: b, Record: Record{
		Name: item.Name, Version: b.Config.Version,
		Digest: b.Manifest.Digest, Size: b.Manifest.Size, YAMLDigest: b.Config.YAMLDigest,
		Requires: slices.Concat(b.Config.Requires, item.Requires),
		Implied:  item.index < 0, Customised: item.customised(),
	}}
	r.chosen[item.Name], r.selection.Addons = addon, append(r.selection.Addons, addon)
	return addon
}

func (r *resolver) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.selection.Warnings, text) {
		r.selection.Warnings = append(r.selection.Warnings, text)
	}
}

// checkRequirements covers what no single channel could see: requirements
// between add-ons of different sources.
func (r *resolver) checkRequirements(ctx context.Context) error {
	for _, addon := range r.selection.Addons {
		for _, need := range addon.Requires {
			if slices.Contains(r.selection.Off, need.Name) {
				return r.list.errorAt(r.items[need.Name], "enabled", fmt.Errorf("it is switched off, but %s requires it", addon.Name))
			}
			record, err := r.record(ctx, need.Name)
			if chosen := r.chosen[need.Name]; chosen != nil {
				record = &chosen.Record
			}
			if err != nil {
				return err
			}
			if record != nil && !record.Meets(need) {
				return fmt.Errorf("%w: %s %s requires %s, and the cluster would have %s", channel.ErrNothingFits, addon.Name, addon.Version, need, record.Version)
			}
		}
	}
	for _, other := range r.bystanders {
		for _, need := range other.Requires {
			if chosen := r.chosen[need.Name]; chosen != nil && r.chosen[other.Name] == nil && !chosen.Meets(need) {
				r.warnf("%s, which is installed, requires %s, and %s does not meet that", other.Name, need, chosen.Version)
			}
		}
	}
	return nil
}

func meets(version string, need bundle.Requirement) bool {
	constraint, err := bundle.ParseConstraint(need.Version)
	return version == Unversioned || err == nil && constraint.Allows(version)
}

// order puts each add-on after those that it requires and, where that makes no
// cycle, after those whose custom kinds it uses. Otherwise the list's order holds.
func (r *resolver) order() error {
	left := r.selection.Addons
	slices.SortStableFunc(left, func(a, b *Addon) int { return r.items[a.Name].index - r.items[b.Name].index })
	requires := func(a, b *Addon) bool {
		return slices.ContainsFunc(a.Requires, func(need bundle.Requirement) bool { return need.Name == b.Name })
	}
	uses := func(a, b *Addon) bool {
		return requires(a, b) || a != b && a.Bundle != nil && b.Bundle != nil &&
			slices.ContainsFunc(a.Bundle.Config.Needs, func(kind string) bool { return slices.Contains(b.Bundle.Config.Serves, kind) })
	}
	first := func(waits func(a, b *Addon) bool) int {
		return slices.IndexFunc(left, func(a *Addon) bool {
			return !slices.ContainsFunc(left, func(b *Addon) bool { return waits(a, b) })
		})
	}
	r.selection.Addons = nil
	for len(left) > 0 {
		next := first(uses)
		if next < 0 {
			next = first(requires)
		}
		if next < 0 {
			var names []string
			for _, a := range left {
				names = append(names, a.Name)
			}
			return fmt.Errorf("%w: there is a cycle among the requirements of %s", channel.ErrNothingFits, strings.Join(names, ", "))
		}
		r.selection.Addons = append(r.selection.Addons, left[next])
		left = slices.Delete(left, next, next+1)
	}
	return nil
}

func (r *resolver) customise() (err error) {
	table := kinds.Table{}
	for _, addon := range r.selection.Addons {
		if addon.Bundle != nil {
			if addon.Objects, err = addon.Bundle.Objects(); err != nil {
				return fmt.Errorf("%s: %w", addon.Name, err)
			}
			table.Learn(addon.Objects)
		}
	}
	// Backwards, so that a dependency can take its registry from what requires it.
	for _, addon := range slices.Backward(r.selection.Addons) {
		if addon.Bundle == nil {
			continue
		}
		item := r.items[addon.Name]
		item.ImageRegistry = cmp.Or(item.ImageRegistry, r.list.ImageRegistry, r.ImageRegistry)
		if record := r.installed[addon.Name]; record != nil && (r.list.bare || addon.Implied) {
			item.ImageRegistry = cmp.Or(item.ImageRegistry, record.ImageRegistry) // only a list takes it away
		}
		addon.ImageRegistry = item.ImageRegistry
		for _, need := range addon.Requires {
			if dependency := r.items[need.Name]; dependency != nil && dependency.index < 0 {
				dependency.ImageRegistry = cmp.Or(dependency.ImageRegistry, item.ImageRegistry)
			}
		}
		if field, err := r.customiseOne(addon, item, table); err != nil {
			return r.list.errorAt(item, field, err)
		}
	}
	return nil
}

func (r *resolver) customiseOne(addon *Addon, item *Item, table kinds.Table) (field string, err error) {
	if addon.Objects, field, err = item.customise(addon.Objects, addon.Bundle.Config.Metadata, table); err != nil {
		return field, err
	}
	if addon.Secrets, field, err = item.placeSecrets(addon.Objects, table); err != nil || !item.Direct() {
		return field, err
	}
	// After the patches, which may take out what stands in the way.
	fit, err := kube.Effective(addon.Bundle.Config.Kubernetes, addon.Objects)
	if err != nil || fit.Effective.Contains(r.Kubernetes) {
		return "", err
	}
	why := ""
	if i := slices.IndexFunc(fit.Limits, func(l kube.Limit) bool { return !l.Range.Contains(r.Kubernetes) }); i >= 0 {
		why = ": " + fit.Limits[i].String()
	}
	return "", fmt.Errorf("%w: it runs on Kubernetes %s, not on %s%s", channel.ErrNothingFits, fit.Effective, r.Kubernetes, why)
}
