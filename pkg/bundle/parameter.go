package bundle

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The types of a parameter.
const (
	TypeString  = "string"
	TypeInteger = "integer"
	TypeBoolean = "boolean"
)

// MaxValueSize is the size in bytes of the longest value that a parameter takes.
const MaxValueSize = 4096

// Parameter is a value that each cluster may choose. It is never a secret.
type Parameter struct {
	// Name is made of letters, digits, '_' and '-', and starts with a letter.
	Name string `json:"name"`
	// Type is string, which is the default, integer or boolean.
	Type string `json:"type,omitempty"`
	// Default is the value where none is given. With no default, the parameter is a required string.
	Default *string `json:"default,omitempty" empty:"null"`
	// Optional lets a parameter with no default go unset.
	Optional bool `json:"optional,omitempty"`
	// Pattern is a regular expression that values must match.
	Pattern string `json:"pattern,omitempty" empty:"error"`
	// Example is a value of the right shape.
	Example string `json:"example,omitempty"`
	// Description says in a line what the value is for.
	Description string `json:"description,omitempty"`
}

// Required reports whether the parameter has to be given a value.
func (p Parameter) Required() bool { return p.Default == nil && !p.Optional }

// String describes the parameter in a line.
func (p Parameter) String() string {
	facts := []string{TypeString, "required"}
	if p.Type != "" {
		facts[0] = p.Type
	}
	if p.Default != nil {
		facts[1] = fmt.Sprintf("default %q", *p.Default)
	} else if p.Optional {
		facts[1] = "optional"
	}
	if p.Pattern != "" {
		facts = append(facts, "pattern "+p.Pattern)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", p.Name, strings.Join(facts, ", "), p.Description), ": ")
}

var parameterName = regexp.MustCompile(`^[a-zA-Z][-\w]*$`)

// Check reports what is wrong with the declaration.
func (p Parameter) Check() error {
	var err error
	_, patternErr := regexp.Compile(p.Pattern)
	switch {
	case !parameterName.MatchString(p.Name) || len(p.Name) > maxNameLength:
		return fmt.Errorf("%.80q is not a parameter's name: use at most %d letters, digits, '_' and '-', "+
			"and start with a letter", p.Name, maxNameLength)
	case !slices.Contains([]string{"", TypeString, TypeInteger, TypeBoolean}, p.Type):
		err = fmt.Errorf("its type is %.40q: use string, integer or boolean", p.Type)
	case patternErr != nil:
		err = fmt.Errorf("pattern: %w", patternErr)
	case p.Default != nil && p.Optional:
		err = errors.New("it has a default, so it is never unset: drop default or optional")
	case p.Required() && p.Type != "" && p.Type != TypeString:
		err = errors.New("only a string can be required: give it a default, or make it optional")
	}
	if err == nil && p.Default != nil {
		if _, problem := p.Parse(*p.Default); problem != nil {
			err = fmt.Errorf("its default %w", problem)
		}
	}
	if err == nil && p.Example != "" {
		if _, problem := p.Parse(p.Example); problem != nil {
			err = fmt.Errorf("its example %w", problem)
		}
	}
	if err != nil {
		return fmt.Errorf("parameter %s: %w", p.Name, err)
	}
	return nil
}

// Parse checks a value against the type and pattern, and returns a string, an int64 or a bool.
func (p Parameter) Parse(text string) (value any, err error) {
	switch {
	case len(text) > MaxValueSize:
		return nil, fmt.Errorf("is %d bytes long, and the limit is %d", len(text), MaxValueSize)
	case !utf8.ValidString(text):
		return nil, errors.New("is not UTF-8")
	case p.Type == TypeInteger:
		if value, err = strconv.ParseInt(text, 10, 64); err != nil {
			return nil, fmt.Errorf("%.80q is not an integer", text)
		}
	case p.Type == TypeBoolean:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return nil, fmt.Errorf("%.80q is not true or false", text)
		}
		value = strings.EqualFold(text, "true")
	default:
		value = text
	}
	if matches, _ := regexp.MatchString(p.Pattern, fmt.Sprint(value)); !matches {
		return nil, fmt.Errorf("%.80q does not match the pattern %s", text, p.Pattern)
	}
	return value, nil
}

// The causes of a [ParameterError], beside a value of the wrong type or pattern.
var (
	ErrMissingParameter = errors.New("is required, and has no value")
	ErrUnknownParameter = errors.New("is not declared")
)

// ParameterError is a parameter that is missing or unknown, or has a wrong value.
type ParameterError struct {
	Name string
	Err  error
}

func (e *ParameterError) Error() string { return fmt.Sprintf("parameter %.80q %v", e.Name, e.Err) }
func (e *ParameterError) Unwrap() error { return e.Err }

// Declares reports whether the plan has a parameter of this name.
func (p *Plan) Declares(name string) bool {
	return slices.ContainsFunc(p.orEmpty().Parameters, func(declared Parameter) bool { return declared.Name == name })
}

// CheckValues returns the error that [Plan.Apply] would give for these values:
// a [ParameterError] for each fault.
func (p *Plan) CheckValues(given map[string]string) error {
	_, err := p.values(Inputs{Values: given})
	return err
}

// values returns each parameter's value. One with no default that is given as
// the empty string is unset, as it is to a chart.
func (p *Plan) values(in Inputs) (map[string]any, error) {
	var errs []error
	var names []string
	values := map[string]any{}
	for _, parameter := range p.orEmpty().Parameters {
		names = append(names, parameter.Name)
		text, given := in.Values[parameter.Name]
		if parameter.Default != nil && !given {
			text = *parameter.Default
		}
		var err error
		switch {
		case parameter.Default != nil || text != "":
			if values[parameter.Name], err = parameter.Parse(text); err != nil {
				err = fmt.Errorf("has a wrong value: %w", err)
			}
		case parameter.Required() && !in.AllowMissing:
			err = ErrMissingParameter
		}
		if err != nil {
			errs = append(errs, &ParameterError{Name: parameter.Name, Err: err})
		}
	}
	known := "it has no parameters"
	if len(names) > 0 {
		known = "its parameters are " + strings.Join(names, ", ")
	}
	for _, name := range slices.Sorted(maps.Keys(in.Values)) {
		if !p.Declares(name) {
			errs = append(errs, &ParameterError{Name: name, Err: fmt.Errorf("%w: %s", ErrUnknownParameter, known)})
		}
	}
	return values, errors.Join(errs...)
}
