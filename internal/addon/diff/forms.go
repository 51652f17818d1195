package diff

import (
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// maxForms bounds the work on bundles whose variants and conditions multiply.
const maxForms = 256

// form is both sides as an installer gets them on some clusters.
type form struct {
	// kubernetes is where these two variants are offered, and when the conditions that hold.
	kubernetes    kube.Range
	when          string
	before, after []manifest.Object
}

// pair is a variant of each side, and the releases on which a cluster goes from one to the other.
type pair struct {
	from, to   *bundle.Bundle
	kubernetes kube.Range
}

// pairs starts with the newest releases. If the sides share none, it has their newest variants.
func pairs(from, to Side) (all []pair) {
	for _, a := range slices.Backward(from.all()) {
		for _, b := range slices.Backward(to.all()) {
			if shared := variantRange(a).Intersect(variantRange(b)); !shared.IsEmpty() {
				all = append(all, pair{a, b, shared})
			}
		}
	}
	// A variant that no cluster moves to or from is still content.
	for _, b := range slices.Backward(to.all()) {
		if !slices.ContainsFunc(all, func(p pair) bool { return p.to == b }) {
			all = append(all, pair{from.nearest(b), b, variantRange(b)})
		}
	}
	return all
}

func (s Side) all() []*bundle.Bundle {
	if len(s.Variants) == 0 {
		return []*bundle.Bundle{s.Bundle}
	}
	return s.Variants
}

// nearest returns the side's first or last variant, for one that lies beyond them all.
func (s Side) nearest(other *bundle.Bundle) *bundle.Bundle {
	all := s.all()
	own, theirs := variantRange(all[0]), variantRange(other)
	if !own.IsEmpty() && !theirs.IsEmpty() && theirs[0].From.Compare(own[0].From) < 0 {
		return all[0]
	}
	return all[len(all)-1]
}

func variantRange(b *bundle.Bundle) kube.Range {
	own, _ := kube.ParseRange(b.Config.Variant) // it was checked with the config
	return own
}

// forms returns the pair with no condition, and then under each that either side has.
func (p pair) forms() ([]form, error) {
	before, err := p.from.Objects()
	if err != nil {
		return nil, err
	}
	after, err := p.to.Objects()
	if err != nil {
		return nil, err
	}
	var forms []form
	for _, change := range slices.Concat([]bundle.Change{{}}, changesOf(p.from), changesOf(p.to)) {
		f := form{kubernetes: p.kubernetes, when: conditionText(change)}
		if len(forms) > maxForms || slices.ContainsFunc(forms, func(other form) bool { return other.when == f.when }) {
			continue
		}
		if f.before, err = expand(p.from, before, change.When); err != nil {
			return nil, err
		}
		if f.after, err = expand(p.to, after, change.When); err != nil {
			return nil, err
		}
		forms = append(forms, f)
	}
	return forms, nil
}

func changesOf(b *bundle.Bundle) []bundle.Change {
	if b.Config.Plan == nil {
		return nil
	}
	return b.Config.Plan.Changes
}

func conditionText(change bundle.Change) string {
	var conditions []string
	for _, c := range change.When {
		conditions = append(conditions, c.String())
	}
	return strings.Join(conditions, " and ")
}

// expand gives a bundle's objects and hooks where some conditions hold, with
// ${name} at each place that a parameter reaches.
func expand(b *bundle.Bundle, objects []manifest.Object, facts []bundle.Condition) ([]manifest.Object, error) {
	plan := b.Config.Plan
	if plan == nil {
		return objects, nil
	}
	objects, _, err := plan.Expand(objects, func(c bundle.Condition) bool {
		return slices.ContainsFunc(facts, c.Follows)
	})
	names := map[string]any{}
	for _, p := range plan.Parameters {
		names[p.Name] = "${" + p.Name + "}"
	}
	for i, o := range objects {
		objects[i].Content, _ = bundle.Fill(o.Content, names).(map[string]any)
	}
	return objects, err
}
