package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// release is one add-on within a run.
type release struct {
	*run
	addon  *addon.Addon
	result *Result
	inv    *Inventory

	objects []*object
	byID    map[manifest.ID]*object
	// dropped holds the live workloads, Services and admission objects that this version lacks.
	dropped []*unstructured.Unstructured
	// later holds the dropped objects that are deleted once the add-on is healthy.
	later []Ref
	admissionState

	hooks []manifest.Object
	// resumes marks a change whose hooks had begun, and afterHooks one whose pre hooks this run has finished.
	resumes, afterHooks bool
	// snapshot is what this run has saved to roll back to, and restored what came of doing so.
	snapshot *snapshot
	restored []*Result

	revision   string
	hasVolumes bool
	// changing marks an install or upgrade, as against a repair of what is installed.
	changing bool
}

// apply takes an add-on through its steps. It checks all that it can before its first write.
func (rel *release) apply(ctx context.Context) error {
	if err := rel.readInventory(ctx); err != nil {
		return err
	}
	if rel.addon.Bundle == nil {
		return rel.hold(ctx)
	}
	if rel.hasFailedBefore() {
		return errFailedBefore
	}
	err := runSteps(ctx, rel.waitForDependencies, rel.readLive, rel.checkOwners, rel.checkNamespaces,
		rel.checkHelmReleases, rel.generateSecrets, rel.adaptToLive, rel.findDisplaced, rel.planHooks)
	if err != nil {
		return err
	}
	if rel.DryRun {
		return rel.dryRun(ctx)
	}
	if rel.inv.Hooks.PreIsDue() {
		err = errors.Join(runSteps(ctx, rel.validate, rel.saveSnapshot, rel.runPreHooks), rel.endExemption(ctx))
		if err != nil {
			return err
		}
		return rel.applyAfterHooks(ctx)
	}
	err = runSteps(ctx, rel.validate, rel.saveSnapshot, rel.begin, rel.write, rel.finish)
	if errors.Is(err, errConcurrentApply) {
		rel.relistObjects(ctx)
	}
	return errors.Join(err, rel.endExemption(ctx))
}

