package plan

import (
	"fmt"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/pkg/kube"
)

func TestAVariantsBoundaryIsNoMove(t *testing.T) {
	const old, middle, newest = "1.0.0+0.k8s-1-20-0", "1.0.0+0.k8s-1-22-0", "1.0.0+0.k8s-1-23-0"
	c := channeltest.New(t, "a@"+old+"; kube <1.22", "a@"+middle+"; kube >=1.22 <1.23", "a@"+newest+"; kube >=1.23 <1.25",
		"a@2.0.0; kube >=1.24", "b@1.0.0; requires a@>=1")
	for version, runs := range map[string]string{old: "<1.25", middle: "<1.23", newest: ">=1.21 <1.25"} {
		e := c.Entry("a", version)
		e.Variant = e.Declared
		e.Runs, _ = kube.ParseRange(runs)
	}
	for _, start := range []string{"a", "a@1.0.0", "a@" + old} {
		p, err := Make(c, Request{Addons: channeltest.Refs(start, "b"), From: kube.Minor(21), To: kube.Minor(25)})
		if err != nil {
			t.Fatal(err)
		}
		var locked []string
		for _, s := range p.Steps {
			locked = append(locked, s.rounds[0][0].Version)
		}
		// The variant for 1.22 does not run on 1.23, and the one for 1.23 runs on both.
		if want := fmt.Sprint([]string{old, newest, newest, "2.0.0"}); outline(p) != "1.24: a 1.0.0>2.0.0" || fmt.Sprint(locked) != want {
			t.Errorf("from %s: got %q with the locks %s, want %s", start, outline(p), locked, want)
		}
		if !strings.Contains(sentences(p), "the variant of a@1.0.0 for Kubernetes 1.22 uses APIs that 1.23 lacks") {
			t.Errorf("got %s", sentences(p))
		}
	}
}
