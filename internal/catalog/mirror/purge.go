package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

// planPurges takes the versions that the source has purged out of the plan, and
// notes those that the destination must delete.
func (r *run) planPurges(_ context.Context, p *plan) error {
	purged := func(name string) bool {
		addon, version, _ := strings.Cut(name, "@")
		inChannel := func(c *channelPlan) bool { return c.Purged(addon, version) }
		return r.source.catalog.Purged.Find(addon, version) != nil || slices.ContainsFunc(p.channels, inChannel)
	}
	maps.DeleteFunc(p.picks, func(name string, _ channel.Pick) bool { return purged(name) })
	for _, item := range r.before.receipt.Items {
		if !item.IsImage() && purged(item.Name) {
			p.purged = append(p.purged, item)
			delete(p.held, item.Name)
		}
	}
	return nil
}

// knowsPurges reports whether the destination's description has every purge of the source's.
func (r *run) knowsPurges() bool {
	return !slices.ContainsFunc(r.source.catalog.Purged, func(w channel.Withdrawal) bool {
		return !slices.Contains(r.before.catalog.Purged, w)
	})
}

// copyPurges passes the purges on to further mirrors, and to an origin that is made from this one.
func (r *run) copyPurges(c *channel.Catalog) {
	for _, w := range r.source.catalog.Purged {
		c.Purged = c.Purged.With(w)
	}
	c.PurgedYAML = sorted(append(c.PurgedYAML, r.source.catalog.PurgedYAML...))
}

// deletePurged deletes those versions, but for the blobs that others share.
func (r *run) deletePurged(ctx context.Context, p *plan) error {
	purger, ok := r.to.Store.(store.Purger)
	if !ok || len(p.purged) == 0 {
		return nil
	}
	needed := r.next.Digests()
	for _, item := range p.purged {
		own := item.Tags[0]
		var blobs []ocispec.Descriptor
		for _, d := range item.Blobs {
			if d != own.Digest && !needed[d] {
				blobs = append(blobs, ocispec.Descriptor{Digest: d})
			}
		}
		err := purger.DeleteVersion(ctx, item.Repository, own.Name, own.Descriptor(), blobs)
		if errors.Is(err, store.ErrStillStored) || errors.Is(err, store.ErrCannotDelete) {
			r.warnf("%s was purged: %v", item.Name, err)
		} else if err != nil {
			return fmt.Errorf("delete %s, which was purged, from %s: %w", item.Name, r.to, err)
		}
	}
	return nil
}
