package choose

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/customize"
	"bundlectl.dev/pkg/bundle"
)

// jobs works out what each add-on's install plan depends on. It reports every
// faulty parameter at once.
func (r *resolver) jobs(ctx context.Context) ([]customize.Job, error) {
	var jobs []customize.Job
	var provided []string // the custom kinds that are defined by the time of each add-on
	errs := r.checkDeclared()
	for _, a := range r.selection.Addons {
		if a.Bundle == nil {
			continue
		}
		config, item := a.Bundle.Config, *r.items[a.Name]
		item.ImageRegistry = a.ImageRegistry
		provided = append(provided, config.Serves...)
		served, err := r.servedAPIs(ctx, config.Plan, provided)
		if err != nil {
			return nil, err
		}
		a.Parameters = r.parameters(a)
		errs = append(errs, r.checkParameters(a)...)
		if config.Plan != nil {
			r.setUpgraded(a, item.Spec, served)
		}
		jobs = append(jobs, customize.Job{Addon: a, Item: &item, AnyAPI: r.cluster.Serves == nil, Inputs: bundle.Inputs{
			Values: a.Parameters, Serves: bundle.ServesAPIs(served), Upgrade: a.Upgraded,
			Installer: r.Purpose == addon.Install || r.Purpose == addon.Review, AllowMissing: !r.needsValues(),
		}})
	}
	return jobs, errors.Join(errs...)
}

func (r *resolver) needsValues() bool {
	return r.Purpose == addon.Install || r.Purpose == addon.Print || r.Purpose == addon.PrintPartial
}

// servedAPIs returns those of a plan's APIs that the cluster serves, or will by then.
func (r *resolver) servedAPIs(ctx context.Context, plan *bundle.Plan, provided []string) ([]string, error) {
	var served []string
	for _, api := range plan.APIs() {
		serves := bundle.ServesAPIs(provided)(api) || bundle.ServesAPIs(r.cluster.APIs)(api)
		if !serves && r.cluster.Serves != nil {
			var err error
			if serves, err = r.cluster.Serves(ctx, api); err != nil {
				return nil, err
			}
		}
		if serves {
			served = append(served, api)
		}
	}
	return served, nil
}

// parameters returns the values that are given for an add-on, each over the one before.
func (r *resolver) parameters(a *addon.Addon) map[string]string {
	values := map[string]string{}
	if record := r.installed[a.Name]; record != nil && (r.List.Bare() || a.Implied) {
		maps.Copy(values, record.Parameters) // only a list takes them away
	}
	maps.Copy(values, r.SharedParameters)
	maps.Copy(values, r.List.Parameters)
	own := r.items[a.Name].Parameters
	maps.Copy(values, own)
	maps.Copy(values, r.Parameters)
	maps.DeleteFunc(values, func(name, _ string) bool {
		_, inItem := own[name]
		return !a.Bundle.Config.Plan.Declares(name) && (!inItem || r.OtherVersions)
	})
	if len(values) == 0 {
		return nil
	}
	return values
}

func (r *resolver) checkParameters(a *addon.Addon) (errs []error) {
	var faults interface{ Unwrap() []error }
	if !errors.As(a.Bundle.Config.Plan.CheckValues(a.Parameters), &faults) {
		return nil
	}
	item := r.items[a.Name]
	for _, err := range faults.Unwrap() {
		fault, _ := errors.AsType[*bundle.ParameterError](err)
		field := "parameters." + fault.Name
		_, inRequest := r.Parameters[fault.Name]
		_, inItem := item.Parameters[fault.Name]
		_, inList := r.List.Parameters[fault.Name]
		switch {
		case errors.Is(err, bundle.ErrMissingParameter) && !r.needsValues():
		case inRequest:
			errs = append(errs, fmt.Errorf("%s: %w", a.Name, err))
		case inList && !inItem:
			errs = append(errs, r.List.Error(field, fmt.Errorf("%s: %w", a.Name, err)))
		default:
			errs = append(errs, item.Error(field, err))
		}
	}
	return errs
}

// checkDeclared refuses a value for all add-ons that none of them takes. Where
// some are switched off or have no bundle, it may be one of theirs.
func (r *resolver) checkDeclared() (errs []error) {
	var declared []string
	complete := len(r.selection.Off) == 0 && len(r.selection.Kept) == 0
	for _, a := range r.selection.Addons {
		if a.Bundle == nil {
			complete = false
			continue
		}
		for _, p := range a.Bundle.Config.Parameters() {
			declared = append(declared, p.Name)
		}
	}
	declared = slices.Compact(slices.Sorted(slices.Values(declared)))
	unknown := func(values map[string]string, report func(name string, err error)) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if slices.Contains(declared, name) || r.OtherVersions {
				continue
			}
			err := fmt.Errorf("%w: these add-ons have no parameters", bundle.ErrUnknownParameter)
			if len(declared) > 0 {
				err = fmt.Errorf("%w: these add-ons have %s", bundle.ErrUnknownParameter, strings.Join(declared, ", "))
			}
			report(name, &bundle.ParameterError{Name: name, Err: err})
		}
	}
	unknown(r.Parameters, func(_ string, err error) { errs = append(errs, err) })
	unknown(r.List.Parameters, func(name string, err error) {
		// A slip in a name's case is never another add-on's parameter.
		slip := slices.ContainsFunc(declared, func(other string) bool { return strings.EqualFold(other, name) })
		if err = r.List.Error("parameters."+name, err); complete || slip {
			errs = append(errs, err)
		} else {
			r.warnf("%v", err)
		}
	})
	return errs
}

// setUpgraded decides between a plan's install and its upgrade. The same request
// again is neither: it keeps the form that it had, and so changes nothing.
func (r *resolver) setUpgraded(a *addon.Addon, spec addon.Spec, served []string) {
	inputs, _ := json.Marshal([]any{ // they hold only strings and numbers
		a.Digest, a.Parameters, served, spec.Namespace, spec.Labels, spec.ImageRegistry, spec.Patches, spec.Secrets,
	})
	a.Inputs = digest.FromBytes(inputs).Encoded()[:16]
	record := r.installed[a.Name]
	a.Upgraded = record != nil && (record.Upgraded || record.Inputs != a.Inputs)
}
