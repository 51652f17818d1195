package record

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// model is what the charts install on one Kubernetes version, under any conditions.
type model struct {
	*recorder
	base scenario
	// plan holds the changes, which apply to the base scenario's objects.
	plan    bundle.Plan
	objects []manifest.Object
	// checksums lists the annotations that are stored as a constant.
	checksums []manifest.Field
	// conditions lists all that the charts may react to, and order the objects where most of them hold.
	conditions []bundle.Condition
	order      []manifest.Object
	// checks lists the scenarios that another Kubernetes version must agree in, to share the model.
	checks [][]bundle.Condition
	hooks  []bundle.PlannedHook
}

// singleConditions lists each condition that the charts' text or the parameters suggest.
func (r *recorder) singleConditions() (conditions []bundle.Condition) {
	for _, api := range r.uses.APIs { // sorted, so a version comes before its kinds
		conditions = append(conditions, bundle.Condition{AnyAPI: []string{api}})
	}
	for _, p := range r.chartParameters() {
		if p.isSwitch() && p.Type != bundle.TypeBoolean {
			conditions = append(conditions, bundle.Condition{Parameter: p.Name})
		}
		for _, value := range r.specialValues(p) {
			conditions = append(conditions, bundle.Condition{Parameter: p.Name, Equals: &value})
		}
	}
	if r.uses.Upgrade {
		conditions = append(conditions, bundle.Condition{Upgrade: true})
	}
	return conditions
}

func (r *recorder) parameter(name string) (int, Parameter) {
	i := slices.IndexFunc(r.Parameters, func(p Parameter) bool { return p.Name == name })
	return i, r.Parameters[i]
}

// isSpecial reports whether a condition is one value of a string or an integer.
func (r *recorder) isSpecial(c bundle.Condition) bool {
	if c.Equals == nil {
		return false
	}
	_, p := r.parameter(c.Parameter)
	return p.Type != bundle.TypeBoolean
}

// isCompared reports whether a condition is a value that the charts name. It may matter only beside another.
func (r *recorder) isCompared(c bundle.Condition) bool {
	return c.Equals != nil && slices.Contains(r.compared[c.Parameter], *c.Equals)
}

// allOn returns conditions that can hold together: all but special values, and one value for each boolean.
func (r *recorder) allOn(conditions []bundle.Condition) (on []bundle.Condition) {
	for _, c := range conditions {
		if !r.isSpecial(c) && compatible(on, c) {
			on = append(on, c)
		}
	}
	return on
}

func compatible(on []bundle.Condition, c bundle.Condition) bool {
	sameParameter := func(o bundle.Condition) bool { return o.Parameter == c.Parameter }
	return c.Parameter == "" || !slices.ContainsFunc(on, sameParameter)
}

// newModel records what each condition changes alone, and then what several change only together.
func (r *recorder) newModel(ctx context.Context, base scenario) (*model, error) {
	m := &model{recorder: r, base: base}
	if err := m.findConditions(ctx); err != nil {
		return nil, err
	}
	if err := m.start(ctx); err != nil {
		return nil, err
	}
	for _, c := range slices.Clone(m.conditions) {
		if err := m.recordSingle(ctx, c); err != nil {
			return nil, err
		}
	}
	m.checks = [][]bundle.Condition{nil, m.allOn(m.conditions), m.defaults()}
	for _, c := range m.conditions {
		if m.isCompared(c) {
			m.checks = append(m.checks, []bundle.Condition{c})
		}
	}
	return m, m.recordCombinations(ctx)
}

func (m *model) scenarios(groups [][]bundle.Condition) (scenarios []scenario) {
	for _, group := range groups {
		scenarios = append(scenarios, m.base.with(group...))
	}
	return scenarios
}

// defaults returns the conditions under which each string and integer has its default.
func (m *model) defaults() (when []bundle.Condition) {
	for _, p := range m.chartParameters() {
		if p.Type != bundle.TypeBoolean && !p.isSwitch() && !p.Required() {
			when = append(when, bundle.Condition{Parameter: p.Name, Equals: new(p.defaultText())})
		}
	}
	return when
}

// start finds the checksums that parameters and secrets move, and takes the base scenario's objects.
func (m *model) start(ctx context.Context) error {
	base, err := m.snapshot(ctx, m.base)
	if err != nil {
		return err
	}
	m.checksums = slices.Clone(base.checksums)
	for _, c := range m.conditions {
		snap, err := m.snapshot(ctx, m.base.with(c))
		if err != nil {
			continue // recordSingle reports it
		}
		m.checksums = append(m.checksums, snap.checksums...)
		for _, e := range manifest.Diff(base.objects, snap.objects, nil) {
			hash := strings.Trim(string(e.Value), `"`)
			d := difference{path: e.Path, first: hash, second: hash}
			if c.Parameter != "" && e.Op == manifest.Set && d.isChecksum() {
				m.checksums = append(m.checksums, e.Field)
			}
		}
	}
	m.objects, m.plan.Secrets = m.withChecksums(base.objects), base.secrets
	m.addHooks(m.objects)
	if all, err := m.snapshot(ctx, m.base.with(m.allOn(m.conditions)...)); err == nil {
		m.order = all.objects
	}
	return nil
}

func (m *model) withChecksums(objects []manifest.Object) []manifest.Object {
	objects = slices.Clone(objects)
	for _, field := range m.checksums {
		if i := field.Index(objects); i >= 0 {
			if _, found := objects[i].Lookup(field.Path); found {
				objects[i] = objects[i].With(field.Path, bundle.ChecksumPlaceholder)
			}
		}
	}
	return objects
}

// recordSingle records what one condition changes, and drops the condition if it cannot hold.
func (m *model) recordSingle(ctx context.Context, c bundle.Condition) error {
	changed, err := m.record(ctx, []bundle.Condition{c})
	drop := func() {
		m.conditions = slices.DeleteFunc(m.conditions, func(o bundle.Condition) bool { return reflect.DeepEqual(o, c) })
	}
	switch {
	case isRefusal(err) && c.Upgrade:
		m.notef("%s refuses to render an upgrade outside a cluster, so an upgrade gets what an install does", m.name())
		drop()
	case m.isSpecial(c) && (isRefusal(err) || (err == nil && !changed && !m.isCompared(c))):
		drop()
	case err != nil:
		return fmt.Errorf("where %s: %w", c, err)
	case changed && m.isSpecial(c):
		// From 2 on, the chart compares the number with a limit that no few values can find.
		i, p := m.parameter(c.Parameter)
		if n, _ := strconv.Atoi(*c.Equals); p.Type == bundle.TypeInteger && n >= 2 {
			return parameterErrorf(i, p, "the chart branches on the size of %s (%s): set it in a values file",
				p.ChartValue, m.plan.Changes[len(m.plan.Changes)-1])
		}
	case changed && c.AnyAPI != nil:
		m.joinAPIs()
	}
	return nil
}

// joinAPIs makes the last change part of an earlier one, if another API has the same effect.
func (m *model) joinAPIs() {
	last := m.plan.Changes[len(m.plan.Changes)-1]
	for _, earlier := range m.plan.Changes[:len(m.plan.Changes)-1] {
		apis := earlier.When[0].AnyAPI
		if apis == nil || !reflect.DeepEqual(earlier.Edits, last.Edits) ||
			!reflect.DeepEqual(earlier.Secrets, last.Secrets) {
			continue
		}
		earlier.When[0].AnyAPI = slices.Concat(apis, last.When[0].AnyAPI)
		m.plan.Changes = m.plan.Changes[:len(m.plan.Changes)-1]
		return
	}
}
