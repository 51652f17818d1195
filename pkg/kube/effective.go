package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// Compatibility says which clusters a bundle is offered to, and why.
type Compatibility struct {
	// Declared is what the publisher claims.
	Declared Range `json:"declared"`
	// Inferred holds the releases that have every kind and field used.
	Inferred Range `json:"inferred"`
	// Effective is where the two agree.
	Effective Range `json:"effective"`
	// Limits are the APIs and fields that narrow the declared range.
	Limits []Limit `json:"limits,omitempty"`
	// Dropped are the hints and optional fields that some release in the effective range drops.
	Dropped []Limit `json:"dropped,omitempty"`
	// Notes say what a publisher should know beside the limits.
	Notes []string `json:"notes,omitempty"`
	// Warnings name what no release has, and APIs that are off by default.
	Warnings []string `json:"warnings,omitempty"`
}

// Effective narrows a declared range to the releases that would accept the
// objects. If none is left, the error is [ErrEmptyRange] and names the objects at fault.
// But if a feature gate would leave some, there is no error: see [NeedsGate].
func Effective(declared string, objects []manifest.Object) (Compatibility, error) {
	return Options{}.Effective(declared, objects)
}

// Effective is like the function of that name.
func (o Options) Effective(declared string, objects []manifest.Object) (Compatibility, error) {
	claimed, err := ParseRange(declared)
	if err != nil {
		return Compatibility{}, err
	}
	in := o.inspect(objects)
	c := Compatibility{
		Declared: claimed, Inferred: in.Range, Effective: claimed.Intersect(in.Range), Warnings: in.Warnings,
	}
	if c.Effective.IsEmpty() {
		o.FeatureGates = slices.Collect(maps.Keys(in.table.gates))
		if gated := o.inspect(objects); claimed.Intersect(gated.Range).IsEmpty() {
			return Compatibility{}, emptyError{gated.explainEmpty(declared, claimed)}
		}
	}
	for _, keys := range o.OptionalFields {
		if !in.usedOptional[keys] {
			c.Warnings = append(c.Warnings, fmt.Sprintf(
				"optionalFields %q matches no field that a cluster would drop, and still accept its object", keys))
		}
	}
	for _, l := range in.Dropped {
		if !c.Effective.Intersect(l.Range).Equal(c.Effective) {
			c.Dropped = append(c.Dropped, l)
			c.Warnings = append(c.Warnings, l.String()+"; other clusters get the object without it")
		}
	}
	for _, l := range in.Limits {
		if !claimed.Intersect(l.Range).Equal(claimed) {
			c.Limits = append(c.Limits, l)
		}
	}
	if err := NeedsGate(c.Limits); err != nil && c.Effective.IsEmpty() {
		c.Warnings = append(c.Warnings, err.Error())
	}
	if strings.TrimSpace(declared) == "" && len(objects) > 0 {
		c.Notes = append(c.Notes, "no Kubernetes range is declared, so only the manifest's kinds and fields limit it: "+
			"what the programs need at run time cannot be inferred (set \"kubernetes\" in bundlectl.yaml)")
	}
	return c, nil
}

// NeedsGate explains an empty range by those of its limits that a feature gate
// would lift. It returns an [ErrNeedsGate], or nil if there are none.
func NeedsGate(limits []Limit) error {
	var causes []string
	for _, l := range limits {
		if len(l.FeatureGates) > 0 {
			causes = append(causes, l.String())
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return fmt.Errorf("it %w on every Kubernetes version in its range: %s", ErrNeedsGate, strings.Join(causes, "; "))
}

// emptyError is an [ErrEmptyRange] with a message of its own.
type emptyError struct{ error }

func (emptyError) Unwrap() error { return ErrEmptyRange }

// explainEmpty names the one limit that contradicts the declared range, or
// else the limits that contradict each other.
func (in *inspector) explainEmpty(declared string, claimed Range) error {
	describe := func(i int) string { return position(in.causes[i]) + in.Limits[i].String() }
	for i, l := range in.Limits {
		if claimed.Intersect(l.Range).IsEmpty() {
			return fmt.Errorf("%s, but the bundle declares %q. %s or change the range",
				describe(i), declared, in.remedy(i, claimed))
		}
	}
	// Drop every limit without which nothing is left either.
	var needed []string
	kept := claimed
	for i, l := range in.Limits {
		without := kept
		for _, later := range in.Limits[i+1:] {
			without = without.Intersect(later.Range)
		}
		if !without.IsEmpty() {
			kept = kept.Intersect(l.Range)
			needed = append(needed, describe(i))
		}
	}
	scope := "no Kubernetes version"
	if !in.Range.IsEmpty() {
		scope += fmt.Sprintf(" in the declared range %q", declared)
	}
	return fmt.Errorf("%s, but %s: %s accepts them together. Change or leave out one of them",
		needed[0], strings.Join(needed[1:], ", and "), scope)
}

// remedy suggests another version of the object's API, if one fits.
func (in *inspector) remedy(i int, claimed Range) string {
	if in.Limits[i].Uses != "" {
		return "Change the value"
	}
	if in.Limits[i].Field != "" {
		return "Remove the field"
	}
	o := in.causes[i]
	var best servedKind
	for key, versions := range in.table.kinds {
		// Only the extensions group's kinds moved to other groups.
		if key.kind != o.Kind() || key.group != o.Group() && o.Group() != "extensions" {
			continue
		}
		for _, k := range versions {
			if !k.optional && !claimed.Intersect(k.served.asRange()).IsEmpty() &&
				(k.served > best.served || k.served == best.served && k.apiVersion < best.apiVersion) {
				best = k
			}
		}
	}
	if best.apiVersion == "" {
		return "Remove the object"
	}
	return "Move the object to " + best.apiVersion
}
