package helm

import (
	"regexp"
	"slices"
	"strings"
)

var (
	stringLiteral = regexp.MustCompile("\"((?:[^\"\\\\]|\\\\.)*)\"|`([^`]*)`")
	valuesPath    = regexp.MustCompile(`\.Values\.(\w+(?:\.\w+)*)`)
	// A values schema's complaints, as Helm 4 and then Helm 3 spell them.
	schemaMissing   = regexp.MustCompile(`at '([^']*)': (?:missing propert\w+ '([^']+)'|minLength: got 0|got null)`)
	schemaMissingV3 = regexp.MustCompile(`- ([^:\s]+): (?:(\S+) is required|String length must be greater)`)
)

// MissingValues returns the values, as `helm --set` spells them, whose absence may be the error's cause.
func (e *Error) MissingValues() (paths []string) {
	for _, f := range e.chart.scanner.files {
		for i, action := range f.actions {
			if !e.isFrom(action) {
				continue
			}
			if strings.Contains(action, "required") {
				paths = append(paths, f.valuesIn(action)...)
			} else if i > 0 { // a fail, under the test for it
				paths = append(paths, f.valuesIn(f.actions[i-1])...)
			}
		}
	}
	for _, pattern := range []*regexp.Regexp{schemaMissing, schemaMissingV3} {
		for _, match := range pattern.FindAllStringSubmatch(e.Message, -1) {
			parent := strings.NewReplacer("/", ".", "(root)", "").Replace(match[1])
			paths = append(paths, strings.Trim(parent+"."+match[2], "."))
		}
	}
	return paths
}

// isFrom reports whether an action calls required or fail with the error's message.
func (e *Error) isFrom(action string) bool {
	if !strings.Contains(action, "required") && !strings.Contains(action, "fail") {
		return false
	}
	_, message, _ := strings.Cut(e.Message, "): ")
	return slices.ContainsFunc(stringLiteral.FindAllStringSubmatch(action, -1), func(literal []string) bool {
		start, _, _ := strings.Cut(strings.TrimPrefix(literal[1]+literal[2], `\n`), `\`)
		start, _, _ = strings.Cut(start, "%")
		return strings.TrimSpace(start) != "" && strings.HasPrefix(strings.TrimSpace(message), strings.TrimSpace(start))
	})
}

var subchartName = regexp.MustCompile(`charts/([^/]+?)(?:-v?\d+\.\d+[^/]*)?/`)

// valuesIn returns the values that an action reads, by their paths from the top chart.
func (f scannedFile) valuesIn(action string) (paths []string) {
	var prefix string
	for _, subchart := range subchartName.FindAllStringSubmatch(strings.TrimSuffix(f.name, inChart(f.name)), -1) {
		prefix += subchart[1] + "."
	}
	for _, match := range valuesPath.FindAllStringSubmatch(stringLiteral.ReplaceAllString(action, ""), -1) {
		if strings.HasPrefix(match[1], "global.") {
			paths = append(paths, match[1])
		} else {
			paths = append(paths, prefix+match[1])
		}
	}
	return paths
}

// RandomDefaults returns the values for which a template, named as in an
// object's File, makes up something random or takes the time.
func (c *Chart) RandomDefaults(template string) (paths []string) {
	_, name, _ := strings.Cut(template, "/")
	for _, f := range c.scanner.files {
		for _, action := range f.actions {
			if f.name == name && (generator.MatchString(action) || clockCall.MatchString(action)) {
				paths = append(paths, f.valuesIn(action)...)
			}
		}
	}
	return sortedSet(paths)
}
