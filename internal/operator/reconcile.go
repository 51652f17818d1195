package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/cluster/apply"
)

const (
	finalizer = "bundlectl.dev/uninstall"
	// rerunAnnotation runs the add-on's Jobs again whenever its value changes.
	rerunAnnotation = "bundlectl.dev/rerun-jobs"

	// A worker that waits serves no other add-on, so waits are short and tried again.
	applyTimeout     = 30 * time.Second
	reconcileTimeout = 10 * time.Minute
	firstRetry       = time.Second
)

type reconciler struct {
	Options
	config  *rest.Config
	client  client.Client
	cluster *apply.Cluster
	events  events.EventRecorder
	watcher *watcher
	// states holds a *state for each Addon. One reconcile at a time uses each.
	states sync.Map
	// running holds the [context.CancelFunc] of each reconcile that is under way.
	running sync.Map
}

// state is what the operator knows of an Addon beyond its status. Losing it
// costs one resolution.
type state struct {
	uid types.UID
	resolution
	// cluster acts as account, which is empty for the operator itself.
	cluster *apply.Cluster
	account string
	// unprotected is set once it is known that no admission policy is left.
	unprotected bool
	// failures counts the reconciles in a row in which applying failed.
	failures int
}

// Reconcile resolves if that is due, applies, and reports.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	r.running.Store(req.Name, cancel)
	defer r.running.Delete(req.Name)
	addon := &Addon{}
	err := r.client.Get(ctx, req.NamespacedName, addon)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if err != nil || addon.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(addon, finalizer) {
		r.states.Delete(req.Name)
		r.watcher.watch(ctx, req.Name, nil, nil)
		deleteMetrics(req.Name)
		return reconcile.Result{}, nil
	}
	if addon.DeletionTimestamp == nil {
		if err := r.setFinalizer(ctx, addon, controllerutil.AddFinalizer); err != nil {
			return reconcile.Result{}, err
		}
	}
	before, s := addon.DeepCopy(), r.stateOf(addon)

	var resolveErr, applyErr error
	switch {
	case addon.DeletionTimestamp != nil:
		applyErr = r.uninstall(ctx, addon, s)
		if applyErr == nil {
			return reconcile.Result{}, client.IgnoreNotFound(r.setFinalizer(ctx, addon, controllerutil.RemoveFinalizer))
		}
	case addon.Spec.Suspend:
		applyErr = r.protect(ctx, addon, s) // which removes it, so that the add-on can be fixed by hand
	default:
		resolveErr = r.resolveIfDue(ctx, addon, s)
		// That may have been slow, and an Addon that was suspended or orphaned meanwhile must not be applied.
		now := &Addon{}
		if err := r.client.Get(ctx, req.NamespacedName, now); err != nil || now.Generation != addon.Generation {
			s.asked = ""
			return reconcile.Result{RequeueAfter: firstRetry}, nil
		}
		applyErr = errors.Join(r.apply(ctx, addon, s), r.protect(ctx, addon, s))
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return reconcile.Result{}, nil // the next reconcile, or the next leader, goes on from the inventory
	}
	err = r.report(context.WithoutCancel(ctx), before, addon, resolveErr, applyErr)
	return reconcile.Result{RequeueAfter: r.requeueAfter(addon, s, applyErr)}, err
}

// cancelOnDelete ends the reconcile of an Addon that is deleted. It would put
// back the owner references that --cascade=orphan takes off, and so have the
// add-on removed after all. It filters no event.
func (r *reconciler) cancelOnDelete(e event.UpdateEvent) bool {
	if e.ObjectOld.GetDeletionTimestamp() == nil && e.ObjectNew.GetDeletionTimestamp() != nil {
		if cancel, ok := r.running.Load(e.ObjectNew.GetName()); ok {
			cancel.(context.CancelFunc)()
		}
	}
	return true
}

func (r *reconciler) stateOf(addon *Addon) *state {
	if s, ok := r.states.Load(addon.Name); ok && s.(*state).uid == addon.UID {
		return s.(*state)
	}
	s := &state{uid: addon.UID, cluster: r.cluster}
	r.states.Store(addon.Name, s)
	return s
}

func (r *reconciler) requeueAfter(addon *Addon, s *state, applyErr error) time.Duration {
	wait := r.Resync
	if !addon.Spec.Suspend && addon.DeletionTimestamp == nil {
		wait = min(wait, max(time.Until(s.due), 10*time.Millisecond))
	}
	if applyErr == nil {
		s.failures = 0
		return wait
	}
	s.failures++
	return min(wait, backoff(s.failures))
}

func backoff(failures int) time.Duration { return firstRetry << min(failures-1, 12) }

