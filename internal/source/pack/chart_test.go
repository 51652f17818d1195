package pack_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/trust"
)

// chart returns a small chart with some files added. Its range is one minor, as each costs a run of helm.
func chart(t testing.TB, extra files) files {
	t.Helper()
	testenv.Tool(t, "helm")
	testenv.Isolate(t)
	f := files{
		"Chart.yaml":  "apiVersion: v2\nname: demo\nversion: 1.10.0\ndescription: A demo\nkubeVersion: '>=1.30.0-0 <1.31.0-0'\n",
		"values.yaml": "greeting: hello\n",
		"templates/settings.yaml": configMap("{{ .Release.Name }}") + "  annotations:\n    sum: {{ include (print $.Template.BasePath \"/role.yaml\") . | sha256sum | quote }}\n" +
			"data:\n  greeting: {{ .Values.greeting | quote }}\n",
		"templates/role.yaml": "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: role\n",
	}
	maps.Copy(f, extra)
	return f
}

func hook(name, events string) string {
	return "---\n" + configMap(name) + "  annotations: {helm.sh/hook: '" + events + "'}\n"
}

func TestChartIsRenderedWithCRDsNamespaceAndInstallHooks(t *testing.T) {
	dir := chart(t, files{
		"bundlectl.yaml": "apiVersion: bundlectl.dev/v1\nkind: Bundle\nsources: [{path: ., values: [prod.yaml], namespace: net, createNamespace: true}]\n",
		"prod.yaml":      powerShell("greeting: hej\n"),
		"crds/crd.yaml":  "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: wides.example.org}\nspec: {group: example.org, scope: Cluster, names: {kind: Wide}}\n",
		"templates/custom.yaml": "apiVersion: example.org/v1\nkind: Wide\nmetadata: {name: wide}\n---\napiVersion: example.org/v1\nkind: Widget\nmetadata: {name: widget}\n" +
			"---\n" + configMap("placed") + "  namespace: elsewhere\n",
		"templates/hooks.yaml": hook("setup", "pre-upgrade, post-install") + hook("test-{{ randAlpha 9 | lower }}", "test") + hook("cleanup", "pre-delete") + hook("undo", "post-rollback"),
	}).write(t)
	result := mustPack(t, dir, pack.Options{})
	var got []string
	for _, o := range objectsOf(t, result) {
		got = append(got, o.Namespace()+"/"+o.Name())
	}
	if want := "/net /wides.example.org /role elsewhere/placed net/demo net/setup /wide net/widget"; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
	c := result.Bundle.Config
	if c.Name != "demo" || c.Version != "1.10.0" || c.Description != "A demo" || c.Kubernetes != ">=1.30.0-0 <1.31.0-0" || !strings.Contains(string(result.Bundle.YAML), "greeting: hej") {
		t.Errorf("got %+v\n%s", c.Metadata, result.Bundle.YAML)
	}
	requireNotes(t, result, "only `helm test` runs: demo/templates/hooks.yaml")
	if got, want := strings.Join(c.HooksLeftOut(), ", "), `pre-delete hook ConfigMap "net/cleanup", post-rollback hook ConfigMap "net/undo"`; got != want {
		t.Errorf("left out %s, want %s", got, want)
	}
}

func TestChartBesideManifests(t *testing.T) {
	source := files{"bundlectl.yaml": "apiVersion: bundlectl.dev/v1\nkind: Bundle\nsources: [{path: .}, {chart: ./chart, release: main}]\n", "extra.yaml": configMap("extra")}
	for name, content := range chart(t, nil) {
		source["chart/"+name] = content
	}
	if got := names(t, mustPack(t, source.write(t), pack.Options{})); got != "role extra main" {
		t.Errorf("got %s", got)
	}
}

func TestChartGivesOneDigestHoweverItIsSaved(t *testing.T) {
	want := mustPack(t, chart(t, nil).write(t), pack.Options{}).Bundle.Manifest.Digest
	if got := mustPack(t, chart(t, nil).savedAs(powerShell).write(t), pack.Options{}).Bundle.Manifest.Digest; got != want {
		t.Error("UTF-16 with CRLF gives another digest")
	}
}

