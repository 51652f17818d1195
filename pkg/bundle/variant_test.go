package bundle_test

import (
	"testing"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

func TestAVariantLiesBetweenItsVersionAndTheNextBuild(t *testing.T) {
	for version, next := range map[string]string{
		"1.2.3": "1.2.3+1", "1.2.3+9": "1.2.3+10", "1.2.3-rc.1": "1.2.3-rc.1+1", "1.2.3+eks": "1.2.3+eks.1", "1.2.3+0": "1.2.3+1",
	} {
		variant := bundle.VariantVersion(version, kube.Minor(30))
		if normal, err := bundle.NormalizeVersion(variant); normal != variant || bundle.BaseVersion(variant) != version {
			t.Errorf("%s of %s has the base %s (%v)", variant, version, bundle.BaseVersion(variant), err)
		}
		if bundle.CompareVersions(version, variant) >= 0 || bundle.CompareVersions(variant, next) >= 0 {
			t.Errorf("%s is not between %s and %s", variant, version, next)
		}
		if got, want := bundle.WithBase(variant, next), bundle.VariantVersion(next, kube.Minor(30)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, other := range []string{"1.2.3", "1.2.3+k8s-1-30-0", "1.2.3-0.k8s-1-30-0", "1.2.3+a.k8s-1-30-0", "1.2.3+1.k8s-1-30"} {
		if bundle.BaseVersion(other) != other {
			t.Errorf("%s is taken for a variant", other)
		}
	}
}
