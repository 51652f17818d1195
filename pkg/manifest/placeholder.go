package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
)

// Much that looks like a template is meant for the program that reads it, as in
// alert texts, dashboards and shell scripts. So a placeholder is a fault only
// where no program could fill it in later.
var (
	// anyPlaceholder applies to fields whose syntax has no room for one.
	anyPlaceholder = regexp.MustCompile(`\{\{.*?\}\}|\{%.*?%\}|<%.*?%>|` +
		`\$\{[^}]+\}|\$\(\w+\)|\$[A-Z_]{2,}|\b__[A-Z][A-Z0-9_]*__`)
	// installPlaceholder applies to the other strings of a container.
	installPlaceholder = regexp.MustCompile(`\{\{-? *\$?\.(Values|Release|Chart)\.\w.*?\}\}|` +
		`^([-\w]+=)?(\{\{ *[A-Z][A-Z0-9_]+ *\}\}|__[A-Z][A-Z0-9_]*__)`)
	// parameter is how a bundle spells a parameter that has no value yet.
	parameter = regexp.MustCompile(`\$\{[a-zA-Z][-\w:]*\}`)
	// chartValue applies to free text: a value that is nothing but one action of a chart.
	chartValue = regexp.MustCompile(`^\{\{-? *\$?\.(Values|Release|Chart)\.[^{}]*\}\}$`)
)

// placeholderInIdentity looks in the fields that say which object this is.
// With parameters, it passes over ${name}.
func placeholderInIdentity(o Object, parameters bool) *fault {
	s := placeholderSearch{parameters: parameters}
	for _, path := range append(slices.Clip(identityFields), []string{"metadata", "labels"}) {
		s.walk(o.Get(path...), steps(path), anyPlaceholder)
	}
	return s.found
}

// placeholderInContent looks in the rest, where it can only guess.
func placeholderInContent(o Object) *fault {
	// Custom resources may hold pod templates that their controller fills in.
	if isCustomGroup(o.Group()) || o.IsCRD() {
		return nil
	}
	var s placeholderSearch
	for _, path := range [][]string{{"spec"}, {"data"}, {"stringData"}, {"metadata", "annotations"}} {
		s.walk(o.Get(path...), steps(path), chartValue)
	}
	s.walk(o.Get("subjects"), []any{"subjects"}, anyPlaceholder)
	if s.found != nil {
		s.found.err = fmt.Errorf("%w; if the add-on does that itself, pack it with "+
			"allowTemplates: true in bundlectl.yaml", s.found.err)
	}
	return s.found
}

type placeholderSearch struct {
	parameters bool
	found      *fault
}

func (s *placeholderSearch) walk(value any, path []any, pattern *regexp.Regexp) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			under := pattern
			if path[0] == "spec" { // elsewhere the keys are the user's own
				under = patternUnder(key, pattern)
			}
			s.walk(inner, append(path, key), under)
		}
	case []any:
		for i, inner := range value {
			s.walk(inner, append(path, i), pattern)
		}
	case string:
		if !strings.ContainsAny(value, "{$_<") {
			return
		}
		if s.parameters {
			value = parameter.ReplaceAllString(value, "")
		}
		// Of several, the same one is reported whatever order maps come in.
		if match := pattern.FindString(value); match != "" &&
			(s.found == nil || fmt.Sprint(path) < fmt.Sprint(s.found.path)) {
			s.found = faultf(path, "%w: fill in %.80q first", document.ErrTemplate, match)
		}
	}
}

func patternUnder(key string, outer *regexp.Regexp) *regexp.Regexp {
	switch {
	case outer == anyPlaceholder:
		return outer
	case isContainerList(key):
		return installPlaceholder
	case key == "labels" || key == "matchLabels" || key == "clusterIP" || key == "serviceAccountName":
		return anyPlaceholder
	case outer == installPlaceholder && (key == "image" || key == "resources"):
		return anyPlaceholder
	}
	return outer
}
