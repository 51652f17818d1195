package choose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

var errLockOutdated = errors.New("the lock does not match the list, so resolve it again")

func listOfLock(lock *addon.Lock) (*addon.List, error) {
	var names []string
	for _, pick := range lock.Addons {
		if source := lock.Sources[pick.Name]; source != "" {
			return nil, fmt.Errorf("the lock has %s from %s, not from a catalog: %w", pick.Name, source, ErrNeedsList)
		}
		names = append(names, pick.Name)
	}
	return addon.Of(names...)
}

// locked is an add-on to take from a lock.
type locked struct {
	channel.Pick
	Origin
}

// fromLock takes the lock's version of each item, and then of what those require.
func (r *resolver) fromLock(ctx context.Context) error {
	var next []locked
	want := func(name, catalog string) {
		if pick := r.Lock.Pick(name); pick != nil && !r.asked[name] && r.Lock.Sources[name] == "" {
			next, r.asked[name] = append(next, locked{*pick, Origin{catalog, r.Lock.ChannelOf(name)}}), true
		}
	}
	for _, item := range r.List.Enabled() {
		if err := r.checkLocked(ctx, &item); err != nil {
			return item.Error("", err)
		}
		if !item.Direct() {
			want(item.Name, r.originOf(&item).Catalog)
		}
	}
	for {
		for _, a := range r.selection.Addons {
			for _, need := range a.Requires {
				record, err := r.record(ctx, need.Name)
				if err != nil {
					return err
				}
				// As without a lock, a dependency that another list has customised stays.
				if r.items[need.Name] == nil && (record == nil || !record.Customised) {
					want(need.Name, cmp.Or(r.origins[a.Name].Catalog, r.Catalog))
				}
			}
		}
		if len(next) == 0 {
			break
		}
		if err := r.addLocked(ctx, next); err != nil {
			return err
		}
		next = nil
	}
	if r.List.Bare() {
		r.markImplied()
	}
	return nil
}

// checkLocked refuses an item that has changed since the lock was written.
func (r *resolver) checkLocked(ctx context.Context, item *addon.Item) error {
	pick, direct := r.Lock.Pick(item.Name), r.chosen[item.Name]
	switch {
	case direct != nil && pick != nil && direct.YAMLDigest != pick.YAMLDigest:
		return fmt.Errorf("%w: %s has changed since it was locked", bundle.ErrIntegrity, direct.Source)
	case direct != nil:
	case pick == nil || r.Lock.Sources[item.Name] != "":
		return fmt.Errorf("%w: it has no version of %s", errLockOutdated, item.Name)
	case !meets(pick.Version, item.Version):
		return fmt.Errorf("%w: it has %s, and the list asks for %s", errLockOutdated, pick.Version, item.Version)
	}
	for _, need := range item.Requires {
		record, err := r.record(ctx, need.Name)
		if err != nil {
			return err
		}
		if record == nil && r.items[need.Name] == nil && r.Lock.Pick(need.Name) == nil {
			return fmt.Errorf("%w: it has no version of %s", errLockOutdated, need.Name)
		}
	}
	return nil
}

func (r *resolver) addLocked(ctx context.Context, all []locked) error {
	entries, err := r.lockedEntries(ctx, all)
	if err != nil {
		return err
	}
	bundles, err := parallel.Map(ctx, all, parallelBundles,
		func(ctx context.Context, l locked) (*bundle.Bundle, error) {
			return r.catalogs[l.Catalog].Bundle(ctx, l.Pick)
		})
	if err != nil {
		return err
	}
	for i, l := range all {
		r.addBundle(bundles[i], l.Origin)
		err := r.checkUpgrade(bundles[i].Config)
		if entry := entries[l.Name]; entry != nil && err == nil {
			err = r.checkLockedEntry(l, entry)
		}
		if err != nil {
			return r.items[l.Name].Error("", err)
		}
	}
	return nil
}

// lockedEntries finds what the channels say of locked bundles. A digest needs no
// channel, unless a signature must vouch for it.
func (r *resolver) lockedEntries(ctx context.Context, all []locked) (map[string]*channel.Entry, error) {
	names := map[Origin][]string{}
	for _, l := range all {
		names[l.Origin] = append(names[l.Origin], l.Name)
	}
	channels, entries := map[Origin]*channel.Channel{}, map[string]*channel.Entry{}
	for _, l := range all {
		c, err := r.open(ctx, l.Catalog)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.Name, err)
		}
		ch, read := channels[l.Origin]
		if !read {
			ch, err = c.Channel(ctx, l.Channel, names[l.Origin]...)
			if err != nil && (c.Signed || !errors.Is(err, client.ErrNotFound)) {
				return nil, err
			}
			channels[l.Origin] = ch
		}
		if ch == nil {
			continue
		}
		if yank := ch.YankOf(l.Name, l.Version); yank != nil {
			r.selection.Yanked[l.Name] = yank.Reason
			r.warnf("%s is yanked from %s: %s", l.Pick, l.Channel, yank.Reason)
		}
		switch entry := ch.Entry(l.Name, l.Version); {
		case entry != nil && entry.Pick(l.Name) == l.Pick:
			entries[l.Name] = entry
		case c.Signed && entry == nil:
			return nil, fmt.Errorf("%w: %s is not in the signed index of channel %s",
				trust.ErrUntrusted, l.Pick, l.Channel)
		case c.Signed:
			return nil, fmt.Errorf("%w: the lock pins %s as %s, and channel %s has it as %s",
				bundle.ErrIntegrity, l.Pick, l.Digest, l.Channel, entry.Digest)
		}
	}
	return entries, nil
}

func (r *resolver) checkLockedEntry(l locked, entry *channel.Entry) error {
	if r.cluster.Kubernetes.IsZero() {
		return nil
	}
	r.unranged[l.Name] = false
	if entry.Variant != "" && !entry.Kubernetes.Contains(r.cluster.Kubernetes) {
		r.warnf("%s is the variant for Kubernetes %s: resolve the lock again to get the one for %s",
			l.Pick, entry.Kubernetes, r.cluster.Kubernetes)
	}
	r.warnOfDropped(l.Name, entry.Dropped)
	return checkRange(entry.RunsOn(), entry.Limits, r.cluster.Kubernetes)
}

// markImplied tells the dependencies of a lock that comes with no list: those
// that another add-on requires, and that nobody has installed by name.
func (r *resolver) markImplied() {
	for _, a := range r.selection.Addons {
		record := r.installed[a.Name]
		a.Implied = (record == nil || record.Implied) &&
			slices.ContainsFunc(r.selection.Addons, func(other *addon.Addon) bool {
				return slices.ContainsFunc(other.Requires, func(need bundle.Requirement) bool {
					return need.Name == a.Name
				})
			})
	}
}
