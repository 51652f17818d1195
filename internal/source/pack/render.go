package pack

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/source/record"
	"bundlectl.dev/internal/source/validate"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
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
		if own = own.Intersect(across); !own.IsEmpty() {
			variants = append(variants, record.Variant{Range: own, Objects: objects, Plan: b.Config.Plan})
		}
	}
	if len(variants) == 0 {
		return nil, fmt.Errorf("none of the packed variants is for Kubernetes %s", across)
	}
	return variants, nil
}

// build makes a bundle of each variant whose objects some release in its range would accept.
func (r *reader) build(ctx context.Context, variants []record.Variant) (*Result, error) {
	declared, _ := kube.ParseRange(r.meta.Kubernetes) // it was checked
	all := make([][]manifest.Object, len(variants))
	var usable []int
	var unusable error
	for i, v := range variants {
		var err error
		if all[i], err = v.Plan.AllObjects(v.Objects); err != nil {
			return nil, err
		}
		if len(variants) > 1 {
			_, err = r.meta.Inference().Effective(v.Range.String(), all[i])
		}
		if err != nil {
			unusable = err
			r.notef("it is not offered for Kubernetes %s, which would refuse what the chart renders for it", v.Range)
		} else {
			usable = append(usable, i)
		}
	}
	if len(usable) == 0 {
		return nil, unusable
	}
	if r.meta.Provenance != nil && r.packed == nil {
		r.meta.Provenance.Bundles = len(usable)
	}
	results, err := parallel.Map(ctx, usable, runtime.GOMAXPROCS(0), func(_ context.Context, i int) (*Result, error) {
		meta, v := r.meta, variants[i]
		meta.Plan = v.Plan
		if len(usable) > 1 || (r.packed != nil && r.packed[0].Config.Variant != "") {
			meta.Variant = v.Range.String()
		} else if !v.Range.Equal(declared) {
			meta.Kubernetes = v.Range.String()
		}
		return r.buildVariant(meta, v, all[i])
	})
	if err != nil {
		return nil, err
	}
	result := *results[len(results)-1]
	result.Notes = slices.Concat(r.notes, imageNotes(r.meta, all[usable[len(usable)-1]]))
	if len(results) > 1 {
		result.Variants = results
	}
	return &result, nil
}

// buildVariant checks one variant and makes its bundle. all holds its objects in every form.
func (r *reader) buildVariant(meta bundle.Metadata, v record.Variant, all []manifest.Object) (*Result, error) {
	if meta.Variant != "" {
		version, err := bundle.NormalizeVersion(meta.Version)
		if err != nil {
			return nil, err
		}
		meta.Version = bundle.VariantVersion(version, v.Range[0].From)
	}
	var warnings []string
	if r.packed == nil {
		if err := checkPlaceholders(v.Objects, meta.Plan); err != nil {
			return nil, err
		}
		err := CheckSecrets(all, slices.Concat(r.spec.PublicSecrets, r.opts.PublicSecrets))
		if err != nil && r.opts.Draft {
			warnings = append(warnings, err.Error())
		} else if err != nil && !r.opts.Unpublished {
			return nil, err
		}
		// A list's patches may yet correct an unpublished bundle.
		if err := validate.Objects(all); err != nil && (r.opts.Draft || r.opts.Unpublished) {
			warnings = append(warnings, strings.Split(err.Error(), "\n")...)
		} else if err != nil {
			return nil, fmt.Errorf("no cluster would accept these objects:\n%w", err)
		}
	}
	b, err := r.bundle(meta, v.Objects)
	if err != nil {
		return nil, err
	}
	result, err := describe(b, all)
	if err != nil {
		return nil, err
	}
	result.Compatibility.Warnings = distinct(slices.Concat(result.Compatibility.Warnings, warnings, lint(all)))
	return result, nil
}

// bundle keeps a packed file's bytes where no option changes its metadata.
func (r *reader) bundle(meta bundle.Metadata, objects []manifest.Object) (*bundle.Bundle, error) {
	for _, b := range r.packed {
		wanted := b.Config
		wanted.Metadata = meta
		if wanted.Same(b.Config) && !r.opts.StandardConfigType {
			return b, nil
		}
	}
	return bundle.New(meta, objects, bundle.Options{StandardConfigType: r.opts.StandardConfigType})
}

var parameterText = regexp.MustCompile(`\$\{([^}]*)\}`)

// checkPlaceholders refuses a ${name} that no parameter fills, where no cluster would take one.
func checkPlaceholders(objects []manifest.Object, plan *bundle.Plan) error {
	filled := func(o manifest.Object, name string) bool {
		return plan.Declares(name) && slices.ContainsFunc(plan.Edits, func(e manifest.Edit) bool {
			return e.Object == o.Ref() && (e.Path == "" || strings.HasPrefix(e.Path, "/metadata/"))
		})
	}
	for _, o := range objects {
		identity := fmt.Sprint(o.APIVersion(), o.Kind(), o.Name(), o.Namespace(), o.Get("metadata", "labels"))
		for _, match := range parameterText.FindAllStringSubmatch(identity, -1) {
			if !filled(o, match[1]) {
				return fmt.Errorf("%s: %w: fill in %.80q first, or make it a parameter's target", o.Position(), manifest.ErrTemplate, match[0])
			}
		}
	}
	return nil
}

func distinct(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item string) bool {
		defer func() { seen[item] = true }()
		return seen[item]
	})
}
