package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/bundle"
)

// report writes the status, events and metrics of a reconcile.
func (r *reconciler) report(ctx context.Context, before, a *Addon, s *state, resolveErr, applyErr error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	status := &a.Status
	found, err := r.cluster.Status(ctx, []string{a.Name}, 0, nil)
	if err == nil {
		r.setInstalled(a, s, found.Addons[0])
		err = r.watchObjects(ctx, a, found.Addons[0].Requires)
	}
	status.ObservedGeneration, status.Errors = a.Generation, nil
	for _, err := range []error{resolveErr, applyErr, err} {
		if err != nil && !errors.Is(err, errResolving) {
			status.Errors = append(status.Errors, truncate(err.Error(), 4000))
		}
	}
	r.setCondition(a, syncCondition(a, resolveErr, cmp.Or(applyErr, err)))
	if found != nil { // else the last observation goes stale, as it should
		o := observeAddon(a, s, found.Addons[0], applyErr)
		r.metrics.locked(func() { r.metrics.managed[a.Name] = o })
	}
	if equality.Semantic.DeepEqual(before.Status, *status) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, a, client.MergeFrom(before)))
}

func (r *reconciler) setInstalled(a *Addon, s *state, installed apply.AddonStatus) {
	status, now := &a.Status, healthCondition(a, installed.Conditions[0])
	was := meta.FindStatusCondition(status.Conditions, healthy)
	if was == nil || was.Reason != now.Reason || status.Version != installed.Version || status.Since == nil {
		status.Since = new(metav1.Now())
	}
	if status.Version != installed.Version {
		status.Yanked = ""
	}
	status.Version, status.Digest, status.Held = installed.Version, string(installed.Digest), installed.Held
	status.Contested = s.reverts.contested(time.Now())
	r.setYanked(a, s)
	r.setCondition(a, now)
}

// setYanked says whether the version in the status is yanked, with an event when that is news.
func (r *reconciler) setYanked(a *Addon, s *state) {
	if s.channel == nil {
		r.channels.Delete(a.Name)
		return
	}
	r.channels.Store(a.Name, s.channel)
	var yanked string
	if yank := s.channel.YankOf(a.Name, a.Status.Version); yank != nil && a.Status.Version != "" {
		yanked = truncate(fmt.Sprintf("%s %s is yanked: %s", a.Name, a.Status.Version, yank.Reason), 1000)
	}
	if yanked != "" && yanked != a.Status.Yanked {
		r.record(a, corev1.EventTypeWarning, "Yanked", "%s", yanked)
	}
	a.Status.Yanked = yanked
}

func observeAddon(a *Addon, s *state, installed apply.AddonStatus, applyErr error) observation {
	o := observe(installed)
	o.status = a.Status.DeepCopy()
	o.since, o.yanked, o.versionRange = a.Status.Since.Time, a.Status.Yanked != "", a.Spec.Version
	o.health = meta.FindStatusCondition(a.Status.Conditions, healthy).Reason
	o.sync = meta.FindStatusCondition(a.Status.Conditions, synced).Reason
	if constraint, err := bundle.ParseConstraint(a.Spec.Version); err == nil {
		_, o.pinned = constraint.Exact()
	}
	if s.accepted == nil {
		return o
	}
	o.resolved = s.accepted.ended
	for _, chosen := range s.accepted.selection.Addons {
		if chosen.Name != a.Name {
			continue
		}
		o.channel = cmp.Or(o.channel, chosen.Channel)
		if applyErr != nil && !isWait(applyErr) && (chosen.Version != o.version || o.sync == reasonHookFailed) {
			o.failedVersion = chosen.Version
		}
	}
	return o
}

func (r *reconciler) record(a *Addon, kind, reason, format string, args ...any) {
	note := truncate(fmt.Sprintf(format, args...), 1000) // the API refuses more than 1 KiB
	r.events.Eventf(a, nil, kind, reason, "Reconcile", "%s", note)
	r.Log.Info(note, "addon", a.Name, "reason", reason)
}

func truncate(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-3], "") + "..."
}

// watchObjects has a change to the add-on's objects, or to those of what it
// requires, start a reconcile.
func (r *reconciler) watchObjects(ctx context.Context, a *Addon, requires []bundle.Requirement) error {
	set := watchSet{addons: append([]string{a.Name}, a.Status.Dependencies...), delay: debounce}
	for _, need := range requires {
		set.addons = append(set.addons, need.Name)
	}
	set.kinds = map[schema.GroupVersionKind]bool{}
	for _, name := range set.addons {
		inv, err := r.cluster.Inventory(ctx, name)
		if err != nil {
			return err
		}
		if inv == nil {
			continue
		}
		for _, e := range inv.Current() {
			set.kinds[schema.FromAPIVersionAndKind(e.APIVersion, e.Kind)] = true
		}
	}
	if a.Spec.Protect {
		set.kinds[policyKind], set.kinds[bindingKind] = true, true
	}
	if len(a.Status.Contested) > 0 {
		set.delay = contestPause
	}
	r.watcher.watch(ctx, a.Name, set)
	return nil
}
