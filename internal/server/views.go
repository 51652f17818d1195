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

// serveView answers the routes of package view.
func (s *Server) serveView(x *exchange, r *http.Request) error {
	route, err := parseRoute(r.URL)
	if err != nil {
		return err
	}
	var ch *loaded
	if route.Channel != "" {
		if ch, err = x.snap.channel(route.Channel); err != nil {
			return err
		}
	}
	if ch == nil || !ch.staged {
		route.Cluster = ""
	}
	// A fleet spells one question in many ways: by vendors' suffixes and by ids.
	question := fmt.Sprintf("%s %q %q", route.Path(), route.Range, route.Cluster)
	if a := x.snap.memo.get(question); a != nil {
		x.snap.memo.put(r.RequestURI, a)
		if status, _ := a.send(x, r); status != 0 {
			return nil
		}
	}
	doc, err := s.plan(r.Context(), x.snap, ch, route, question)
	if err != nil {
		return err
	}
	data, slot, err := s.cache.get(r.Context(), doc.Key, func(ctx context.Context) ([]byte, error) {
		lane := s.coldLane
		if s.shelf.holds(doc.Picks...) {
			lane = s.warmLane
		}
		return lane.run(ctx, func(ctx context.Context) ([]byte, error) {
			if err := s.checkMirrored(ctx, x.snap, doc.Picks...); err != nil {
				return nil, err
			}
			return doc.Render(ctx, s.source.bundles.Bundle)
		})
	})
	if err != nil {
		return err
	}
	return s.respond(x, r, content{Headers: doc.Headers, data: data, slot: slot, tag: doc.Key}, question)
}

func (s *Server) plan(ctx context.Context, snap *snapshot, ch *loaded, route routes.Route, question string) (*routes.Doc, error) {
	if route.Kind.Pinned() {
		pick, err := s.exact(ctx, snap, route.Addon, route.Version)
		if err != nil {
			return nil, err
		}
		return routes.PlanPinned(pick, route, s.cfg.viewOptions()), nil
	}
	// A listing resolves every add-on, and all its pollers miss at once after a swap.
	doc, err, _ := snap.planning.Do(question, func() (any, error) { return routes.Plan(ch.Channel, route, s.cfg.viewOptions()) })
	if err != nil {
		return nil, err
	}
	return doc.(*routes.Doc), nil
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
		return channel.Pick{}, refuse(http.StatusNotFound, "%s@%s is in no signed channel of this catalog", addon, version)
	}
	pick, err := s.source.bundles.Pushed(ctx, addon, version)
	if errors.Is(err, store.ErrNotFound) {
		return pick, refuse(http.StatusNotFound, "%s is not in this catalog", pick)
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
func parseRoute(u *url.URL) (routes.Route, error) {
	route, err := routes.Parse(u.Path)
	if errors.Is(err, routes.ErrNoRoute) {
		return route, refuse(http.StatusNotFound, "%v", err)
	} else if err != nil {
		return route, err
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return route, fmt.Errorf("%w: %w", routes.ErrMalformed, err)
	}
	route.Range, route.Cluster = query.Get("version"), query.Get("cluster")
	// The + of 1.2.3+2 arrives as a space unless it was escaped.
	if exact, err := bundle.NormalizeVersion(strings.Replace(route.Range, " ", "+", 1)); err == nil && strings.Contains(exact, "+") {
		route.Range = exact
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
