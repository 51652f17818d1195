package pack

import (
	"context"
	"errors"
	"fmt"

	"bundlectl.dev/internal/source/record"
	"bundlectl.dev/pkg/kube"
)

// render turns what was read into one manifest and plan for each range of Kubernetes versions.
func (r *reader) render(ctx context.Context) ([]record.Variant, error) {
	across, err := kube.ParseRange(r.meta.Kubernetes)
	if err != nil {
		return nil, err
	}
	if r.packed != nil {
		return r.packedVariants(across)
	}
	spec := r.spec.Spec
	if len(r.charts)+len(spec.Parameters)+len(spec.Secrets) == 0 {
		return []record.Variant{{Range: across, Objects: r.objects}}, nil
	}
	for i, p := range spec.Parameters {
		if p.ChartValue != "" && len(r.charts) == 0 {
			return nil, r.spec.lines.Errorf(fmt.Sprintf("parameters[%d].chartValue", i),
				"parameter %s has a chartValue, and no source is a chart: give it targets", p.Name)
		}
	}
	result, err := record.Record(ctx, record.Input{
		Charts: r.charts, Objects: r.objects, Namespaces: r.namespaces, Range: across, Declared: r.rangeDeclared,
		Parameters: spec.Parameters, Secrets: spec.Secrets, OptionalHooks: spec.OptionalHooks,
	})
	if bad, ok := errors.AsType[*record.ParameterError](err); ok {
		return nil, r.spec.lines.Errorf(fmt.Sprintf("parameters[%d]", bad.Index), "%w", err)
	} else if err != nil {
		return nil, err
	}
	r.notes = append(r.notes, result.Notes...)
	newest := result.Variants[len(result.Variants)-1]
	if len(newest.Objects) == 0 && len(r.charts) > 0 {
		return nil, fmt.Errorf("%s: %w: the chart renders none with these values, but for hooks", r.charts[0], ErrEmpty)
	}
	r.noteNamespaces(newest.Objects)
	return result.Variants, nil
}

// packedVariants returns the variants of a packed file that lie in a range.
func (r *reader) packedVariants(across kube.Range) (variants []record.Variant, _ error) {
	for _, b := range r.packed {
		objects, err := b.Objects()
		if err != nil {
			return nil, err
		}
		own, _ := kube.ParseRange(b.Config.Variant) // it was checked with the config
		own = own.Intersect(across)
		if !own.IsEmpty() {
			variants = append(variants, record.Variant{Range: own, Objects: objects, Plan: b.Config.Plan})
		}
	}
	if len(variants) == 0 {
		return nil, fmt.Errorf("none of the packed variants is for Kubernetes %s", across)
	}
	return variants, nil
}
