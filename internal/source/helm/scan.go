package helm

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// Uses is what a chart's text says that its output may depend on. It decides
// only which renders are worth making: what they show is what counts.
type Uses struct {
	// APIs lists the custom APIs that the chart asks about by name, and
	// PossibleAPIs those that it mentions while it asks about names that it computes.
	APIs, PossibleAPIs []string
	// Kubernetes says that it asks about the cluster's version or APIs.
	Kubernetes bool
	// Boundaries lists the releases at which an answer changes.
	Boundaries []kube.Version
	// Upgrade says that it tells an upgrade from an install.
	Upgrade bool
	// Notes name what it asks that has no answer outside a cluster.
	Notes []string

	clock bool
}

// scanner gathers the text of a chart's templates and values.
type scanner struct{ files []scannedFile }

type scannedFile struct {
	name string
	// text is the whole file, if it is small.
	text string
	// actions holds what stands between {{ and }}, less comments.
	actions []string
}

// maxSearchedSize keeps CRDs and dashboards from being searched for the names of APIs.
const maxSearchedSize = 256 << 10

func (s *scanner) scan(name, text string) {
	f := scannedFile{name: name}
	if len(text) <= maxSearchedSize {
		f.text = text
	}
	for {
		_, rest, found := strings.Cut(text, "{{")
		if !found {
			break
		}
		var action string
		if strings.HasPrefix(strings.TrimLeft(rest, "- \t\n"), "/*") {
			_, text, _ = strings.Cut(rest, "*/")
			continue
		}
		action, text, _ = strings.Cut(rest, "}}")
		f.actions = append(f.actions, strings.Clone(action))
	}
	s.files = append(s.files, f)
}

// with yields the actions that hold a word, and their files.
func (s *scanner) with(word string) iter.Seq2[scannedFile, string] {
	return func(yield func(scannedFile, string) bool) {
		for _, f := range s.files {
			for _, action := range f.actions {
				if strings.Contains(action, word) && !yield(f, action) {
					return
				}
			}
		}
	}
}

func (s *scanner) has(word string) bool {
	for range s.with(word) {
		return true
	}
	return false
}

// Calls reports whether one of the chart's actions holds a word and then matches a pattern.
func (c *Chart) Calls(word, pattern string) bool { return c.scanner.matches(word, pattern) }

func (s *scanner) matches(word, pattern string) bool {
	compiled := regexp.MustCompile(pattern)
	for _, action := range s.with(word) {
		if compiled.MatchString(action) {
			return true
		}
	}
	return false
}

func (s *scanner) uses(served []string) Uses {
	u := Uses{
		Kubernetes: s.has("Capabilities"),
		Upgrade:    s.has("IsUpgrade") || s.has("IsInstall"),
		Notes:      s.notes(),
		clock:      s.matches("now", `(^|[\s(|])now\b`),
	}
	named, possible := s.apis()
	for _, api := range slices.Concat(named, possible) {
		switch {
		case isBuiltIn(api):
			u.Boundaries = append(u.Boundaries, apiBoundaries(api)...)
		case bundle.ServesAPIs(served)(api):
		case slices.Contains(named, api):
			u.APIs = append(u.APIs, api)
		default:
			u.PossibleAPIs = append(u.PossibleAPIs, api)
		}
	}
	if u.Kubernetes && s.has("KubeVersion") {
		u.Boundaries = append(u.Boundaries, s.versionBoundaries()...)
	}
	return u
}

var (
	hasCall = regexp.MustCompile("(APIVersions\\.Has\\s+[\"`])([^\"`]+)")
	apiName = regexp.MustCompile(`[a-z0-9][-a-z0-9.]*/v\d+((alpha|beta)\d+)?(/[A-Z]\w+)?\b`)
	// kindName matches a kind in an object, or at the end of a name that is put together.
	kindName = regexp.MustCompile(`(?:kind: *"?|%[sv]/|"/)([A-Z]\w+)`)
)

// apis returns the APIs that the chart asks about by name and, if it asks in
// another way too, all others that it mentions.
func (s *scanner) apis() (named, possible []string) {
	var kinds []string
	computed := false
	for f, action := range s.with(".APIVersions") {
		calls := hasCall.FindAllStringSubmatch(action, -1)
		for _, call := range calls {
			named = append(named, call[2])
		}
		if len(calls) < strings.Count(action, ".APIVersions") {
			computed = true
			for _, kind := range kindName.FindAllStringSubmatch(f.text, -1) {
				if strings.Contains(action, "print") { // the name is put together here
					kinds = append(kinds, kind[1])
				}
			}
		}
	}
	for _, f := range s.files {
		if computed {
			possible = append(possible, findAPIs(f.text)...)
		}
	}
	for _, api := range sortedSet(possible) {
		for _, kind := range sortedSet(kinds) {
			if strings.Count(api, "/") == 1 {
				possible = append(possible, api+"/"+kind)
			}
		}
	}
	// No cluster serves a name of another shape, and a comma would make two of it.
	named = slices.DeleteFunc(named, func(api string) bool { return !isBuiltIn(api) && !IsAPI(api) })
	possible = slices.DeleteFunc(possible, func(api string) bool {
		return slices.Contains(named, api) || (!isBuiltIn(api) && !IsAPI(api))
	})
	return sortedSet(named), sortedSet(possible)
}

func findAPIs(text string) (apis []string) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, "/v") {
			apis = append(apis, apiName.FindAllString(line, -1)...)
		}
	}
	return apis
}

var customAPI = regexp.MustCompile(`^[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+/[a-z][-a-z0-9]*(/[A-Z]\w*)?$`)

// IsAPI reports whether a name is GROUP/VERSION or GROUP/VERSION/KIND, with a dot in the group.
func IsAPI(name string) bool { return customAPI.MatchString(name) }

func isBuiltIn(api string) bool {
	group, _, _ := strings.Cut(api, "/")
	return group == "v1" || kube.IsBuiltInGroup(group)
}

// exactPrefix marks the built-in APIs that a release really serves.
const exactPrefix = "served."

// exactBuiltIns makes a template ask about built-in APIs under names of our own.
// `helm template` claims every version that Kubernetes ever had, and `helm install` does not.
func exactBuiltIns(template []byte) []byte {
	return hasCall.ReplaceAllFunc(template, func(call []byte) []byte {
		if match := hasCall.FindSubmatch(call); isBuiltIn(string(match[2])) {
			return slices.Concat(match[1], []byte(exactPrefix), match[2])
		}
		return call
	})
}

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
			{Major: 1, Minor: minor, Patch: patch}, {Major: 1, Minor: minor, Patch: patch + 1}, {Major: 1, Minor: minor + 1},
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

var (
	lookupCall = regexp.MustCompile(`(?:^|[\s(|])lookup\s+(\S+\s+"Secret")?`)
	generator  = regexp.MustCompile(`\b(rand[A-Z]\w+|gen(CA|SignedCert|SelfSignedCert|PrivateKey)\w*|uuidv4)\b`)
)

func (s *scanner) notes() (notes []string) {
	for f, action := range s.with("lookup") {
		for _, call := range lookupCall.FindAllStringSubmatch(action, -1) {
			if keepsOwnSecret := call[1] != "" && slices.ContainsFunc(f.actions, generator.MatchString); !keepsOwnSecret {
				notes = append(notes, f.name+" calls lookup, which finds nothing here: "+
					"what it would read from a cluster has to be given as a value or a parameter")
			}
		}
	}
	for f := range s.with(".Release.Revision") {
		notes = append(notes, f.name+" reads .Release.Revision, which is always 1 here")
	}
	return sortedSet(notes)
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
