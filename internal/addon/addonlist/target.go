package addonlist

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"bundlectl.dev/pkg/manifest"
)

// Target chooses objects as a kustomize patch's target does: all that is given
// must match, and all but the selectors are regular expressions over the whole value.
type Target struct {
	// Group is the API group.
	Group string `json:"group,omitempty"`
	// Version is the API version, without the group.
	Version string `json:"version,omitempty"`
	// Kind is the object's kind.
	Kind string `json:"kind,omitempty"`
	// Name is the object's name.
	Name string `json:"name,omitempty"`
	// Namespace is the object's namespace, before or after a move.
	Namespace string `json:"namespace,omitempty"`
	// LabelSelector is a selector such as app=web,tier!=cache.
	LabelSelector string `json:"labelSelector,omitempty"`
	// AnnotationSelector is such a selector over annotations.
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// subject is an object on its way through customisation.
type subject struct {
	manifest.Object
	// was is its identity in the bundle, which a move changes.
	was manifest.ID
}

// targetOf matches the one object that a patch names. It leaves out the
// version, so that a patch outlives an add-on's move from v1beta1 to v1.
func targetOf(o manifest.Object) *Target {
	return &Target{
		Group: regexp.QuoteMeta(o.Group()), Kind: regexp.QuoteMeta(o.Kind()),
		Name: regexp.QuoteMeta(o.Name()), Namespace: regexp.QuoteMeta(o.Namespace()),
	}
}

type targetField struct {
	name, text string
	// values are what a pattern is held against; one match is enough.
	values func(subject) []string
}

func (t Target) fields() []targetField {
	return slices.DeleteFunc([]targetField{
		{"group", t.Group, func(s subject) []string { return []string{s.Group()} }},
		{"version", t.Version, func(s subject) []string {
			return []string{schema.FromAPIVersionAndKind(s.APIVersion(), "").Version}
		}},
		{"kind", t.Kind, func(s subject) []string { return []string{s.Kind()} }},
		{"name", t.Name, func(s subject) []string { return []string{s.Name(), s.was.Name} }},
		{"namespace", t.Namespace, func(s subject) []string { return []string{s.Namespace(), s.was.Namespace} }},
		{"labelSelector", t.LabelSelector, nil},
		{"annotationSelector", t.AnnotationSelector, nil},
	}, func(f targetField) bool { return f.text == "" })
}

func (t Target) compile() (func(subject) bool, error) {
	var tests []func(subject) bool
	for _, f := range t.fields() {
		test, err := f.compile()
		if err != nil {
			return nil, fmt.Errorf("target %s %q: %w", f.name, f.text, err)
		}
		tests = append(tests, test)
	}
	return func(s subject) bool {
		return !slices.ContainsFunc(tests, func(test func(subject) bool) bool { return !test(s) })
	}, nil
}

func (f targetField) compile() (func(subject) bool, error) {
	if f.values != nil {
		pattern, err := regexp.Compile("^(?:" + f.text + ")$")
		return func(s subject) bool { return slices.ContainsFunc(f.values(s), pattern.MatchString) }, err
	}
	selector, err := labels.Parse(f.text)
	return func(s subject) bool {
		set, _, _ := unstructured.NestedNullCoercingStringMap(s.Content, "metadata", strings.TrimSuffix(f.name, "Selector")+"s")
		return selector.Matches(labels.Set(set))
	}, err
}

// missed explains a target that matches nothing by what there is.
func (t Target) missed(subjects []subject) error {
	var wanted, ofKind, kinds []string
	for _, f := range t.fields() {
		wanted = append(wanted, f.name+" "+f.text)
	}
	sameKind, _ := Target{Kind: t.Kind}.compile()
	for _, s := range subjects {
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
	return fmt.Errorf("the patch matches nothing (%s); the add-on has: %s", strings.Join(wanted, ", "), strings.Join(there, ", "))
}
