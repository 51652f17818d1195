package record

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// Parameter is a parameter as bundlectl.yaml declares it: with the places that it reaches.
type Parameter struct {
	bundle.Parameter
	// ChartValue is the chart's value that it sets, as `helm --set` spells it.
	ChartValue string `json:"chartValue,omitempty"`
	// Targets lists the places in plain manifests where it replaces the default's text.
	Targets []Target `json:"targets,omitempty"`
}

// Target is a field of one or more objects.
type Target struct {
	// Kind is the objects' kind.
	Kind string `json:"kind"`
	// Name is the object's name. Without it, each object of the kind that has the field is meant.
	Name string `json:"name,omitempty"`
	// Namespace is the object's namespace.
	Namespace string `json:"namespace,omitempty"`
	// Path is a JSON pointer, in which a list's item is an index or name=NAME.
	Path string `json:"path"`
}

// ParameterError is a fault in the parameter at an index of [Input.Parameters].
type ParameterError struct {
	Index int
	error
}

func parameterErrorf(index int, p Parameter, format string, args ...any) error {
	return &ParameterError{index, fmt.Errorf("parameter %s: %w", p.Name, fmt.Errorf(format, args...))}
}

var chartValue = regexp.MustCompile(`^(\\.|[^\\=,.\s])+(\.(\\.|[^\\=,.\s])+)*$`)

// Check reports what is wrong with the declaration.
func (p Parameter) Check() error {
	if err := p.Parameter.Check(); err != nil {
		return err
	}
	switch {
	case p.ChartValue == "" && len(p.Targets) == 0:
		return fmt.Errorf("parameter %s reaches nothing: give it a chartValue, or targets in plain manifests", p.Name)
	case p.ChartValue != "" && !chartValue.MatchString(p.ChartValue):
		return fmt.Errorf(`parameter %s: chartValue %q is not a path such as image.tag or annotations.example\.org/name`,
			p.Name, p.ChartValue)
	case slices.ContainsFunc(p.Targets, func(t Target) bool { return t.Kind == "" || !strings.HasPrefix(t.Path, "/") }):
		return fmt.Errorf("parameter %s: each target needs a kind, and a path such as /data/config.yaml", p.Name)
	}
	return nil
}

// isSwitch reports whether the parameter is empty unless it is given, so that giving it may add to the output.
func (p Parameter) isSwitch() bool { return p.Optional || (p.Default != nil && *p.Default == "") }

func (r *recorder) chartParameters() []Parameter {
	return slices.DeleteFunc(slices.Clone(r.Parameters), func(p Parameter) bool { return p.ChartValue == "" })
}

// eachTarget calls visit for each field that a parameter's targets name.
func eachTarget(objects []manifest.Object, index int, p Parameter, visit func(i int, path string) error) error {
	for _, t := range p.Targets {
		matched := false
		for i, o := range objects {
			if o.Kind() != t.Kind || cmp.Or(t.Name, o.Name()) != o.Name() || cmp.Or(t.Namespace, o.Namespace()) != o.Namespace() {
				continue
			}
			_, found := o.Lookup(t.Path)
			if p.isSwitch() { // it may add the field
				_, found = o.With(t.Path, "").Lookup(t.Path)
			}
			if found {
				matched = true
				if err := visit(i, t.Path); err != nil {
					return parameterErrorf(index, p, "%s: %w", manifest.Field{Object: o.Ref(), Path: t.Path}, err)
				}
			}
		}
		if !matched {
			return parameterErrorf(index, p, "its target matches nothing: no %s in the plain manifests has %s",
				strings.TrimSpace(t.Kind+" "+t.Name), t.Path)
		}
	}
	return nil
}

// withTargets puts placeholders at the targets of the parameters that always have a value.
func withTargets(objects []manifest.Object, parameters []Parameter) ([]manifest.Object, error) {
	original := objects
	objects = slices.Clone(objects)
	for index, p := range parameters {
		err := eachTarget(original, index, p, func(i int, path string) error {
			if p.isSwitch() {
				return nil
			}
			old, _ := objects[i].Lookup(path)
			value, err := p.replace(old)
			objects[i] = objects[i].With(path, value)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// replace returns a target's value with the placeholder in the place of the default.
func (p Parameter) replace(old any) (any, error) {
	stands := "${" + p.Name + "}"
	if p.Default != nil {
		stands = *p.Default
	}
	switch text, isText := old.(string); {
	case isText && p.Required() && text == "":
		return bundle.TextPlaceholder(p.Name), nil
	case isText:
		if replaced := replaceWord(text, stands, bundle.TextPlaceholder(p.Name)); replaced != text {
			return replaced, nil
		}
	case p.Default != nil:
		if value, _ := p.Parse(stands); value == old {
			return bundle.ValuePlaceholder(p.Name), nil
		} else if fmt.Sprint(old) == stands {
			return nil, errors.New("it is not a string: give the parameter the type integer or boolean")
		}
	default:
		return nil, errors.New("it is not a string")
	}
	if p.Required() {
		return nil, fmt.Errorf("it does not hold %s: write that where the value goes", stands)
	}
	return nil, fmt.Errorf("it does not hold the default, %q", stands)
}

// replaceWord passes over a word that is part of a longer one, as 80 is of 8080, and over placeholders.
func replaceWord(text, word, with string) string {
	edge := func(c byte) string {
		if strings.IndexByte(digits+lower+upper, c) >= 0 {
			return `\b`
		}
		return ""
	}
	pattern := regexp.QuoteMeta(bundle.PlaceholderPrefix) + `[^}]*\}|` + edge(word[0]) + regexp.QuoteMeta(word) + edge(word[len(word)-1])
	return regexp.MustCompile(pattern).ReplaceAllStringFunc(text, func(match string) string {
		if match == word {
			return with
		}
		return match
	})
}

// targetChanges returns what giving each optional parameter sets at its targets.
func (r *recorder) targetChanges(plain []manifest.Object) (changes []bundle.Change, _ error) {
	for index, p := range r.Parameters {
		if !p.isSwitch() || len(p.Targets) == 0 {
			continue
		}
		placeholder := bundle.ValuePlaceholder(p.Name)
		after := slices.Clone(r.Objects)
		err := eachTarget(plain, index, p, func(i int, path string) error {
			if old, _ := after[i].Lookup(path); reflect.TypeOf(old) == reflect.TypeFor[string]() {
				after[i] = after[i].With(path, bundle.TextPlaceholder(p.Name))
			} else {
				after[i] = after[i].With(path, placeholder)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		changes = append(changes, bundle.Change{When: []bundle.Condition{{Parameter: p.Name}}, Edits: manifest.Diff(r.Objects, after, nil)})
	}
	return changes, nil
}
