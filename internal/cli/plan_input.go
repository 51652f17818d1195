package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon/plan"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// planned is an add-on to plan for. An empty catalog or channel is the flag's.
type planned struct {
	bundle.Requirement
	catalog, channel string
	// installed marks one that a cluster has, whether or not the channel does.
	installed bool
}

// addons reads the arguments, the list or the cluster. What comes from no
// catalog goes straight into the request.
func (f *planFlags) addons(ctx context.Context, a *app, args []string, r *plan.Request) (addons []planned, err error) {
	switch {
	case f.file != "" && len(args) > 0:
		return nil, usagef("name add-ons or pass -f, not both")
	case f.file == "" && len(args) == 0:
		return f.installed(ctx, r)
	case f.file == "":
		wanted, err := requirements(args)
		for _, w := range wanted {
			addons = append(addons, planned{Requirement: w})
		}
		return addons, err
	}
	list, err := readList(a, f.file)
	if err != nil {
		return nil, err
	}
	for _, item := range list.Enabled() {
		if item.Direct() {
			r.Provided[item.Name] = ""
		} else {
			addons = append(addons, planned{Requirement: bundle.Requirement{Name: item.Name, Version: item.Version}, catalog: item.Catalog, channel: item.Channel})
		}
	}
	if len(addons) == 0 {
		return nil, fmt.Errorf("%s has no add-on that follows a channel, so there is nothing to plan", f.file)
	}
	return addons, nil
}

// installed never opens the catalog that a cluster has on record: what is
// stored there must not decide where this user's credentials go.
func (f *planFlags) installed(ctx context.Context, r *plan.Request) (addons []planned, err error) {
	c, err := apply.Connect(f.target.Options)
	if errors.Is(err, cluster.ErrNone) {
		return nil, usagef("name the add-ons, pass -f, or set up a kubeconfig to ask what is installed")
	} else if err != nil {
		return nil, err
	}
	inventories, err := c.Inventories(ctx)
	if err != nil {
		return nil, err
	}
	for _, inv := range inventories {
		if inv.Catalog == "" || inv.Version == "" {
			r.Provided[inv.Name] = inv.Version
			continue
		}
		if _, err := f.address(); err != nil {
			return nil, fmt.Errorf("%w (%s was installed from %s)", err, inv.Name, inv.Catalog)
		}
		addon := planned{Requirement: bundle.Requirement{Name: inv.Name, Version: inv.Version}, installed: true}
		if !f.channelGiven {
			addon.channel = inv.Channel
		}
		addons, r.Implied[inv.Name] = append(addons, addon), inv.Implied
	}
	if len(addons) == 0 {
		return nil, errors.New("bundlectl has installed nothing from a channel in this cluster: name its add-ons as ADDON@VERSION")
	}
	if r.Cluster == "" {
		r.Cluster, err = c.ID(ctx)
	}
	return addons, err
}

// load reads each channel that the add-ons follow, and adds them to the request.
func (f *planFlags) load(ctx context.Context, a *app, addons []planned, r *plan.Request) (*channel.Channel, error) {
	var origins [][2]string
	names := map[[2]string][]string{}
	for _, addon := range addons {
		origin := [2]string{cmp.Or(addon.catalog, f.catalog), cmp.Or(addon.channel, f.channel)}
		if names[origin] == nil {
			origins = append(origins, origin)
		}
		names[origin] = append(names[origin], addon.Name)
	}
	sources := make([]plan.Source, len(origins))
	for i, origin := range origins {
		from := f.readFlags
		from.catalog, from.channel = origin[0], origin[1]
		opened, err := from.open(ctx, a)
		if err != nil {
			return nil, err
		}
		ch, err := opened.Channel(ctx, from.channel, names[origin]...)
		if opened.close(ctx); err != nil {
			return nil, err
		}
		sources[i] = plan.Source{Channel: ch, Addons: names[origin]}
	}
	merged := plan.Merge(sources)
	r.Channels = plan.OtherChannels(sources)
	for _, addon := range addons {
		if addon.installed && merged.Index.Addon(addon.Name) == nil {
			r.Provided[addon.Name] = addon.Version
		} else {
			r.Addons = append(r.Addons, addon.Requirement)
		}
	}
	return merged, nil
}

// pastTheList warns where a plan takes an add-on out of the list's range, since
// applying the list would not follow.
func pastTheList(file string, listed []bundle.Requirement, p *plan.Plan) (warnings []string) {
	for _, item := range listed {
		allowed, _ := bundle.ParseConstraint(item.Version) // the list has been checked
		for _, s := range p.Steps {
			if i := slices.IndexFunc(s.Moves, func(m plan.Move) bool { return m.Name == item.Name && !allowed.Allows(m.To) }); i >= 0 {
				warnings = append(warnings, fmt.Sprintf("%s holds %s to %q: change that before moving it to %s", file, item.Name, item.Version, s.Moves[i].To))
				break
			}
		}
	}
	return warnings
}
