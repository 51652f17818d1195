package choose

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// group holds the add-ons that one channel is asked for together.
type group struct {
	Origin
	wanted []bundle.Requirement
}

// groups sorts the list's catalog items by channel. What an item requires
// beyond its bundle's word, and what a direct reference requires, joins them.
func (r *resolver) groups(ctx context.Context) ([]*group, error) {
	var groups []*group
	for _, item := range r.List.Enabled() {
		var wanted []bundle.Requirement
		needs := item.Requires
		if item.Direct() {
			needs = r.chosen[item.Name].Requires
		} else {
			wanted = append(wanted, bundle.Requirement{Name: item.Name, Version: item.Version})
		}
		origin := r.originOf(&item)
		for _, need := range needs {
			record, err := r.record(ctx, need.Name)
			if err != nil {
				return nil, err
			}
			decided := r.items[need.Name] != nil || slices.Contains(r.cluster.Elsewhere, need.Name)
			if !decided && (record == nil || follows(record, origin.Channel) && origin.Catalog != "") {
				wanted = append(wanted, need)
			}
		}
		switch {
		case len(wanted) == 0:
			continue
		case origin.Catalog == "" && item.Direct():
			const format = "it requires %s, which is neither listed nor installed, and there is %w"
			return nil, item.Error("", fmt.Errorf(format, wanted[0], ErrNoCatalog))
		case origin.Catalog == "":
			return nil, item.Error("", ErrNoCatalog)
		}
		i := slices.IndexFunc(groups, func(g *group) bool { return g.Origin == origin })
		if i < 0 {
			i, groups = len(groups), append(groups, &group{Origin: origin})
		}
		for _, want := range wanted {
			groups[i].wanted, r.asked[want.Name] = append(groups[i].wanted, want), true
		}
	}
	return groups, nil
}

// fromChannels chooses all that the list's direct references have left open.
func (r *resolver) fromChannels(ctx context.Context) error {
	groups, err := r.groups(ctx)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if err := r.fromChannel(ctx, g); err != nil {
			return err
		}
	}
	return nil
}

// follows reports whether an installed add-on that the list does not name may
// move with those that require it. One that somebody asked for by name may not:
// its pin and its patches are not known here.
func follows(record *addon.Record, channel string) bool {
	return record.Implied && record.Channel == channel
}

func (r *resolver) fromChannel(ctx context.Context, g *group) error {
	ch, reachable, err := r.load(ctx, g)
	if err != nil {
		return err
	}
	query, err := r.query(ctx, g, ch, reachable)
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
	for _, pick := range resolution.Addons {
		entry := ch.Entry(pick.Name, pick.Version)
		if entry == nil {
			entry = &channel.Entry{Requires: r.installed[pick.Name].Requires}
		}
		a := r.add(pick, entry, g.Origin)
		if yank := ch.YankOf(pick.Name, pick.Version); yank != nil {
			r.selection.Yanked[a.Name] = yank.Reason
		}
		a.Held = held[pick.Name]
		if a.Held != "" {
			r.warnf("%s: %s", pick.Name, a.Held)
		}
	}
	return nil
}

func (r *resolver) query(
	ctx context.Context, g *group, ch *channel.Channel, reachable []string,
) (channel.Query, error) {
	q := channel.Query{
		Addons: g.wanted, Kubernetes: r.cluster.Kubernetes, Cluster: r.cluster.ID,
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
		case !wanted && (slices.Contains(r.cluster.Elsewhere, name) || record != nil && !follows(record, g.Channel)):
			q.Provided[name] = knownVersion(record)
		case knownVersion(record) != "":
			q.Installed[name] = record.Version
		}
	}
	for _, a := range r.selection.Addons {
		q.Constraints = append(q.Constraints, a.Requires...)
	}
	for _, item := range r.List.Enabled() {
		q.Constraints = append(q.Constraints, item.Requires...)
	}
	for _, other := range r.unlisted {
		if _, moves := q.Installed[other.Name]; !moves && r.chosen[other.Name] == nil {
			// An upgrade must not break what is installed, but a pin has the last word.
			for _, need := range other.Requires {
				if !pins(g.wanted, need.Name) {
					q.Constraints = append(q.Constraints, need)
				}
			}
		}
	}
	q.Constraints = slices.DeleteFunc(q.Constraints, func(need bundle.Requirement) bool {
		_, provided := q.Provided[need.Name]
		return provided
	})
	return q, nil
}

func knownVersion(record *addon.Record) string {
	if record == nil || record.Version == addon.Unversioned {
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
		for i >= 0 && !isUnaskedDowngrade(ch, resolution.Addons[i], q.Installed[resolution.Addons[i].Name], exact) {
			i--
		}
		if i < 0 {
			return resolution, held, nil
		}
		pick := resolution.Addons[i]
		entry, why := r.installedEntry(ch, q, pick.Name)
		held[pick.Name] = fmt.Sprintf("%s stays although %s; pin version %s to go back to it",
			bundle.BaseVersion(entry.Version), why, bundle.BaseVersion(pick.Version))
		view.Lists[pick.Name] = &channel.EntryList{Name: pick.Name, Entries: []channel.Entry{entry}}
		q.Addons, q.Constraints = unbound(q.Addons, pick.Name), unbound(q.Constraints, pick.Name)
	}
}

// isUnaskedDowngrade reports whether a pick goes back although no pin or yank says so.
func isUnaskedDowngrade(ch *channel.Channel, pick channel.Pick, installed string, needs []bundle.Requirement) bool {
	return installed != "" && compareBases(pick.Version, installed) < 0 &&
		!pins(needs, pick.Name) && ch.YankOf(pick.Name, installed) == nil
}

// compareBases takes the variants of one version as equal.
func compareBases(a, b string) int {
	return bundle.CompareVersions(bundle.BaseVersion(a), bundle.BaseVersion(b))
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
	if variants := ch.Variants(name, bundle.BaseVersion(record.Version)); len(variants) > 0 {
		// It is the version that stays. Its variant follows the cluster.
		if i := slices.IndexFunc(variants,
			func(e channel.Entry) bool { return e.OfferedOn(q.Kubernetes) }); i >= 0 {
			entry = variants[i]
		} else if listed := ch.Entry(name, record.Version); listed != nil {
			entry = *listed
		}
		switch {
		case !entry.OfferedOn(q.Kubernetes):
			why = "it is not meant for Kubernetes " + q.Kubernetes.String()
		case entry.Halt != nil:
			why = "it " + entry.Explain(channel.NotRolledOut)
		case !entry.OfferedTo(name, q.Cluster):
			why = "its rollout does not include this cluster"
		default:
			why = "a range or a requirement rules it out"
		}
	}
	entry.Kubernetes, entry.Rollout, entry.Critical = kube.Any(), nil, nil
	return entry, why
}
