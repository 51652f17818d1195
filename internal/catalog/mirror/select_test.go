package mirror

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func TestSelection(t *testing.T) {
	ch := channeltest.New(t,
		"app@1.0.0; kube <1.25", "app@2.0.0; kube >=1.25; requires lib@<2", "app@2.1.0; kube >=1.25; requires lib@<2",
		"app@2.2.0; kube >=1.25; yanked leaks", "app@3.0.0; kube >=1.31.4; requires lib@>=2", "app@4.0.0; kube >=1.30; rollout 10",
		"app@5.0.0; requires lib@>=9", "lib@1.0.0", "lib@1.1.0", "lib@2.0.0; requires base", "base@1.0.0", "other@1.0.0; kube <1.20")
	for want, opts := range map[string]Options{
		"other@1.0.0": {Addons: []string{"other"}},
		"base@1.0.0 lib@1.0.0 lib@1.1.0 lib@2.0.0": {Addons: []string{"lib"}},
		"app@1.0.0 app@5.0.0":                      {Addons: []string{"app"}, Kubernetes: "1.24"},
		"app@1.0.0":                                {Addons: []string{"app"}, Kubernetes: "1.24", Keep: 3},
		"app@2.1.0 lib@1.1.0":                      {Addons: []string{"app"}, Kubernetes: "1.26", Keep: 1},
		"app@2.0.0 app@2.1.0 lib@1.0.0 lib@1.1.0":  {Addons: []string{"app"}, Kubernetes: "1.26", Keep: 2},
		// 1.31 has two answers, by its patch, and a version that is on its way.
		"app@2.1.0 app@3.0.0 app@4.0.0 base@1.0.0 lib@1.1.0 lib@2.0.0": {Addons: []string{"app"}, Kubernetes: "1.31", Keep: 1},
		"app@1.0.0 base@1.0.0 lib@2.0.0 other@1.0.0":                   {Kubernetes: "<1.22", Keep: 1},
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(selectEntries(ch, opts))), " "); got != want {
			t.Errorf("%v %q keep %d: got %s, want %s", opts.Addons, opts.Kubernetes, opts.Keep, got, want)
		}
	}
}

// Whatever the filters, a selected cluster finds all that the origin would give it.
func TestSelectionHoldsEveryAnswerInItsRange(t *testing.T) {
	answers := 0
	for seed := range uint64(150) {
		rng := rand.New(rand.NewPCG(seed, 1))
		version := func() string { return fmt.Sprintf("1.%d.%d", 26+rng.IntN(12), []int{0, 0, 3}[rng.IntN(3)]) }
		var lines []string
		for addon := range 4 {
			for v := 1; v <= 4; v++ {
				line := fmt.Sprintf("a%d@%d.0.0; kube %s%s", addon, v, []string{">=", "<"}[rng.IntN(2)], version())
				for dependency := addon + 1; dependency < 4; dependency++ {
					if rng.IntN(3) == 0 {
						line += fmt.Sprintf("; requires a%d@%s%d", dependency, []string{">=", "<="}[rng.IntN(2)], 1+rng.IntN(4))
					}
				}
				lines = append(lines, line+[]string{"; yanked bad", "", "", "", ""}[rng.IntN(5)])
			}
		}
		ch, opts := channeltest.New(t, lines...), Options{Addons: []string{"a0"}, Kubernetes: ">=" + version(), Keep: rng.IntN(3)}
		within, _ := kube.ParseRange(opts.Kubernetes)
		picks := selectEntries(ch, opts)
		for minor := 24; minor < 42; minor++ {
			for _, patch := range []int{kube.AnyPatch, 0, 2, 3, 9} {
				cluster := kube.Version{Major: 1, Minor: minor, Patch: patch}
				solved, err := channel.Resolve(ch, channel.Query{Addons: channeltest.Refs("a0"), Kubernetes: cluster})
				if err != nil || !within.Overlaps(cluster) {
					continue
				}
				for _, pick := range solved.Addons {
					if answers++; picks[pick.String()] != pick {
						t.Fatalf("seed %d, %s keep %d: %s needs %s, which is left out of\n%s", seed, opts.Kubernetes, opts.Keep, cluster, pick, strings.Join(lines, "\n"))
					}
				}
			}
		}
	}
	if answers < 1000 {
		t.Errorf("only %d answers were checked", answers)
	}
}

func TestRedirect(t *testing.T) {
	pairs := []string{"docker.io=proxy.test/hub/", "docker.io/library=proxy.test/official", "quay.io/a/b=proxy.test/one"}
	for name, want := range map[string]string{
		"docker.io/team/app": "proxy.test/hub/team/app", "docker.io/library/busybox": "proxy.test/official/busybox",
		"docker.io/library2/app": "proxy.test/hub/library2/app", "quay.io/a/b": "proxy.test/one", "quay.io/a/bc": "quay.io/a/bc",
	} {
		if got, _ := redirect(name, pairs); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestOptionsThatMakeNoSense(t *testing.T) {
	for phrase, opts := range map[string]Options{
		"want OLD=NEW":           {Images: AllImages, ImageSources: []string{"docker.io"}},
		"image source …":         {Images: AllImages, ImageSources: []string{"docker.io=https://user:secret@proxy.test"}},
		"want OS/ARCH":           {Platforms: []string{"amd64"}},
		"not a Kubernetes range": {Kubernetes: "latest"},
		"channel name":           {Channels: []string{"../x"}},
	} {
		if err := opts.Check(); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}
