package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
)

// Heads sort by sequence, so a reader that holds one needs only the tags that
// follow it. Other channels' heads stand there too, perhaps thousands. So a writer
// whose head skips sequences leaves a gap tag at every gapStep of them, and the
// reader looks no further than that. Likewise every channel has a tag at sequence 1.
const (
	gapStep = 8
	// maxGapTags covers every head that a racing writer can have put in a gap.
	maxGapTags = 8
	// gapsTrustedFor bounds how long a reader can miss a jump by release 0.1,
	// which leaves no gap tags.
	gapsTrustedFor = 10 * time.Minute
	minPollSize    = 16
)

var gapPattern = regexp.MustCompile(`^\d{12}\.([a-z][a-z0-9-]*)\.gap$`)

func gapTag(name string, at uint64) string { return fmt.Sprintf("%012d.%s.gap", at, name) }

// gapTags returns the tags that go with a head, given the highest one before it, or 0.
func gapTags(name string, from, to uint64) (tags []string) {
	if from == 0 && to > 1 {
		return []string{gapTag(name, 1)}
	}
	for at := from + gapStep; at < to && len(tags) < maxGapTags; at += gapStep {
		tags = append(tags, gapTag(name, at))
	}
	return tags
}

// sequenceOf returns the sequence with which a tag starts, or else the greatest number.
func sequenceOf(tag string) uint64 {
	if len(tag) > 12 && tag[12] == '.' {
		if sequence, err := strconv.ParseUint(tag[:12], 10, 64); err == nil {
			return sequence
		}
	}
	return math.MaxUint64
}

func bySequence(a, b string) int { return cmp.Compare(sequenceOf(a), sequenceOf(b)) }

// poll lists again, in one short page, from the tag at an index of v up to a
// sequence. It returns nil where that page is not sure to hold all of those tags.
func (s *Store) poll(ctx context.Context, v view, at int, reach uint64) []string {
	first := v.tags[at]
	if _, failed := s.pollFailed.Load(first); failed || !v.ordered {
		return nil
	}
	size := minPollSize
	for at+size <= len(v.tags) && sequenceOf(v.tags[at+size-1]) <= reach {
		size++
	}
	var last string
	if at > 0 {
		last = v.tags[at-1]
	}
	if v.fresh {
		last = justAfter(last)
	}
	next, err := s.remote.newPager(s.Repository(layout.ChannelsRepo)).read(ctx, pageAfter(last, size), size)
	if err != nil || !slices.Contains(next.tags, first) {
		if err == nil || errors.Is(err, store.ErrRefused) {
			s.pollFailed.Store(first, true)
		}
		return nil
	}
	end := sequenceOf(next.tags[len(next.tags)-1])
	reached := end == math.MaxUint64 || (end > reach && time.Since(v.started) < gapsTrustedFor)
	if next.more && (!reached || !slices.IsSortedFunc(next.tags, bySequence)) {
		return nil
	}
	return next.tags
}

// stillHighest reports whether a poll shows that a head is its channel's highest.
func (s *Store) stillHighest(ctx context.Context, name, held string) bool {
	v := s.lastListed()
	at, listed := slices.BinarySearch(v.tags, held)
	if !listed || overtaken(v.tags[at+1:], name, held) {
		return false
	}
	tags := s.poll(ctx, v, at, sequenceOf(held)+gapStep)
	return tags != nil && !overtaken(tags, name, held)
}

// listChannels returns tags that name every channel: the last listing's, if a poll
// shows that no channel has come or gone since.
func (s *Store) listChannels(ctx context.Context) (view, error) {
	v := s.lastListed()
	if len(v.tags) == 0 {
		return s.list(ctx)
	}
	known := channelsOf(v.tags)
	isNew := func(tag string) bool {
		if sequenceOf(tag) == math.MaxUint64 || tag == startTag {
			return false
		}
		name, _, _ := strings.Cut(tag[13:], ".")
		return !slices.Contains(known, name)
	}
	tags := s.poll(ctx, v, 0, 1)
	isGone := func(tag string) bool { return sequenceOf(tag) == 1 && !slices.Contains(tags, tag) }
	if tags == nil || slices.ContainsFunc(tags, isNew) || slices.ContainsFunc(v.tags, isGone) ||
		time.Since(v.started) > gapsTrustedFor {
		return s.list(ctx)
	}
	return v, nil
}

// overtaken reports whether any tag is a higher head of the channel, or a gap before one.
func overtaken(tags []string, name, held string) bool {
	return slices.ContainsFunc(tags, func(tag string) bool {
		if tag <= held || sequenceOf(tag) == math.MaxUint64 || !strings.HasPrefix(tag[13:], name+".") {
			return false
		}
		return headPattern.MatchString(tag) || (gapPattern.MatchString(tag) && sequenceOf(tag) > sequenceOf(held))
	})
}
