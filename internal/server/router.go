package server

import (
	"net/http"
	"path"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"bundlectl.dev/internal/catalog/routes"
)

// handler answers a request, or returns an error having written nothing.
type handler func(w http.ResponseWriter, r *request) error

type endpoint struct {
	serve   handler
	metrics *routeMetrics
}

func (s *Server) addRoutes() {
	add := func(pattern string, h handler) {
		s.router.Add(pattern, endpoint{h, s.metrics.route(strings.ReplaceAll(pattern, "...", ""))})
	}
	handle := func(pattern string, h handler) { add(pattern, whenReady(h)) }

	for _, kind := range routes.Kinds {
		handle("/"+string(kind), s.serveView(kind))
	}

	handle("/channels/{channel}/head.json", s.serveHead)
	handle("/catalog.json", s.serveCatalog)
	handle("/mirror.json", s.serveReceipt)
	handle("/packages/{addon}/{version}/bundle.json", s.serveBundleTag)
	handle("/images/{image...}/_tags/{tag}.json", s.serveImageTag)
	handle("/blobs/{algorithm}/{hex}", s.serveLayoutBlob)

	handle("/v2", s.serveRegistryRoot)
	handle("/v2/_catalog", s.serveRepositories)
	handle("/v2/{name...}/manifests/{reference}", s.serveRegistryManifest)
	handle("/v2/{name...}/blobs/{digest}", s.serveRegistryBlob)
	handle("/v2/{name...}/tags/list", s.serveTags)
	handle("/v2/{name...}/referrers/{digest}", s.serveReferrers)

	s.addPages(add)

	scrape := promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})
	add("/metrics", func(w http.ResponseWriter, r *request) error {
		w.Header().Set("Cache-Control", "no-store")
		scrape.ServeHTTP(w, r.Request)
		return nil
	})
}

// route takes no notice of doubled and trailing slashes.
func (s *Server) route(r *request) (e endpoint) {
	var found bool
	if e, r.vars, found = s.router.Match(path.Clean(r.URL.Path)); !found {
		return endpoint{serveNoRoute, s.metrics.unrouted}
	}
	return e
}

func serveNoRoute(http.ResponseWriter, *request) error {
	return httpError(http.StatusNotFound, "no such route: a manifest is at "+
		"/channels/{channel}/{kubernetes version}/{addon}.yaml, and /catalog.json lists the channels")
}

func whenReady(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		if r.snap == nil {
			return httpError(http.StatusServiceUnavailable, "the server has not read its catalog yet: its log says why")
		}
		return h(w, r)
	}
}