func TestAChartsDataFilesAreKeptAsTheyAre(t *testing.T) {
	data := files{"files/values.yaml": "# kept\nb: 1.10\n", "files/Chart.yaml": "- any\n", "files/templates/mail": "a\r\n", "files/seed.tar": "b"}
	source := chart(t, data)
	source["templates/x.yaml"] = configMap("files") + "data:\n{{ range $name, $_ := .Files.Glob \"files/**\" }}  {{ $name }}: {{ $.Files.Get $name | quote }}\n{{ end }}"
	objects := objectsOf(t, mustPack(t, source.write(t), pack.Options{}))
	for name, want := range data {
		if got := objects[len(objects)-1].Get("data", name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestAChartOrKustomizationThatBuildsNothingIsNoSet(t *testing.T) {
	opts := pack.Options{Name: "app", Version: "1.0.0", Requires: []string{"lib"}}
	_ = mustFail(t, files{"kustomization.yaml": "namespace: a\nresources: []\n"}.write(t), opts, "builds none")
	_ = mustFail(t, chart(t, files{"templates/settings.yaml": "", "templates/role.yaml": ""}).write(t), opts, "renders none")
}

func TestChartErrors(t *testing.T) {
	for want, extra := range map[string]files{
		"renders differently each time: /metadata/name": {"templates/x.yaml": configMap("{{ randAlpha 12 | lower }}")},
		"token is needed":              {"templates/x.yaml": `{{ required "token is needed" .Values.token }}`},
		"values.yaml:2: duplicate key": {"values.yaml": "a: 1\na: 2\n"},
		"leaves the source":            {"templates/x.yaml": "-> " + testenv.WriteFile(t, filepath.Join(t.TempDir(), "x.yaml"), configMap("x"))},
	} {
		_ = mustFail(t, chart(t, extra).write(t), pack.Options{}, want)
	}
	dir := chart(t, nil).write(t)
	_ = mustFail(t, dir, pack.Options{Namespace: "--post-renderer=x"}, "is not a namespace")
	t.Setenv("PATH", t.TempDir())
	_ = mustFail(t, dir, pack.Options{}, "helm, which is not on PATH")
}

func TestChartsFromRepositories(t *testing.T) {
	dir := chart(t, nil).write(t)
	want := mustPack(t, dir, pack.Options{}).Bundle.Config
	shell := testenv.NewShell(t)
	shell.Env = os.Environ() // so that helm's logins are those that pack finds
	shell.Run("helm", "package", dir).OK()
	archive := testenv.ReadFile(t, shell.Path("demo-1.10.0.tgz"))
	listing := func(repo, version string) string {
		return files{"bundlectl.yaml": "apiVersion: bundlectl.dev/v1\nkind: Bundle\nsources: [{chart: demo, repo: '" + repo + "', version: " + version + "}]\n"}.write(t)
	}

	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/charts/index.yaml" {
			fmt.Fprintf(w, "apiVersion: v1\nentries:\n  demo:\n  - {name: demo, version: 1.10.0, urls: [demo.tgz], digest: %s}\n"+
				"  - {name: demo, version: 2.0.0, urls: [demo.tgz], digest: '%064d'}\n  - {name: demo, version: 3.0.0, urls: ['file:///demo.tgz']}\n", digest.FromString(archive).Encoded(), 0)
		} else {
			fmt.Fprint(w, archive)
		}
	}))
	defer server.Close()
	index, opts := server.URL+"/charts", pack.Options{Fetch: fetch.Options{HTTP: server.Client()}}
	_ = mustFail(t, listing(index, "1.10.0"), opts, "401")
	shell.Run("helm", "repo", "add", "demo", index, "--username=user", "--password=secret", "--insecure-skip-tls-verify").OK()
	_ = mustFail(t, listing(index, "1.x"), opts, `no version "1.x"`, "1.10.0, 2.0.0")
	mustPack(t, listing(index, "2.0.0"), opts) // a stale digest in the index stops helm no more than us
	if err := mustFail(t, listing(index, "3.0.0"), opts); !errors.Is(err, trust.ErrUntrusted) {
		t.Errorf("an index that names a local file gives %v", err)
	}

	registry := testenv.StartPrivateRegistry(t)
	shell.Run("helm", "registry", "login", registry.Host, "--plain-http", "--username=user", "--password=open-sesame").OK()
	shell.Run("helm", "push", "demo-1.10.0.tgz", "oci://"+registry.Host+"/charts", "--plain-http").OK()

	for _, source := range []string{listing(index, "1.10.0"), listing("oci://"+registry.Host+"/charts", "1.10.0"), shell.Path("demo-1.10.0.tgz")} {
		if got := mustPack(t, source, opts).Bundle.Config; !got.Same(want) {
			t.Errorf("%s gives other content than the chart's directory", source)
		}
	}
	opts.Fetch.Policy = denyLoopback(t)
	for _, repo := range []string{index, "oci://" + registry.Host + "/charts"} {
		if err := mustFail(t, listing(repo, "1.10.0"), opts); !errors.Is(err, trust.ErrUntrusted) {
			t.Errorf("%s against the policy: %v", repo, err)
		}
	}
}

func TestChartsThatShareNoVersionAreNamed(t *testing.T) {
	source := files{"bundlectl.yaml": spec + "sources: [{chart: old}, {chart: new}]\n"}
	for name, content := range chart(t, nil) {
		source["old/"+name], source["new/"+name] = content, content
	}
	source["new/Chart.yaml"] = "apiVersion: v2\nname: next\nversion: 1.0.0\nkubeVersion: 1.31.x\n"
	_ = mustFail(t, source.write(t), pack.Options{}, "bundlectl.yaml:5:", `kubeVersion "1.31.x"`, "chart demo")
}
