package addonlist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
)

// group holds the add-ons that one channel is asked for together.
type group struct {
	catalog, channel string
	wanted           []bundle.Requirement
}

// groups sorts the list's catalog items by channel. What an item requires
// beyond its bundle's word, and what a direct reference requires, joins them.
func (r *resolver) groups(ctx context.Context) ([]*group, error) {
	var groups []*group
	for _, item := range r.list.Enabled() {
		var wanted []bundle.Requirement
		needs := item.Requires
		if item.Direct() {
			needs = r.chosen[item.Name].Requires
		} else {
			wanted = append(wanted, bundle.Requirement{Name: item.Name, Version: item.Version})
		}
		address, name := cmp.Or(item.Catalog, r.Catalog), cmp.Or(item.Channel, r.Channel)
		for _, need := range needs {
			record, err := r.record(ctx, need.Name)
			if err != nil {
				return nil, err
			}
			if r.items[need.Name] == nil && !slices.Contains(r.Elsewhere, need.Name) && (record == nil || follows(record, name) && address != "") {
				wanted = append(wanted, need)
			}
		}
		switch {
		case len(wanted) == 0:
			continue
		case address == "" && item.Direct():
			return nil, r.list.errorAt(&item, "", fmt.Errorf("it requires %s, which is neither listed nor installed, and there is %w", wanted[0], ErrNoCatalog))
		case address == "":
			return nil, r.list.errorAt(&item, "", ErrNoCatalog)
		}
		i := slices.IndexFunc(groups, func(g *group) bool { return g.catalog == address && g.channel == name })
		if i < 0 {
			i, groups = len(groups), append(groups, &group{catalog: address, channel: name})
		}
		for _, want := range wanted {
			groups[i].wanted, r.asked[want.Name] = append(groups[i].wanted, want), true
		}
	}
	return groups, nil
}

// follows reports whether an installed add-on that the list does not name may
// move with those that require it. One that somebody asked for by name may not:
// its pin and its patches are not known here.
func follows(record *Record, channel string) bool { return record.Implied && record.Channel == channel }

func (r *resolver) choose(ctx context.Context, g *group) error {
	c, err := r.Open(ctx, g.catalog)
	if err != nil {
		return err
	}
	var names []string
	for _, want := range g.wanted {
		names = append(names, want.Name)
		if record := r.installed[want.Name]; record != nil {
			for _, need := range record.Requires { // in case it is held
				names = append(names, need.Name)
			}
		}
	}
	ch, err := c.Channel(ctx, g.channel, names...)
	if err != nil {
		return err
	}
	r.selection.Heads = append(r.selection.Heads, ch.Head)
	query, err := r.query(ctx, g, ch, ch.Index.Closure(names))
	if err != nil {
		return err
	}
	resolution, held, err := r.solve(ch, query)
	if err != nil {
		return err
	}
	for _, warning := range resolution.Warnings {
		r.warnf("%s", warning)
	}
	return r.fetch(ctx, c, g, resolution.Addons, held)
}

func (r *resolver) query(ctx context.Context, g *group, ch *channel.Channel, reachable []string) (channel.Query, error) {
	q := channel.Query{
		Addons: g.wanted, Kubernetes: r.Kubernetes, Cluster: r.Cluster,
		Installed: map[string]string{}, Provided: map[string]string{},
	}
	// A requirement may name an add-on that the channel lacks and the cluster has.
	for _, name := range slices.Clone(reachable) {
		for _, e := range ch.Entries(name) {
			for _, need := range e.Requires {
				reachable = append(reachable, need.Name)
			}
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(reachable))) {
		record, err := r.record(ctx, name)
		if err != nil {
			return q, err
		}
		wanted := slices.ContainsFunc(g.wanted, func(want bundle.Requirement) bool { return want.Name == name })
		switch {
		case r.chosen[name] != nil:
			q.Provided[name] = knownVersion(&r.chosen[name].Record)
		case !wanted && (r.asked[name] || r.items[name] != nil):
			q.Provided[name] = "" // from a channel that is yet to be read, or switched off
		case !wanted && (slices.Contains(r.Elsewhere, name) || record != nil && !follows(record, g.channel)):
			q.Provided[name] = knownVersion(record)
		case knownVersion(record) != "":
			q.Installed[name] = record.Version
		}
	}
	for _, addon := range r.selection.Addons {
		q.Constraints = append(q.Constraints, addon.Requires...)
	}
	for _, item := range r.list.Enabled() {
		q.Constraints = append(q.Constraints, item.Requires...)
	}
	for _, other := range r.bystanders {
		if _, moves := q.Installed[other.Name]; !moves && r.chosen[other.Name] == nil {
			// An upgrade must not break what is installed, but a pin has the last word.
			q.Constraints = append(q.Constraints, slices.DeleteFunc(slices.Clone(other.Requires), func(need bundle.Requirement) bool { return pins(g.wanted, need.Name) })...)
		}
	}
	q.Constraints = slices.DeleteFunc(q.Constraints, func(need bundle.Requirement) bool {
		_, provided := q.Provided[need.Name]
		return provided
	})
	return q, nil
}

