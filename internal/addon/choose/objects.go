package choose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/customize"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
)

const parallelBundles = 8

// fetch reads the chosen bundles. That of a held add-on is read by the digest
// that the cluster recorded, so it needs no signature, and it may be gone.
func (r *resolver) fetch(ctx context.Context) error {
	read := func(ctx context.Context, a *addon.Addon) (gone bool, err error) {
		if a.Bundle != nil {
			return false, nil
		}
		a.Bundle, err = r.catalogs[r.origins[a.Name].Catalog].Bundle(ctx, a.Pick())
		if a.Held != "" && (errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrNotMirrored)) {
			return true, nil
		}
		return false, err
	}
	gone, err := parallel.Map(ctx, r.selection.Addons, parallelBundles, read)
	if err != nil {
		return err
	}
	for i, a := range r.selection.Addons {
		if gone[i] {
			r.warnf("%s is left as it is, since the catalog does not have its bundle", a.Pick())
			why := a.Held
			a.Record = *r.installed[a.Name]
			a.Held = why
		} else if a.Held != "" {
			a.Requires = slices.Concat(a.Bundle.Config.Requires, r.items[a.Name].Requires)
		}
	}
	return nil
}

func (r *resolver) customize(ctx context.Context) error {
	r.setImageRegistries()
	if err := r.checkBare(); err != nil && r.Purpose == addon.Install {
		return err
	} else if err != nil {
		r.warnf("%v", err)
	}
	jobs, err := r.jobs(ctx)
	if err != nil {
		return err
	}
	if err := customize.Addons(jobs, r.Purpose); err != nil {
		return err
	}
	for _, a := range r.selection.Addons {
		if err := r.checkFit(a); err != nil {
			return r.items[a.Name].Error("", err)
		}
	}
	return nil
}

// checkBare keeps names or a lock alone from dropping what a list has customised.
func (r *resolver) checkBare() error {
	if !r.List.Bare() {
		return nil
	}
	if r.Lock != nil && r.Lock.Customised {
		return fmt.Errorf("the lock pins only versions, and was made from a list that customises them: %w",
			ErrNeedsList)
	}
	for _, a := range r.selection.Addons {
		if record := r.installed[a.Name]; record != nil && record.Customised {
			return fmt.Errorf("%s was installed with a namespace, labels, patches, secrets or ignored fields, "+
				"which this would undo: %w", a.Name, ErrNeedsList)
		}
	}
	return nil
}

// setImageRegistries goes backwards, so that a dependency can take its registry
// from what requires it.
func (r *resolver) setImageRegistries() {
	inherited := map[string]string{}
	for _, a := range slices.Backward(r.selection.Addons) {
		if a.Bundle == nil {
			continue
		}
		a.ImageRegistry = cmp.Or(r.items[a.Name].ImageRegistry, inherited[a.Name], r.ImageRegistry)
		if record := r.installed[a.Name]; record != nil && (r.List.Bare() || a.Implied) {
			a.ImageRegistry = cmp.Or(a.ImageRegistry, record.ImageRegistry) // only a list takes it away
		}
		for _, need := range a.Requires {
			if dependency := r.chosen[need.Name]; dependency != nil && dependency.Implied {
				inherited[need.Name] = cmp.Or(inherited[need.Name], a.ImageRegistry)
			}
		}
	}
}

// checkFit holds what no channel has a range for to the cluster's version. It
// comes after the patches, which may take out what stands in the way.
func (r *resolver) checkFit(a *addon.Addon) error {
	version := r.cluster.Kubernetes
	if !r.unranged[a.Name] || version.IsZero() {
		return nil
	}
	fit, err := a.Bundle.Config.Inference().Effective(a.Bundle.Config.Kubernetes, slices.Concat(a.Objects, a.Hooks))
	if err != nil {
		return err
	}
	r.warnOfDropped(a.Name, fit.Dropped)
	return checkRange(fit.Effective, fit.Limits, version)
}

func (r *resolver) warnOfDropped(name string, dropped []kube.Limit) {
	for _, text := range kube.DroppedOn(dropped, r.cluster.Kubernetes) {
		r.warnf("%s: %s", name, text)
	}
}

func checkRange(runsOn kube.Range, limits []kube.Limit, version kube.Version) error {
	if runsOn.Contains(version) {
		return nil
	}
	why := ""
	if i := slices.IndexFunc(limits, func(l kube.Limit) bool { return !l.Range.Contains(version) }); i >= 0 {
		why = ": " + limits[i].String()
	}
	return fmt.Errorf("%w: it runs on Kubernetes %s, not on %s%s", channel.ErrNothingFits, runsOn, version, why)
}
