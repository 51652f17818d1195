package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/pkg/bundle"
)

// MissingValuesError is a chart that does not render until some of its values are given.
type MissingValuesError struct {
	// Parameters would give them.
	Parameters []Parameter
	Err        error
}

func (e *MissingValuesError) Unwrap() error { return e.Err }

func (e *MissingValuesError) Error() string {
	return fmt.Sprintf("%v\nSet it in a values file or, to let each cluster give its own (but never a secret), "+
		"add this to bundlectl.yaml, as `bundlectl init` does:\n%s", e.Err, ParameterLines(e.Parameters))
}

// ParameterLines returns the lines of bundlectl.yaml that declare required parameters.
func ParameterLines(parameters []Parameter) string {
	text := "parameters:"
	for _, p := range parameters {
		text += fmt.Sprintf("\n- {name: %s, chartValue: %s}", p.Name, p.ChartValue)
	}
	return text
}

// maxMissing bounds the search for a chart's required values.
const maxMissing = 16

// diagnose adds the way out to a chart's refusal, if trying shows one.
func (r *recorder) diagnose(ctx context.Context, s scenario, refusal error) error {
	values := r.values(s, 0)
	for _, api := range r.uses.APIs {
		if _, err := r.render(ctx, s.with(bundle.Condition{AnyAPI: []string{api}}), values, false); err == nil {
			return fmt.Errorf("%w\nIt renders where %s is served: if every cluster serves that, "+
				"add \"apiVersions: [%[2]s]\" to the chart's entry under sources", refusal, api)
		}
	}
	missing := &MissingValuesError{Err: refusal}
	declared := r.Parameters
	defer func() { r.Parameters = declared }()
	for err := refusal; len(missing.Parameters) < maxMissing; {
		said, ok := errors.AsType[*helm.Error](err)
		if !ok {
			break
		}
		found := false
		for _, path := range said.MissingValues() {
			if slices.ContainsFunc(r.Parameters, func(p Parameter) bool { return p.ChartValue == path }) {
				continue
			}
			p := Parameter{Parameter: bundle.Parameter{Name: r.nameFor(path)}, ChartValue: path}
			before := r.Parameters
			r.Parameters = append(slices.Clip(before), p)
			values[p.Name] = candidates(len(before), p)[0]
			_, err = r.render(ctx, s, values, false)
			next, refused := errors.AsType[*helm.Error](err)
			if !refused || !slices.Contains(next.MissingValues(), path) {
				missing.Parameters, found = append(missing.Parameters, p), true
				break
			}
			r.Parameters = before
		}
		if !found {
			break
		}
	}
	if len(missing.Parameters) == 0 {
		return refusal
	}
	return missing
}

// nameFor names a parameter after its value's last key or, if that is taken or says little, after more of them.
func (r *recorder) nameFor(path string) string {
	var name string
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		if name != "" {
			name = strings.ToUpper(name[:1]) + name[1:]
		}
		name = key + name
		taken := slices.ContainsFunc(r.Parameters, func(p Parameter) bool { return p.Name == name })
		if len(name) > len("name") && !taken {
			break
		}
	}
	return name
}
