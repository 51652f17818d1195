// Package server is bundle-server: it answers a catalog's routes from memory.
//
// A refresher turns the catalog's heads into an immutable snapshot and swaps it
// in; each request reads exactly one snapshot. Blobs and responses live in one
// cache with a size limit. Which bytes a path has is left to package routes, and
// verifying them to package client.
package server

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/fleet"
)

// Server is an [http.Handler] over one catalog.
type Server struct {
	cfg     *Config
	log     *slog.Logger
	access  *access
	cache   *cache
	source  *source
	pinned  *pinnedBundles
	fleet   fleet.Source // nil if none is set
	metrics *metrics
	router  routes.Router[endpoint]

	// snapshot is nil until the server is ready.
	snapshot atomic.Pointer[snapshot]
	health   atomic.Pointer[health]
	inFlight atomic.Int64
	stopping atomic.Bool

	// Rendering is bounded, and parsing more tightly, since that takes many times a
	// manifest's size. Work that may wait for the catalog has its own limit, so that
	// an outage does not hold up what can be answered without it.
	fetchPinned, fetchOther, parsing semaphore
	// renderValues keeps parameters, which have no end of values, from taking every turn.
	renderValues semaphore

	held         heldBodies
	lastHoldings lastHoldings
	// refreshing makes refreshes take turns.
	refreshing sync.Mutex

	logRequests bool
	lastErrorAt atomic.Int64
	stop        func()
	// lookups holds those of versions that are in no channel.
	lookups singleflight.Group
}

// New returns a server that follows its catalog until it is closed. It does not
// wait for the catalog: until that has been read, the server is not ready.
func New(ctx context.Context, cfg *Config, log *slog.Logger) (*Server, error) {
	ctx, cancel := context.WithCancel(ctx)
	s, err := assemble(ctx, cfg, log)
	if err != nil {
		cancel()
		return nil, err
	}
	var background sync.WaitGroup
	refreshed := make(chan struct{}, 1)
	background.Go(func() { s.follow(ctx, refreshed) })
	background.Go(func() { s.prefetchEach(ctx, refreshed) })
	background.Go(func() { every(ctx, time.Second, func() { s.access.reload(log) }) })
	s.stop = func() {
		cancel()
		background.Wait()
	}
	return s, nil
}

// assemble returns a server with nothing running.
func assemble(ctx context.Context, cfg *Config, log *slog.Logger) (*Server, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	s := &Server{
		cfg: cfg, log: log, logRequests: log.Enabled(ctx, slog.LevelDebug),
		cache:       newCache(ctx, int64(cfg.CacheSize)),
		fetchPinned: make(semaphore, 2), fetchOther: make(semaphore, 4),
		parsing: make(semaphore, 2), renderValues: make(semaphore, 1),
	}
	s.held.senders = map[*byte]int{}
	s.health.Store(&health{})
	s.metrics = newMetrics(s)
	var err error
	if s.access, err = newAccess(cfg); err != nil {
		return nil, err
	}
	if s.source, err = openSource(ctx, cfg, s.cache, s.metrics.catalogReads, log); err != nil {
		return nil, err
	}
	if s.fleet, err = openFleet(cfg, s.cache); err != nil {
		return nil, err
	}
	s.pinned = newPinnedBundles(s.source, s.cache)
	s.addRoutes()
	return s, nil
}

// Close stops following the catalog and frees it.
func (s *Server) Close() {
	s.stop()
	_ = s.source.store.Close(context.Background()) // a reader has no write that could fail
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		s.probe(w, r)
		return
	}
	inFlight := s.inFlight.Add(1)
	defer s.inFlight.Add(-1)
	in := &request{Request: r, snap: s.snapshot.Load(), start: time.Now()}
	defer in.finish()
	in.writer = responseWriter{ResponseWriter: w, status: http.StatusOK}
	out := &in.writer

	metrics := s.metrics.unrouted
	err := s.admit(r, inFlight)
	if err == nil {
		e := s.route(in)
		metrics = e.metrics
		err = e.serve(out, in)
	}
	if err != nil {
		s.fail(out, r, err)
	}
	took := time.Since(in.start)
	metrics.observe(out.status, out.size, took)
	if s.logRequests {
		s.log.Debug("request", "method", r.Method, "path", r.URL.Path,
			"status", out.status, "bytes", out.size, "took", took, "remote", r.RemoteAddr)
	}
}

func (s *Server) admit(r *http.Request, inFlight int64) error {
	switch {
	case inFlight > int64(s.cfg.MaxInFlight):
		return httpError(http.StatusServiceUnavailable, "the server is at its limit of %d requests in flight",
			s.cfg.MaxInFlight)
	case len(r.RequestURI) > maxURLBytes:
		return httpError(http.StatusRequestURITooLong, "the URL is longer than the limit of %d bytes", maxURLBytes)
	}
	if err := s.access.check(r); err != nil {
		return err
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return httpError(http.StatusMethodNotAllowed, "this server is read-only: write to the catalog behind it")
	}
	return nil
}

// probe gives no reason, as it asks for no credentials.
func (s *Server) probe(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if r.URL.Path == "/readyz" && (s.snapshot.Load() == nil || s.stopping.Load()) {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// semaphore limits how many callers do something at once.
type semaphore chan struct{}

func (s semaphore) run(ctx context.Context, work loader) ([]byte, error) {
	select {
	case s <- struct{}{}:
		defer func() { <-s }()
		return work(ctx)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
