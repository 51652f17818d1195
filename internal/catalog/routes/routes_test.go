package routes_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/yaml"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

var paths = map[string]routes.Kind{
	"channels/stable/index.json":                          routes.Entries,
	"channels/stable/1.31/index.json":                     routes.Picks,
	"channels/stable/1.31/a.b.yaml":                       routes.Manifest,
	"channels/stable/1.31.4/app.json":                     routes.Resolution,
	"channels/stable/1.31/app/all.yaml":                   routes.All,
	"channels/stable/1.31/app/crds.yaml":                  routes.CRDs,
	"packages/app/1.0.0-rc.1_2/manifest.yaml":             routes.Package,
	"operator/1.31/stable":                                routes.OperatorChannel,
	"operator/1.31/packages/app/1.0.0--2/manifest.yaml":   routes.OperatorPackage,
	"kops/stable/1.31/app.yaml":                           routes.Kops,
	"kops/stable/1.31/packages/app/1.0.0_2/manifest.yaml": routes.KopsPackage,
}

func TestRoutes(t *testing.T) {
	for path, kind := range paths {
		if r, err := routes.Parse("/" + path); err != nil || r.Kind != kind || r.Path() != path {
			t.Errorf("%s: got %+v, %v", path, r, err)
		}
	}
	for path, want := range map[string]error{
		"/channels/stable/v1.31.4+k3s1/app.yaml": nil,
		"/channels/stable/head.json":             routes.ErrNoRoute,
		"/channels/stable/1.31/app":              routes.ErrNoRoute,
		"/channels/stable/1.31/.yaml":            routes.ErrNoRoute,
		"/channels/stable/latest/app.yaml":       routes.ErrMalformed,
		"/channels/Stable/1.31/app.yaml":         routes.ErrMalformed,
		"/packages/../1.0.0/manifest.yaml":       routes.ErrMalformed,
	} {
		if _, err := routes.Parse(path); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}

func FuzzRoute(f *testing.F) {
	for path := range paths {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, input string) {
		r, err := routes.Parse(input)
		if err != nil {
			return
		}
		if path.Clean(r.Path()) != r.Path() {
			t.Errorf("%q is not a clean path", r.Path())
		}
		if again, err := routes.Parse(r.Path()); err != nil || again != r {
			t.Errorf("%+v came back as %+v, %v", r, again, err)
		}
	})
}

// site renders every static view of a channel with a library, an add-on that
// requires it, and a set.
func site(t *testing.T, sel routes.Selection) (files, keys map[string]string) {
	t.Helper()
	bundles := map[digest.Digest]*bundle.Bundle{}
	var edits []channel.Edit
	for _, b := range []struct{ name, version, requires, yaml string }{
		{"lib", "1.0.0+2", "", "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.a.example}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: lib}}"},
		{"app", "2.0.0", "lib", "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: c, image: 'quay.example/app:2'}]}}"},
		{"base", "1.0.0", "app", ""},
	} {
		meta := bundle.Metadata{Name: b.name, Version: b.version}
		if b.requires != "" {
			meta.Requires = []bundle.Requirement{{Name: b.requires}}
		}
		objects, _ := manifest.Parse(b.name, []byte(b.yaml))
		built, err := bundle.New(meta, objects, bundle.Options{})
		if err != nil {
			t.Fatal(err)
		}
		bundles[built.Manifest.Digest] = built
		fits, _ := kube.ParseRange(">=1.30")
		edits = append(edits, channel.Edit{Op: channel.OpAdd, Addon: b.name, Version: b.version, Entry: &channel.Entry{
			Version: b.version, Ref: channel.RefTo(built.Manifest.Data), YAMLDigest: built.Config.YAMLDigest,
			Set: b.yaml == "", Fit: channel.Fit{Kubernetes: fits}, Requires: meta.Requires,
		}})
	}
	ch, _, err := channel.Empty("stable").Apply(edits)
	if err != nil {
		t.Fatal(err)
	}
	sel.Families, sel.Minors = []routes.Family{routes.FamilyChannels, routes.FamilyOperator, routes.FamilyKops}, []kube.Version{kube.Minor(29), kube.Minor(30)}
	docs, err := routes.Static(ch, sel)
	if err != nil {
		t.Fatal(err)
	}
	files, keys = map[string]string{}, map[string]string{}
	for path, doc := range docs {
		data, err := doc.Render(t.Context(), func(_ context.Context, p channel.Pick) (*bundle.Bundle, error) { return bundles[p.Digest], nil })
		if err != nil {
			t.Fatal(err)
		}
		files[path], keys[path] = string(data), doc.Key
	}
	return files, keys
}

