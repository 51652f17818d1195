package fetch

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Excluder matches globs against the end of a path, so "old.yaml" and
// "test/*.yaml" match at any depth. A leading / or ./ anchors one at Base.
type Excluder struct {
	Base     string
	patterns []glob
}

type glob struct {
	text     string
	segments []string
	matched  bool
}

// NewExcluder checks the globs.
func NewExcluder(patterns []string) (*Excluder, error) {
	e := &Excluder{}
	for _, text := range patterns {
		slashed := strings.ReplaceAll(text, `\`, "/")
		segments := strings.Split(strings.Trim(path.Clean(slashed), "/"), "/")
		if !strings.HasPrefix(slashed, "/") && !strings.HasPrefix(slashed, "./") {
			segments = slices.Insert(segments, 0, "**")
		}
		for _, segment := range segments {
			if _, err := path.Match(segment, ""); err != nil || text == "" {
				return nil, fmt.Errorf("%q is not a glob such as \"*-old.yaml\" or \"test/**\"", text)
			}
		}
		e.patterns = append(e.patterns, glob{text: text, segments: segments})
	}
	return e, nil
}

// Matches reports whether a file is to be left out.
func (e *Excluder) Matches(file string) bool {
	if len(e.patterns) == 0 {
		return false
	}
	if rel, err := filepath.Rel(e.Base, file); err == nil {
		file = rel
	}
	segments := strings.Split(filepath.ToSlash(file), "/")
	found := false
	for i := range e.patterns {
		if matchSegments(e.patterns[i].segments, segments) {
			e.patterns[i].matched, found = true, true
		}
	}
	return found
}

// matchSegments lets ** stand for any number of directories.
func matchSegments(pattern, segments []string) bool {
	// reached[i] says whether the pattern so far can consume i segments.
	reached := make([]bool, len(segments)+1)
	reached[0] = true
	for _, p := range pattern {
		next := make([]bool, len(reached))
		for i := range reached {
			if p == "**" {
				next[i] = reached[i] || (i > 0 && next[i-1])
			} else if i > 0 && reached[i-1] {
				next[i], _ = path.Match(p, segments[i-1])
			}
		}
		reached = next
	}
	return reached[len(segments)]
}

// MatchedAny reports whether anything was left out so far.
func (e *Excluder) MatchedAny() bool { return len(e.Unused()) < len(e.patterns) }

// Unused returns the globs that have matched nothing so far.
func (e *Excluder) Unused() []string {
	var texts []string
	for _, g := range e.patterns {
		if !g.matched {
			texts = append(texts, g.text)
		}
	}
	return texts
}
