package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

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
	pick, err := s.pushed(r.Context(), pick)
	if errors.Is(err, store.ErrNotFound) {
		return pick, missing
	}
	return pick, err
}

// pushed looks up a version that is in no channel. Requests share one lookup, so
// that a burst does not give each connection the deep stack that it takes.
func (s *Server) pushed(ctx context.Context, version channel.Pick) (channel.Pick, error) {
	lookup := s.lookups.DoChan(version.String(), func() (any, error) {
		ctx, cancel := context.WithTimeout(s.cache.ctx, loadTimeout)
		defer cancel()
		return s.source.bundles.Pushed(ctx, version.Name, version.Version)
	})
	select {
	case found := <-lookup:
		return found.Val.(channel.Pick), found.Err
	case <-ctx.Done():
		return version, context.Cause(ctx)
	}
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
