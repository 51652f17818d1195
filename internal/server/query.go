package server

import (
	"fmt"
	"net/url"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
)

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
