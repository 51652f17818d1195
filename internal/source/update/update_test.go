package update

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"bundlectl.dev/internal/source/pack"
)

func TestTheNewestReleaseWithinFollow(t *testing.T) {
	releases := strings.Fields("v1.9.0 v1.10.2 v1.10.10 v1.11.0-rc.1 v2.0.0 v3.0.0-beta.1 v4 latest 0.3.0 0.4.0")
	for _, c := range []struct{ current, follow, want string }{
		{"v1.9.0", "", "v1.10.10"},
		{"1.9.0", "~1.9", ""},
		{"1.9.0", "*", "v2.0.0"},
		{"1.9.0", ">=1.11.0-0 <2", "v1.11.0-rc.1"},
		{"2.0.0", "^1", ""},
		{"0.3.0", "", "0.4.0"},
	} {
		move, _, err := (&upstream{current: c.current, releases: releases}).newest(c.follow)
		if err != nil || move.To != c.want {
			t.Errorf("%s within %q: got %q, %v; want %q", c.current, c.follow, move.To, err, c.want)
		}
	}
}

func TestAURLsRepositoryTagsAndVersion(t *testing.T) {
	tags := strings.Fields("v1.2.3 chart-1.2.3 v11.2.3 controller-v1.2.3")
	for url, want := range map[string]string{
		"https://github.com/o/r/releases/download/v1.2.3/r-1.2.3.yaml":       "https://github.com/o/r v https://github.com/o/r/releases/download/v2.0.0/r-2.0.0.yaml",
		"https://raw.githubusercontent.com/o/r/controller-v1.2.3/11.2.3.yml": "https://github.com/o/r controller-v https://raw.githubusercontent.com/o/r/controller-v2.0.0/11.2.3.yml",
		"https://git.example/group/sub/r/-/raw/chart-1.2.3/all.yaml":         "https://git.example/group/sub/r chart- https://git.example/group/sub/r/-/raw/chart-2.0.0/all.yaml",
		"https://10.1.2.3/1.2.3/all.yaml":                                    " v https://10.1.2.3/2.0.0/all.yaml",
	} {
		prefix, _ := tagPrefix(tags, "1.2.3", url)
		if got := repositoryOf(pack.SourceSpec{URL: url}) + " " + prefix + " " + replaceVersion(url, "1.2.3", "2.0.0"); got != want {
			t.Errorf("%s: got %q", url, got)
		}
	}
}

func TestTheAddonsVersionKeepsItsLabelAndDropsItsBuildNumber(t *testing.T) {
	for old, want := range map[string]string{"1.0.0": "2.0.0", "v1.0.0+3": "v2.0.0", "1.0.0+eks": "2.0.0+eks", "1.0.0+eks.2": "2.0.0+eks"} {
		if got := spellLike(old, "v2.0.0"); got != want {
			t.Errorf("%s: got %s", old, got)
		}
	}
}

func TestRewritingChangesNothingButTheValues(t *testing.T) {
	const header = "apiVersion: bundlectl.dev/v1\nkind: Bundle\n"
	block := header + "# tested with 1.0.0\ndescription: since 1.0.0\nversion: 'NEW'  # ours\nsources:\n" +
		"- {chart: a, repo: 'https://x.example/1.0.0', version: 1.0.0}\n- chart: b\n  repo: oci://x.example\n  version: \"NEW\"\n"
	utf16 := func(s string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
		return encoded
	}
	same := func(s string) string { return s }
	edits := []edit{
		{func(s *pack.Spec) *string { return &s.Sources[len(s.Sources)-1].Version }, "1.10.0"},
		{func(s *pack.Spec) *string { return &s.Version }, "1.10.0"},
	}
	for name, c := range map[string]struct {
		text string
		save func(string) string
	}{
		"YAML":         {block, same},
		"CRLF and BOM": {block, func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") }},
		"UTF-16":       {block, utf16},
		"an anchor":    {header + "version: &v NEW\nsources: [{chart: a, repo: 'oci://x.example', version: *v}]\n", same},
		"JSON": {`{"apiVersion":"bundlectl.dev/v1","kind":"Bundle","version":"NEW",` +
			`"sources":[{"chart":"a","repo":"oci://x.example","version":"NEW"}]}`, same},
	} {
		got, err := rewrite("bundlectl.yaml", []byte(c.save(strings.ReplaceAll(c.text, "NEW", "1.0.0"))), edits)
		if err != nil || string(got) != c.save(strings.ReplaceAll(c.text, "NEW", "1.10.0")) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	shared := header + "version: &v 1.0.0\nupgradeFrom: *v\nsources: [{chart: a, repo: 'oci://x.example', version: *v}]\n"
	if _, err := rewrite("bundlectl.yaml", []byte(shared), edits); err == nil || !strings.Contains(err.Error(), "anchor") {
		t.Errorf("an edit that reaches another field gives %v", err)
	}
}
