package record

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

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
	if s.holds(bundle.Condition{Upgrade: true}) {
		snap = keepGenerated(snap, secrets)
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
		removal := bundle.Secret{Name: old.Name, Namespace: old.Namespace}
		sameName := func(s bundle.Secret) bool {
			return sameSecret(removal, bundle.Secret{Name: s.Name, Namespace: s.Namespace}, literals)
		}
		if !slices.ContainsFunc(snap.secrets, sameName) {
			change.Secrets = append(change.Secrets, removal)
		}
	}
	return change, actual, nil
}

// keepGenerated mends an upgrade's snapshot. A chart that generates a value only
// on install looks it up afterwards, and here finds nothing: that must not wipe it.
func keepGenerated(upgrade *snapshot, installed []bundle.Secret) *snapshot {
	kept := &snapshot{objects: slices.Clone(upgrade.objects), secrets: slices.Clone(upgrade.secrets)}
	for _, s := range installed {
		id := manifest.ID{Kind: "Secret", Namespace: s.Namespace, Name: s.Name}
		own := slices.IndexFunc(kept.objects, func(o manifest.Object) bool { return o.ID() == id })
		if own < 0 {
			continue
		}
		again := slices.IndexFunc(kept.secrets, func(o bundle.Secret) bool { return o.String() == s.String() })
		if again < 0 {
			kept.secrets = append(kept.secrets, s)
		} else if len(kept.secrets[again].Keys()) < len(s.Keys()) {
			kept.secrets[again] = s
		} else {
			continue
		}
		kept.objects[own] = withoutKeys(kept.objects[own], s.Keys())
		for _, c := range s.Copies {
			if i := c.To.Index(kept.objects); i >= 0 {
				kept.objects[i] = kept.objects[i].Without(c.To.Path)
			}
		}
	}
	return kept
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
		j := slices.IndexFunc(actual, func(a manifest.Object) bool { return a.Ref() == o.Ref() })
		if j >= 0 && o.Equal(actual[j]) {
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
			return change.Edits[0].String(), nil
		case len(change.Secrets) > 0:
			return change.Secrets[0].String(), nil
		}
	}
	return "", refusal
}
