package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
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

// pinnedPick finds the version that a route names, even if it is yanked. A server
// that verifies, or that serves only some channels, gives only what a channel has.
func (s *Server) pinnedPick(r *request, route routes.Route) (channel.Pick, error) {
	if e := r.snap.entry(route.Addon, route.Version); e != nil {
		return e.Pick(route.Addon), nil
	}
	if err := route.CheckNames(); err != nil {
		return channel.Pick{}, err
	}
	pick := channel.Pick{Name: route.Addon, Version: route.Version}
	var variants []string
	for _, name := range r.snap.names() {
		for _, e := range r.snap.channels[name].Variants(route.Addon, route.Version) {
			if !route.Kubernetes.IsZero() && e.OfferedOn(route.Kubernetes) {
				return e.Pick(route.Addon), nil
			}
			variant := fmt.Sprintf("%s is for Kubernetes %s", e.Version, e.Kubernetes)
			if !slices.Contains(variants, variant) {
				variants = append(variants, variant)
			}
		}
	}
	missing := httpError(http.StatusNotFound, "%s is not in this catalog", pick)
	switch {
	case len(variants) > 0:
		p := httpError(http.StatusNotFound, "%s differs by Kubernetes version: ask for one of its variants", pick)
		p.Reasons = variants
		return pick, p
	case s.source.verifies:
		return pick, httpError(http.StatusNotFound, "%s is in no signed channel of this catalog", pick)
	case s.scoped(), r.snap.catalog.Purged.Find(route.Addon, route.Version) != nil:
		return pick, missing
	}
	pick, err := s.source.bundles.Pushed(r.Context(), route.Addon, route.Version)
	if errors.Is(err, store.ErrNotFound) {
		return pick, missing
	}
	return pick, err
}

// checkMirrored keeps an answer from naming a bundle that the mirror left out.
func (s *Server) checkMirrored(ctx context.Context, snap *snapshot, picks ...channel.Pick) error {
	if !snap.isMirror() {
		return nil
	}
	for _, pick := range picks {
		if _, err := s.source.bundles.Config(ctx, pick); err != nil {
			return err
		}
	}
	return nil
}

// parseRoute passes over parameters that it does not know, since CDNs and
// signed URLs add their own.
func parseRoute(kind routes.Kind, r *request) (routes.Route, error) {
	route, err := kind.Route(&r.vars)
	if err != nil || r.URL.RawQuery == "" {
		return route, err
	}
	// This is the query of a polling fleet, and it needs no parser.
	id, only := strings.CutPrefix(r.URL.RawQuery, "cluster=")
	if only && len(id) <= routes.MaxClusterID && !strings.ContainsAny(id, "&;%+") {
		route.Cluster = id
		return route, nil
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return route, fmt.Errorf("%w: %w", routes.ErrMalformed, err)
	}
	route.Range, route.Cluster = query.Get("version"), query.Get("cluster")
	// The + of 1.2.3+2 arrives as a space unless it was escaped.
	if strings.ContainsAny(route.Range, " +") {
		exact, err := bundle.NormalizeVersion(strings.Replace(route.Range, " ", "+", 1))
		if err == nil && strings.Contains(exact, "+") {
			route.Range = exact
		}
	}
	if kind.HasManifests() {
		if route.Values, err = routes.ValuesIn(query); err != nil {
			return route, err
		}
	}
	var fault string
	switch {
	case len(query["version"]) > 1 || len(query["cluster"]) > 1:
		fault = "version and cluster may each be given once"
	case query.Has("version") && strings.TrimSpace(route.Range) == "":
		fault = "version is empty: give a version or a range, or leave it out"
	case query.Has("version") && (route.Addon == "" || route.Kind.Pinned()):
		fault = "version narrows the pick of one add-on, and this route makes none"
	case len(route.Cluster) > routes.MaxClusterID:
		fault = fmt.Sprintf("the cluster id is longer than %d bytes", routes.MaxClusterID)
	default:
		return route, nil
	}
	return route, fmt.Errorf("%w: %s", routes.ErrMalformed, fault)
}
