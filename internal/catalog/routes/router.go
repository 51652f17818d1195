package routes

import (
	"slices"
	"strings"
)

// maxVars is the most variables that a pattern may have.
const maxVars = 4

// Router finds the first pattern that matches a path, without allocating.
//
// Each segment of a pattern is text, "{name}" with an optional suffix, or
// "{name...}" for one segment or more. [net/http.ServeMux] has no suffixes, and
// no such wildcard in the middle of a path, which the OCI protocol needs.
type Router[T any] struct{ patterns []pattern[T] }

type pattern[T any] struct {
	segments []segment
	names    []string
	value    T
}

type segment struct {
	// text is the whole of a literal segment, or a variable's suffix.
	text               string
	variable, wildcard bool
}

// Vars holds the values of a matched pattern's variables.
type Vars struct {
	// Names lists the variables.
	Names  []string
	values [maxVars]string
}

// Get returns a variable's value, or "" if the pattern has no such variable.
func (v *Vars) Get(name string) string {
	if i := slices.Index(v.Names, name); i >= 0 {
		return v.values[i]
	}
	return ""
}

// Add appends a pattern. A leading slash is optional, in patterns as in paths.
func (r *Router[T]) Add(path string, value T) {
	p := pattern[T]{value: value}
	for part := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		s := segment{text: part}
		if name, suffix, ok := strings.Cut(part, "}"); ok {
			name, wildcard := strings.CutSuffix(name[1:], "...")
			s = segment{text: suffix, variable: true, wildcard: wildcard}
			p.names = append(p.names, name)
		}
		p.segments = append(p.segments, s)
	}
	r.patterns = append(r.patterns, p)
}

// Match returns the value that was added with the first pattern to match.
func (r *Router[T]) Match(path string) (value T, vars Vars, ok bool) {
	path = strings.TrimPrefix(path, "/")
	length := strings.Count(path, "/") + 1
	for i := range r.patterns {
		if p := &r.patterns[i]; p.match(path, length, &vars) {
			return p.value, vars, true
		}
	}
	return value, Vars{}, false
}

func (p *pattern[T]) match(path string, length int, vars *Vars) bool {
	extra, found := length-len(p.segments), 0
	if extra < 0 {
		return false
	}
	for _, s := range p.segments {
		part, rest, _ := strings.Cut(path, "/")
		for ; s.wildcard && extra > 0; extra-- {
			var next string
			next, rest, _ = strings.Cut(rest, "/")
			part = path[:len(part)+1+len(next)]
		}
		path = rest
		value, ok := strings.CutSuffix(part, s.text)
		if !ok || s.variable == (value == "") {
			return false
		}
		if s.variable {
			vars.values[found] = value
			found++
		}
	}
	vars.Names = p.names
	return extra == 0
}
