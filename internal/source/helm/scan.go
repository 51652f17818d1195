package helm

import (
	"iter"
	"regexp"
	"slices"
	"strings"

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
		clock:      s.matches("now", clockCall.String()),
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
	lookupCall = regexp.MustCompile(`(?:^|[\s(|])lookup\s+(\S+\s+"Secret")?`)
	clockCall  = regexp.MustCompile(`(^|[\s(|])now\b`)
	generator  = regexp.MustCompile(`\b(rand[A-Z]\w+|gen(CA|SignedCert|SelfSignedCert|PrivateKey)\w*|uuidv4)\b`)
)

func (s *scanner) notes() (notes []string) {
	for f, action := range s.with("lookup") {
		for _, call := range lookupCall.FindAllStringSubmatch(action, -1) {
			keepsOwnSecret := call[1] != "" && slices.ContainsFunc(f.actions, generator.MatchString)
			if !keepsOwnSecret {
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
