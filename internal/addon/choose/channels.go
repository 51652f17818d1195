package choose

import (
	"context"
	"slices"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Followed is a channel, and the add-ons that a request takes from it.
type Followed struct {
	Channel *channel.Channel
	Addons  []bundle.Requirement
}

// Channels stops before [Versions] would choose. It returns the channels that a
// request follows, loaded, and the add-ons that come from no channel.
func Channels(
	ctx context.Context, req addon.Request, cluster addon.Cluster, sources Sources,
) ([]Followed, []*addon.Addon, error) {
	r := newResolver(req, cluster, sources)
	if err := r.start(ctx); err != nil {
		return nil, nil, err
	}
	groups, err := r.groups(ctx)
	if err != nil {
		return nil, nil, err
	}
	followed := make([]Followed, len(groups))
	for i, g := range groups {
		ch, _, err := r.load(ctx, g)
		if err != nil {
			return nil, nil, err
		}
		followed[i] = Followed{ch, slices.Clone(g.wanted)}
	}
	return followed, r.selection.Addons, nil
}

// load reads a group's channel, with the entries of the add-ons that it returns.
func (r *resolver) load(ctx context.Context, g *group) (*channel.Channel, []string, error) {
	c, err := r.open(ctx, g.Catalog)
	if err != nil {
		return nil, nil, err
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
	ch, err := c.Channel(ctx, g.Channel, names...)
	if err != nil {
		return nil, nil, err
	}
	r.selection.Heads = append(r.selection.Heads, ch.Head)
	if r.sources.Loaded != nil {
		r.sources.Loaded(ch)
	}
	return ch, ch.Index.Closure(names), nil
}