func knownVersion(record *Record) string {
	if record == nil || record.Version == Unversioned {
		return ""
	}
	return record.Version
}

func pins(needs []bundle.Requirement, name string) bool {
	return slices.ContainsFunc(needs, func(need bundle.Requirement) bool {
		if need.Name != name {
			return false
		}
		constraint, _ := bundle.ParseConstraint(need.Version)
		_, exact := constraint.Exact()
		return exact
	})
}

// solve resolves, and wherever that would be a downgrade, resolves again with
// the installed version as that add-on's only one. It says why each is held.
func (r *resolver) solve(ch *channel.Channel, q channel.Query) (*channel.Resolution, map[string]string, error) {
	view := &channel.Channel{Head: ch.Head, Index: ch.Index, Lists: maps.Clone(ch.Lists)}
	held := map[string]string{}
	for {
		resolution, err := channel.Resolve(view, q)
		if err != nil {
			for _, name := range slices.Sorted(maps.Keys(held)) {
				err = fmt.Errorf("%w\n%s: %s", err, name, held[name])
			}
			return nil, nil, err
		}
		exact := slices.Clone(q.Addons)
		for _, pick := range resolution.Addons {
			exact = append(exact, view.Entry(pick.Name, pick.Version).Requires...) // a set pins its members
		}
		// Last first: what requires an add-on decides which versions of it can be picked.
		i := len(resolution.Addons) - 1
		for ; i >= 0; i-- {
			pick := resolution.Addons[i]
			if installed := q.Installed[pick.Name]; installed != "" && bundle.CompareVersions(pick.Version, installed) < 0 && !pins(exact, pick.Name) {
				if entry := ch.Entry(pick.Name, installed); entry == nil || entry.Yanked == nil {
					break
				}
			}
		}
		if i < 0 {
			return resolution, held, nil
		}
		pick := resolution.Addons[i]
		entry, why := r.installedEntry(ch, q, pick.Name)
		held[pick.Name] = fmt.Sprintf("%s stays although %s; pin version %s to go back to it", entry.Version, why, pick.Version)
		view.Lists[pick.Name] = &channel.EntryList{Name: pick.Name, Entries: []channel.Entry{entry}}
		q.Addons, q.Constraints = unbound(q.Addons, pick.Name), unbound(q.Constraints, pick.Name)
	}
}

func unbound(needs []bundle.Requirement, name string) []bundle.Requirement {
	needs = slices.Clone(needs)
	for i := range needs {
		if needs[i].Name == name {
			needs[i].Version = ""
		}
	}
	return needs
}

// installedEntry returns an entry for the installed version that every cluster
// is offered, and says why the channel's own would not be picked.
func (r *resolver) installedEntry(ch *channel.Channel, q channel.Query, name string) (channel.Entry, string) {
	record := r.installed[name]
	entry := channel.Entry{
		Version: record.Version, Ref: channel.Ref{Digest: record.Digest, Size: record.Size},
		YAMLDigest: record.YAMLDigest, Requires: record.Requires,
	}
	why := "channel " + ch.Head.Channel + " does not have it"
	if listed := ch.Entry(name, record.Version); listed != nil {
		switch entry = *listed; {
		case !entry.Kubernetes.Contains(q.Kubernetes):
			why = "it is not meant for Kubernetes " + q.Kubernetes.String()
		case !entry.OfferedTo(name, q.Cluster):
			why = "its rollout does not include this cluster"
		default:
			why = "a range or a requirement rules it out"
		}
	}
	entry.Kubernetes, entry.Rollout, entry.Critical = kube.Any(), nil, nil
	return entry, why
}

func (r *resolver) fetch(ctx context.Context, c *client.Client, g *group, picks []channel.Pick, held map[string]string) error {
	bundles, err := c.Bundles(ctx, slices.DeleteFunc(slices.Clone(picks), func(p channel.Pick) bool { return held[p.Name] != "" }))
	if err != nil {
		return err
	}
	for _, pick := range picks {
		if r.items[pick.Name] == nil {
			r.items[pick.Name] = &Item{Name: pick.Name, index: -1}
		}
		var b *bundle.Bundle
		if held[pick.Name] == "" {
			b, bundles = bundles[0], bundles[1:]
		} else {
			r.warnf("%s: %s", pick.Name, held[pick.Name])
			// By the digest that the cluster recorded, so it needs no signature.
			if b, err = c.Bundle(ctx, pick); errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrNotMirrored) {
				r.warnf("%s is left as it is, since the catalog does not have its bundle", pick)
				addon := &Addon{Record: *r.installed[pick.Name]}
				addon.Held, r.chosen[pick.Name], r.selection.Addons = held[pick.Name], addon, append(r.selection.Addons, addon)
				continue
			} else if err != nil {
				return err
			}
		}
		addon := r.add(r.items[pick.Name], b)
		addon.Catalog, addon.Channel, addon.Held = transport.Redact(g.catalog), g.channel, held[pick.Name]
	}
	return nil
}
