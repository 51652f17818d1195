package kube

import (
	"fmt"
	"strings"
)

// Limit is an API, a field or a use of a field that not every Kubernetes release has.
type Limit struct {
	// Object is the first object that uses it: Deployment "kube-system/dns".
	Object string `json:"object"`
	// API is that object's apiVersion.
	API string `json:"api"`
	// Field is the path of the field. It is absent where the API itself is the limit.
	Field string `json:"field,omitempty"`
	// Uses is what the field holds, where that is the limit: "the CEL function isCIDR".
	Uses string `json:"uses,omitempty"`
	// FeatureGates are those that it needs, where they are off in a release that has it.
	FeatureGates []string `json:"featureGates,omitempty"`
	// Range holds the releases that have it, switched on.
	Range Range `json:"range"`
}

// String gives the limit as a sentence without its full stop.
func (l Limit) String() string {
	what := l.Object + " uses " + l.API
	if l.Uses != "" {
		what = l.Object + " uses " + l.Uses + " in " + l.Field
	} else if l.Field != "" {
		what = l.Object + " sets " + l.Field
	}
	var last Interval
	if !l.Range.IsEmpty() {
		last = l.Range[len(l.Range)-1]
	}
	switch gates := strings.Join(l.FeatureGates, " and "); {
	case gates != "" && !l.Range.IsOpen():
		return fmt.Sprintf("%s, which needs the feature gate %s, off by default", what, gates)
	case gates != "":
		return fmt.Sprintf("%s, on by default from Kubernetes %s (feature gate %s)", what, bound(last.From), gates)
	case l.Uses != "" && l.Range.IsOpen():
		return fmt.Sprintf("%s, accepted from Kubernetes %s", what, bound(last.From))
	case l.Uses != "":
		return fmt.Sprintf("%s, accepted only by Kubernetes %s", what, l.Range)
	case len(l.Range) != 1:
		return fmt.Sprintf("%s, found only in Kubernetes %s", what, l.Range)
	case last.From.Minor > NewestMinor():
		return fmt.Sprintf("%s, not found in any Kubernetes before %s", what, bound(last.From))
	case last.From.IsZero():
		return fmt.Sprintf("%s, removed in Kubernetes %s", what, bound(last.Before))
	case last.Before.IsZero():
		return fmt.Sprintf("%s, added in Kubernetes %s", what, bound(last.From))
	}
	return fmt.Sprintf("%s, added in Kubernetes %s and removed in %s", what, bound(last.From), bound(last.Before))
}

// DroppedOn returns a warning for each of a bundle's dropped fields that a release does drop.
func DroppedOn(dropped []Limit, v Version) (warnings []string) {
	for _, l := range dropped {
		if !l.Range.Contains(v) {
			warnings = append(warnings, fmt.Sprintf("Kubernetes %s drops %s from %s", v.MinorOnly(), l.Field, l.Object))
		}
	}
	return warnings
}
