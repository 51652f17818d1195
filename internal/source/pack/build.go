package pack

import (
	"context"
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
				return fmt.Errorf("%s: %w: fill in %.80q first, or make it a parameter's target",
					o.Position(), manifest.ErrTemplate, match[0])
			}
		}
	}
	return nil
}

func distinct(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item string) bool {
		twice := seen[item]
		seen[item] = true
		return twice
	})
}
