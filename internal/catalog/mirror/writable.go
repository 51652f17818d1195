package mirror

import (
	"context"
	"errors"
	"sync"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/gc"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// setWritableMode makes the run copy all that the source has, and leave an origin.
func (r *run) setWritableMode() {
	r.mode.role = channel.Origin
	r.mode.upToDate = r.holdsAllPushed
	r.mode.addDocuments = r.addHistory
	r.mode.addPicks = r.addPushed
}

// addHistory adds what an origin keeps of a channel's past: every head, and the
// recent indexes with their lists, to which it can be rolled back.
func (r *run) addHistory(ctx context.Context, c *channelPlan) error {
	seen := map[digest.Digest]bool{}
	for _, n := range c.documents.roots {
		seen[n.Digest] = true
	}
	add := func(ref channel.Ref, data []byte) {
		if !seen[ref.Digest] {
			seen[ref.Digest] = true
			c.addDocument(ref, data)
		}
	}
	age, oldest := 0, c.Head
	for head, err := range r.client.History(ctx, c.Head) {
		if err != nil {
			return err
		}
		age++
		if head == c.Head {
			continue
		}
		add(channel.RefTo(head.Raw), head.Raw)
		oldest = head
		if age > gc.KeptIndexes || r.source.catalog.Role != channel.Origin || seen[head.Index.Digest] {
			continue
		}
		past, err := r.client.Load(ctx, head, nil)
		if errors.Is(err, bundle.ErrIntegrity) { // an origin that was restored from a mirror has none
			continue
		} else if err != nil {
			return err
		}
		add(head.Index, past.Index.Raw)
		for _, a := range past.Index.Addons {
			add(a.Ref, nil)
		}
	}
	if oldest.Previous != nil {
		r.warnf("%s has no history of channel %s before sequence %d", r.from, c.Head.Channel, oldest.Sequence)
	}
	return nil
}

// addPushed adds the versions that are in no channel.
func (r *run) addPushed(ctx context.Context, picks map[string]channel.Pick) error {
	addons, err := r.from.Addons(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		r.warnf("%s cannot be listed, so versions that are in no channel are left behind", r.from)
		return nil
	} else if err != nil {
		return err
	}
	var mu sync.Mutex
	return parallel.Each(ctx, addons, concurrency, func(ctx context.Context, addon string) error {
		tags, err := r.from.Tags(ctx, addon)
		if err != nil {
			return err
		}
		for _, tag := range tags {
			version, isVersion := bundle.VersionOfTag(tag)
			mu.Lock()
			_, known := picks[addon+"@"+version]
			mu.Unlock()
			if !isVersion || known {
				continue
			}
			pick, err := r.client.Pushed(ctx, addon, version)
			if err != nil {
				return err
			}
			mu.Lock()
			picks[pick.String()] = pick
			mu.Unlock()
		}
		return nil
	})
}

// holdsAllPushed reports whether the destination has every version of the
// source. The heads cannot tell, since a push to no channel moves none.
func (r *run) holdsAllPushed(ctx context.Context) (bool, error) {
	if !r.isUnchanged() {
		return false, nil
	}
	if err := refetch.Do(ctx, func() error { return r.before.loadInventory(ctx) }); err != nil {
		return false, r.mode.onDamage(err)
	}
	picks := map[string]channel.Pick{}
	for _, item := range r.before.receipt.Items {
		picks[item.Name] = channel.Pick{}
	}
	held := len(picks)
	err := r.addPushed(ctx, picks)
	return len(picks) == held, err
}
