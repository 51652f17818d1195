package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
)

// Every reader lists ChannelsRepo, so the tags that have done their work are
// worth deleting. This file finds them; when that is safe is for the caller to say.

const concurrency = 16

// ChangeTag is the tag under which a change was proposed.
func ChangeTag(name string, base uint64, id string) string {
	return fmt.Sprintf("change.%s.%d.%s", name, base, id)
}

// HeadTags returns, lowest first, the tags of a channel's heads and of the
// documents that go with them: those of the current head, and all the earlier ones.
func HeadTags(tags []string, name string) (current, earlier []string) {
	heads := headTags(tags, name)
	for _, tag := range tags {
		if gap := gapPattern.FindStringSubmatch(tag); gap != nil && gap[1] == name {
			if sequenceOf(tag) == 1 {
				current = append(current, tag)
			} else {
				earlier = append(earlier, tag)
			}
			continue
		}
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

// addonTags returns the tags that say that an add-on exists, claims among them.
func addonTags(tags []string, addon string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		return tag != addonPrefix+addon && !strings.HasPrefix(tag, addonPrefix+addon+separator)
	})
}

// ExpiredClaims returns the claims that were made before a time. Each add-on
// keeps one tag, by which it is listed.
func (s *Store) ExpiredClaims(ctx context.Context, tags []string, before time.Time) ([]string, error) {
	var candidates []string
	for _, addon := range addonsOf(tags) {
		// The first is the plain mark if there is one. If it is a claim, its
		// withdrawal must stay with it, or it would seem to stand again.
		own := addonTags(tags, addon)
		for _, tag := range own {
			if tag != own[0] && tag != own[0]+withdrawn {
				candidates = append(candidates, tag)
			}
		}
	}
	var mu sync.Mutex
	var expired []string
	err := parallel.Each(ctx, candidates, concurrency, func(ctx context.Context, tag string) error {
		data, err := s.readDocument(ctx, tag, 1024)
		if made, parseErr := time.Parse(time.RFC3339, string(data)); parseErr == nil && made.Before(before) {
			mu.Lock()
			defer mu.Unlock()
			expired = append(expired, tag)
		}
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	})
	return expired, err
}

// DeleteDocuments removes tags from ChannelsRepo, side by side.
func (s *Store) DeleteDocuments(ctx context.Context, tags []string) error {
	return parallel.Each(ctx, tags, concurrency, s.deleteDocument)
}

func (s *Store) deleteDocument(ctx context.Context, tag string) error {
	d, err := s.Tag(ctx, layout.ChannelsRepo, tag)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return s.DeleteTag(ctx, layout.ChannelsRepo, tag, d.Digest)
}

// deleteHeads removes heads, and waits until no reader would pick one.
func (s *Store) deleteHeads(ctx context.Context, tags []string) error {
	if len(tags) == 0 {
		return nil
	}
	if err := s.DeleteDocuments(ctx, tags); err != nil {
		return err
	}
	_, _, err := s.await(ctx, tags[0], func(v view) bool { return !slices.ContainsFunc(tags, v.has) })
	return err
}

// DeleteTag implements [store.Deleter]. Google's registries delete a manifest only
// once it has no tag, others only by its digest, and some leave its tags behind.
func (s *Store) DeleteTag(ctx context.Context, repo, tag string, manifest digest.Digest) error {
	repo = s.Repository(repo)
	untagged := s.remote.DeleteManifest(ctx, repo, tag) == nil
	err := s.remote.DeleteManifest(ctx, repo, string(manifest))
	refused := errors.Is(err, store.ErrRefused) || errors.Is(err, errDenied)
	switch {
	case err == nil, errors.Is(err, store.ErrNotFound):
		return nil
	case refused && untagged: // the manifest goes with its last tag
		return nil
	case refused:
		return fmt.Errorf("%s:%s stays, since %w: %v", repo, tag, store.ErrCannotDelete, err)
	}
	return fmt.Errorf("delete %s:%s: %w", repo, tag, err)
}

// DeleteChannels implements [store.Deleter].
func (s *Store) DeleteChannels(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	tags, err := s.Tags(ctx, layout.ChannelsRepo)
	if err != nil {
		return err
	}
	for _, name := range names {
		// The earlier heads go first, or one of them would become the current one.
		current, earlier := HeadTags(tags, name)
		if err := s.DeleteDocuments(ctx, earlier); err != nil {
			return err
		}
		if err := s.deleteHeads(ctx, current); err != nil {
			return err
		}
	}
	return nil
}

// DeleteAddons implements [store.Deleter].
func (s *Store) DeleteAddons(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	tags, err := s.Tags(ctx, layout.ChannelsRepo)
	if err != nil {
		return err
	}
	var marks []string
	for _, name := range names {
		marks = append(marks, addonTags(tags, name)...)
	}
	return s.DeleteDocuments(ctx, marks)
}
