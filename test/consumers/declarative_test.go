package consumers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/kubebuilder-declarative-pattern/pkg/patterns/addon/pkg/loaders"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
	"bundlectl.dev/test/consumers/signedloader"
)

// listed is a version as the index.json routes give it.
type listed struct {
	Name, Version string
	YAMLDigest    digest.Digest
}

// manifestController is declarative.ManifestController, whose own package would
// bring in all of kubectl.
type manifestController interface {
	ResolveManifest(context.Context, runtime.Object) (map[string]string, error)
}

// load does what an operator does for a custom resource of the add-on's kind.
func load(t *testing.T, loader manifestController, addon, version string) (string, error) {
	object := &unstructured.Unstructured{Object: map[string]any{"kind": addon, "spec": map[string]any{"version": version}}}
	files, err := loader.ResolveManifest(logr.NewContext(t.Context(), logr.Discard()), object)
	return strings.Join(slices.Collect(maps.Values(files)), ""), err
}

func TestTheStockLoaderLoadsTheCorpus(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.PushCorpus("catalog")
	// The loader refuses a + and capitals.
	sh.Ctl("push", sh.Addon("repacked", "v1.2-RC1+2"), "catalog", "--channel", "stable")
	sh.Ctl("mirror", "catalog", "site", "--views", "operator")
	server, _ := sh.Serve("catalog")
	var listing struct{ Entries []listed }
	sh.Run("curl", "-fsS", server+"/channels/stable/index.json").OK().JSON(&listing)
	if len(listing.Entries) != len(testenv.Addons(t))+1 {
		t.Fatalf("the channel has %d entries", len(listing.Entries))
	}

	for _, host := range []string{server, testenv.StartNginx(t, sh.Path("site"))} {
		unpicked := map[string]bool{}
		for _, e := range listing.Entries {
			unpicked[e.Name] = true
			loader, _ := loaders.NewManifestLoader(host + "/operator/1.31")
			got, err := load(t, loader, e.Name, strings.Replace(e.Version, "+", "--", 1))
			if err != nil || digest.FromString(got) != e.YAMLDigest {
				t.Errorf("%s: pinned to %s@%s: got %d bytes, %v", host, e.Name, e.Version, len(got), err)
			}
		}
		for _, minor := range []string{"1.21", "1.25", "1.34"} {
			var picks struct{ Addons []listed }
			sh.Run("curl", "-fsS", server+"/channels/stable/"+minor+"/index.json").OK().JSON(&picks)
			loader, _ := loaders.NewManifestLoader(host + "/operator/" + minor)
			for _, pick := range picks.Addons {
				delete(unpicked, pick.Name)
				if got, err := load(t, loader, pick.Name, ""); err != nil || digest.FromString(got) != pick.YAMLDigest {
					t.Errorf("%s: %s on %s: got %d bytes, %v", host, pick, minor, len(got), err)
				}
			}
		}
		if len(unpicked) > 0 {
			t.Errorf("%s: never loaded through the channel: %v", host, unpicked)
		}
	}
}

func TestTheSignedLoaderBelievesOnlyItsKey(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Ctl("key", "generate", "--out", "release")
	sh.Ctl("key", "generate", "--out", "other")
	sh.Ctl("push", sh.Addon("lib", "1.0.0"), sh.Addon("app", "1.0.0+2"), sh.Addon("app", "2.0.0", "requires: [{name: lib}]"),
		"catalog", "--channel", "stable", "--key", "release.key")
	sh.Ctl("push", sh.Addon("app", "6.6.6"), "catalog")
	url, _ := sh.Serve("catalog")

	for _, c := range []struct {
		key, version, want string
		err                error
	}{
		{"release.pub", "", "app 2.0.0", nil},
		{"release.pub", "1.0.0--2", "app 1.0.0+2", nil},
		{"release.pub", "6.6.6", "", channel.ErrNothingFits},
		{"other.pub", "", "", trust.ErrUntrusted},
	} {
		loader, err := signedloader.New(url, sh.Path(c.key), kube.Minor(31))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := load(t, loader, "App", c.version); !errors.Is(err, c.err) || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
