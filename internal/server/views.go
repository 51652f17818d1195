package server

import (
	"context"
	"net/http"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// viewKey is the cache key of a view's response. It holds what decides the
// response, and not how the URL spells that.
type viewKey struct {
	snap *snapshot
	// route has no cluster id: cohort stands for it.
	route  routes.Route
	cohort string
	// pinned is the bundle of a route that names one, which no channel need have.
	pinned channel.Pick
	// expiring is set on a pick from a channel that is about to expire.
	expiring bool
}

// serveView answers one of the routes of package routes.
func (s *Server) serveView(kind routes.Kind) handler {
	pinned := kind.Pinned()
	return func(w http.ResponseWriter, r *request) error {
		route, err := parseRoute(kind, r)
		if err != nil {
			return err
		}
		key := viewKey{snap: r.snap, route: route}
		key.route.Cluster = ""
		if pinned {
			key.pinned, err = s.pinnedPick(r, route)
		} else if ch := r.snap.channels[route.Channel]; ch != nil {
			key.cohort = ch.cohort(route.Addon, route.Cluster)
			key.expiring, err = ch.checkPicking(r.start)
		}
		if err != nil {
			return err
		}
		resp, ok := s.cache.get(key).(*response)
		if !ok {
			if resp, err = s.loadView(r.Context(), key, route); err != nil {
				return err
			}
		}
		return s.send(w, r, resp)
	}
}

// loadView caches only the response to a request that can be answered.
func (s *Server) loadView(ctx context.Context, key viewKey, route routes.Route) (*response, error) {
	return load(ctx, s.cache, key, func(ctx context.Context) (*response, error) {
		doc, err := s.plan(ctx, key, route)
		if err == nil {
			err = s.checkMirrored(ctx, key.snap, doc.Picks...)
		}
		if err == nil {
			err = doc.Check(ctx, s.source.bundles.Config)
		}
		if err != nil {
			return nil, err
		}
		if key.expiring {
			doc.CacheControl = withoutStale(doc.CacheControl)
		}
		// The response does not hold on to doc, whose size the cache cannot count.
		render := func(ctx context.Context) ([]byte, error) { return s.render(ctx, key, route) }
		return s.withGzip(s.newResponse(doc.Headers, doc.Key, doc.Key, render)), nil
	})
}

func (s *Server) plan(ctx context.Context, key viewKey, route routes.Route) (*routes.Doc, error) {
	if err := route.CheckNames(); err != nil {
		return nil, err
	}
	var ch *channel.Channel
	if route.Channel != "" {
		state, err := key.snap.channel(route.Channel)
		if err != nil {
			return nil, err
		}
		ch = state.Channel
	}
	opts := s.cfg.viewOptions()
	opts.Held = func(pick channel.Pick) bool { return !isNotMirrored(s.checkMirrored(ctx, key.snap, pick)) }
	if route.Kind.Pinned() {
		return routes.PlanPinned(ch, key.pinned, route, opts), nil
	}
	return routes.Plan(ch, route, opts)
}

func (s *Server) render(ctx context.Context, key viewKey, route routes.Route) ([]byte, error) {
	doc, err := s.plan(ctx, key, route)
	if err != nil {
		return nil, err
	}
	limit := s.fetchOther
	if s.pinned.holds(doc.Picks...) {
		limit = s.fetchPinned
	}
	render := func(ctx context.Context) ([]byte, error) {
		return limit.run(ctx, func(ctx context.Context) ([]byte, error) { return s.fetchAndRender(ctx, doc) })
	}
	if route.Values != "" {
		return s.renderValues.run(ctx, render)
	}
	return render(ctx)
}

// fetchAndRender has all its bundles before it takes a turn at parsing, so that
// no turn is spent waiting for the catalog.
func (s *Server) fetchAndRender(ctx context.Context, doc *routes.Doc) (_ []byte, err error) {
	bundles := map[channel.Pick]*bundle.Bundle{}
	for _, pick := range doc.Reads() {
		if bundles[pick], err = s.source.bundles.Bundle(ctx, pick); err != nil {
			return nil, err
		}
	}
	fetch := func(_ context.Context, pick channel.Pick) (*bundle.Bundle, error) { return bundles[pick], nil }
	return s.parsing.run(ctx, func(ctx context.Context) ([]byte, error) { return doc.Render(ctx, fetch) })
}
