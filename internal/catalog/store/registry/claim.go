package registry

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// Before it writes a version's tag, a writer leaves a claim and looks for claims
// with other content. Of two rivals at least one sees the other. One that sees a
// lower claim withdraws its own; one that sees only higher claims waits until
// they are withdrawn, or the tag appears. So at most one writes, and one does.
//
// A claim that has stood for a whole lease is taken for a killed writer's. In
// return, a writer acts on its own claim only during the first half of that.
const (
	addonPrefix = "addon."
	separator   = "_" // no add-on's name has one
	withdrawn   = "_x"
)

// claimLease is a variable for the tests' sake.
var claimLease = 30 * time.Second

// Claim implements [store.Store].
func (s *Store) Claim(ctx context.Context, addon, tag string, manifest bundle.Blob) (ocispec.Descriptor, error) {
	if err := layout.CheckTag(addon, tag); err != nil {
		return ocispec.Descriptor{}, err
	}
	slot := addonPrefix + addon + separator + digest.FromString(tag).Encoded()[:16] + separator
	c := claimant{Store: s, addon: addon, slot: slot, content: slot + manifest.Digest.Encoded()[:16],
		firstSeen: map[string]time.Time{}}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, claimLease/30) {
		free, err := c.step(ctx)
		if err != nil {
			return ocispec.Descriptor{}, err
		}
		if taken, err := s.Tag(ctx, addon, tag); !errors.Is(err, store.ErrNotFound) {
			return taken, err
		}
		if free && time.Since(c.since) < claimLease/2 {
			ctx, cancel := context.WithDeadline(ctx, c.since.Add(claimLease))
			defer cancel()
			if err := s.remote.PutManifest(ctx, s.Repository(addon), tag, manifest); err != nil {
				// Whoever comes next, perhaps with another config type, need not wait.
				if errors.Is(err, store.ErrRefused) {
					_ = c.withdraw(ctx)
				}
				return ocispec.Descriptor{}, err
			}
			return manifest.Descriptor, nil
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return ocispec.Descriptor{}, fmt.Errorf("waiting for another writer of %s:%s: %w", addon, tag, err)
		}
	}
}

type claimant struct {
	*Store
	addon string
	// slot starts every claim on this version, and content every one for our manifest.
	slot, content string
	firstSeen     map[string]time.Time

	// own is our latest claim, made at since. It is empty while we yield to a rival.
	own      string
	since    time.Time
	yielding bool
}

// step reports whether we hold a claim that no living rival disputes.
func (c *claimant) step(ctx context.Context) (free bool, err error) {
	if !c.yielding && time.Since(c.since) > claimLease/3 {
		if err := c.withdraw(ctx); err != nil {
			return false, err
		}
		c.own, c.since = c.content+separator+strings.ToLower(rand.Text()[:8]), time.Now()
		if err := c.mark(ctx, c.addon, c.own); err != nil {
			return false, err
		}
	}
	var tags []string
	if c.yielding {
		tags, err = c.Tags(ctx, layout.ChannelsRepo)
	} else {
		tags, err = c.snapshot(ctx, c.own, func(tag string) bool { return strings.HasPrefix(tag, c.slot) })
	}
	if err != nil {
		return false, err
	}
	rivals := c.rivals(tags)
	c.yielding = len(rivals) > 0 && rivals[0] < c.content
	if c.yielding {
		return false, c.withdraw(ctx)
	}
	return c.own != "" && len(rivals) == 0, nil
}

// rivals returns the living claims on our version for other content, sorted.
func (c *claimant) rivals(tags []string) (rivals []string) {
	for _, tag := range tags {
		if !strings.HasPrefix(tag, c.slot) || strings.HasPrefix(tag, c.content) || strings.HasSuffix(tag, withdrawn) {
			continue
		}
		if _, seen := c.firstSeen[tag]; !seen {
			c.firstSeen[tag] = time.Now()
		}
		if time.Since(c.firstSeen[tag]) < claimLease && !slices.Contains(tags, tag+withdrawn) {
			rivals = append(rivals, tag)
		}
	}
	return rivals
}

func (c *claimant) withdraw(ctx context.Context) error {
	own := c.own
	if own == "" {
		return nil
	}
	c.own, c.since = "", time.Time{}
	return c.mark(ctx, c.addon, own+withdrawn)
}
