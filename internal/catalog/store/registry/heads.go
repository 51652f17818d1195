package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// A writer pushes its change, takes a snapshot of the tags, folds every change
// that the highest head lacks, and pushes the result. Tags only appear, so of
// two snapshots one holds all of the other. The sequence counts changes, so the
// highest head is the one from the fullest snapshot, and it has them all.
//
// Where listings lag, that holds of the tags that they show. A writer waits until
// they show its change, and before it reports success, its head.

var (
	headPattern   = regexp.MustCompile(`^(\d{12})\.([a-z][a-z0-9-]*)\.([0-9a-f]{16})$`)
	changePattern = regexp.MustCompile(`^change\.([a-z][a-z0-9-]*)\.(\d{1,12})\.([0-9a-f]{16})$`)
)

const (
	maxChangeBytes = 256 << 20
	// maxReferences keeps a manifest under the 200 that GitLab takes.
	maxReferences = 190
)

type taggedHead struct {
	tag  string
	data []byte
}

func headTag(name string, sequence uint64, head []byte) string {
	return fmt.Sprintf("%012d.%s.%s", sequence, name, digest.FromBytes(head).Encoded()[:16])
}

// headTags returns a channel's head tags, highest last. Tags must be sorted.
func headTags(tags []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		m := headPattern.FindStringSubmatch(tag)
		return m == nil || m[2] != name
	})
}

func channelsOf(tags []string) []string {
	names := []string{}
	for _, tag := range tags {
		if m := headPattern.FindStringSubmatch(tag); m != nil && channel.CheckName(m[2]) == nil {
			names = append(names, m[2])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Head implements [store.Store]. While the channel is unchanged, it costs one request.
func (s *Store) Head(ctx context.Context, name string) ([]byte, error) {
	if held := s.held(name); held.tag != "" && s.stillHighest(ctx, name, held.tag) {
		return held.data, nil
	}
	v, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	head, err := s.highest(ctx, v.tags, name)
	if err == nil && head == nil {
		err = fmt.Errorf("channel %s %w in %s", name, store.ErrNotFound, s)
	}
	return head, err
}

// highest returns nil for a channel with no head.
func (s *Store) highest(ctx context.Context, tags []string, name string) ([]byte, error) {
	heads := headTags(tags, name)
	if len(heads) == 0 {
		return nil, nil
	}
	tag := heads[len(heads)-1]
	if held := s.held(name); held.tag == tag {
		return held.data, nil
	}
	data, err := s.readListed(ctx, tag, channel.MaxHeadBytes)
	if err != nil {
		return nil, err
	}
	// A head under a tag that overstates its sequence would hide every later write.
	if head, err := channel.ParseHead(data); err == nil && headTag(name, head.Sequence, data) != tag {
		return nil, fmt.Errorf("%w: %s holds another head (sequence %d) than its tag names; delete that tag",
			bundle.ErrIntegrity, s.where(tag), head.Sequence)
	}
	s.remember(name, tag, data)
	return data, nil
}

func (s *Store) held(name string) taggedHead {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heads[name]
}

func (s *Store) remember(name, tag string, head []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heads[name] = taggedHead{tag, head}
}

// Pending implements [store.Store].
func (s *Store) Pending(ctx context.Context, name string) ([]store.Change, error) {
	tags, err := s.Tags(ctx, layout.ChannelsRepo)
	return s.changes(tags, name), err
}

func (s *Store) changes(tags []string, name string) []store.Change {
	var changes []store.Change
	for _, tag := range tags {
		if m := changePattern.FindStringSubmatch(tag); m != nil && m[1] == name {
			base, _ := strconv.ParseUint(m[2], 10, 64) // twelve digits at most
			changes = append(changes, store.Change{Base: base, ID: m[3], Where: s.where(tag),
				Read: func(ctx context.Context) ([]byte, error) {
					return s.readListed(ctx, tag, maxChangeBytes)
				}})
		}
	}
	return changes
}

// Advance implements [store.Store].
func (s *Store) Advance(ctx context.Context, name string, own store.Change, fold store.Fold) error {
	data, err := own.Read(ctx)
	if err = errors.Join(err, channel.CheckName(name)); err != nil {
		return err
	}
	ownTag := ChangeTag(name, own.Base, own.ID)
	if err := s.writeDocument(ctx, ownTag, data); err != nil {
		return err
	}
	v, _, err := s.await(ctx, ownTag, func(v view) bool { return v.has(ownTag) })
	if err != nil {
		return err
	}
	tags, err := s.snapshot(ctx, v, func(tag string) bool {
		change, head := changePattern.FindStringSubmatch(tag), headPattern.FindStringSubmatch(tag)
		return (change != nil && change[1] == name) || (head != nil && head[2] == name)
	})
	if err != nil {
		return err
	}
	head, err := s.highest(ctx, tags, name)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(tags, func(tag string) bool { return tag == ownTag })
	next, err := fold(ctx, head, append(s.changes(others, name), own))
	if err != nil || next == nil {
		return err
	}
	return s.putHead(ctx, name, next, tags)
}

// putHead stores a head under a manifest that keeps its new blobs. Older blobs are
// kept by the manifests of the heads that brought them. Before lists earlier heads.
func (s *Store) putHead(ctx context.Context, name string, next *store.Next, before []string) error {
	blobs := next.Blobs()
	if err := s.putMissing(ctx, blobs...); err != nil {
		return err
	}
	keep := slices.Clone(next.Kept)
	for _, b := range blobs {
		keep = append(keep, b.Descriptor)
	}
	tag := headTag(name, next.Sequence, next.Head)
	// These go first: the manifests that keep what the head's has no room for, and the gap tags.
	extra := map[string][]ocispec.Descriptor{}
	for part := 1; len(keep) > maxReferences; part++ {
		extra[fmt.Sprintf("%s.%d", tag, part)], keep = keep[:maxReferences], keep[maxReferences:]
	}
	var previous uint64
	if heads := headTags(before, name); len(heads) > 0 {
		previous = sequenceOf(heads[len(heads)-1])
	}
	for _, gap := range gapTags(name, previous, next.Sequence) {
		extra[gap] = nil
	}
	err := parallel.Each(ctx, slices.Sorted(maps.Keys(extra)), concurrency,
		func(ctx context.Context, tag string) error {
			return s.writeDocument(ctx, tag, nil, extra[tag]...)
		})
	if err != nil {
		return err
	}
	if err := s.writeDocument(ctx, tag, next.Head, keep...); err != nil {
		return err
	}
	s.remember(name, tag, next.Head)
	_, _, err = s.await(ctx, tag, func(v view) bool { return v.has(tag) })
	return err
}

// SetHead implements [store.Store]. Going back means deleting the higher heads,
// so next must then bring or keep every document that it needs.
func (s *Store) SetHead(ctx context.Context, name string, next *store.Next) error {
	if err := channel.CheckName(name); err != nil {
		return err
	}
	before := s.lastListed()
	if before.started.IsZero() {
		var err error
		if before, err = s.list(ctx); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	if err := s.putHead(ctx, name, next, before.tags); err != nil || !next.Back {
		return err
	}
	own := headTag(name, next.Sequence, next.Head)
	higher := slices.DeleteFunc(headTags(s.lastListed().tags, name), func(tag string) bool { return tag <= own })
	if err := s.deleteHeads(ctx, higher); err != nil {
		return fmt.Errorf("to take channel %s back, its later heads must be deleted: %w", name, err)
	}
	return nil
}
