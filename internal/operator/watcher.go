package operator

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"bundlectl.dev/internal/cluster/apply"
)

// debounce gathers a burst of changes, such as a rollout's, into one reconcile.
const debounce = 500 * time.Millisecond

// watcher starts a reconcile when an add-on's object changes. It watches just the
// kinds that are installed, and of those only the metadata of labelled objects.
type watcher struct {
	cache cache.Cache

	// changing is held while informers are added and removed.
	changing sync.Mutex
	running  map[schema.GroupVersionKind]bool

	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
	sets  map[string]watchSet
}

// watchSet is what one Addon watches: objects of these kinds that these add-ons own.
type watchSet struct {
	addons []string
	kinds  map[schema.GroupVersionKind]bool
	// delay is the time from a change to the reconcile.
	delay time.Duration
}

// Start makes the watcher a source of a controller.
func (w *watcher) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	w.queue, w.sets, w.running = queue, map[string]watchSet{}, map[schema.GroupVersionKind]bool{}
	return nil
}

func (w *watcher) String() string { return "the objects of installed add-ons" }

// watch replaces what an Addon watches. A kind that cannot be watched is left to the resync.
func (w *watcher) watch(ctx context.Context, name string, set watchSet) {
	w.changing.Lock()
	defer w.changing.Unlock()
	wanted := w.replace(name, set)
	for kind := range w.running {
		if !wanted[kind] && w.cache.RemoveInformer(ctx, metadataOf(kind)) == nil {
			delete(w.running, kind)
		}
	}
	for kind := range set.kinds {
		if w.running[kind] {
			continue
		}
		informer, err := w.cache.GetInformer(ctx, metadataOf(kind), cache.BlockUntilSynced(false))
		if err == nil {
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
				AddFunc: w.changed, DeleteFunc: w.changed, UpdateFunc: func(_, now any) { w.changed(now) },
			})
		}
		if err != nil {
			log.FromContext(ctx).V(1).Info("cannot watch", "kind", kind, "error", err)
			continue
		}
		w.running[kind] = true
		// What was deleted before the watch began gives no event.
		w.enqueue(name, debounce)
	}
}

func (w *watcher) enqueue(name string, delay time.Duration) {
	w.queue.AddAfter(reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}, delay)
}

// replace returns the kinds that any Addon watches now.
func (w *watcher) replace(name string, now watchSet) map[schema.GroupVersionKind]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sets[name] = now
	if now.addons == nil {
		delete(w.sets, name)
	}
	wanted := map[schema.GroupVersionKind]bool{}
	for _, set := range w.sets {
		for kind := range set.kinds {
			wanted[kind] = true
		}
	}
	return wanted
}

func (w *watcher) changed(object any) {
	if last, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = last.Obj
	}
	o, ok := object.(metav1.Object)
	if !ok {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, set := range w.sets {
		if slices.Contains(set.addons, o.GetLabels()[apply.AddonLabel]) {
			w.enqueue(name, set.delay)
		}
	}
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	o := &metav1.PartialObjectMetadata{}
	o.SetGroupVersionKind(kind)
	return o
}
