package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

const maxClusterID = 256

// viewKey is the cache key of a view's response. It holds what decides the
// response, and not how the URL spells that.
type viewKey struct {
	snap *snapshot
	// route has no cluster id: cohort stands for it.
	route  routes.Route
	cohort string
}

// serveView answers one of the routes of package routes.
func (s *Server) serveView(kind routes.Kind) handler {
	return func(w http.ResponseWriter, r *request) error {
		route, err := parseRoute(kind, r)
		if err != nil {
			return err
		}
		key := viewKey{snap: r.snap, route: route}
		key.route.Cluster = ""
		if ch := r.snap.channels[route.Channel]; ch != nil {
			key.cohort = ch.cohort(route.Addon, route.Cluster)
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

func (s *Server) loadView(ctx context.Context, key viewKey, route routes.Route) (*response, error) {
	return load(ctx, s.cache, key, func(ctx context.Context) (*response, error) {
		doc, err := s.plan(ctx, key.snap, route)
		if err != nil {
			return nil, err
		}
		// The response does not hold on to doc, whose size the cache cannot count.
		render := func(ctx context.Context) ([]byte, error) { return s.render(ctx, key.snap, route) }
		return s.withGzip(s.newResponse(doc.Headers, doc.Key, doc.Key, render)), nil
	})
}

func (s *Server) plan(ctx context.Context, snap *snapshot, route routes.Route) (*routes.Doc, error) {
	err := route.CheckNames()
	var ch *channelState
	if err == nil && route.Channel != "" {
		ch, err = snap.channel(route.Channel)
	}
	if err != nil {
		return nil, err
	}
	if !route.Kind.Pinned() {
		return routes.Plan(ch.Channel, route, s.cfg.viewOptions())
	}
	pick, err := s.exact(ctx, snap, route.Addon, route.Version)
	if err != nil {
		return nil, err
	}
	return routes.PlanPinned(pick, route, s.cfg.viewOptions()), nil
}

func (s *Server) render(ctx context.Context, snap *snapshot, route routes.Route) ([]byte, error) {
	doc, err := s.plan(ctx, snap, route)
	if err != nil {
		return nil, err
	}
	limit := s.renderOther
	if s.pinned.holds(doc.Picks...) {
		limit = s.renderPinned
	}
	return limit.run(ctx, func(ctx context.Context) ([]byte, error) {
		if err := s.checkMirrored(ctx, snap, doc.Picks...); err != nil {
			return nil, err
		}
		return doc.Render(ctx, s.source.bundles.Bundle)
	})
}

// exact finds one version, even if it is yanked. A server that verifies gives
// only what a signed channel vouches for.
func (s *Server) exact(ctx context.Context, snap *snapshot, addon, version string) (channel.Pick, error) {
	for _, name := range snap.names() {
		if e := snap.channels[name].Entry(addon, version); e != nil {
			return e.Pick(addon), nil
		}
	}
	if s.source.verifies {
		return channel.Pick{}, httpError(http.StatusNotFound, "%s@%s is in no signed channel of this catalog", addon,
			version)
	}
	pick, err := s.source.bundles.Pushed(ctx, addon, version)
	if errors.Is(err, store.ErrNotFound) {
		return pick, httpError(http.StatusNotFound, "%s is not in this catalog", pick)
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
	var fault string
	switch {
	case len(query["version"]) > 1 || len(query["cluster"]) > 1:
		fault = "version and cluster may each be given once"
	case query.Has("version") && strings.TrimSpace(route.Range) == "":
		fault = "version is empty: give a version or a range, or leave it out"
	case query.Has("version") && (route.Addon == "" || route.Kind.Pinned()):
		fault = "version narrows the pick of one add-on, and this route makes none"
	case len(route.Cluster) > maxClusterID:
		fault = fmt.Sprintf("the cluster id is longer than %d bytes", maxClusterID)
	default:
		return route, nil
	}
	return route, fmt.Errorf("%w: %s", routes.ErrMalformed, fault)
}
