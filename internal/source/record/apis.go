package record

import (
	"context"
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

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
