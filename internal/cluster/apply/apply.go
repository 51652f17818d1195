package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

var (
	// ErrConflict marks an object, or an add-on, that belongs to somebody else.
	ErrConflict = errors.New("conflict")
	// ErrDependency marks an add-on that must wait for another.
	ErrDependency = errors.New("waiting for a dependency")
)

// run is one call of Apply or Delete.
type run struct {
	*Cluster
	Options
	report   *Report
	releases []*release
	// custom holds the kinds that the run's CRDs define.
	custom kinds.Table
	// wanted names the add-on that wants each object, Namespaces apart.
	wanted map[manifest.ID]string
	// namespaces holds those that the run's add-ons have, or have objects in.
	namespaces map[string]string
	// members are the add-ons whose objects the run decides.
	members map[string]bool
	// planned holds the Namespaces and CRDs that a dry run would have applied by now.
	planned map[manifest.ID]bool
	// kept holds the unwanted objects that the run has left in place.
	kept []Ref
}

func (c *Cluster) newRun(opts Options) *run {
	opts.Timeout = cmp.Or(opts.Timeout, 5*time.Minute)
	if opts.OptionName == nil {
		opts.OptionName = func(option string) string { return option }
	}
	if opts.Progress == nil {
		opts.Progress = func(string) {}
	}
	if opts.Done == nil {
		opts.Done = func(*Result) {}
	}
	return &run{
		Cluster: c, Options: opts,
		report: &Report{APIVersion: document.APIVersion, Kind: "InstallReport", DryRun: opts.DryRun, Addons: []*Result{}},
		custom: kinds.Table{}, wanted: map[manifest.ID]string{}, namespaces: map[string]string{},
		members: map[string]bool{}, planned: map[manifest.ID]bool{},
	}
}

// Apply installs or upgrades the selected add-ons in order, and removes those
// that are switched off. One that fails stops only those that require it. The
// report says what was done, whatever the error.
func (c *Cluster) Apply(ctx context.Context, selection *addon.Selection, opts Options) (*Report, error) {
	r := c.newRun(opts)
	releases, leaving, err := r.prepare(ctx, selection)
	if err != nil {
		return r.report, err
	}
	r.releases = releases
	for _, rel := range releases {
		if ctx.Err() != nil {
			return r.report, ctx.Err()
		}
		r.report.Addons = append(r.report.Addons, rel.result)
		if rel.result.Err == nil {
			rel.result.fail(rel.apply(collectWarnings(ctx, rel.result)))
		}
		r.Done(rel.result)
	}
	if !r.DryRun {
		r.finish(ctx, releases)
	}
	r.rollBackFailures(ctx, releases)
	if len(leaving) > 0 {
		// What replaces an add-on must be in place before that add-on goes.
		if err := r.err(); err != nil {
			return r.report, fmt.Errorf("%w\nno add-on was removed", err)
		}
		if err := r.remove(ctx, leaving); err != nil {
			return r.report, err
		}
	}
	return r.report, r.err()
}

// finish does what comes after every add-on has been written, since one may need another to become healthy.
func (r *run) finish(ctx context.Context, releases []*release) {
	for _, rel := range releases {
		if rel.result.Err == nil {
			rel.result.fail(rel.forgetTransferred(ctx))
		}
	}
	for _, rel := range releases {
		rel.result.fail(rel.runPostHooks(ctx, r.Wait || r.FailUnready))
	}
	if !r.Wait {
		return
	}
	r.waitForHealth(ctx, releases)
	for _, rel := range releases {
		rel.result.fail(rel.pruneAfterHealth(ctx))
	}
}