func TestWhatEachViewHolds(t *testing.T) {
	files, _ := site(t, routes.Selection{})
	lib, app := files["packages/lib/1.0.0_2/manifest.yaml"], files["packages/app/2.0.0/manifest.yaml"]
	for path, want := range map[string]string{
		"channels/stable/1.30/app.yaml":                     app,
		"channels/stable/1.30/base/all.yaml":                lib + app,
		"channels/stable/1.30/base/crds.yaml":               lib[strings.LastIndex(lib, "---\n"):],
		"operator/1.29/stable":                              "manifests: []\n",
		"operator/1.30/stable":                              "manifests:\n- name: \"app\"\n  version: \"2.0.0\"\n- name: \"lib\"\n  version: \"1.0.0--2\"\n",
		"operator/1.30/packages/lib/1.0.0--2/manifest.yaml": lib,
	} {
		if got := files[path]; got != want || got == "" {
			t.Errorf("%s:\n%s\nwant\n%s", path, got, want)
		}
	}
	if _, ok := files["channels/stable/1.29/app.yaml"]; ok {
		t.Error("a view exists where nothing fits")
	}
}

func TestRelocationChangesAllButPackagesAndKopsHashesFollow(t *testing.T) {
	bytesOf := map[string]string{}
	for _, registry := range []string{"", "inside.example/a", "inside.example/b"} {
		files, keys := site(t, routes.Selection{Options: routes.Options{ImageRegistry: registry}})
		for path, data := range files {
			want := "image: quay.example/app:2"
			if registry != "" && !strings.HasPrefix(path, "packages/") {
				want = fmt.Sprintf("image: %s/quay.example/app:2", registry)
			}
			if strings.Contains(data, "image:") && !strings.Contains(data, want) {
				t.Errorf("%s lacks %q", path, want)
			}
			if other, ok := bytesOf[keys[path]]; ok && other != data {
				t.Errorf("%s shares its key with other bytes", path)
			}
			bytesOf[keys[path]] = data
		}

		var addons struct {
			APIVersion, Kind string
			Spec             struct {
				Addons []struct{ Manifest, ManifestHash string }
			}
		}
		if err := yaml.Unmarshal([]byte(files["kops/stable/1.30/base.yaml"]), &addons); err != nil || addons.APIVersion != "" || addons.Kind != "Addons" || len(addons.Spec.Addons) != 2 {
			t.Fatalf("got %+v, %v", addons, err)
		}
		for _, a := range addons.Spec.Addons {
			if got := digest.FromString(files["kops/stable/1.30/"+a.Manifest]).Encoded(); got != a.ManifestHash {
				t.Errorf("%s has the hash %s, and is listed with %s", a.Manifest, got, a.ManifestHash)
			}
		}
	}
}

func TestViewsOfABundleThatIsNotHeldAreLeftOut(t *testing.T) {
	files, _ := site(t, routes.Selection{Options: routes.Options{Held: func(p channel.Pick) bool { return p.Name != "app" }}})
	for path := range files {
		if strings.Contains(path, "/app") || strings.HasSuffix(path, "base/all.yaml") {
			t.Errorf("%s is there", path)
		}
	}
	if files["channels/stable/1.30/lib.yaml"] == "" {
		t.Error("lib is not there")
	}
}

func TestNoViewIsWrittenThatNobodyCanUse(t *testing.T) {
	lines := []string{"app@1.0.0; kube <1.30", "app@3.0.0+0.k8s-1-16-0; kube <1.30", "app@3.0.0+0.k8s-1-30-0; kube >=1.30",
		"login@1.0.0", "user@1.0.0; requires login"}
	ch := channeltest.New(t, lines...)
	ch.Entry("login", "1.0.0").NeedsInstaller = true
	ch.Head.Channel = "stable-gke"
	docs, err := routes.Static(ch, routes.Selection{
		Families: []routes.Family{routes.FamilyChannels, routes.FamilyOperator, routes.FamilyKops}, Minors: []kube.Version{kube.Minor(30)},
	})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for path := range docs {
		if strings.HasPrefix(path, "operator/") || strings.Contains(path, "login") || strings.Contains(path, "user") {
			got = append(got, path)
		}
	}
	slices.Sort(got)
	want := []string{
		"channels/stable-gke/1.30/login.json", "channels/stable-gke/1.30/user.json", "channels/stable-gke/1.30/user.yaml",
		"operator/1.30/packages/app/1.0.0/manifest.yaml",
		"operator/1.30/packages/app/3.0.0--0.k8s-1-30-0/manifest.yaml", "operator/1.30/packages/app/3.0.0/manifest.yaml",
		"operator/1.30/packages/user/1.0.0/manifest.yaml", "packages/user/1.0.0/manifest.yaml",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAnImageRegistryIsAHostAndAPath(t *testing.T) {
	for registry, valid := range map[string]bool{
		"registry.internal": true, "127.0.0.1:5000/a/b": true, "localhost/a": true,
		"addons": false, "oci://registry.internal": false, "registry.internal/A": false, "a.example/x\nkind: Secret": false, "a.example/x:v1": false,
	} {
		if err := (routes.Options{ImageRegistry: registry}).Check(); (err == nil) != valid {
			t.Errorf("%q: got %v", registry, err)
		}
	}
}
