package main

import (
	"maps"
	"slices"
	"strings"
)

// timeline holds each type's declarations, by the type's name.
type timeline map[string]*declarations

type declarations struct {
	byMinor map[int]*apiType
	read    []int // the minors in which the type's module was read
}

func (tl timeline) add(minor int, types map[string]*apiType) {
	for name, t := range types {
		if tl[name] == nil {
			tl[name] = &declarations{byMinor: map[int]*apiType{}}
		}
		tl[name].byMinor[minor] = t
	}
}

// setRead is called after each module, for the types that it brought.
func (tl timeline) setRead(minors []int) {
	for _, d := range tl {
		if d.read == nil {
			d.read = minors
		}
	}
}

// around returns the nearest declarations at or before, and at or after, a
// minor. Where one side has none, the other stands in.
func (d *declarations) around(minor int) (older, newer *apiType) {
	minors := slices.Sorted(maps.Keys(d.byMinor))
	i, found := slices.BinarySearch(minors, minor)
	newer = d.byMinor[minors[min(i, len(minors)-1)]]
	if found {
		return newer, newer
	}
	return d.byMinor[minors[max(i-1, 0)]], newer
}

// fieldsAt returns the fields that a struct has in a minor, with those of the
// structs that it embeds. In a minor that was not read, a field counts if both
// neighbours have it, unless history dates it.
func (tl timeline) fieldsAt(minor int, name string) map[string]reference {
	fields := map[string]reference{}
	older, newer := tl[name].around(minor)
	for _, t := range []*apiType{older, newer} {
		for _, embedded := range t.embedded {
			maps.Copy(fields, tl.fieldsAt(minor, tl.resolve(minor, reference{name: embedded}).name))
		}
		for field, ref := range t.fields {
			_, inOlder := older.fields[field]
			_, inNewer := newer.fields[field]
			present := inOlder && inNewer
			if since, dated := arrivals[name+"."+field]; dated {
				present = inNewer && minor >= since
			}
			if removed, dated := removals[name+"."+field]; dated {
				present = inOlder && minor < removed
			}
			if present {
				fields[field] = tl.resolve(minor, ref)
			}
		}
	}
	return fields
}

// resolve follows a reference to a struct or a scalar. For a value that may be
// anything, the name is empty.
func (tl timeline) resolve(minor int, ref reference) reference {
	// These decode themselves, as a schema or as something else.
	if pkg, kind, _ := strings.Cut(ref.name, "."); kind == "JSONSchemaPropsOrArray" || kind == "JSONSchemaPropsOrBool" {
		return reference{wrap: ref.wrap + "!", name: pkg + ".JSONSchemaProps"}
	}
	for isStruct(ref.name) {
		if tl[ref.name] == nil {
			return reference{}
		}
		_, t := tl[ref.name].around(minor)
		if t.opaque {
			return reference{}
		}
		if t.fields != nil {
			break
		}
		ref.enum = ref.name
		ref.wrap, ref.name = ref.wrap+t.alias.wrap, t.alias.name
	}
	return ref
}

func isStruct(name string) bool { return strings.Contains(name, ".") }

// lateConstants returns the minor that brought each of a type's constants, if
// that was after the type had its first.
func (tl timeline) lateConstants(name string) map[string]int {
	late, known := map[string]int{}, map[string]bool{}
	for _, minor := range slices.Sorted(maps.Keys(tl[name].byMinor)) {
		isFirst := len(known) == 0
		for _, value := range tl[name].byMinor[minor].constants {
			if !known[value] && !isFirst {
				late[value] = minor
			}
			known[value] = true
		}
	}
	return late
}

// served returns the minors in which an API server can serve a kind: from the
// first, and before the second, which is 0 where no end is known. The newest
// declaration is returned too, or nil if the type is no kind.
func (tl timeline) served(name string) (kind *apiType, from, before int) {
	d := tl[name]
	var first, last int
	for _, minor := range d.read {
		if t := d.byMinor[minor]; t != nil {
			if kind == nil {
				first = minor
			}
			kind, last = t, minor
		}
	}
	if kind.apiVersion == "" {
		return nil, 0, 0
	}

	// A marker is believed only about minors that were not read: some types
	// were merged a release after the one that they name.
	earliest := firstMinor
	if i := slices.Index(d.read, first); i > 0 {
		earliest = d.read[i-1] + 1
	}
	switch since, dated := arrivals[name]; {
	case dated:
		from = since
	case kind.introduced != 0:
		from = min(max(kind.introduced, earliest), first)
	case earliest == firstMinor:
		from = firstMinor
	default:
		from = first
	}

	before = kind.removed
	if last < newestMinor && (before == 0 || before > last) {
		before = last + 1
	}
	if removed, dated := removals[name]; dated {
		before = removed
	}
	return kind, from, before
}
