package bundle_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"

	"bundlectl.dev/pkg/bundle"
)

func TestNames(t *testing.T) {
	for _, name := range []string{"a", "kube-dns", "kops-controller.addons.k8s.io", strings.Repeat("a", 63)} {
		if err := bundle.CheckName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", "A", "a_b", "-a", "a.", "a..b", "../a", "a\n", "index", "bundlectl-channels", "a.yaml", "a.json", strings.Repeat("a", 64)} {
		if bundle.CheckName(name) == nil {
			t.Errorf("%q passes", name)
		}
	}
}

func TestNormalizeVersion(t *testing.T) {
	longest := "1.0.0-" + strings.Repeat("a", 122)
	for typed, want := range map[string]string{
		"v1.2-RC1": "1.2.0-rc1", "1.10": "1.10.0", "V3": "3.0.0", "8.7.3+unicode": "8.7.3+unicode", "2024.01.05": "2024.1.5", "v" + longest: longest,
		longest + "a": "", "1-" + strings.Repeat("a", 125): "", "": "", "latest": "", "1.2.3.4": "", "1.0.0-a--b": "", "1.0.0-a-+b": "", "1.0.0_2": "", "1.0.0-01": "",
	} {
		if got, err := bundle.NormalizeVersion(typed); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v, want %q", typed, got, err, want)
		}
	}
}

func TestVersionOrder(t *testing.T) {
	ordered := strings.Fields("1.2.3-1 1.2.3-a 1.2.3-a+9 1.2.3-a.1 1.2.3 1.2.3+02 1.2.3+2 1.2.3+2.1 1.2.3+10 1.2.3+99999999999999999999 1.2.3+eks 1.9.0 1.10.0-rc.2 1.10.0-rc.10 1.10.0 10.0.0")
	for i, a := range ordered {
		for j, b := range ordered {
			if got := bundle.CompareVersions(a, b); got != cmp.Compare(i, j) {
				t.Errorf("%s against %s: got %d", a, b, got)
			}
		}
	}
}

func TestTags(t *testing.T) {
	if got, ok := bundle.VersionOfTag("8.7.3_unicode"); bundle.Tag("8.7.3+unicode") != "8.7.3_unicode" || !ok || got != "8.7.3+unicode" {
		t.Errorf("got %q", got)
	}
	for _, foreign := range []string{"latest", "v1.2.3", "1.2", "1.2.3+2", "sha256-ab.sig", "stable-1.31"} {
		if _, ok := bundle.VersionOfTag(foreign); ok {
			t.Errorf("%s is taken for a version", foreign)
		}
	}
}

func TestConstraints(t *testing.T) {
	all := "1.2.2 1.2.3 1.2.3+2 1.2.3+10 1.3.0-rc.1 2.0.0"
	for text, want := range map[string]string{
		"": all, "*": all, ">=1": all,
		"1.2.3": "1.2.3", "=v1.2.3+2": "1.2.3+2", "1.3.0-RC.1": "1.3.0-rc.1", "1.2.3 || 2.x": "1.2.3 2.0.0",
		"1.2": "1.2.2 1.2.3 1.2.3+2 1.2.3+10", "^1.2.3": "1.2.3 1.2.3+2 1.2.3+10 1.3.0-rc.1", ">1.2.3, <2": "1.3.0-rc.1",
		">1.2.3 <1.3": "", ">1.2.3 <1.3.0": "", "~1.2.3": "1.2.3 1.2.3+2 1.2.3+10", ">1.2.3 <1.3.0-rc.2": "1.3.0-rc.1",
		">1.2.3 <2 !=1.3.0": "1.3.0-rc.1", ">=1.2.4-rc.1 <1.3": "", ">1.2.3 <=1.3": "1.3.0-rc.1",
		">=1.2.3+2 <1.2.4": "1.2.3+2 1.2.3+10", "~1.2.3+3": "1.2.3+10", "<1.2.3+10": "1.2.2 1.2.3 1.2.3+2",
	} {
		c, err := bundle.ParseConstraint(text)
		var got []string
		for version := range strings.FieldsSeq(all) {
			if c.Allows(version) {
				got = append(got, version)
			}
		}
		if exact, isExact := c.Exact(); err != nil || strings.Join(got, " ") != want || (isExact && exact != want) {
			t.Errorf("%q allows %v (exactly %q, error %v), want %s", text, got, exact, err, want)
		}
	}
	for _, ref := range []string{"a@", "a@latest", "a@>=", "a@1 ||", "@1", "A@1"} {
		if _, _, err := bundle.SplitRef(ref); err == nil {
			t.Errorf("%q passes", ref)
		}
	}
}

func FuzzVersions(f *testing.F) {
	f.Add("v1.2-RC1", "1.2.0-rc.1+5")
	f.Add(">=1.2.3+2 <2 || 3.x", "1.10")
	f.Fuzz(func(t *testing.T, typedA, typedB string) {
		a, errA := bundle.NormalizeVersion(typedA)
		b, errB := bundle.NormalizeVersion(typedB)
		if c, err := bundle.ParseConstraint(typedA); err == nil && errB == nil {
			if exact, ok := c.Exact(); c.Allows(b) != (exact == b) && ok {
				t.Errorf("%q is exactly %s, but judges %s otherwise", typedA, exact, b)
			}
		}
		if errA != nil || errB != nil {
			return
		}
		if back, ok := bundle.VersionOfTag(bundle.Tag(a)); !ok || back != a {
			t.Errorf("%s comes back from its tag as %q", a, back)
		}
		order := bundle.CompareVersions(a, b)
		if order != -bundle.CompareVersions(b, a) || (order == 0) != (a == b) {
			t.Errorf("%s and %s are not in a total order", a, b)
		}
		// The library falls back on text for numbers past 64 bits.
		if want := semver.MustParse(a).Compare(semver.MustParse(b)); want != 0 && want != order && len(a) < 26 && len(b) < 26 {
			t.Errorf("%s against %s: got %d, semver says %d", a, b, order, want)
		}
	})
}
