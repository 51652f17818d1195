package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/buildinfo"
)

// The limits on one request and its connection.
const (
	maxHeaderBytes = 16 << 10
	maxURLBytes    = 2048

	readTimeout = 10 * time.Second
	// answerTimeout is how long a request waits for the catalog.
	answerTimeout = 30 * time.Second
	// writeTimeout is how long a client may take over each writeChunk of an answer.
	writeTimeout = time.Minute
	writeChunk   = 256 << 10
	// idleTimeout outlasts that of the usual load balancers, so that they close first.
	idleTimeout  = 11 * time.Minute
	drainTimeout = 20 * time.Second
)

// Run serves until ctx ends, and then lets the requests in flight finish.
func Run(ctx context.Context, cfg *Config, log *slog.Logger) error {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	s, err := New(life, cfg, log)
	if err != nil {
		return err
	}
	defer s.Close()
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	scheme := "http"
	if s.access.tls != nil {
		scheme, listener = "https", tls.NewListener(listener, s.access.tlsConfig())
	}
	httpServer := &http.Server{
		Handler:        s,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes - 4096, // net/http allows this much more
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	log.Info("listening", "url", scheme+"://"+listener.Addr().String(), "catalog", s.source.store.String(), "version",
		buildinfo.Version())
	go every(life, time.Second, func() { tuneCollector(s.cache) })

	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("shutting down")
	s.stopping.Store(true)
	time.Sleep(time.Duration(cfg.ShutdownDelay))
	drain, cancel := context.WithTimeout(life, drainTimeout)
	defer cancel()
	if httpServer.Shutdown(drain) != nil {
		log.Warn("closing connections that are still busy")
		return httpServer.Close()
	}
	return nil
}

// every calls do at once, and then at each interval until ctx ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	for do(); pause(ctx, interval); {
		do()
	}
}

// pause reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool { return retry.Sleep(ctx, d) == nil }
