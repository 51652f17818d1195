package importer_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/source/importer"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/trust"
)

func configMap(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}\n"
}

func write(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		testenv.WriteFile(t, filepath.Join(dir, name), content)
	}
	return dir
}

// outline has a line for each bundle of a plan, and for each skip.
func outline(plan *importer.Plan) (lines []string) {
	for _, item := range plan.Items {
		c := item.Bundle.Config
		line := fmt.Sprintf("%s@%s %v %s", c.Name, c.Version, item.Channels, strings.TrimSuffix(c.Kubernetes+": "+c.Variant, ": "))
		if len(c.Requires) > 0 {
			line += fmt.Sprint("requires ", c.Requires)
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	for _, skip := range plan.Skipped {
		lines = append(lines, skip.Item+": "+skip.Cause)
	}
	return lines
}

func requireOutline(t *testing.T, format, source string, opts importer.Options, want ...string) *importer.Plan {
	t.Helper()
	plan, err := importer.Read(t.Context(), format, source, opts)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, outline(plan)); diff != "" {
		t.Errorf("%s\n%+v", diff, plan.Skipped)
	}
	return plan
}

func TestDeclarative(t *testing.T) {
	for _, packages := range []string{"channels/packages", "packages"} {
		dir := write(t, map[string]string{
			"channels/stable":             "\uFEFFmanifests:\r\n- version: 1.10\r\n- {name: b, version: 9.0.0}\r\n",
			"channels/alpha":              "manifests:\n- {name: a, version: 1.10}\n",
			"channels/broken":             "manifests: [\n",
			"channels/README.md":          "text",
			packages + "/a/1.10/a.yaml":   configMap("a"),
			packages + "/a/1.1/a.yaml":    configMap("a"),
			packages + "/a/latest/a.yaml": configMap("a"),
			packages + "/b/1.10/b.yaml":   configMap("b"),
			packages + "/b/2.0.0/b.yaml":  configMap("'{{ .Name }}'"),
		})
		requireOutline(t, "declarative", dir, importer.Options{},
			"a@1.1.0 []", "a@1.10.0 [alpha stable]", "b@1.10.0 [stable]", "channel broken: invalid", "b@9.0.0: absent", "a@latest: invalid", "b@2.0.0: template")
	}
}

const kopsHead = "kind: Addons\nmetadata: {name: dns}\nspec:\n  addons:\n"

func TestKopsKeepsRangesAndMarksVariants(t *testing.T) {
	dir := write(t, map[string]string{
		"channel/addon.yaml": kopsHead +
			"  - {version: 1.10, id: pre_1.25, kubernetesVersion: '<1.25.0', manifest: a.yaml}\n" +
			"  - {version: 1.10, id: k8s-1.25, kubernetesVersion: '>=1.25.0 !1.26.3', manifest: b.yaml}\n" +
			"  - {version: 2.0.0, id: z, manifest: a.yaml}\n" +
			"  - {version: 2.0.0, id: a, kubernetesVersion: '==1.30.1 || 1.31.x', manifest: b.yaml}\n" +
			"  - {name: plain, manifest: a.yaml, needsPKI: true}\n" +
			"  - {version: 3.0.0, manifest: gone.yaml}\n" +
			"  - {version: 4.0.0, manifest: a.yaml, kubernetesVersion: soon}\n" +
			"  - {version: 5.0.0, manifest: ../private.yaml}\n" +
			"  - {version: 6.0.0}\n  - {version: 8.0.0, manifest: a.yaml}\n  - {version: 8.0.0, manifest: b.yaml}\n",
		"channel/a.yaml": configMap("a"), "channel/b.yaml": configMap("b"), "private.yaml": configMap("p"),
	})
	plan := requireOutline(t, "kops", filepath.Join(dir, "channel", "addon.yaml"), importer.Options{Version: "7"},
		"dns@1.10.0+0.k8s-0-0-0 [stable] <1.26.3 || >=1.26.4: <1.25",
		"dns@1.10.0+0.k8s-1-25-0 [stable] <1.26.3 || >=1.26.4: >=1.25 <1.26.3 || >=1.26.4",
		// Both fit 1.31, where kops applies the later.
		"dns@2.0.0+0.k8s-0-0-0 [stable] *: <1.30.1 || >=1.30.2 <1.31 || >=1.32",
		"dns@2.0.0+0.k8s-1-30-1 [stable] *: >=1.30.1 <1.30.2 || >=1.31 <1.32",
		"plain@7.0.0 [stable]", "dns@8.0.0 [stable]", "dns@3.0.0: absent", "dns@4.0.0: invalid", "dns@5.0.0: invalid", "dns@6.0.0: invalid")
	if !strings.Contains(plan.Skipped[1].Reason, "addon.yaml:11: ") || !strings.Contains(strings.Join(plan.Notes, ""), "needsPKI") {
		t.Errorf("got %+v and %q", plan.Skipped, plan.Notes)
	}
}

func TestKopsOverHTTP(t *testing.T) {
	local := write(t, map[string]string{"a.yaml": configMap("local")})
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/c/addon.yaml":
			fmt.Fprintf(w, "%s  - {version: 1.0.0, manifest: a.yaml}\n  - {version: 2.0.0, manifest: %q}\n", kopsHead, r.URL.Query().Get("second"))
		case "/c/a.yaml":
			fmt.Fprint(w, configMap("a"))
		case "/c/refused.yaml":
			w.WriteHeader(http.StatusForbidden)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	var opts importer.Options
	opts.Source.Fetch.HTTP = server.Client()
	source := server.URL + "/c/addon.yaml?second="
	requireOutline(t, "kops", source+"gone.yaml", opts, "dns@1.0.0 [stable]", "dns@2.0.0: absent")
	if _, err := importer.Read(t.Context(), "kops", source+"refused.yaml", opts); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("a refusal gives %v, and must not be taken for a skip", err)
	}
	for _, second := range []string{"file://" + filepath.ToSlash(local) + "/a.yaml", "http://127.0.0.1:1/a.yaml"} {
		if _, err := importer.Read(t.Context(), "kops", source+second, opts); !errors.Is(err, trust.ErrUntrusted) {
			t.Errorf("%s: got %v", second, err)
		}
	}
}

