package operator

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/internal/cluster/health"
)

const (
	finalizer = "bundlectl.dev/uninstall"

	reconcileTimeout = 10 * time.Minute
	firstRetry       = time.Second
	// progressInterval is how often an add-on that is on its way is checked. Its pods are not watched.
	progressInterval = 5 * time.Second
)

type reconciler struct {
	Options
	config  *rest.Config
	client  client.Client
	cluster *apply.Cluster
	events  events.EventRecorder
	watcher *watcher
	metrics *collector
	// states holds a *state for each Addon. One reconcile at a time uses each.
	states sync.Map
	// running holds the [context.CancelFunc] of each reconcile that is under way.
	running sync.Map
	// channels holds the channel that each Addon last read.
	channels sync.Map
	// turns holds a semaphore for each source.
	turns sync.Map
}

// state is what the operator knows of an Addon beyond its status. Losing it
// costs one resolution.
type state struct {
	uid types.UID
	resolver
	// cluster acts as account, which is empty for the operator itself.
	cluster *apply.Cluster
	account string
	// unprotected is set once it is known that no admission policy is left.
	unprotected bool
	// applyFailures counts the reconciles in a row in which applying failed.
	applyFailures int
	// reverts are those since the spec was at generation.
	reverts    reverts
	generation int64
}

// Reconcile resolves if that is due, applies, and reports.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	r.running.Store(req.Name, cancel)
	defer r.running.Delete(req.Name)
	a := &Addon{}
	err := r.client.Get(ctx, req.NamespacedName, a)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if err != nil || a.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(a, finalizer) {
		r.forget(ctx, req.Name)
		return reconcile.Result{}, nil
	}
	if a.DeletionTimestamp == nil {
		if err := r.setFinalizer(ctx, a, controllerutil.AddFinalizer); err != nil {
			return reconcile.Result{}, err
		}
	}
	before, s := a.DeepCopy(), r.stateOf(a)

	var resolveErr, applyErr error
	switch {
	case a.DeletionTimestamp != nil:
		applyErr = r.uninstall(ctx, a, s)
		if applyErr == nil {
			return reconcile.Result{}, client.IgnoreNotFound(r.setFinalizer(ctx, a, controllerutil.RemoveFinalizer))
		}
	case a.Spec.Suspend:
		s.stop()
		applyErr = r.protect(ctx, a, s) // which removes it, so that the add-on can be fixed by hand
	default:
		resolveErr = r.resolveIfDue(ctx, a, s)
		r.setYanked(a, s) // before the version is replaced
		// An Addon that was suspended or orphaned meanwhile must not be applied.
		now := &Addon{}
		if err := r.client.Get(ctx, req.NamespacedName, now); err != nil || now.Generation != a.Generation {
			s.inputs = ""
			return reconcile.Result{RequeueAfter: firstRetry}, nil
		}
		applyErr = r.applyAndProtect(ctx, a, s)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return reconcile.Result{}, nil // the next reconcile, or the next leader, goes on from the inventory
	}
	err = r.report(context.WithoutCancel(ctx), before, a, s, resolveErr, applyErr)
	return reconcile.Result{RequeueAfter: r.requeueAfter(a, s, applyErr)}, err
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

func (r *reconciler) stateOf(a *Addon) *state {
	stored, _ := r.states.Load(a.Name)
	s, _ := stored.(*state)
	if s == nil || s.uid != a.UID {
		s = &state{uid: a.UID, cluster: r.cluster}
		r.states.Store(a.Name, s)
	}
	if s.generation != a.Generation {
		s.generation, s.reverts = a.Generation, reverts{}
	}
	return s
}

func (r *reconciler) forget(ctx context.Context, name string) {
	if s, ok := r.states.LoadAndDelete(name); ok {
		s.(*state).stop()
	}
	r.channels.Delete(name)
	r.watcher.watch(ctx, name, watchSet{})
	r.metrics.locked(func() { delete(r.metrics.managed, name) })
}

func (r *reconciler) requeueAfter(a *Addon, s *state, applyErr error) time.Duration {
	wait := r.Resync
	if !a.Spec.Suspend && a.DeletionTimestamp == nil && s.running == nil {
		wait = min(wait, max(time.Until(s.due), 10*time.Millisecond))
	}
	if c := meta.FindStatusCondition(a.Status.Conditions, healthy); c != nil && a.Status.Since != nil {
		if c.Reason == health.ReasonProgressing || c.Reason == health.ReasonIncomplete {
			wait = min(wait, max(progressInterval, time.Since(a.Status.Since.Time)/10))
		}
	}
	if applyErr == nil {
		s.applyFailures = 0
		return wait
	}
	s.applyFailures++
	if isWait(applyErr) {
		return min(wait, backoff(s.applyFailures), progressInterval)
	}
	return min(wait, backoff(s.applyFailures))
}

func backoff(failures int) time.Duration { return firstRetry << min(failures-1, 12) }

func (r *reconciler) setFinalizer(ctx context.Context, a *Addon, change func(client.Object, string) bool) error {
	before := a.DeepCopy()
	if !change(a, finalizer) {
		return nil
	}
	return r.client.Patch(ctx, a, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
