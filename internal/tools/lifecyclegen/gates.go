package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// featureLists are Kubernetes' own lists of its feature gates, oldest first. A
// gate leaves the list some releases after it has become stable, so a new list
// is added to these, and replaces none.
var featureLists = []struct{ module, file string }{
	{"k8s.io/kubernetes@v1.32.13", "test/featuregates_linter/test_data/versioned_feature_list.yaml"},
	{"k8s.io/kubernetes@v1.34.4", "test/compatibility_lifecycle/reference/versioned_feature_list.yaml"},
	{"k8s.io/kubernetes@v1.37.3", "test/compatibility_lifecycle/reference/versioned_feature_list.yaml"},
}

// gate is a feature gate's history.
type gate struct {
	// first is the minor that brought it.
	first int
	// on says, for each minor from firstMinor, whether it is on by default.
	on []bool
}

func newGate(first int) gate { return gate{first, make([]bool, len(lineage{}))} }

func (g gate) setFrom(minor int, on bool) {
	for i := max(minor-firstMinor, 0); i < len(g.on); i++ {
		g.on[i] = on
	}
}

type gates map[string]gate

func readGates(dirs map[string]string) (gates, error) {
	all := gates{}
	for name, dates := range oldGates {
		all[name] = newGate(dates.first)
		if dates.on != 0 {
			all[name].setFrom(dates.on, true)
		}
	}
	for _, list := range featureLists {
		data, err := os.ReadFile(filepath.Join(dirs[list.module], list.file))
		if err != nil {
			return nil, err
		}
		var features []struct {
			Name  string
			Specs []struct {
				Default bool
				Version string
			} `yaml:"versionedSpecs"`
		}
		if err := yaml.Unmarshal(data, &features); err != nil {
			return nil, fmt.Errorf("%s: %w", list.module, err)
		}
		for _, f := range features {
			all[f.Name] = newGate(minorOf(f.Specs[0].Version))
			for _, spec := range f.Specs {
				all[f.Name].setFrom(minorOf(spec.Version), spec.Default)
			}
		}
	}
	return all, nil
}

func (all gates) lines() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		g := all[name]
		lines = append(lines, strings.TrimSpace(fmt.Sprint("gate ", name, " ", span(g.first, 0), " ", spans(g.on))))
	}
	return lines
}

var (
	gateMarker = regexp.MustCompile(`\+featureGate=(\w+)`)
	properWord = regexp.MustCompile(`\b[A-Z]\w+`)
)

// of returns the gates of a field, which is named TYPE.FIELD. They are those of
// its markers or, from before there were markers, those that its comments name.
// A gate that is younger than the field guards only some of its values.
func (all gates) of(field, comments string, present []bool) []string {
	if names, listed := fieldGates[field]; listed {
		return strings.Fields(names)
	}
	// The first release that is read cannot tell when its fields came.
	arrival := max(firstMinor+slices.Index(present, true), 16)
	guarding := func(names []string) []string {
		return slices.DeleteFunc(names, func(name string) bool {
			g, known := all[name]
			return !known || g.first > arrival
		})
	}
	var marked []string
	for _, m := range gateMarker.FindAllStringSubmatch(comments, -1) {
		marked = append(marked, m[1])
	}
	names := guarding(marked)
	if len(names) == 0 && strings.Contains(comments, "feature") {
		names = guarding(properWord.FindAllString(comments, -1))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return all[name].onWherever(present) })
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (g gate) onWherever(present []bool) bool {
	for i := 1; i < len(present); i++ { // the first column is of minors that the table does not cover
		if present[i] && !g.on[i] {
			return false
		}
	}
	return true
}
