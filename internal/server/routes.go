package server

import (
	"context"
	"net/http"
	"regexp"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"bundlectl.dev/internal/catalog/routes"
)

// handler answers a request, or returns an error having written nothing.
type handler func(x *exchange, r *http.Request) error

var variablePattern = regexp.MustCompile(`:[^}]*}`)

func (s *Server) routes() http.Handler {
	router := mux.NewRouter()
	handle := func(pattern string, h handler) {
		router.Handle(pattern, s.adapt(s.metrics.route(variablePattern.ReplaceAllString(pattern, "}")), h))
	}
	for _, kind := range routes.Kinds {
		handle("/"+string(kind), s.serveView)
	}

	handle("/catalog.json", s.serveCatalog)
	handle("/mirror.json", s.serveReceipt)
	handle("/channels/{channel}/head.json", s.serveHead)
	handle("/packages/{addon}/{version}/bundle.json", s.serveBundleTag)
	handle("/images/{image:.+}/_tags/{tag}.json", s.serveImageTag)
	handle("/blobs/{algorithm}/{hex}", s.serveLayoutBlob)

	handle("/v2{slash:/?}", s.serveRegistryRoot)
	handle("/v2/_catalog", s.serveRepositories)
	handle("/v2/{name:.+}/manifests/{reference}", s.serveRegistryManifest)
	handle("/v2/{name:.+}/blobs/{digest}", s.serveRegistryBlob)
	handle("/v2/{name:.+}/tags/list", s.serveTags)
	handle("/v2/{name:.+}/referrers/{digest}", s.serveReferrers)

	pages := s.pages()
	handle("/", pages)
	handle("/ui/{page:.*}", pages)
	handle("/ui", func(x *exchange, _ *http.Request) error {
		x.Header().Set("Location", "./") // relative, as the pages' links are
		x.WriteHeader(http.StatusFound)
		return nil
	})

	scrape := promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})
	scrapes := s.metrics.route("/metrics")
	router.HandleFunc("/metrics", func(w http.ResponseWriter, r *http.Request) { // also before the server is ready
		w.(*exchange).route = scrapes
		w.Header().Set("Cache-Control", "no-store")
		scrape.ServeHTTP(w, r)
	})
	router.NotFoundHandler = s.adapt(s.metrics.unrouted, func(*exchange, *http.Request) error {
		return refuse(http.StatusNotFound, "no such route: a manifest is at /channels/{channel}/{kubernetes version}/{addon}.yaml, and /catalog.json lists the channels")
	})
	return router
}

func (s *Server) adapt(route *routeMetrics, h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := w.(*exchange)
		x.route = route
		if x.snap == nil {
			s.fail(x, r, refuse(http.StatusServiceUnavailable, "the server has not read its catalog yet: its log says why"))
			return
		}
		ctx, cancel := context.WithDeadline(r.Context(), epoch.Add(x.start+answerTimeout))
		defer cancel()
		if err := h(x, r.WithContext(ctx)); err != nil {
			s.fail(x, r, err)
		}
	})
}
