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

// eachTarget calls visit for each field that a parameter's targets name.
func eachTarget(objects []manifest.Object, index int, p Parameter, visit func(i int, path string) error) error {
	for _, t := range p.Targets {
		matched := false
		for i, o := range objects {
			if o.Kind() != t.Kind || cmp.Or(t.Name, o.Name()) != o.Name() ||
				cmp.Or(t.Namespace, o.Namespace()) != o.Namespace() {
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
	pattern := regexp.QuoteMeta(bundle.PlaceholderPrefix) + `[^}]*\}|` +
		edge(word[0]) + regexp.QuoteMeta(word) + edge(word[len(word)-1])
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
		changes = append(changes, bundle.Change{
			When: []bundle.Condition{{Parameter: p.Name}}, Edits: manifest.Diff(r.Objects, after, nil),
		})
	}
	return changes, nil
}