const gke = "apiVersion: bundle.gke.io/v1alpha1\nkind: "

func TestClusterBundle(t *testing.T) {
	dir := write(t, map[string]string{
		"bundle.yaml": gke + `Bundle
setName: Platform
version: 1.0.0
components:
- spec: {componentName: base, version: 1.10, objects: [{apiVersion: v1, kind: SecretList, items: [{metadata: {name: s}}]}]}
- spec:
    componentName: app
    version: 2.0.0
    objects:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: app}}
    - {apiVersion: bundle.gke.io/v1alpha1, kind: PatchTemplate, template: "{{.a}}"}
    - {apiVersion: bundle.gke.io/v1alpha1, kind: Requirements, require: [{componentName: base, version: 1.2.0}]}
`,
		"data/builder.yaml": gke + "ComponentBuilder\ncomponentName: data\nversion: 1.0.0\nrawTextFiles:\n" +
			"- {name: text, labels: {a: b}, files: [{url: 'file:///data/a.txt'}]}\n- {name: binary, asBinary: true, files: [{url: a.txt}]}\n",
		"data/a.txt":    "hi",
		"gone.yaml":     gke + "ComponentBuilder\ncomponentName: gone\nversion: 1.0.0\nobjectFiles: [{url: nowhere.yaml}]\n",
		"rival.yaml":    gke + "Component\nspec: {componentName: base, version: 1.10.0, objects: [" + configMap("other") + "]}\n",
		"unfilled.yaml": gke + "Component\nspec: {componentName: unfilled, version: 1.0.0, objects: [{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{image: '{{image}}'}]}}]}\n",
		"template.yaml": gke + "ComponentBuilder\ncomponentName: template\nversion: 1.0.0\ntemplateFiles: [{files: [{url: t.yaml}]}]\n",
	})
	plan := requireOutline(t, "cluster-bundle", dir, importer.Options{Channels: []string{"alpha"}},
		"base@1.10.0 [alpha]", "app@2.0.0 [alpha] requires [base@>=1.2.0 <2.0.0-0]", "platform@1.0.0 [alpha] requires [app@2.0.0 base@1.10.0]",
		"data@1.0.0 [alpha]", "base@1.10.0+2 [alpha]", "part of app@2.0.0: template", "gone@1.0.0: absent", "template@1.0.0: template", "unfilled@1.0.0: template")
	want := "---\napiVersion: v1\nbinaryData:\n  a.txt: aGk=\nkind: ConfigMap\nmetadata:\n  name: binary\n" +
		"---\napiVersion: v1\ndata:\n  a.txt: hi\nkind: ConfigMap\nmetadata:\n  labels:\n    a: b\n  name: text\n"
	if diff := cmp.Diff(want, string(plan.Items[3].Bundle.YAML)); diff != "" {
		t.Error(diff)
	}
}

