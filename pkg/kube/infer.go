package kube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/pkg/manifest"
)

// Inference is what a manifest's kinds and fields say about where it applies.
type Inference struct {
	// Range holds the releases that accept every object, and drop nothing that matters.
	Range Range
	// Limits are the causes of Range, one for each API or field.
	Limits []Limit
	// Dropped are the hints and optional fields. Outside its range, a cluster drops one.
	Dropped []Limit
	// Warnings name what no release has, and APIs that are off by default.
	Warnings []string
}

// Infer works out which releases would accept objects, with their default
// settings. Custom resources limit nothing: what they may hold is up to their CRDs.
func Infer(objects []manifest.Object) Inference { return Options{}.Infer(objects) }

// Infer is like the function of that name.
func (o Options) Infer(objects []manifest.Object) Inference { return o.inspect(objects).Inference }

// maxWarnings keeps a manifest full of strange fields from burying the rest of
// a command's output.
const maxWarnings = 20

type inspector struct {
	Inference
	table    *table
	options  Options
	causes   []manifest.Object // the object behind each limit
	reported map[finding]bool
	unsaid   int
	// usedOptional holds the optional fields that have matched.
	usedOptional map[string]bool

	object manifest.Object
	path   fieldPath
}

// finding identifies what is reported once, however many objects share it.
type finding struct {
	id      string
	allowed minors
	dropped bool
}

// scope is what the fields above a value mean for it.
type scope struct {
	// within holds the minors that accept all of them, so that only what narrows them further is reported.
	within minors
	// dropped holds the minors that drop one of them, and so never look at the value.
	dropped minors
	// unchecked says that a server drops unknown fields here.
	unchecked bool
}

func (o Options) inspect(objects []manifest.Object) *inspector {
	in := &inspector{
		Inference: Inference{Range: Any()}, table: lifecycle(), options: o,
		reported: map[finding]bool{}, usedOptional: map[string]bool{},
	}
	defined := map[groupKind]bool{}
	for _, object := range objects {
		if object.IsCRD() {
			group, _ := object.Get("spec", "group").(string)
			kind, _ := object.Get("spec", "names", "kind").(string)
			defined[groupKind{group, kind}] = true
		}
	}
	for _, in.object = range objects {
		if key := (groupKind{in.object.Group(), in.object.Kind()}); in.table.groups[key.group] && !defined[key] {
			in.checkObject()
		}
	}
	if in.unsaid > 0 {
		in.Warnings = append(in.Warnings,
			fmt.Sprintf("%d more warnings about kinds and fields are left out", in.unsaid))
	}
	return in
}

func (in *inspector) checkObject() {
	apiVersion := in.object.APIVersion()
	id := apiVersion + "/" + in.object.Kind()
	isNew := in.once(finding{id: "kind " + id})
	kind, known := in.table.kind(in.object)
	if !known {
		// The group is Kubernetes' own, so only a later release can serve this.
		if isNew {
			in.warn("uses %s, in which no Kubernetes up to 1.%d has that kind: check the spelling",
				apiVersion, in.table.newest)
			in.limit(id, scope{within: allMinors}, minorsFrom(in.table.newest+1), Limit{})
		}
		return
	}
	if isNew && kind.optional {
		in.warn("uses %s, which a cluster serves only if it has been switched on", apiVersion)
	}
	s := in.limit(id, scope{within: allMinors}, kind.served, Limit{})
	in.checkValue(in.object.Content, &shape{object: in.table.types[kind.typeName]}, s)
}

func (in *inspector) checkValue(value any, of *shape, s scope) {
	if of == nil || of.scalar != "" {
		return
	}
	s.unchecked = s.unchecked || of.unchecked
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			in.path.pushIndex(i)
			in.checkValue(item, cmp.Or(of.element, of), s)
			in.path.pop()
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			in.path.pushKey(value, key)
			if of.object == nil {
				in.checkValue(value[key], of.element, s)
			} else {
				in.checkField(of.object, key, value[key], s)
			}
			in.path.pop()
		}
	}
}

// checkField looks at the key whatever its value: server-side apply refuses an
// unknown field even where it is null.
func (in *inspector) checkField(owner *structType, key string, value any, s scope) {
	f, known := in.table.fields(owner)[key]
	if !known {
		if !s.unchecked && in.once(finding{id: owner.name + "." + key}) {
			in.warn("sets %s, which no Kubernetes from 1.%d to 1.%d has, "+
				"and server-side apply refuses unknown fields: check its spelling and indentation",
				in.path, OldestMinor, in.table.newest)
		}
		return
	}
	accepted, kept := f.exists, f.exists&in.enabled(f.gates)
	if s.unchecked {
		accepted = allMinors
	}
	// Nothing is lost with an empty value, and a status is not applied.
	applied := !isEmpty(value) && in.path[0].key != "status"
	switch losing := s.within & accepted &^ kept &^ s.dropped; {
	case losing == 0 || !applied:
		s = in.limit(f.id, s, accepted, Limit{})
	case s.unchecked || in.mayDrop(f.id, value):
		s = in.limit(f.id, s, accepted, Limit{})
		if in.once(finding{f.id, kept, true}) {
			in.Dropped = append(in.Dropped, in.place(Limit{FeatureGates: f.gates}, kept))
		}
		s.dropped |= ^kept
	default:
		s = in.limit(f.id, s, kept|accepted&s.dropped, Limit{FeatureGates: f.gates})
	}
	if applied {
		in.checkUses(f, value, s)
	}
	in.checkValue(value, f.shape, s)
}

// checkUses looks at what a field holds.
func (in *inspector) checkUses(f field, value any, s scope) {
	for _, r := range f.rules {
		if !r.applies(value, in.path) {
			continue
		}
		l, accepted := Limit{Uses: r.what}, parseMinors(r.minors)
		if r.gate != "" {
			l.FeatureGates = []string{r.gate}
			accepted = in.enabled(l.FeatureGates)
		}
		s = in.limit(f.id, s, accepted|s.dropped, l)
	}
	if expression, ok := value.(string); ok && celFields[f.id] {
		var self map[string]any
		if in.object.IsCRD() {
			self = in.path.holder(1)
		}
		for _, feature := range celFeatures(expression, self) {
			if accepted, dated := in.table.cel[feature]; dated {
				s = in.limit(f.id, s, accepted|s.dropped, Limit{Uses: describeCEL(feature)})
			}
		}
	}
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

// limit narrows the range to the minors that allow the value at the present path.
func (in *inspector) limit(id string, s scope, allowed minors, l Limit) scope {
	if s.within&allowed != s.within && in.once(finding{id: id, allowed: allowed}) {
		l = in.place(l, allowed)
		in.Range = in.Range.Intersect(l.Range)
		in.Limits = append(in.Limits, l)
		in.causes = append(in.causes, in.object)
	}
	s.within &= allowed
	return s
}

func (in *inspector) place(l Limit, allowed minors) Limit {
	l.Object, l.API, l.Field, l.Range = in.object.String(), in.object.APIVersion(), in.path.String(), allowed.asRange()
	return l
}

func (in *inspector) once(f finding) bool {
	seen := in.reported[f]
	in.reported[f] = true
	return !seen
}

func (in *inspector) warn(format string, args ...any) {
	if len(in.Warnings) == maxWarnings {
		in.unsaid++
		return
	}
	in.Warnings = append(in.Warnings, position(in.object)+in.object.String()+" "+fmt.Sprintf(format, args...))
}

// position returns "file:line: ", or nothing for an object that has no file.
func position(o manifest.Object) string {
	if o.Position() == "" {
		return ""
	}
	return o.Position() + ": "
}
