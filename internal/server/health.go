package server

import (
	"errors"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// health is the outcome of the last refresh.
type health struct {
	// failures is by channel, and under "" for the catalog's description.
	failures map[string]error
	lastGood time.Time
}

// The reasons for which a refresh fails, as metrics and logs give them.
const (
	reasonUnavailable = "unavailable"
	reasonIntegrity   = "integrity"
	reasonUntrusted   = "untrusted"
	reasonStale       = "stale"
)

func reasonOf(err error) string {
	switch {
	case errors.Is(err, trust.ErrStale):
		return reasonStale
	case errors.Is(err, bundle.ErrIntegrity), errors.Is(err, document.ErrNewer):
		return reasonIntegrity
	case errors.Is(err, trust.ErrUntrusted):
		return reasonUntrusted
	}
	return reasonUnavailable
}

func isNotMirrored(err error) bool { return errors.Is(err, client.ErrNotMirrored) }

// isDamage reports whether content that a channel names is wrong or gone.
func isDamage(err error) bool {
	return reasonOf(err) == reasonIntegrity || errors.Is(err, store.ErrNotFound)
}

// report counts every failure, but logs only what has changed.
func (s *Server) report(failures map[string]error) {
	last := s.health.Load()
	now := &health{failures: failures, lastGood: last.lastGood}
	if len(failures) == 0 {
		now.lastGood = time.Now()
	}
	for name, err := range failures {
		s.metrics.refreshFailures.WithLabelValues(reasonOf(err)).Inc()
		if was := last.failures[name]; was == nil || was.Error() != err.Error() {
			s.logFailure(name, err)
		}
	}
	if len(failures) == 0 && len(last.failures) > 0 {
		s.log.Info("the catalog is sound again")
	}
	s.health.Store(now)
}

// hints name the flag that mends an error.
var hints = map[error]string{
	client.ErrTooLarge:    "raise --max-index-bytes",
	registry.ErrPlainHTTP: "pass --plain-http",
	registry.ErrUnknownCA: "pass its CA with --upstream-ca-file",
}

func (s *Server) logFailure(name string, err error) {
	log, snap := s.log.With("reason", reasonOf(err), "error", err), s.snapshot.Load()
	for cause, hint := range hints {
		if errors.Is(err, cause) {
			log = log.With("hint", hint)
		}
	}
	switch {
	case name == "":
		log.Error("cannot read the catalog")
	case snap == nil || snap.channels[name] == nil:
		log.Error("cannot serve the channel", "channel", name)
	case errors.Is(err, trust.ErrExpired):
		log.Error("picking nothing from the channel until it is signed again", "channel", name)
	case reasonOf(err) == reasonStale:
		log.Warn("keeping the last good head", "channel", name, "sequence", snap.channels[name].Head.Sequence)
	default:
		log.Error("keeping the last good head", "channel", name, "sequence", snap.channels[name].Head.Sequence)
	}
}
