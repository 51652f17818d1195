package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

const (
	refreshTimeout = 5 * time.Minute
	// maxChannels keeps a forged catalog.json from making requests and metric
	// series without end.
	maxChannels = 1000
)

// follow refreshes until ctx ends, and tells of each refresh once it is ready.
func (s *Server) follow(ctx context.Context, refreshed chan<- struct{}) {
	for {
		s.refresh(ctx)
		interval := s.cfg.refreshInterval()
		if s.snapshot.Load() == nil {
			interval = min(interval, time.Second)
		} else if len(refreshed) == 0 {
			refreshed <- struct{}{}
		}
		// Replicas that started together drift apart, and spread their reads.
		if !pause(ctx, interval-rand.N(interval/10)) {
			return
		}
	}
}

// refresh reads every head and swaps in what is new and sound. A channel that
// fails keeps its last good state and holds up no other.
func (s *Server) refresh(life context.Context) {
	s.refreshing.Lock()
	defer s.refreshing.Unlock()
	ctx, cancel := context.WithTimeout(life, refreshTimeout)
	defer cancel()
	old := s.snapshot.Load()
	ready := old != nil
	if !ready {
		old = &snapshot{}
	}
	failures := map[string]error{}
	next := &snapshot{catalog: old.catalog, channels: map[string]*channelState{}}
	if described, err := s.source.store.Catalog(ctx); errors.Is(err, store.ErrNotFound) {
		failures[""] = layout.NoCatalog{At: s.source.store}
	} else if err != nil {
		failures[""] = err
	} else {
		next.catalog = described
		s.source.catalog.Store(described)
	}
	if next.catalog != nil {
		s.refreshChannels(ctx, old, next, failures)
	}
	if life.Err() != nil {
		return
	}
	if ready || canStart(next, failures) {
		s.swap(life, old, next)
	}
	s.report(failures)
}

// refreshSoon returns the snapshot of an extra refresh, or the present one if
// that takes long. Requests cause at most two refreshes a second.
func (s *Server) refreshSoon(ctx context.Context) *snapshot {
	ctx, cancel := context.WithTimeout(ctx, revalidateTimeout)
	defer cancel()
	_, _ = s.cache.reload(ctx, "refresh", func(context.Context) ([]byte, error) {
		if pause(s.cache.ctx, time.Second/2) {
			s.refresh(s.cache.ctx)
		}
		return nil, nil
	})
	return s.snapshot.Load()
}

func (s *Server) refreshChannels(ctx context.Context, old, next *snapshot, failures map[string]error) {
	names := s.cfg.Channels
	if len(names) == 0 {
		// No signature covers the list, so leaving a channel out does not remove it.
		names = old.names()
		for _, name := range next.catalog.Channels {
			if len(names) < maxChannels && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	states, errs := parallel.Try(names, 8, func(name string) (*channelState, error) {
		return s.load(ctx, name, old.channels[name])
	})
	for i, name := range names {
		last, listed := old.channels[name], slices.Contains(next.catalog.Channels, name)
		headless := errors.Is(errs[i], errNoHead)
		switch {
		case errs[i] == nil:
			next.channels[name] = states[i]
			if err := states[i].checkExpiry(); err != nil {
				failures[name] = err
			}
		case headless && last == nil && listed: // its first head is on the way
		case headless && last != nil && !listed && next.isMirror(): // pruned
		case last != nil:
			next.channels[name], failures[name] = last, errs[i]
		default:
			next.unloaded, failures[name] = append(next.unloaded, name), errs[i]
		}
	}
}

var errNoHead = errors.New("no head")

// load returns a channel's present state, which is old if nothing has changed.
func (s *Server) load(ctx context.Context, name string, old *channelState) (*channelState, error) {
	head, err := s.source.heads.Head(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%w: %w", errNoHead, err)
	} else if err != nil {
		return nil, err
	}
	var known *channel.Channel
	if old != nil {
		known = old.Channel
		if bytes.Equal(head.Raw, old.Head.Raw) {
			return old, nil
		}
		if err := head.Follows(old.Head, s.source.heads.History(ctx, head)); err != nil {
			return nil, err
		}
	}
	ch, err := s.source.heads.Load(ctx, head, known)
	if err == nil {
		ch, err = s.source.heads.LoadLists(ctx, ch, ch.Names())
	}
	if err != nil {
		return nil, err
	}
	next := newChannelState(ch, old)
	next.head = s.bytesResponse(head.Raw, store.PointerHeaders)
	next.expires = s.expiryOf(head)
	if old == nil {
		return next, nil
	}
	// A head is only better than the last one if what it offers can be served.
	if err = s.pinned.prefetch(ctx, next.newSince(old), isNotMirrored); errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w: %w", bundle.ErrIntegrity, err)
	}
	return next, err
}

// canStart keeps a replica out of service while a retry could still give it a
// channel, but lets it serve the sound channels beside a damaged one.
func canStart(first *snapshot, failures map[string]error) bool {
	for _, err := range failures {
		if reasonOf(err) == reasonUnavailable && !errors.Is(err, errNoHead) {
			return false
		}
	}
	return len(first.channels) > 0 || len(failures) == 0
}

func (s *Server) swap(ctx context.Context, old, next *snapshot) {
	if old.catalog != nil && bytes.Equal(old.catalog.Raw, next.catalog.Raw) &&
		maps.Equal(old.channels, next.channels) && slices.Equal(old.unloaded, next.unloaded) {
		return
	}
	s.keepDocuments(ctx, old, next)
	s.snapshot.Store(next)
	s.pinned.keepOnly(next)
	purged := next.purges() > old.purges()
	s.cache.evictIf(func(key any) bool {
		view, ok := key.(viewKey)
		return purged || ok && view.snap != next
	})
	for _, name := range next.names() {
		if ch := next.channels[name]; ch != old.channels[name] {
			s.log.Info("serving", "channel", name, "sequence", ch.Head.Sequence, "addons", len(ch.Index.Addons),
				"verified", s.source.verifies)
		}
	}
}

// keepDocuments is for a client that has just read the old head, and will ask for what it names.
func (s *Server) keepDocuments(ctx context.Context, old, next *snapshot) {
	for name, was := range old.channels {
		if was == next.channels[name] {
			continue
		}
		for d, document := range was.documents {
			if next.document(d) == nil {
				_, _ = load(ctx, s.cache, d, document.decompress) // or else the catalog has it
			}
		}
	}
}
