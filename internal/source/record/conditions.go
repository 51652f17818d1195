package record

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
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
		for _, value := range specialValues(p) {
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
	return c.Parameter == "" || !slices.ContainsFunc(on, func(o bundle.Condition) bool { return o.Parameter == c.Parameter })
}

// newModel renders each condition alone and then all together. If the whole is
// not the sum of its parts, it records pairs too, and so on.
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
	for size := 2; ; size++ {
		field, err := m.firstMismatch(ctx, base.kubernetes)
		if err != nil && !isRefusal(err) {
			return nil, err
		}
		// Where the chart refuses all conditions together, pairs have to do.
		if field == "" && (err == nil || size > 2) {
			return m, nil
		}
		groups := combinations(m.conditions, size)
		if field == "" && len(groups) == 0 {
			return m, nil
		} else if len(groups) == 0 || len(groups) > maxCombinations {
			return nil, fmt.Errorf("%s: %s depends on too many conditions together, of these: %s. List the APIs that every "+
				"cluster serves under the source's apiVersions, or set some of the parameters in a values file",
				r.name(), cmp.Or(field, "whether it renders"), base.with(m.conditions...))
		}
		m.snapshotAll(ctx, m.scenarios(groups))
		for _, group := range groups {
			if _, err := m.record(ctx, group); err != nil && !isRefusal(err) {
				return nil, err
			}
		}
	}
}

// maxCombinations bounds the scenarios of one size.
const maxCombinations = 128

func combinations(conditions []bundle.Condition, size int) (groups [][]bundle.Condition) {
	if size == 0 {
		return [][]bundle.Condition{nil}
	}
	for i := size - 1; i < len(conditions) && len(groups) <= maxCombinations; i++ {
		for _, rest := range combinations(conditions[:i], size-1) {
			if compatible(rest, conditions[i]) {
				groups = append(groups, append(slices.Clip(rest), conditions[i]))
			}
		}
	}
	return groups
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

// firstScenarios lists what a model needs whatever it finds, so that it can be rendered side by side.
func (r *recorder) firstScenarios(base scenario) []scenario {
	conditions := r.singleConditions()
	scenarios := []scenario{base, base.with(r.allOn(conditions)...)}
	for _, c := range conditions {
		scenarios = append(scenarios, base.with(c))
	}
	if len(r.uses.PossibleAPIs) > 0 {
		scenarios = append(scenarios, scenarios[1].with(bundle.Condition{AnyAPI: r.uses.PossibleAPIs}))
	}
	return scenarios
}

// findConditions adds, to the conditions that the text names, the possible APIs that make a difference.
func (m *model) findConditions(ctx context.Context) error {
	m.conditions = m.singleConditions()
	m.snapshotAll(ctx, m.firstScenarios(m.base))
	among := m.base.with(m.allOn(m.conditions)...)
	if _, err := m.snapshot(ctx, among); err != nil {
		among = m.base
	}
	apis, err := m.effectiveAPIs(ctx, among, m.uses.PossibleAPIs)
	for i, api := range apis {
		m.conditions = slices.Insert(m.conditions, len(m.uses.APIs)+i, bundle.Condition{AnyAPI: []string{api}})
	}
	return err
}

// effectiveAPIs halves a list until it has those that change a scenario's output.
func (r *recorder) effectiveAPIs(ctx context.Context, s scenario, apis []string) ([]string, error) {
	without, err := r.snapshot(ctx, s)
	if err != nil || len(apis) == 0 {
		return nil, err
	}
	with, err := r.snapshot(ctx, s.with(bundle.Condition{AnyAPI: apis}))
	switch {
	case err != nil && !isRefusal(err):
		return nil, err
	case err == nil && len(manifest.Diff(without.objects, with.objects, nil)) == 0:
		return nil, nil
	case len(apis) == 1:
		return apis, nil
	}
	left, err := r.effectiveAPIs(ctx, s, apis[:len(apis)/2])
	if err != nil {
		return nil, err
	}
	right, err := r.effectiveAPIs(ctx, s, apis[len(apis)/2:])
	return slices.Concat(left, right), err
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
	case m.isSpecial(c) && (isRefusal(err) || (err == nil && !changed)):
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
		if apis == nil || !reflect.DeepEqual(earlier.Edits, last.Edits) || !reflect.DeepEqual(earlier.Secrets, last.Secrets) {
			continue
		}
		earlier.When[0].AnyAPI = slices.Concat(apis, last.When[0].AnyAPI)
		m.plan.Changes = m.plan.Changes[:len(m.plan.Changes)-1]
		return
	}
}

