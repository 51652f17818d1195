package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// ErrRequired marks an add-on that cannot go while another requires it.
var ErrRequired = errors.New("still required")

// Delete removes add-ons, each before those that it requires. What holds data
// stays unless opts allow otherwise, and a later Delete can still remove it.
func (c *Cluster) Delete(ctx context.Context, names []string, opts Options) (*Report, error) {
	r := c.newRun(opts)
	var leaving []*Inventory
	for _, name := range names {
		if r.members[name] {
			continue
		}
		r.members[name] = true
		inv, err := c.loadInventory(ctx, name)
		if err != nil {
			return r.report, err
		}
		if inv.resourceVersion == "" {
			r.Progress(name + " is not installed")
			continue
		}
		leaving = append(leaving, inv)
	}
	if err := r.remove(ctx, leaving); err != nil {
		return r.report, err
	}
	return r.report, r.err()
}

func (r *run) remove(ctx context.Context, leaving []*Inventory) error {
	if err := r.checkRemovable(ctx, leaving); err != nil {
		return err
	}
	var stuck, removed []*Inventory
	for len(leaving) > 0 {
		next := max(0, slices.IndexFunc(leaving, func(inv *Inventory) bool { return dependent(inv, leaving) == nil }))
		inv := leaving[next]
		leaving = slices.Delete(leaving, next, next+1)
		result := &Result{Name: inv.Name, Previous: inv.Version, Changes: []Change{}}
		r.report.Addons = append(r.report.Addons, result)
		if other := dependent(inv, stuck); other != nil {
			result.fail(fmt.Errorf("%w by %s, which could not be deleted", ErrRequired, other.Name))
		} else {
			result.fail(r.removeOne(ctx, inv, result))
		}
		if result.Err != nil {
			stuck = append(stuck, inv)
		} else if inv.Removed && len(inv.Objects) > 0 && len(leaving) > 0 {
			removed = append(removed, inv)
		}
		r.Done(result)
	}
	// What was kept for an add-on that has gone since can go too.
	for _, inv := range removed {
		if r.DryRun || r.Allow == (Allow{}) {
			break
		}
		result := &Result{Name: inv.Name, Previous: inv.Version}
		result.fail(r.removeOne(ctx, inv, result))
		if result.Changed() || result.Err != nil {
			r.report.Addons = append(r.report.Addons, result)
			r.Done(result)
		}
	}
	return nil
}

// dependent returns one of others that requires inv, or has resources of its CRDs.
func dependent(inv *Inventory, others []*Inventory) *Inventory {
	for _, other := range others {
		usesCRD := func(e Entry) bool {
			return e.stage() == manifest.StageCustom && slices.ContainsFunc(inv.Objects, func(crd Entry) bool {
				_, group, _ := strings.Cut(crd.Name, ".")
				return crd.isCRD() && group == e.ID().Group
			})
		}
		if other != inv && (requires(other.Requires, inv.Name) || slices.ContainsFunc(other.Objects, usesCRD)) {
			return other
		}
	}
	return nil
}

func requires(needs []bundle.Requirement, name string) bool {
	return slices.ContainsFunc(needs, func(need bundle.Requirement) bool { return need.Name == name })
}

func (r *run) checkRemovable(ctx context.Context, leaving []*Inventory) error {
	if r.Force || len(leaving) == 0 {
		return nil
	}
	records, err := r.Records(ctx)
	if err != nil {
		return err
	}
	for _, inv := range leaving {
		if inv.Owner != nil && r.Owner == nil {
			return fmt.Errorf("%w: the operator manages %s, and would install it again: delete the Addon %q",
				ErrConflict, inv.Name, inv.Owner.Name)
		}
		for _, other := range records {
			if inv.exists() && !r.members[other.Name] && requires(other.Requires, inv.Name) {
				return fmt.Errorf("%s is %w by %s: delete that first, or both together", inv.Name, ErrRequired, other.Name)
			}
		}
	}
	return nil
}

// afterAdmissionEnds makes a write of a deletion. The add-on's webhooks and policies
// are the first to go, but the API server goes on applying them for a moment.
func afterAdmissionEnds(ctx context.Context, write func() error) error {
	var deadline time.Time
	return retryWhile(ctx, func(err error) bool {
		deadline = cmp.Or(deadline, time.Now().Add(3*time.Second))
		return (isWebhookDown(err) || strings.Contains(err.Error(), " denied ")) && time.Now().Before(deadline)
	}, write)
}

func (r *run) removeOne(ctx context.Context, inv *Inventory, result *Result) error {
	err := r.removeWithHooks(ctx, &pruner{run: r, inv: inv, result: result, admit: afterAdmissionEnds})
	if err == nil && !r.DryRun {
		err = r.deleteSnapshot(ctx, inv)
	}
	switch {
	case r.DryRun:
		return err
	case err != nil:
		return err // the inventory still lists all, so status shows what is missing
	case len(inv.Objects) == 0:
		return r.deleteInventory(ctx, inv)
	}
	inv.Removed, inv.Applying = true, ""
	inv.Hooks, inv.KeptHooks, inv.Failed = nil, nil, nil
	return r.saveInventory(ctx, inv, nil)
}
