package operator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/channel"
)

// reasonNoAddon is the sync label of a dependency, or of what `bundlectl apply` installed.
const reasonNoAddon = "NoAddon"

func observe(installed apply.AddonStatus) observation {
	o := observation{
		version: installed.Version, channel: installed.Channel, health: installed.Conditions[0].Reason,
		held: installed.Held != "", checked: time.Now(),
	}
	if installed.Failed != nil {
		o.failedVersion = installed.Failed.Version
	}
	return o
}

// observeCluster keeps the metrics of the cluster, and of the add-ons that have no Addon.
func (r *reconciler) observeCluster(ctx context.Context) error {
	// A cluster that reported too soon would seem to lack add-ons. One Addon that is stuck must not hide the rest.
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, r.hasObservedAddons)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := cmp.Or(r.observeOthers(ctx), r.observeFacts(ctx)); err != nil && ctx.Err() == nil {
			r.Log.Warn("cannot read the cluster's state", "error", err)
		}
	}, r.Resync)
	return nil
}

func (r *reconciler) hasObservedAddons(ctx context.Context) (all bool, _ error) {
	var addons AddonList
	if err := r.watcher.cache.List(ctx, &addons); err != nil {
		return false, nil // until the cache has started
	}
	r.metrics.locked(func() {
		all = !slices.ContainsFunc(addons.Items, func(a Addon) bool { return r.metrics.managed[a.Name].status == nil })
	})
	return all, nil
}

func (r *reconciler) observeFacts(ctx context.Context) error {
	facts, err := r.cluster.Facts(ctx, "")
	if err != nil {
		return err
	}
	m := r.metrics
	m.locked(func() { m.clusterID, m.kubernetes, m.contact = facts.ID, facts.Kubernetes, time.Now() })
	return nil
}

func (r *reconciler) observeOthers(ctx context.Context) error {
	inventories, err := r.cluster.Inventories(ctx)
	if err != nil {
		return err
	}
	others := map[string]observation{}
	for _, inv := range inventories {
		if inv.Owner != nil {
			continue
		}
		found, err := r.cluster.Status(ctx, []string{inv.Name}, 0, nil)
		if err != nil {
			return err
		}
		o := observe(found.Addons[0])
		o.sync, o.since = reasonNoAddon, o.checked
		switch last, seen := r.metrics.others[inv.Name]; { // only this goroutine writes it
		case seen && last.version == o.version && last.health == o.health:
			o.since = last.since
		case !seen && found.Healthy && !inv.Changed.IsZero():
			o.since = inv.Changed
		}
		r.channels.Range(func(_, ch any) bool {
			o.yanked = o.yanked || yankOf(ch.(*channel.Channel), found.Addons[0]) != nil
			return true
		})
		others[inv.Name] = o
	}
	r.metrics.locked(func() { r.metrics.others = others })
	return nil
}

// yankOf returns the yank of an installed version, if ch is its channel. ch may be nil.
func yankOf(ch *channel.Channel, installed apply.AddonStatus) *channel.Yank {
	if ch == nil || installed.Version == "" || ch.Head.Channel != installed.Channel {
		return nil
	}
	return ch.YankOf(installed.Name, installed.Version)
}