func TestClusterBundleChecksHashes(t *testing.T) {
	dir := write(t, map[string]string{
		"builder.yaml": gke + fmt.Sprintf("ComponentBuilder\ncomponentName: a\nversion: 1.0.0\nobjectFiles: [{url: a.yaml, hash: '%064d'}]\n", 0),
		"a.yaml":       configMap("a"),
	})
	if _, err := importer.Read(t.Context(), "cluster-bundle", dir, importer.Options{}); !errors.Is(err, bundle.ErrIntegrity) {
		t.Error(err)
	}
}

func TestASourceOfAnotherFormatIsAnError(t *testing.T) {
	dir := write(t, map[string]string{"a.yaml": configMap("a")})
	for _, format := range importer.Formats() {
		if _, err := importer.Read(t.Context(), format, dir, importer.Options{}); err == nil || !strings.Contains(err.Error(), "holds no") {
			t.Errorf("%s: got %v", format, err)
		}
	}
}

func TestARepackedSetPinsItsRepackedMembers(t *testing.T) {
	catalog := store.NewTree(dir.New(t.TempDir()))
	for _, step := range [][2]string{{"old", "1.0.0"}, {"new", "1.0.0+1"}, {"new", "1.0.0+1"}} {
		source := write(t, map[string]string{"bundle.yaml": "{apiVersion: bundle.gke.io/v1alpha1, kind: Bundle, setName: all, version: 1.0.0, components: [" +
			"{spec: {componentName: dns, version: 1.0.0, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: " + step[0] + "}}]}}]}"})
		plan, err := importer.Read(t.Context(), "cluster-bundle", source, importer.Options{})
		if err != nil {
			t.Fatal(err)
		}
		w, err := publish.Open(t.Context(), catalog, publish.Options{})
		if err != nil {
			t.Fatal(err)
		}
		report, err := plan.Publish(t.Context(), w, publish.PushOptions{Repack: true}, false)
		if err != nil {
			t.Fatal(err)
		}
		if set, pin := report.Bundles[1], plan.Items[1].Bundle.Config.Requires[0]; set.Version != step[1] || pin.Version != step[1] {
			t.Errorf("%s pins %s, want both at %s", set.Pick, pin, step[1])
		}
	}
}

func TestALinkThatIsNotSearchedGetsANote(t *testing.T) {
	source := write(t, map[string]string{"m.yaml": configMap("a"), "a.yaml": "kind: Addons\nspec: {addons: [{name: a, version: 1.0.0, manifest: m.yaml}]}\n"})
	if err := os.Symlink(t.TempDir(), filepath.Join(source, "more")); err != nil {
		t.Fatal(err)
	}
	plan, err := importer.Read(t.Context(), "kops", source, importer.Options{})
	if err != nil || len(plan.Notes) != 1 || !strings.Contains(plan.Notes[0], "more is a symbolic link") {
		t.Errorf("got %+v, %v", plan, err)
	}
}