// record adds a change for whatever the plan does not yet predict under some conditions.
func (m *model) record(ctx context.Context, when []bundle.Condition) (changed bool, _ error) {
	change, objects, err := m.residue(ctx, m.base.with(when...))
	if err != nil || len(change.Edits)+len(change.Secrets) == 0 {
		return false, err
	}
	m.addHooks(objects)
	m.plan.Changes = append(m.plan.Changes, change)
	return true, nil
}

// residue returns the change from what the plan predicts for a scenario to what the charts render.
func (m *model) residue(ctx context.Context, s scenario) (bundle.Change, []manifest.Object, error) {
	change := bundle.Change{When: slices.Clone(s.when)}
	snap, err := m.snapshot(ctx, s)
	if err != nil {
		return change, nil, err
	}
	predicted, secrets, err := m.plan.Expand(m.objects, s.holds)
	if err != nil {
		return change, nil, err
	}
	actual, literals := m.withChecksums(snap.objects), m.literals(s)
	if len(manifest.Diff(filled(predicted, literals), filled(actual, literals), nil)) > 0 {
		change.Edits = manifest.Diff(predicted, keepPlaceholders(predicted, actual, literals), m.order)
	}
	for _, want := range snap.secrets {
		if !slices.ContainsFunc(secrets, func(s bundle.Secret) bool { return sameSecret(s, want, literals) }) {
			change.Secrets = append(change.Secrets, want)
		}
	}
	for _, old := range secrets {
		if !slices.ContainsFunc(snap.secrets, func(s bundle.Secret) bool {
			return sameSecret(bundle.Secret{Name: old.Name, Namespace: old.Namespace}, bundle.Secret{Name: s.Name, Namespace: s.Namespace}, literals)
		}) {
			change.Secrets = append(change.Secrets, bundle.Secret{Name: old.Name, Namespace: old.Namespace})
		}
	}
	return change, actual, nil
}

func filled(objects []manifest.Object, values map[string]any) []manifest.Object {
	objects = slices.Clone(objects)
	for i := 0; i < len(objects) && len(values) > 0; i++ {
		objects[i].Content, _ = bundle.Fill(objects[i].Content, values).(map[string]any)
	}
	return objects
}

// keepPlaceholders returns the actual objects, but the predicted form of those that differ only by filled-in values.
func keepPlaceholders(predicted, actual []manifest.Object, values map[string]any) []manifest.Object {
	actual = slices.Clone(actual)
	for i, o := range filled(predicted, values) {
		if j := slices.IndexFunc(actual, func(a manifest.Object) bool { return a.Ref() == o.Ref() }); j >= 0 && o.Equal(actual[j]) {
			actual[j] = predicted[i]
		}
	}
	return actual
}

// sameSecret passes over the checksums that a Secret moves, which a render shows only while they vary.
func sameSecret(a, b bundle.Secret, values map[string]any) bool {
	var forms [2]any
	for i, s := range []bundle.Secret{a, b} {
		s.Restarts = nil
		data, _ := json.Marshal(s) // it holds only JSON's types
		_ = json.Unmarshal(data, &forms[i])
	}
	return reflect.DeepEqual(bundle.Fill(forms[0], values), bundle.Fill(forms[1], values))
}

// firstMismatch names a place that the plan predicts wrongly for a Kubernetes version, or is empty.
func (m *model) firstMismatch(ctx context.Context, version kube.Version) (field string, refusal error) {
	for _, when := range m.checks {
		change, _, err := m.residue(ctx, scenario{version, when})
		switch {
		case isRefusal(err) && len(when) > 0:
			refusal = err
		case err != nil:
			return "", err
		case len(change.Edits) > 0:
			return change.Edits[0].Field.String(), nil
		case len(change.Secrets) > 0:
			return change.Secrets[0].String(), nil
		}
	}
	return "", refusal
}