func runSteps(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (rel *release) readInventory(ctx context.Context) error {
	inv, err := rel.loadInventory(ctx, rel.addon.Name)
	if err != nil {
		return err
	}
	rel.inv = inv
	rel.changing = !inv.exists() || inv.Applying != "" || inv.Revision != rel.revision || inv.Version != rel.addon.Version
	if inv.exists() {
		rel.result.Previous = inv.Version
	}
	if inv.Owner != nil && rel.Owner == nil && !rel.Adopt {
		return fmt.Errorf("%w: the operator manages it: change the Addon %q, or suspend that and use %s",
			ErrConflict, inv.Owner.Name, rel.OptionName("adopt"))
	}
	return nil
}

// begin records the objects before any is created.
func (rel *release) begin(ctx context.Context) error {
	if inv := rel.inv; rel.changing && (inv.Applying == "" || inv.Target != rel.target()) {
		inv.Target, inv.Changed = rel.target(), rel.clock.Now()
	}
	rel.keepHooks()
	rel.planRestarts()
	rel.listObjects()
	return rel.save(ctx)
}

// relistObjects follows a race: the other run may have taken out of the
// inventory what this one has just created.
func (rel *release) relistObjects(ctx context.Context) {
	inv, err := rel.loadInventory(ctx, rel.addon.Name)
	if err != nil {
		return
	}
	rel.inv, rel.changing = inv, true
	for _, o := range rel.objects {
		o.upToDate = false
	}
	rel.listObjects()
	_ = rel.saveInventory(ctx, inv, inv.Owner)
}

// hold only records why an add-on whose bundle is gone stays as it is.
func (rel *release) hold(ctx context.Context) error {
	rel.inv.Held, rel.result.Unchanged = rel.addon.Held, len(rel.inv.Current())
	if rel.DryRun || !rel.inv.exists() {
		return nil
	}
	return rel.saveInventory(ctx, rel.inv, rel.inv.Owner)
}

// waitForDependencies holds back an install or upgrade until all that it requires
// is healthy. Repairing what is already installed needs no such wait.
func (rel *release) waitForDependencies(ctx context.Context) error {
	for _, need := range rel.addon.Requires {
		if res := rel.run.result(need.Name); res != nil && res.Err != nil && rel.changing {
			if errors.Is(res.Err, ErrDependency) {
				return fmt.Errorf("%w: %s is not applied yet", ErrDependency, need.Name)
			}
			return fmt.Errorf("not applied, because it requires %s, which failed", need.Name)
		}
		if !rel.changing || rel.DryRun || len(rel.objects) == 0 || rel.restoring != nil {
			continue
		}
		if err := rel.waitForDependency(ctx, need); err != nil {
			return err
		}
	}
	return nil
}

func (rel *release) waitForDependency(ctx context.Context, need bundle.Requirement) error {
	for _, other := range rel.releases {
		if other.addon.Name == need.Name && other.inv != nil {
			other.result.fail(other.runPostHooks(ctx, true))
		}
		if other.addon.Name == need.Name && other.result.Err != nil {
			return fmt.Errorf("%w: %s: %v", ErrDependency, need.Name, other.result.Err)
		}
	}
	found, err := rel.waitHealthy(ctx, []string{need.Name}, rel.waitLimit(), rel.Progress)
	if err != nil {
		return err
	} else if health := found[need.Name]; !health.Healthy() {
		return fmt.Errorf("%w: %s is not healthy: %s", ErrDependency, need.Name, health.Message)
	}
	// It may have come from elsewhere, after this version was chosen.
	record, err := rel.Record(ctx, need.Name)
	if record != nil && !record.Meets(need) {
		return fmt.Errorf("%w: it requires %s, and %s is installed", ErrDependency, need, record.Version)
	}
	return err
}

// listObjects adds the wanted objects to the inventory, beside those that it has.
func (rel *release) listObjects() {
	inv := rel.inv
	if inv.Removed {
		inv.Removed, inv.Record, inv.Revision = false, addon.Record{Name: inv.Name}, ""
	}
	if rel.changing {
		inv.Applying = rel.addon.Version
	}
	index := map[manifest.ID]int{}
	for i, e := range inv.Objects {
		index[e.ID()] = i
	}
	for _, o := range rel.objects {
		entry := Entry{Ref: o.Ref, Generated: o.generate != nil, Unlocks: rel.unlocks(o)}
		entry.Restart, entry.Checksums = o.restart, o.checksums
		if i, listed := index[o.ID()]; listed {
			entry.Ran = inv.Objects[i].Ran
			entry.Generated = entry.Generated || rel.restoring != nil && inv.Objects[i].Generated
			if o.upToDate || !rel.changing { // else it would hide a write by a run that is killed
				entry.Fingerprint = inv.Objects[i].Fingerprint
			}
			inv.Objects[i] = entry
		} else {
			inv.Objects = append(inv.Objects, entry)
		}
	}
}

// finish prunes what the add-on no longer has and its pods can do without, and records the version.
func (rel *release) finish(ctx context.Context) error {
	held := rel.usedByPods(ctx)
	if rel.Wait {
		held = rel.usedUntilHealthy
	}
	if err := rel.prune(ctx, func(e Entry) bool { return e.stage() != manifest.StageAdmission }, held); err != nil {
		return errors.Join(err, rel.save(ctx))
	}
	rel.inv.Record, rel.inv.Revision, rel.inv.Applying = rel.addon.Record, rel.revision, ""
	for i, e := range rel.inv.Objects {
		if o := rel.byID[e.ID()]; o != nil && !o.isJob() {
			rel.inv.Objects[i].Fingerprint, rel.inv.Objects[i].Restart = o.fingerprint, ""
		}
	}
	if rel.changing {
		return rel.save(ctx)
	}
	// An exemption changes fingerprints, so making one to record them would give the operator no rest.
	if err := rel.saveInventory(ctx, rel.inv, rel.owner()); !rel.isOwnAdmission(err) {
		return err
	}
	return nil
}

// pruneAfterHealth deletes what waited for the add-on to be healthy, or says that it stays.
func (rel *release) pruneAfterHealth(ctx context.Context) error {
	later := rel.later
	if rel.result.Err != nil {
		for _, ref := range later {
			rel.result.Changes = append(rel.result.Changes, Change{Ref: ref, Action: Kept, Reason: untilHealthy})
		}
		return nil
	}
	if len(later) == 0 {
		return nil
	}
	err := rel.prune(ctx, func(e Entry) bool { return slices.Contains(later, e.Ref) }, rel.usedByPods(ctx))
	return errors.Join(err, rel.save(ctx), rel.endExemption(ctx))
}

// prune deletes those of the dropped objects that pick accepts.
func (rel *release) prune(ctx context.Context, pick func(Entry) bool, held inUse) error {
	p := &pruner{run: rel.run, inv: rel.inv, result: rel.result, upgrade: true, inUse: held, admit: rel.admit}
	err := p.prune(ctx, func(e Entry) bool { return rel.byID[e.ID()] == nil && pick(e) })
	rel.later = p.later
	return err
}

// forgetTransferred takes out of the inventory the objects that another add-on has since taken.
func (rel *release) forgetTransferred(ctx context.Context) error {
	before := len(rel.inv.Objects)
	rel.inv.Objects = slices.DeleteFunc(rel.inv.Objects, func(e Entry) bool {
		taker := rel.run.result(rel.wanted[e.ID()])
		return e.Dropped && taker != nil && taker.Err == nil
	})
	if len(rel.inv.Objects) == before {
		return nil
	}
	return errors.Join(rel.save(ctx), rel.endExemption(ctx))
}
