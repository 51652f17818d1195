package testenv

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Corpus returns a path in the corpus of real add-ons, or skips the test.
// BUNDLECTL_CORPUS names its folder.
func Corpus(t testing.TB, elem ...string) string {
	t.Helper()
	dir := cmp.Or(os.Getenv("BUNDLECTL_CORPUS"), Root("..", "shared", "corpus"))
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		skip(t, "corpus", "no corpus (set BUNDLECTL_CORPUS): "+err.Error())
	}
	return filepath.Join(append([]string{dir}, elem...)...)
}

// Addon is one version of a corpus add-on, with the facts recorded for it.
type Addon struct {
	Name, Version string
	// Path is the file or folder to pack.
	Path string `json:"entry"`
	// Exclude leaves out a file that rivals another.
	Exclude []string

	Objects          int
	DuplicateObjects int
	PodImages        []string
	OtherImageRefs   []string
	CRDs             []string `json:"crdsDefined"`
	Needs            []string `json:"customKindsUsedNotDefined"`
	Upstream         struct {
		Min, Max string
	} `json:"upstreamKubernetes"`
}

// Addons lists every version in the corpus.
func Addons(t testing.TB) []Addon {
	t.Helper()
	var facts struct{ Addons map[string]map[string]Addon }
	if err := json.Unmarshal([]byte(ReadFile(t, Corpus(t, "FACTS.json"))), &facts); err != nil {
		t.Fatal(err)
	}
	var all []Addon
	for name, versions := range facts.Addons {
		for version, a := range versions {
			a.Name, a.Version, a.Path = name, version, Corpus(t, a.Path)
			if a.String() == "node-problem-detector@0.6.6" {
				a.Exclude = []string{"*-old.yaml"}
			}
			all = append(all, a)
		}
	}
	slices.SortFunc(all, func(a, b Addon) int { return cmp.Compare(a.String(), b.String()) })
	return all
}

func (a Addon) String() string { return a.Name + "@" + a.Version }

// Declared is the Kubernetes range that upstream claims, or "".
func (a Addon) Declared() string {
	switch {
	case a.Upstream.Min == "":
		return ""
	case a.Upstream.Max == "":
		return ">=" + a.Upstream.Min
	}
	return ">=" + a.Upstream.Min + " <=" + a.Upstream.Max
}
