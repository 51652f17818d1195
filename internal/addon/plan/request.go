package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// ErrNoAddons means that no add-on follows a channel.
var ErrNoAddons = errors.New("no add-on follows a channel, so there is nothing to plan")

// Goal is where a cluster is to go.
type Goal struct {
	To kube.Version
	// Strict trusts a version only as far as a declared upper bound.
	Strict bool
}

// For plans the way of a request's add-ons from the cluster's version to a goal.
// With no list, it plans for what is installed, each in the channel that it came
// from unless the request names one. It never opens the catalog that a cluster has
// on record: what is stored there must not decide where a user's credentials go.
func For(
	ctx context.Context, req addon.Request, cluster addon.Cluster, goal Goal, sources choose.Sources,
) (*Plan, error) {
	r := Request{
		From: cluster.Kubernetes, To: goal.To, Cluster: cluster.ID, Strict: goal.Strict,
		Implied: map[string]bool{}, Provided: map[string]string{}, Requires: map[string][]bundle.Requirement{},
	}
	var records []addon.Record
	var err error
	if cluster.Installed != nil {
		if records, err = cluster.Installed.Records(ctx); err != nil {
			return nil, err
		}
	}
	listed := req.List
	if listed == nil {
		if req.List, err = r.listInstalled(records, req); err != nil {
			return nil, err
		}
	}
	followed, direct, err := choose.Channels(ctx, req, addon.Cluster{ConfigMaps: cluster.ConfigMaps}, sources)
	if err != nil {
		return nil, err
	}
	if len(followed) == 0 {
		return nil, ErrNoAddons
	}
	for _, item := range req.List.Enabled() {
		r.Requires[item.Name] = item.Requires
	}
	for _, a := range direct {
		r.Provided[a.Name], r.Requires[a.Name] = a.Version, a.Requires
		if a.Version == addon.Unversioned {
			r.Provided[a.Name] = ""
		}
	}
	merged := merge(followed)
	r.Channels = otherChannels(followed)
	r.addAddons(followed, records, req.List, merged)
	if listed == nil {
		r.addListedRequirements(records, merged)
	}
	p, err := Make(merged, r)
	if err == nil && listed != nil && !listed.Bare() {
		p.warnPastRanges(listed)
	}
	return p, err
}

func (r *Request) listInstalled(records []addon.Record, req addon.Request) (*addon.List, error) {
	list := &addon.List{}
	for _, record := range records {
		r.Implied[record.Name] = record.Implied
		switch item := (addon.Item{Name: record.Name}); {
		case record.Catalog == "":
			r.Provided[record.Name], r.Requires[record.Name] = record.Version, record.Requires
		case req.Catalog == "":
			return nil, fmt.Errorf("%s was installed from %s, and there is %w",
				record.Name, record.Catalog, choose.ErrNoCatalog)
		default:
			if req.Channel == "" {
				item.Channel = record.Channel
			}
			list.Addons = append(list.Addons, item)
		}
	}
	return list, nil
}

// addAddons starts each add-on from its pin, or else from what is installed.
func (r *Request) addAddons(followed []choose.Followed, records []addon.Record, list *addon.List, c *channel.Channel) {
	for _, f := range followed {
		r.Addons = append(r.Addons, f.Addons...)
	}
	for _, want := range r.Addons {
		if !slices.ContainsFunc(list.Addons, func(item addon.Item) bool { return item.Name == want.Name }) {
			r.Implied[want.Name] = true
		}
	}
	reachable := c.Index.Closure(names(r.Addons))
	for _, record := range records {
		i := slices.IndexFunc(r.Addons, func(want bundle.Requirement) bool { return want.Name == record.Name })
		_, provided := r.Provided[record.Name]
		switch installed := (bundle.Requirement{Name: record.Name, Version: record.Version}); {
		case provided, i < 0 && !slices.Contains(reachable, record.Name):
		case i < 0 && record.Catalog == "":
			r.Provided[record.Name] = record.Version
		case i < 0:
			r.Addons, r.Implied[record.Name] = append(r.Addons, installed), record.Implied
		case c.Index.Addon(record.Name) == nil:
			r.Addons, r.Provided[record.Name] = slices.Delete(r.Addons, i, i+1), record.Version
		case !isPin(r.Addons[i]):
			r.Addons[i] = installed
		}
	}
}

func isPin(want bundle.Requirement) bool {
	allowed, _ := bundle.ParseConstraint(want.Version) // the list has been checked
	_, exact := allowed.Exact()
	return exact
}

// addListedRequirements keeps what an installed add-on's list required beyond its bundle.
func (r *Request) addListedRequirements(records []addon.Record, c *channel.Channel) {
	for _, record := range records {
		if e := c.Entry(record.Name, record.Version); e != nil && record.Catalog != "" {
			own := func(need bundle.Requirement) bool { return slices.Contains(e.Requires, need) }
			r.Requires[record.Name] = slices.DeleteFunc(slices.Clone(record.Requires), own)
		}
	}
}

// warnPastRanges warns where the plan takes an add-on out of the list's range,
// since applying the list would not follow.
func (p *Plan) warnPastRanges(list *addon.List) {
	for _, item := range list.Enabled() {
		allowed, _ := bundle.ParseConstraint(item.Version)
		for _, s := range p.Steps {
			i := slices.IndexFunc(s.Moves, func(m Move) bool { return m.Name == item.Name && !allowed.Allows(m.To) })
			if i >= 0 {
				p.Warnings = append(p.Warnings,
					fmt.Sprintf("the list holds %s to %q: change that before moving it to %s",
						item.Name, item.Version, s.Moves[i].To))
				break
			}
		}
	}
}
