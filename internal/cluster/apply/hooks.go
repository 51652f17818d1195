package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/internal/cluster/hooks"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// This file decides which hooks an apply runs, and when. Hooks are in no
// inventory: as with Helm, only their delete policies remove them.

// buildHooks works out the hooks as they are to be applied, and returns the objects that they need kept.
func (rel *release) buildHooks() (stashes []manifest.Object, err error) {
	for _, source := range rel.addon.Hooks {
		if !hooks.CanRun(source) {
			continue
		}
		o, err := rel.newObject(source)
		if err != nil {
			return nil, err
		}
		if !o.isNamespace() {
			setMeta(o.want, "labels", AddonLabel, rel.addon.Name)
		}
		if !rel.generates(o.Ref) {
			rel.hooks = append(rel.hooks, o.content())
		}
	}
	_, stashes = hooks.Keep(rel.hooks)
	return stashes, nil
}

// target tells this version, as it is customised, from any other.
func (rel *release) target() string { return rel.addon.Version + " " + rel.revision }

// planHooks begins the hooks of a change, or takes up those that an earlier apply began.
func (rel *release) planHooks(context.Context) error {
	inv, last := rel.inv, rel.inv.Hooks
	if inv.Removed || last != nil && last.Operation == hooks.Delete {
		last = nil
	}
	rerun := rel.RerunJobs && !rel.afterHooks
	p, same := last, last != nil && last.Target == rel.target()
	rel.resumes = same && (len(last.Pending) > 0 || rel.afterHooks)
	switch {
	case len(rel.hooks) == 0:
		p = nil
	case rel.resumes:
		retryIsDue := !rel.FailUnready || rel.isOverdue(last.FailedAt)
		if rerun || last.Failure != "" && retryIsDue {
			last.Retry(rel.clock.Now())
		}
	case rerun || !same:
		p = hooks.Begin(rel.operation(last), rel.target(), last, rel.clock.Now())
		p.Pending = filter(p.Pending, func(event hooks.Event) bool { return len(hooks.For(rel.hooks, event)) > 0 })
		installed := inv.Applying == "" && inv.Version == rel.addon.Version && inv.YAMLDigest == rel.addon.YAMLDigest
		if last == nil && !rerun && inv.exists() && installed {
			p.Pending = nil // a release that applied hooks as plain objects has installed this very bundle
		}
	}
	if p != nil && rel.NoHooks {
		p.Pending, p.Succeeded, p.Failure = nil, nil, ""
	}
	inv.Hooks = p
	return nil
}

func (rel *release) operation(last *hooks.Progress) hooks.Operation {
	versions := []string{rel.inv.Version, rel.inv.Applying}
	if last != nil {
		versions = append(versions, versionOf(last.Target))
	}
	isNewer := func(version string) bool {
		return version != "" &&
			bundle.CompareVersions(bundle.BaseVersion(version), bundle.BaseVersion(rel.addon.Version)) > 0
	}
	adopts := slices.ContainsFunc(rel.objects, func(o *object) bool { return o.adopt && !o.HoldsData() })
	switch {
	case rel.result.Previous == "" && !adopts && (last == nil || last.Operation == hooks.Install):
		return hooks.Install
	case rel.restoring != nil || slices.ContainsFunc(versions, isNewer):
		return hooks.Rollback
	}
	return hooks.Upgrade
}

func versionOf(target string) string {
	version, _, _ := strings.Cut(target, " ")
	return version
}

// runPreHooks makes only what hooks may need, so that the old version goes on as it is if one fails.
func (rel *release) runPreHooks(ctx context.Context) error {
	needed := filter(rel.objects, func(o *object) bool {
		return o.live == nil && (o.stage() == manifest.StageDefinitions || o.generate != nil)
	})
	inv := rel.inv
	if rel.result.Previous == "" {
		inv.Removed, inv.Record, inv.Revision, inv.Applying = false, addon.Record{Name: inv.Name}, "", rel.addon.Version
	}
	for _, o := range needed {
		if inv.entry(o.ID()) == nil {
			inv.Objects = append(inv.Objects, Entry{Ref: o.Ref, Generated: o.generate != nil, Dropped: true})
		}
	}
	if err := rel.save(ctx); err != nil {
		return err
	}
	if err := rel.applyAll(ctx, filter(needed, func(o *object) bool { return !o.isSecret() })); err != nil {
		return err
	}
	if err := rel.applyAll(ctx, filter(needed, (*object).isSecret)); err != nil {
		return err
	}
	if err := rel.waitForObjects(ctx, filter(needed, (*object).isCRD)); err != nil {
		return err
	}
	return rel.hookCluster().runEvent(ctx, rel.hooks)
}

// applyAfterHooks starts over from what the cluster has now, since a hook may have changed anything.
func (rel *release) applyAfterHooks(ctx context.Context) error {
	made := len(rel.result.Changes)
	*rel = release{run: rel.run, addon: rel.addon, result: rel.result, afterHooks: true, snapshot: rel.snapshot}
	rel.result.Unchanged = 0
	if err := rel.buildObjects(); err != nil {
		return err
	}
	err := rel.apply(ctx)
	created := filter(rel.result.Changes[:made], func(c Change) bool { return c.Action == Created })
	rel.result.Unchanged = max(0, rel.result.Unchanged-len(created))
	return err
}

// runPostHooks runs the hooks that are left, after health where that is waited for.
func (rel *release) runPostHooks(ctx context.Context, afterHealth bool) error {
	if rel.result.Err != nil || rel.addon.Bundle == nil || !rel.inv.Hooks.PostIsDue() {
		return nil
	}
	if afterHealth {
		objects := func(ctx context.Context, _ string) (health.Condition, error) {
			return rel.entriesHealth(ctx, rel.inv)
		}
		found, err := waitUntilHealthy(ctx, []string{rel.addon.Name}, rel.waitLimit(), rel.Progress, objects)
		if condition := found[rel.addon.Name]; err != nil || !condition.Healthy() {
			if rel.FailUnready {
				return err
			}
			rel.result.Health = &condition
			return cmp.Or(err, fmt.Errorf("not healthy: %s", condition.Message))
		}
	}
	var err error
	for err == nil && rel.inv.Hooks.PostIsDue() {
		err = rel.hookCluster().runEvent(ctx, rel.hooks)
	}
	return errors.Join(err, rel.endExemption(ctx))
}

// previewHooks reports the hooks that a dry run would run before the write, or after it.
func (rel *release) previewHooks(post bool) {
	if rel.inv.Hooks != nil {
		rel.result.addHooks(rel.hooks,
			filter(rel.inv.Hooks.Pending, func(e hooks.Event) bool { return e.IsPost() == post })...)
	}
}

// keepHooks stores the hooks that must run when the bundle may be out of reach,
// and forgets those that an earlier release listed as objects.
func (rel *release) keepHooks() {
	rel.inv.KeptHooks, _ = hooks.Keep(rel.hooks)
	rel.inv.Objects = slices.DeleteFunc(rel.inv.Objects, func(e Entry) bool {
		return rel.byID[e.ID()] == nil &&
			slices.ContainsFunc(rel.hooks, func(hook manifest.Object) bool { return RefOf(hook).ID() == e.ID() })
	})
}

func (rel *release) hookCluster() *hookCluster {
	return &hookCluster{run: rel.run, inv: rel.inv, result: rel.result, admit: rel.admit, save: rel.save}
}
