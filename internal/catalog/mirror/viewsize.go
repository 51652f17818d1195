package mirror

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
)

// DefaultMaxViews is the most static views that a mirror gets, unless its options allow more.
const DefaultMaxViews = 100_000

// checkViewCount refuses, before anything is written, to let a mirror's views grow past the limit.
func (r *run) checkViewCount(_ context.Context, p *plan) error {
	limit := cmp.Or(r.opts.MaxViews, DefaultMaxViews)
	if !r.writesViews() || r.opts.MaxViews == 0 && r.before.receipt.Counts.Views > limit { // it was allowed to
		return nil
	}
	// Working the views out takes time, which a generous estimate spares most runs.
	const viewsOfAVersion = 8
	estimate := r.before.receipt.Counts.Views
	for _, c := range p.channels {
		estimate += len(p.picks) * (len(routes.Minors(c.Channel)) + 1) * viewsOfAVersion
	}
	if estimate <= limit {
		return nil
	}
	held := func(pick channel.Pick) bool {
		_, picked := p.picks[pick.String()]
		_, kept := p.held[pick.String()]
		return picked || kept && !r.mode.prune
	}
	paths := map[string]bool{}
	for _, c := range p.channels {
		docs, err := channelViews(c.Channel, r.recorded, held)
		if err != nil {
			return err
		}
		for path := range docs {
			paths[path] = true
		}
	}
	for path := range r.to.files { // and those of the channels that stay
		if route, err := routes.Parse(path); err == nil && r.source.ids[route.Channel] == "" && !r.mode.prune {
			paths[path] = true
		}
	}
	if len(paths) > limit {
		return fmt.Errorf("%w: %s would hold %d files of them, and the limit is %d",
			ErrTooManyViews, r.to, len(paths), limit)
	}
	return nil
}

// measureViews makes the views that are due, to report their size.
func (r *run) measureViews(ctx context.Context, v *viewPlan) error {
	var total atomic.Int64
	groups := v.views.GroupByContent(v.due)
	err := parallel.Each(ctx, groups, viewConcurrency, func(ctx context.Context, paths []string) error {
		data, err := v.views[paths[0]].Render(ctx)
		total.Add(int64(len(data) * len(paths)))
		return err
	})
	r.report.ViewBytes = total.Load()
	return err
}
