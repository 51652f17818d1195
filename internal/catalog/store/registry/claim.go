package registry

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// Before it writes a version's tag, a writer leaves a claim and looks for claims
// with other content. Of two rivals at least one sees the other. One that sees a
// lower claim withdraws its own; one that sees only higher claims waits until
// they are withdrawn, or the tag appears. So at most one writes, and one does.
//
// A claim that has been listed for a whole lease is taken for a killed writer's.
// In return, a writer acts on its own claim only during the first half of that.
const (
	addonPrefix = "addon."
	separator   = "_" // no add-on's name has one
	withdrawn   = "_x"

	claimLease = 30 * time.Second
)

var errDisputed = errors.New("another writer has claimed the version")

// Claim implements [store.Store].
func (s *Store) Claim(
	ctx context.Context, addon, tag string, manifest bundle.Blob, blobs ...bundle.Blob,
) (winner ocispec.Descriptor, err error) {
	if err := layout.CheckTag(addon, tag); err != nil {
		return winner, err
	}
	c := claimant{Store: s, addon: addon, firstSeen: map[string]time.Time{}, rivalLease: claimLease}
	c.slot = addonPrefix + addon + separator + digest.FromString(tag).Encoded()[:16] + separator
	c.content = c.slot + manifest.Digest.Encoded()[:16]

	// The blobs go up while the first claim is made.
	upload := sync.OnceValue(func() error { return store.PutAll(ctx, s, addon, blobs...) })
	notify := sync.OnceFunc(func() {
		s.remote.opts.Notify(fmt.Sprintf("waiting for another writer of %s:%s", addon, tag))
	})
	policy := retry.Policy{If: retry.Is(errDisputed), Delay: 10 * time.Millisecond, MaxDelay: time.Second}
	err = policy.Do(ctx, func() error {
		if err := parallel.All(ctx, c.step, func(context.Context) error { return upload() }); err != nil {
			return err
		}
		winner, err = s.Tag(ctx, addon, tag)
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if c.disputed {
			notify()
		}
		if c.disputed || c.own == "" || time.Since(c.since) >= claimLease/2 {
			return errDisputed
		}
		ctx, cancel := context.WithDeadline(ctx, c.since.Add(claimLease))
		defer cancel()
		winner = manifest.Descriptor
		return s.remote.PutManifest(ctx, s.Repository(addon), tag, manifest)
	})
	// Where the tag is sure not to appear, whoever comes next need not wait.
	if errors.Is(err, store.ErrRefused) || (err != nil && upload() != nil) {
		_ = c.withdraw(ctx)
	}
	return winner, err
}

type claimant struct {
	*Store
	addon string
	// slot starts every claim on this version, and content every one for our manifest.
	slot, content string
	firstSeen     map[string]time.Time
	// rivalLease is how long we take a rival's claim to be living.
	rivalLease time.Duration

	// own is our latest claim, which no rival can have seen before since. It is
	// empty while we yield to a rival.
	own                      string
	since                    time.Time
	yielding, disputed, late bool
}

// step makes or renews our claim, and looks for living rivals.
func (c *claimant) step(ctx context.Context) error {
	if !c.yielding && time.Since(c.since) > claimLease/3 {
		if err := c.withdraw(ctx); err != nil {
			return err
		}
		c.own, c.since = c.content+separator+strings.ToLower(rand.Text()[:8]), time.Now()
		if err := c.mark(ctx, c.addon, c.own); err != nil {
			return err
		}
	}
	tags, err := c.claims(ctx)
	if err != nil {
		return err
	}
	rivals := c.rivals(tags)
	c.disputed = len(rivals) > 0
	c.yielding = c.disputed && rivals[0] < c.content
	if c.yielding {
		return c.withdraw(ctx)
	}
	if c.own != "" && !c.disputed && time.Since(c.since) >= claimLease/2 {
		// Twice too late means that listing itself takes this long, for rivals too.
		if c.late {
			c.since = time.Now()
		}
		c.late = true
	}
	return nil
}

// claims returns tags that include every claim that was made before our own.
func (c *claimant) claims(ctx context.Context) ([]string, error) {
	if tags := c.listPrefix(ctx, c.slot); slices.Contains(tags, c.own) {
		return tags, nil
	}
	start := time.Now()
	v, missed, err := c.await(ctx, c.own, func(v view) bool { return c.own == "" || v.has(c.own) })
	if err != nil {
		return nil, err
	}
	if missed.After(c.since) {
		c.since = missed
	}
	if missed.Sub(start) > claimLease/6 {
		// A rival needs time to see our withdrawal, and then its own next claim.
		c.rivalLease = claimLease + 2*MaxLag
	}
	if c.own == "" || v.pages == 1 {
		return v.tags, nil
	}
	return c.snapshot(ctx, v, func(tag string) bool { return strings.HasPrefix(tag, c.slot) })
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
		if time.Since(c.firstSeen[tag]) < c.rivalLease && !slices.Contains(tags, tag+withdrawn) {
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
