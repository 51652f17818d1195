package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/internal/cluster/hooks"
	"bundlectl.dev/pkg/manifest"
)

// hookCluster is the [hooks.Cluster] of one add-on.
type hookCluster struct {
	*run
	inv    *Inventory
	result *Result
	admit  func(context.Context, func() error) error
	save   func(context.Context) error
}

// runEvent runs the hooks of the first event that is pending.
func (h *hookCluster) runEvent(ctx context.Context, all []manifest.Object) error {
	runner := &hooks.Runner{
		Cluster: h, Hooks: all, Progress: h.inv.Hooks, Timeout: h.Timeout,
		Started: func(event hooks.Event, hook manifest.Object) { h.result.addHooks([]manifest.Object{hook}, event) },
		Waiting: func(event hooks.Event, hook manifest.Object) {
			h.Progress(fmt.Sprintf("waiting for %s: the %s hook %s", h.inv.Name, event, hook))
		},
	}
	if h.FailUnready {
		runner.Timeout = time.Second
	}
	err := runner.Run(ctx)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case h.inv.Hooks.Operation == hooks.Delete:
		return fmt.Errorf("%w; %s deletes the add-on without its hooks", err, h.OptionName("no-hooks"))
	case !errors.Is(err, hooks.ErrRunning):
		return err
	case !h.FailUnready:
		return fmt.Errorf("gave up after %s: %w; the next apply waits for it, or with %s starts it again",
			h.Timeout, err, h.OptionName("rerun-jobs"))
	case h.isOverdue(h.inv.Hooks.Started):
		return fmt.Errorf("%w after %s: %w; %s starts it again", hooks.ErrFailed, h.Deadline, err,
			h.OptionName("rerun-jobs"))
	}
	return err
}

// Get refuses an object that is somebody else's, since a hook would replace it.
func (h *hookCluster) Get(ctx context.Context, hook manifest.Object) (*unstructured.Unstructured, error) {
	live, err := h.get(ctx, RefOf(hook))
	if live == nil || RefOf(hook).isNamespace() {
		return live, err
	}
	_, wasHook := view(live).Hook()
	switch owner := live.GetLabels()[AddonLabel]; {
	case owner == h.inv.Name:
	case owner != "" && !wasHook:
		return nil, fmt.Errorf("%w: it belongs to the add-on %s", ErrConflict, owner)
	case !wasHook && !h.Adopt:
		return nil, fmt.Errorf("%w: the cluster has an object of that name; use %s to replace it",
			ErrConflict, h.OptionName("adopt"))
	}
	return live, nil
}

func (h *hookCluster) Apply(ctx context.Context, hook manifest.Object) error {
	started := time.Now()
	isEarly := func(err error) bool { return meta.IsNoMatchError(err) && time.Since(started) < 15*time.Second }
	return retryWhile(ctx, isEarly, func() error { // discovery learns of a new CRD a moment late
		return h.admit(ctx, func() error {
			u := (&unstructured.Unstructured{Object: hook.Content}).DeepCopy()
			return h.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(u),
				client.FieldOwner(fieldManager), client.ForceOwnership)
		})
	})
}

// Delete spares what holds data, whatever its delete policy says.
func (h *hookCluster) Delete(ctx context.Context, live *unstructured.Unstructured) error {
	if refOf(live).HoldsData() {
		return nil
	}
	return h.admit(ctx, func() error { return h.deleteAndWait(ctx, live) })
}

func (h *hookCluster) Check(ctx context.Context, live *unstructured.Unstructured) health.Problem {
	return h.checker.Check(ctx, live, time.Time{})
}

func (h *hookCluster) Save(ctx context.Context) error { return h.save(ctx) }

func (h *hookCluster) Now() time.Time { return h.clock.Now() }

// keptHooks returns the hooks that an inventory keeps.
func (c *Cluster) keptHooks(ctx context.Context, inv *Inventory) ([]manifest.Object, error) {
	return hooks.Restore(inv.KeptHooks, func(stash manifest.Object) (*unstructured.Unstructured, error) {
		return c.get(ctx, RefOf(stash))
	})
}

// removeWithHooks runs an add-on's delete hooks around prune, which deletes the entries that it is given.
func (r *run) removeWithHooks(ctx context.Context, p *pruner) error {
	inv := p.inv
	everything := func(Entry) bool { return true }
	if r.NoHooks || len(inv.KeptHooks) == 0 {
		return p.prune(ctx, everything)
	}
	kept, err := r.keptHooks(ctx, inv)
	if err != nil {
		return err
	}
	switch last := inv.Hooks; {
	case last == nil || last.Operation != hooks.Delete:
		inv.Hooks = hooks.Begin(hooks.Delete, "", nil, r.clock.Now())
	case last.Failure != "" && (!r.FailUnready || r.isOverdue(last.FailedAt)):
		last.Retry(r.clock.Now())
	}
	h := &hookCluster{run: r, inv: inv, result: p.result, admit: p.admit}
	h.save = func(ctx context.Context) error { return r.saveInventory(ctx, inv, inv.Owner) }
	runHooks := func(event hooks.Event) error {
		switch {
		case !slices.Contains(inv.Hooks.Pending, event):
			return nil
		case r.DryRun:
			p.result.addHooks(kept, event)
			return nil
		case len(hooks.For(kept, event)) > 0:
			if err := h.save(ctx); err != nil {
				return err
			}
		}
		return h.runEvent(ctx, kept)
	}
	if err := runHooks(hooks.Delete.Pre()); err != nil {
		return err
	}
	last := func(e Entry) bool { return e.isNamespace() || hooks.IsStash(e.ID()) } // the hooks need them
	if err := p.prune(ctx, func(e Entry) bool { return !last(e) }); err != nil {
		return err
	}
	if err := runHooks(hooks.Delete.Post()); err != nil {
		return err
	}
	return p.prune(ctx, last)
}

func (r *Result) addHooks(all []manifest.Object, events ...hooks.Event) {
	for _, event := range events {
		for _, hook := range hooks.For(all, event) {
			r.Changes = append(r.Changes, Change{Ref: RefOf(hook), Action: Ran, Reason: string(event) + " hook"})
		}
	}
}
