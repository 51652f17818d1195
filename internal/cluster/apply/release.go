package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon/addonlist"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// release is one add-on within a run.
type release struct {
	*run
	addon  *addonlist.Addon
	result *Result
	inv    *Inventory

	objects    []*object
	revision   string
	hasVolumes bool
	// handsOver marks a release that dropped objects which another in the run wants.
	handsOver bool
}

// apply checks all that it can before its first write.
func (rel *release) apply(ctx context.Context) (err error) {
	if rel.inv, err = rel.load(ctx, rel.addon.Name); err != nil {
		return err
	}
	if rel.inv.exists() {
		rel.result.Previous = rel.inv.Version
	}
	if rel.inv.Owner != nil && rel.Owner == nil && !rel.Adopt {
		return fmt.Errorf("%w: the operator manages it: change the Addon %q, or suspend that and use %s", ErrConflict, rel.inv.Owner.Name, rel.Spell("adopt"))
	}
	if rel.addon.Bundle == nil {
		return rel.hold(ctx)
	}
	changing := !rel.inv.exists() || rel.inv.Applying != "" || rel.inv.Revision != rel.revision || rel.inv.Version != rel.addon.Version
	if err := rel.awaitDependencies(ctx, changing); err != nil {
		return err
	}
	if err := rel.survey(ctx); err != nil {
		return err
	}
	if rel.DryRun {
		return rel.preview(ctx)
	}
	if changing || rel.Recreate {
		if err := rel.rehearse(ctx); err != nil {
			return err
		}
	}
	rel.enlist(changing)
	if err := rel.save(ctx, rel.inv, rel.owner()); err != nil {
		return err
	}
	if err = rel.write(ctx); err == nil {
		err = rel.finish(ctx)
	}
	if errors.Is(err, errRaced) {
		// The other run may have struck off what this one has just made.
		if rel.inv, _ = rel.load(ctx, rel.addon.Name); rel.inv != nil {
			rel.enlist(true)
			_ = rel.save(ctx, rel.inv, rel.inv.Owner)
		}
	}
	return err
}

// hold only records why an add-on whose bundle is gone stays as it is.
func (rel *release) hold(ctx context.Context) error {
	rel.inv.Held, rel.result.Unchanged = rel.addon.Held, len(rel.inv.Current())
	if rel.DryRun || !rel.inv.exists() {
		return nil
	}
	return rel.save(ctx, rel.inv, rel.inv.Owner)
}

// awaitDependencies holds back an install or upgrade until all that it requires
// is healthy. Mending what is already installed needs no such wait.
func (rel *release) awaitDependencies(ctx context.Context, changing bool) error {
	for _, need := range rel.addon.Requires {
		if res := rel.run.result(need.Name); res != nil && res.Err != nil && changing {
			if errors.Is(res.Err, ErrDependency) {
				return fmt.Errorf("%w: %s is not applied yet", ErrDependency, need.Name)
			}
			return fmt.Errorf("not applied, because it requires %s, which failed", need.Name)
		}
		if !changing || rel.DryRun || len(rel.objects) == 0 {
			continue
		}
		if err := rel.awaitDependency(ctx, need); err != nil {
			return err
		}
	}
	return nil
}

func (rel *release) awaitDependency(ctx context.Context, need bundle.Requirement) error {
	timeout := rel.Timeout
	if rel.FailUnready {
		timeout = 0
	}
	found, err := rel.await(ctx, []string{need.Name}, timeout, rel.Progress)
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

// enlist adds the wanted objects to the inventory, beside those that it has.
func (rel *release) enlist(changing bool) {
	inv := rel.inv
	if inv.Removed {
		inv.Removed, inv.Record, inv.Revision = false, addonlist.Record{Name: inv.Name}, ""
	}
	if changing {
		inv.Applying = rel.addon.Version
	}
	index := map[manifest.ID]int{}
	for i, e := range inv.Objects {
		index[e.ID()] = i
	}
	for _, o := range rel.objects {
		entry := Entry{Ref: o.Ref, Generated: o.generate != nil, Unlocks: rel.unlocks(o)}
		if i, listed := index[o.ID()]; listed {
			entry.Ran = inv.Objects[i].Ran
			inv.Objects[i] = entry
		} else {
			inv.Objects = append(inv.Objects, entry)
		}
	}
}

// finish prunes what the add-on no longer has, and records the version.
func (rel *release) finish(ctx context.Context) error {
	if err := rel.prune(ctx); err != nil {
		return errors.Join(err, rel.save(ctx, rel.inv, rel.owner()))
	}
	rel.inv.Record, rel.inv.Revision, rel.inv.Applying = rel.addon.Record, rel.revision, ""
	return rel.save(ctx, rel.inv, rel.owner())
}

func (rel *release) prune(ctx context.Context) error {
	wanted := map[manifest.ID]bool{}
	for _, o := range rel.objects {
		wanted[o.ID()] = true
	}
	sweep := &sweep{run: rel.run, inv: rel.inv, result: rel.result, upgrade: true}
	rel.handsOver = slices.ContainsFunc(rel.inv.Objects, func(e Entry) bool { return !wanted[e.ID()] && rel.wanted[e.ID()] != "" })
	return sweep.discard(ctx, func(e Entry) bool { return !wanted[e.ID()] })
}

// forgetHandedOver strikes off the objects that another add-on has since taken.
func (rel *release) forgetHandedOver(ctx context.Context) error {
	rel.inv.Objects = slices.DeleteFunc(rel.inv.Objects, func(e Entry) bool {
		taker := rel.run.result(rel.wanted[e.ID()])
		return e.Dropped && taker != nil && taker.Err == nil
	})
	return rel.save(ctx, rel.inv, rel.owner())
}
