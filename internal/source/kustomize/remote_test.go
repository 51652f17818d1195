package kustomize

import "testing"

func TestGitBasesAreReadAsKustomizeReadsThem(t *testing.T) {
	for ref, want := range map[string]gitBase{
		"github.com/org/repo/deploy/base?ref=v1":           {"https://github.com/org/repo", "deploy/base", "v1"},
		"https://github.com/org/repo/deploy":               {"https://github.com/org/repo", "deploy", ""},
		"git::https://git.example/a/b/c.git/d?version=v2":  {"https://git.example/a/b/c.git", "d", "v2"},
		"https://git.example/a/b/c//d/e":                   {"https://git.example/a/b/c", "d/e", ""},
		"https://git.example/org/project/_git/repo/d":      {"https://git.example/org/project/_git/repo", "d", ""},
		"git@git.example:org/repo.git/d":                   {"git@git.example:org/repo.git", "d", ""},
		"ssh://git@git.example:2222/org/repo":              {"ssh://git@git.example:2222/org/repo", "", ""},
		"https://github.com/org/repo/releases/v1/all.yaml": {},
		"https://files.example/manifest":                   {},
	} {
		got, isRepository := parseGitBase(ref)
		if !isRemote(ref) || isRepository != (want != gitBase{}) || (isRepository && got != want) {
			t.Errorf("%s: got %+v, %t", ref, got, isRepository)
		}
	}
}

func FuzzParseGitBase(f *testing.F) {
	f.Add("git::https://git.example/a/b.git//c?ref=v1")
	f.Add("github.com:")
	f.Fuzz(func(t *testing.T, ref string) {
		if base, ok := parseGitBase(ref); ok && len(base.repository) > len(ref)+len("https:///") {
			t.Errorf("%q names the repository %q", ref, base.repository)
		}
	})
}
