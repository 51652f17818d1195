package record

import (
	"context"
	"fmt"
	"slices"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// split cuts a range at some releases. It leaves whole what is older than the lifecycle table.
func split(whole kube.Range, at []kube.Version) (spans []kube.Interval) {
	at = slices.Compact(slices.SortedFunc(slices.Values(at), kube.Version.Compare))
	for _, span := range whole {
		for _, v := range at {
			if v.Minor > kube.OldestMinor && v.Compare(span.From) > 0 &&
				(span.Before.IsZero() || v.Compare(span.Before) < 0) {
				spans = append(spans, kube.Interval{From: span.From, Before: v})
				span.From = v
			}
		}
		spans = append(spans, span)
	}
	return spans
}

// ends returns the first and the last release of a span, or stand-ins where it is open.
func ends(span kube.Interval) (first, last kube.Version) {
	before := span.Before
	if before.IsZero() {
		before = kube.Version{Major: 1, Minor: max(kube.NewestMinor(), span.From.Minor) + 2}
	}
	first, last = span.From, helm.ReleaseBefore(before)
	if oldest := (kube.Version{Major: 1, Minor: min(kube.OldestMinor, last.Minor)}); first.Compare(oldest) < 0 {
		first = oldest
	}
	return first, last
}

func everyMinor() (minors []kube.Version) {
	for minor := kube.OldestMinor; minor <= kube.NewestMinor()+1; minor++ {
		minors = append(minors, kube.Version{Major: 1, Minor: minor})
	}
	return minors
}

// variants models the newest span of releases, and each older one that its neighbour's model does not predict.
func (r *recorder) variants(ctx context.Context, plain []manifest.Object) ([]Variant, error) {
	spans := split(r.Range, r.uses.Boundaries)
	if err := r.prepare(ctx, spans); err != nil {
		return nil, err
	}
	var variants []Variant
	var current *model
	var refused kube.Range
	var refusal error
	for len(spans) > 0 {
		span := spans[len(spans)-1]
		spans = spans[:len(spans)-1]
		m, field, err := r.modelFor(ctx, span, current)
		finer := split(kube.Range{span}, everyMinor())
		if (field != "" || isRefusal(err)) && len(finer) > 1 && r.uses.Kubernetes {
			spans = append(spans, finer...)
			continue
		}
		switch {
		case field != "" && span.Before.IsZero() && len(spans) > 0:
			r.notef("%s writes the Kubernetes version into %s, so it is offered only before %s",
				r.name(), field, span.From.MinorOnly())
			continue
		case field != "":
			return nil, fmt.Errorf("%s writes the exact Kubernetes version into %s, which would take a variant for "+
				"each patch release: set what it uses the version for, such as an image's tag, in a values file",
				r.name(), field)
		case isRefusal(err):
			refused, refusal = refused.Union(kube.Range{span}), err
			continue
		case err != nil:
			return nil, err
		case m == current:
			variants[0].Range = variants[0].Range.Union(kube.Range{span})
			continue
		}
		v, err := m.variant(plain)
		if err != nil {
			return nil, err
		}
		v.Range, current = kube.Range{span}, m
		variants = slices.Insert(variants, 0, v)
	}
	switch {
	case refusal == nil:
	case len(variants) == 0:
		return nil, refusal
	case r.Declared:
		return nil, fmt.Errorf("%w\nIt fails for Kubernetes %s: declare a range without that", refusal, refused)
	default:
		r.notef("it is not offered for Kubernetes %s, for which it does not render: %v", refused, refusal)
	}
	return variants, nil
}

// prepare finds a release for which the charts render, and there the parameters' samples.
func (r *recorder) prepare(ctx context.Context, spans []kube.Interval) error {
	if err := r.startSamples(); err != nil {
		return err
	}
	var newest scenario
	var refusal error
	for _, span := range slices.Backward(spans) {
		first, last := ends(span)
		for _, version := range []kube.Version{last, first} {
			s := scenario{kubernetes: version}
			if refusal == nil && len(r.samples[0]) == 0 { // no samples to choose, so both renders can start
				parallel.Try([]bool{false, true}, 2, func(later bool) (*helm.Output, error) {
					return r.render(ctx, s, r.values(s, 0), later)
				})
			}
			_, err := r.render(ctx, s, r.values(s, 0), false)
			if err == nil {
				return r.chooseSamples(ctx, s)
			} else if !isRefusal(err) {
				return err
			} else if refusal == nil {
				newest, refusal = s, err
			}
		}
	}
	return r.diagnose(ctx, newest, refusal)
}

// modelFor returns a model that predicts both ends of a span: the known one if
// it does. If there is none, it names a field that differs between the ends.
func (r *recorder) modelFor(ctx context.Context, span kube.Interval, known *model) (m *model, field string, err error) {
	first, last := ends(span)
	if known != nil {
		r.snapshotAll(ctx, []scenario{{kubernetes: last}, {last, known.checks[1]}})
		if predicts, err := known.predicts(ctx, last); err != nil {
			return nil, "", err
		} else if predicts {
			m = known
		}
	}
	if m == nil {
		if r.uses.Kubernetes {
			r.snapshotAll(ctx, append(r.firstScenarios(scenario{kubernetes: last}), scenario{kubernetes: first}))
		}
		if m, err = r.newModel(ctx, scenario{kubernetes: last}); err != nil {
			return nil, "", err
		}
	}
	// What renders as on another minor does not hold the patch either.
	if !r.uses.Kubernetes || (m == known && first.Minor == last.Minor) {
		return m, "", nil
	}
	change, _, err := m.residue(ctx, scenario{kubernetes: first})
	if len(change.Edits) > 0 {
		field = change.Edits[0].String()
	}
	return m, field, err
}

func (m *model) predicts(ctx context.Context, version kube.Version) (bool, error) {
	if _, err := m.snapshot(ctx, scenario{kubernetes: version}); err != nil {
		return false, err
	}
	field, err := m.firstMismatch(ctx, version)
	if isRefusal(err) {
		err = nil // some conditions do not hold together, which the model allows for
	}
	return field == "", err
}
