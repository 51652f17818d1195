package helm

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// apiBoundaries returns the releases that add or remove a built-in API.
func apiBoundaries(api string) (boundaries []kube.Version) {
	served := func(minor int) bool { return bundle.ServesAPIs(servedKinds()[minor])(api) }
	for minor := kube.OldestMinor + 1; minor <= kube.NewestMinor(); minor++ {
		if served(minor) != served(minor-1) {
			boundaries = append(boundaries, kube.Version{Major: 1, Minor: minor})
		}
	}
	return boundaries
}

var servedKinds = sync.OnceValue(func() map[int][]string {
	kinds := map[int][]string{}
	for minor := kube.OldestMinor; minor <= kube.NewestMinor(); minor++ {
		kinds[minor] = kube.ServedKinds(kube.Version{Major: 1, Minor: minor})
	}
	return kinds
})

var (
	compareCall    = regexp.MustCompile("semverCompare\\s+[\"`]([^\"`]*)")
	constraintText = regexp.MustCompile(`[<>~^]=? *v?1\.\d+(\.\d+)?(-0)?`)
	// textTest matches a test of a version as text or as a number.
	textTest = regexp.MustCompile(`(?s)\b(regexMatch|contains|hasPrefix|eq|ne|lt|le|gt|ge)\s.*\d\d`)
	release  = regexp.MustCompile(`\bv?1\.(\d{1,3})(?:\.(\d{1,3}))?`)
)

// versionBoundaries finds where each comparison of versions changes its answer.
// Where the chart compares in another way, that may be at any minor.
func (s *scanner) versionBoundaries() (boundaries []kube.Version) {
	anyMinor := false
	for _, word := range []string{"KubeVersion", ".Minor", ".Compare"} {
		for _, action := range s.with(word) {
			if !compareCall.MatchString(action) && !strings.Contains(action, ".Chart.") {
				anyMinor = anyMinor || word != "KubeVersion" || textTest.MatchString(action)
			}
		}
	}
	var constraints []string
	computed := false
	for _, action := range s.with("semverCompare") {
		calls := compareCall.FindAllStringSubmatch(action, -1)
		for _, call := range calls {
			constraints = append(constraints, call[1])
		}
		computed = computed || len(calls) < strings.Count(action, "semverCompare")
	}
	for _, f := range s.files { // a constraint that is passed around is written somewhere
		for line := range strings.Lines(f.text) {
			if computed && strings.Contains(line, "1.") {
				constraints = append(constraints, constraintText.FindAllString(line, -1)...)
			}
		}
	}
	for _, constraint := range sortedSet(constraints) {
		boundaries = append(boundaries, constraintBoundaries(constraint)...)
	}
	for minor := kube.OldestMinor + 1; anyMinor && minor <= kube.NewestMinor()+1; minor++ {
		boundaries = append(boundaries, kube.Version{Major: 1, Minor: minor})
	}
	return boundaries
}

// constraintBoundaries returns the releases at which a constraint starts or stops to hold.
func constraintBoundaries(text string) (boundaries []kube.Version) {
	constraint, err := semver.NewConstraint(text)
	if err != nil {
		return nil // helm refuses it
	}
	holds := func(v kube.Version) bool { return constraint.Check(semver.MustParse(v.String())) }
	for _, match := range release.FindAllStringSubmatch(text, -1) {
		minor, _ := strconv.Atoi(match[1])
		patch, _ := strconv.Atoi(match[2]) // 0 if there is none
		for _, v := range []kube.Version{
			{Major: 1, Minor: minor, Patch: patch}, {Major: 1, Minor: minor, Patch: patch + 1},
			{Major: 1, Minor: minor + 1},
		} {
			if minor > 0 && holds(v) != holds(ReleaseBefore(v)) {
				boundaries = append(boundaries, v)
			}
		}
	}
	return boundaries
}

// ReleaseBefore returns a release just before v: before 1.30.0 comes a late patch of 1.29.
func ReleaseBefore(v kube.Version) kube.Version {
	if v.Patch > 0 {
		return kube.Version{Major: v.Major, Minor: v.Minor, Patch: v.Patch - 1}
	}
	return kube.Version{Major: v.Major, Minor: v.Minor - 1, Patch: 99}
}