func (r *reconciler) setFinalizer(ctx context.Context, addon *Addon, change func(client.Object, string) bool) error {
	before := addon.DeepCopy()
	if !change(addon, finalizer) {
		return nil
	}
	return r.client.Patch(ctx, addon, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// actAs returns the cluster as the Addon's service account sees it.
func (r *reconciler) actAs(addon *Addon, s *state) (*apply.Cluster, error) {
	if account := addon.Spec.ServiceAccount; account == "" {
		s.cluster, s.account = r.cluster, ""
	} else if account != s.account {
		config := rest.CopyConfig(r.config)
		config.Impersonate = rest.ImpersonationConfig{UserName: accountUser(account)}
		cluster, err := apply.New(config)
		if err != nil {
			return nil, err
		}
		s.cluster, s.account = cluster, account
	}
	return s.cluster, nil
}

func accountUser(account string) string {
	return "system:serviceaccount:" + strings.Replace(account, "/", ":", 1)
}

func (a *Addon) applyOptions() apply.Options {
	return apply.Options{
		Owner: a.ownerReference(), Adopt: a.Spec.Adopt, Recreate: a.Spec.Recreate,
		Allow: apply.Allow(a.Spec.Delete), FailUnready: true, Timeout: applyTimeout,
		OptionName: func(option string) string { return "spec." + strings.ReplaceAll(option, "-", ".") },
	}
}

// apply applies the last good resolution, so drift is repaired while the catalog is down.
func (r *reconciler) apply(ctx context.Context, addon *Addon, s *state) error {
	selection, err := r.currentSelection(ctx, addon, s)
	if selection == nil {
		return err
	}
	cluster, err := r.actAs(addon, s)
	if err != nil {
		return err
	}
	opts := addon.applyOptions()
	rerun := addon.Annotations[rerunAnnotation]
	opts.RerunJobs = rerun != "" && rerun != addon.Status.RerunJobs
	opts.Done = func(result *apply.Result) { r.recordResult(addon, result) }
	addon.Status.RerunJobs = rerun // also if this fails: the apply is retried, and a Job must not be
	_, err = cluster.Apply(ctx, selection, opts)
	return err
}

// currentSelection returns the last resolution, less the add-ons that somebody else
// has moved or taken over since. Applying those would undo their work.
func (r *reconciler) currentSelection(ctx context.Context, a *Addon, s *state) (*addon.Selection, error) {
	if s.selection == nil {
		return nil, nil
	}
	elsewhere, err := r.otherAddons(ctx, a)
	if err != nil {
		return nil, err
	}
	current := &addon.Selection{Off: s.selection.Off}
	for _, chosen := range s.selection.Addons {
		record, err := r.cluster.Record(ctx, chosen.Name)
		if err != nil {
			return nil, err
		}
		if record != nil && record.Digest == chosen.Digest {
			s.replaces[chosen.Name] = chosen.Digest
		}
		untouched := record == nil || record.Digest == s.replaces[chosen.Name] && (record.Implied || !chosen.Implied)
		if untouched && (!chosen.Implied || !slices.Contains(elsewhere, chosen.Name)) {
			current.Addons = append(current.Addons, chosen)
		} else if s.err == nil {
			s.due = time.Now()
		}
	}
	return current, nil
}

// uninstall removes what the Addon installed, unless it was deleted with
// --cascade=orphan, which takes the owner from the inventory too.
func (r *reconciler) uninstall(ctx context.Context, addon *Addon, s *state) error {
	if err := r.protect(ctx, addon, s); err != nil {
		return err
	}
	inv, err := r.cluster.Inventory(ctx, addon.Name)
	switch {
	case inv == nil || inv.Owner == nil || inv.Owner.UID != addon.UID:
		return err
	case slices.Contains(addon.Finalizers, metav1.FinalizerOrphanDependents):
		return r.cluster.Disown(ctx, inv)
	}
	cluster, err := r.actAs(addon, s)
	if err != nil {
		return err
	}
	opts := addon.applyOptions()
	opts.Done = func(result *apply.Result) { r.recordResult(addon, result) }
	_, err = cluster.Delete(ctx, []string{addon.Name}, opts)
	return err
}

func (r *reconciler) recordResult(addon *Addon, result *apply.Result) {
	var changes []string
	for _, change := range result.Changes {
		if change.Action != apply.Kept {
			changes = append(changes, fmt.Sprintf("%s %s", change.Action, change.Ref))
		}
	}
	switch {
	case result.Err != nil:
		return
	case result.Version == "":
		r.record(addon, corev1.EventTypeNormal, "Removed", "removed %s %s", result.Name, result.Previous)
	case result.Previous == "":
		r.record(addon, corev1.EventTypeNormal, "Installed", "installed %s %s", result.Name, result.Version)
	case result.Previous != result.Version:
		r.record(addon, corev1.EventTypeNormal, "VersionChanged",
			"moved %s from %s to %s", result.Name, result.Previous, result.Version)
	case len(changes) > 0:
		r.record(addon, corev1.EventTypeNormal, "Applied", "%s: %s", result.Name, strings.Join(changes, ", "))
	}
	if result.Changed() {
		for _, warning := range result.Warnings {
			r.record(addon, corev1.EventTypeWarning, "Warning", "%s", warning)
		}
	}
}
