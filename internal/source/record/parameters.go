package record

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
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
	Name string `json:"name,omitempty" empty:"error"`
	// Namespace is the object's namespace.
	Namespace string `json:"namespace,omitempty" empty:"error"`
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
		return fmt.Errorf(`parameter %s: chartValue %q is not a path such as image.tag or`+
			` annotations.example\.org/name`,
			p.Name, p.ChartValue)
	case slices.ContainsFunc(p.Targets, func(t Target) bool { return t.Kind == "" || !strings.HasPrefix(t.Path, "/") }):
		return fmt.Errorf("parameter %s: each target needs a kind, and a path such as /data/config.yaml", p.Name)
	}
	return nil
}

// isSwitch reports whether the parameter is empty unless it is given, so that giving it may add to the output.
func (p Parameter) isSwitch() bool { return p.Optional || (p.Default != nil && *p.Default == "") }

func (p Parameter) isString() bool { return p.Type == "" || p.Type == bundle.TypeString }

func (r *recorder) chartParameters() []Parameter {
	return slices.DeleteFunc(slices.Clone(r.Parameters), func(p Parameter) bool { return p.ChartValue == "" })
}
