package customize

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/manifest"
)

type target addon.Target

// object is an object on its way through customisation.
type object struct {
	manifest.Object
	// original is its identity in the bundle, which a move changes.
	original manifest.Ref
	// hashed marks a hook whose name is to end in a hash of its content.
	hashed bool
}

// targetOf matches the one object that a patch names. It leaves out the
// version, so that a patch outlives an add-on's move from v1beta1 to v1.
func targetOf(o manifest.Object) *addon.Target {
	return &addon.Target{
		Group: regexp.QuoteMeta(o.Group()), Kind: regexp.QuoteMeta(o.Kind()),
		Name: regexp.QuoteMeta(o.Name()), Namespace: regexp.QuoteMeta(o.Namespace()),
	}
}

type targetField struct {
	name, text string
	// values are what a pattern is held against; one match is enough.
	values func(object) []string
}

func (t target) fields() []targetField {
	return slices.DeleteFunc([]targetField{
		{"group", t.Group, func(s object) []string { return []string{s.Group()} }},
		{"version", t.Version, func(s object) []string {
			return []string{schema.FromAPIVersionAndKind(s.APIVersion(), "").Version}
		}},
		{"kind", t.Kind, func(s object) []string { return []string{s.Kind()} }},
		{"name", t.Name, func(s object) []string { return []string{s.Name(), s.original.Name} }},
		{"namespace", t.Namespace, func(s object) []string { return []string{s.Namespace(), s.original.Namespace} }},
		{"labelSelector", t.LabelSelector, nil},
		{"annotationSelector", t.AnnotationSelector, nil},
	}, func(f targetField) bool { return f.text == "" })
}

func (t target) compile() (func(object) bool, error) {
	var tests []func(object) bool
	for _, f := range t.fields() {
		test, err := f.compile()
		if err != nil {
			return nil, fmt.Errorf("target %s %q: %w", f.name, f.text, err)
		}
		tests = append(tests, test)
	}
	return func(s object) bool {
		return !slices.ContainsFunc(tests, func(test func(object) bool) bool { return !test(s) })
	}, nil
}

func (f targetField) compile() (func(object) bool, error) {
	if f.values != nil {
		pattern, err := regexp.Compile("^(?:" + f.text + ")$")
		return func(s object) bool { return slices.ContainsFunc(f.values(s), pattern.MatchString) }, err
	}
	selector, err := labels.Parse(f.text)
	return func(s object) bool {
		set, _, _ := unstructured.NestedNullCoercingStringMap(s.Content, "metadata",
			strings.TrimSuffix(f.name, "Selector")+"s")
		return selector.Matches(labels.Set(set))
	}, err
}

// missed explains a target that matches nothing by what there is.
func (t target) missed(what string, objects []object) error {
	var wanted, ofKind, kinds []string
	for _, f := range t.fields() {
		wanted = append(wanted, f.name+" "+f.text)
	}
	sameKind, _ := target{Kind: t.Kind}.compile()
	for _, s := range objects {
		kinds = append(kinds, s.Kind())
		if sameKind(s) {
			ofKind = append(ofKind, s.String())
		}
	}
	there := ofKind
	if len(there) == 0 {
		there = slices.Compact(slices.Sorted(slices.Values(kinds)))
	}
	if len(there) > 12 {
		there = append(there[:12], fmt.Sprintf("and %d more", len(there)-12))
	} else if len(there) == 0 {
		there = []string{"no objects"}
	}
	return fmt.Errorf("the %s matches nothing (%s); the add-on has: %s",
		what, strings.Join(wanted, ", "), strings.Join(there, ", "))
}
