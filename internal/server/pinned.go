package server

import (
	"context"
	"sync"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// pinnedBundles keeps the bundles that clusters are offered pinned in the cache, verified
// and compressed, so that they can be served while the catalog is down.
type pinnedBundles struct {
	source *source
	cache  *cache

	mu   sync.Mutex
	held map[digest.Digest][]any // a bundle's keys in the cache
	full bool
}

func newPinnedBundles(s *source, c *cache) *pinnedBundles {
	return &pinnedBundles{source: s, cache: c, held: map[digest.Digest][]any{}}
}

// prefetch pins the picks that are not held yet, until there is no room. It
// passes over a pick whose error is tolerated, and stops at any other.
func (s *pinnedBundles) prefetch(ctx context.Context, picks []channel.Pick, tolerate func(error) bool) error {
	return parallel.Each(ctx, picks, 4, func(ctx context.Context, pick channel.Pick) error {
		if s.holds(pick) || s.isFull() {
			return nil
		}
		b, err := s.source.bundles.Bundle(ctx, pick)
		if err == nil {
			s.add(b)
		} else if !tolerate(err) {
			return err
		}
		return nil
	})
}

func (s *pinnedBundles) add(b *bundle.Bundle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[b.Manifest.Digest] != nil {
		return
	}
	var keys []any
	for _, blob := range []bundle.Blob{b.Manifest, b.ConfigBlob, b.Layer} {
		if !s.cache.pin(blob.Digest, blob.Data) {
			s.cache.unpin(keys...)
			s.full = true
			return
		}
		keys = append(keys, blob.Digest)
	}
	s.held[b.Manifest.Digest] = keys
}

// keepOnly lets the cache evict the bundles that snap does not offer.
func (s *pinnedBundles) keepOnly(snap *snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
bundles:
	for d, keys := range s.held {
		for _, ch := range snap.channels {
			if _, offered := ch.current[d]; offered {
				continue bundles
			}
		}
		s.cache.unpin(keys...)
		delete(s.held, d)
		s.full = false
	}
}

func (s *pinnedBundles) holds(picks ...channel.Pick) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pick := range picks {
		if s.held[pick.Digest] == nil {
			return false
		}
	}
	return true
}

func (s *pinnedBundles) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.full
}

func (s *pinnedBundles) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.held)
}

// prefetchEach pins the bundles of each new snapshot in the background, since
// readiness does not wait for them. After an outage it goes on at the next refresh.
func (s *Server) prefetchEach(ctx context.Context, refreshed <-chan struct{}) {
	var done *snapshot
	var warned bool
	for {
		select {
		case <-ctx.Done():
			return
		case <-refreshed:
		}
		snap := s.snapshot.Load()
		if snap == done || s.prefetchAll(ctx, snap) != nil {
			continue
		}
		done = snap
		if s.pinned.isFull() && !warned {
			warned = true
			s.log.Warn("the current bundles do not fit in half of the cache, so some cannot be served while the " +
				"catalog is down; raise --cache-size")
		}
	}
}

func (s *Server) prefetchAll(ctx context.Context, snap *snapshot) error {
	var picks []channel.Pick
	for _, ch := range snap.channels {
		picks = append(picks, ch.newSince(nil)...)
	}
	return s.pinned.prefetch(ctx, picks, func(err error) bool {
		if isDamage(err) {
			s.logError("a bundle cannot be served", err)
		}
		return isDamage(err) || isNotMirrored(err)
	})
}

// newSince returns the current picks that were not current in old, which may be nil.
func (c *channelState) newSince(old *channelState) []channel.Pick {
	var picks []channel.Pick
	for d, pick := range c.current {
		if old == nil || old.current[d].Digest == "" {
			picks = append(picks, pick)
		}
	}
	return picks
}

// currentPicks returns what clusters that name no version are offered: for each
// Kubernetes version the newest of each add-on, and the newest that each of
// their requirements allows. It reads ranges rather than resolving every
// add-on for every minor, so it leaves out what only backtracking would pick.
func currentPicks(ch *channel.Channel) map[digest.Digest]channel.Pick {
	picks := map[digest.Digest]channel.Pick{}
	seen := map[bundle.Requirement]bool{}
	var visit func(bundle.Requirement)
	visit = func(want bundle.Requirement) {
		if seen[want] {
			return
		}
		seen[want] = true
		allowed, err := bundle.ParseConstraint(want.Version)
		if err != nil {
			return
		}
		var covered, last kube.Range
		entries := ch.Entries(want.Name)
		for i := range entries {
			e := &entries[i]
			if e.Kubernetes.Equal(last) || !allowed.Allows(e.Version) {
				continue
			}
			obstacles := e.Obstacles(want.Name, "")
			if obstacles&^channel.NotRolledOut != 0 {
				continue
			}
			wider := covered.Union(e.Kubernetes)
			if !wider.Equal(covered) {
				picks[e.Digest] = e.Pick(want.Name)
				for _, r := range e.Requires {
					visit(r)
				}
			}
			if obstacles == 0 {
				covered, last = wider, e.Kubernetes
			}
		}
	}
	for _, a := range ch.Index.Addons {
		visit(bundle.Requirement{Name: a.Name})
	}
	return picks
}