// prepare works out every add-on's objects, and refuses two that want the same one.
func (r *run) prepare(
	ctx context.Context, selection *addon.Selection,
) (releases []*release, leaving []*Inventory, err error) {
	for _, chosen := range selection.Addons {
		r.custom.Learn(chosen.Objects)
	}
	for _, chosen := range selection.Addons {
		rel := &release{
			run:    r,
			addon:  chosen,
			result: &Result{Name: chosen.Name, Version: chosen.Version, Changes: []Change{}},
		}
		rel.result.fail(rel.buildObjects())
		r.members[chosen.Name] = rel.result.Err == nil && chosen.Bundle != nil
		releases = append(releases, rel)
		for _, o := range rel.objects {
			if o.isNamespace() {
				r.namespaces[o.Name] = chosen.Name
				continue
			}
			if other, taken := r.wanted[o.ID()]; taken && other != chosen.Name {
				return nil, nil, fmt.Errorf(
					"%w: both %s and %s have %s; take it out of one with a patch that says \"$patch: delete\"", ErrConflict, other,
					chosen.Name, o)
			}
			r.wanted[o.ID()], r.namespaces[o.Namespace] = chosen.Name, chosen.Name
		}
	}
	leaving, err = r.leaving(ctx, selection)
	if err != nil {
		return nil, nil, err
	}
	for _, inv := range leaving {
		r.members[inv.Name] = true
	}
	return releases, leaving, nil
}

// leaving returns the installed add-ons that are switched off, or pruned.
func (r *run) leaving(ctx context.Context, selection *addon.Selection) (leaving []*Inventory, err error) {
	for _, name := range selection.Off {
		inv, err := r.loadInventory(ctx, name)
		if err != nil {
			return nil, err
		}
		if inv.exists() || inv.Removed && r.Allow != (Allow{}) {
			leaving = append(leaving, inv)
		}
	}
	if !r.Prune {
		return leaving, nil
	}
	all, err := r.Inventories(ctx)
	if err != nil {
		return nil, err
	}
	// What stays keeps what it requires, listed or not.
	requires := map[string][]bundle.Requirement{}
	var stays []string
	for _, inv := range all {
		requires[inv.Name] = inv.Requires
		if inv.Owner != nil {
			stays = append(stays, inv.Name)
		}
	}
	for _, addon := range selection.Addons {
		requires[addon.Name], stays = addon.Requires, append(stays, addon.Name)
	}
	for i := 0; i < len(stays); i++ {
		for _, need := range requires[stays[i]] {
			if !slices.Contains(stays, need.Name) {
				stays = append(stays, need.Name)
			}
		}
	}
	for _, inv := range all {
		if !slices.Contains(stays, inv.Name) && !slices.Contains(selection.Off, inv.Name) {
			leaving = append(leaving, inv)
		}
	}
	return leaving, nil
}

func (r *run) waitForHealth(ctx context.Context, releases []*release) {
	var names []string
	for _, rel := range releases {
		if rel.result.Err == nil {
			names = append(names, rel.addon.Name)
		}
	}
	deadline := time.Now().Add(r.Timeout)
	found, err := r.waitHealthy(ctx, names, r.Timeout, r.Progress)
	for _, name := range names {
		if r.RollbackOnFailure && err == nil && found[name].Reason == health.ReasonProgressing {
			// Another's failure has ended the wait, and is no reason to roll this one back.
			var again map[string]health.Condition
			again, err = r.waitHealthy(ctx, []string{name}, time.Until(deadline), r.Progress)
			found[name] = again[name]
		}
		result, condition := r.result(name), found[name]
		if condition.Type != "" {
			result.Health = &condition
		}
		if !condition.Healthy() {
			result.fail(cmp.Or(err, fmt.Errorf("not healthy: %s", condition.Message)))
		}
	}
}

// waitLimit is the time for a wait that a caller who comes back does without.
func (r *run) waitLimit() time.Duration {
	if r.FailUnready {
		return 0
	}
	return r.Timeout
}

func (r *run) result(name string) *Result {
	if i := slices.IndexFunc(r.report.Addons, func(res *Result) bool { return res.Name == name }); i >= 0 {
		return r.report.Addons[i]
	}
	return nil
}

func (r *run) err() error {
	var errs []error
	for _, res := range r.report.Addons {
		if res.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", res.Name, res.Err))
		}
	}
	return errors.Join(errs...)
}

func collectWarnings(ctx context.Context, res *Result) context.Context {
	var mu sync.Mutex
	return context.WithValue(ctx, warnKey{}, func(text string) {
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(res.Warnings, text) {
			res.Warnings = append(res.Warnings, text)
		}
	})
}

func warnf(ctx context.Context, format string, args ...any) {
	serverWarnings{}.HandleWarningHeaderWithContext(ctx, 0, "", fmt.Sprintf(format, args...))
}
