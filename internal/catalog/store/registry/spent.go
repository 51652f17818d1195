package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
)

// Every reader lists ChannelsRepo, so the tags that have done their work are
// worth deleting. This file finds them; when that is safe is for the caller to say.

const notesAtOnce = 16

// ChangeTag is the tag under which a change was proposed.
func ChangeTag(name string, base uint64, id string) string {
	return fmt.Sprintf("change.%s.%d.%s", name, base, id)
}

// HeadTags returns, lowest first, the tags of a channel's heads and of the
// notes that go with them: those of the current head, and all the earlier ones.
func HeadTags(tags []string, name string) (current, earlier []string) {
	heads := headTags(tags, name)
	for _, tag := range tags {
		head := tag
		if !headPattern.MatchString(head) {
			head = tag[:max(strings.LastIndexByte(tag, '.'), 0)]
		}
		if at, ok := slices.BinarySearch(heads, head); ok && at == len(heads)-1 {
			current = append(current, tag)
		} else if ok {
			earlier = append(earlier, tag)
		}
	}
	return current, earlier
}

// AddonTags returns the tags that say that an add-on exists, claims among them.
func AddonTags(tags []string, addon string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		return tag != addonPrefix+addon && !strings.HasPrefix(tag, addonPrefix+addon+separator)
	})
}

// SpentClaims returns the claims that were made before a time. Each add-on
// keeps one tag, by which it is listed.
func (s *Store) SpentClaims(ctx context.Context, tags []string, before time.Time) ([]string, error) {
	var candidates []string
	for _, addon := range addonsOf(tags) {
		// The first is the plain mark if there is one. If it is a claim, its
		// withdrawal must stay with it, or it would seem to stand again.
		own := AddonTags(tags, addon)
		for _, tag := range own {
			if tag != own[0] && tag != own[0]+withdrawn {
				candidates = append(candidates, tag)
			}
		}
	}
	var mu sync.Mutex
	var spent []string
	err := parallel.Each(ctx, candidates, notesAtOnce, func(ctx context.Context, tag string) error {
		data, err := s.ReadNote(ctx, tag, 1024)
		if made, parseErr := time.Parse(time.RFC3339, string(data)); parseErr == nil && made.Before(before) {
			mu.Lock()
			defer mu.Unlock()
			spent = append(spent, tag)
		}
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	})
	return spent, err
}

// DeleteNotes removes tags from ChannelsRepo, side by side.
func (s *Store) DeleteNotes(ctx context.Context, tags []string) error {
	return parallel.Each(ctx, tags, notesAtOnce, func(ctx context.Context, tag string) error {
		if err := s.DeleteNote(ctx, tag); err != nil {
			return fmt.Errorf("delete %s:%s, which the registry and the account must allow: %w", layout.ChannelsRepo, tag, err)
		}
		return nil
	})
}
