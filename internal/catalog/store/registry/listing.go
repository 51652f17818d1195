package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
)

// MaxLag is how far a registry's listing of tags may lag behind a write.
const MaxLag = 2 * time.Minute

// ErrLag marks a write that the registry did not list in time.
var ErrLag = errors.New("the registry's listing of tags lags")

// view is one listing of ChannelsRepo.
type view struct {
	// listing has its tags sorted.
	listing
	// ordered says that the registry gave the heads first, by sequence.
	ordered bool
	started time.Time
}

func (v view) has(tag string) bool {
	_, found := slices.BinarySearch(v.tags, tag)
	return found
}

// list fails with [store.ErrNotFound] where there is no ChannelsRepo.
func (s *Store) list(ctx context.Context) (view, error) {
	v := view{started: time.Now()}
	l, err := s.remote.list(ctx, s.Repository(layout.ChannelsRepo))
	if err != nil {
		return v, err
	}
	v.ordered = slices.IsSortedFunc(l.tags, bySequence)
	slices.Sort(l.tags)
	v.listing = l

	s.mu.Lock()
	defer s.mu.Unlock()
	if !v.started.Before(s.listed.started) {
		s.listed = v
	}
	for _, name := range addonsOf(v.tags) {
		s.marked[name] = true
	}
	return v, nil
}

// listPrefix returns the tags with a prefix from one short page, or nil where
// that is not sure to be all of them.
func (s *Store) listPrefix(ctx context.Context, prefix string) []string {
	const size = 100
	if v := s.lastListed(); !v.fresh || !v.has(startTag) || v.pages == 1 {
		return nil
	}
	// The prefix ends in an underscore, which sorts after the hyphen of a made-up tag.
	last := prefix[:len(prefix)-1] + justAfter("")[1:]
	next, err := s.remote.newPager(s.Repository(layout.ChannelsRepo)).read(ctx, pageAfter(last, size), size)
	if err != nil || len(next.tags) == 0 {
		return nil
	}
	if next.more &&
		(!strings.HasPrefix(next.tags[0], prefix) || strings.HasPrefix(next.tags[len(next.tags)-1], prefix)) {
		return nil
	}
	slices.Sort(next.tags)
	return slices.DeleteFunc(next.tags, func(tag string) bool { return !strings.HasPrefix(tag, prefix) })
}

func (s *Store) lastListed() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listed
}

var errNotYet = errors.New("not listed yet")

// await lists ChannelsRepo until shown accepts a listing as showing the write of
// a tag. It also returns when the last listing began that did not, if there was one.
func (s *Store) await(ctx context.Context, tag string, shown func(view) bool) (v view, missed time.Time, err error) {
	start := time.Now()
	nextNotice := 2 * time.Second
	policy := retry.Policy{If: retry.Is(errNotYet), Delay: 10 * time.Millisecond, MaxDelay: 2 * time.Second}
	err = policy.Do(ctx, func() error {
		v, err = s.list(ctx)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if shown(v) {
			return nil
		}
		missed = v.started
		waited := missed.Sub(start)
		if waited > MaxLag+5*time.Second {
			return fmt.Errorf("%w by more than %s: it does not show the write of %s, which may still take effect; "+
				"shorten the time for which the registry, or a proxy in front of it, caches tags/list",
				ErrLag, MaxLag, s.where(tag))
		}
		if waited >= nextNotice {
			s.remote.opts.Notify(fmt.Sprintf("waiting for the registry to list %s (%s of at most %s)",
				s.where(tag), waited.Round(time.Second), MaxLag))
			nextNotice += 15 * time.Second
		}
		return errNotYet
	})
	return v, missed, err
}

// snapshot returns the relevant tags as they all stood at one moment after the
// listing v began. One listing is not that, since its pages are read at
// different times; two that agree are.
func (s *Store) snapshot(ctx context.Context, v view, relevant func(tag string) bool) ([]string, error) {
	only := func(v view) []string {
		return slices.DeleteFunc(slices.Clone(v.tags), func(tag string) bool { return !relevant(tag) })
	}
	last := only(v)
	deadline := time.Now().Add(MaxLag)
	for listings := 1; listings < 10 || time.Now().Before(deadline); listings++ {
		v, err := s.list(ctx)
		if err != nil {
			return nil, err
		}
		tags := only(v)
		if slices.Equal(tags, last) {
			return tags, nil
		}
		last = tags
	}
	return nil, fmt.Errorf("no two listings of the tags of %s agreed in %s; try again", s, MaxLag)
}
