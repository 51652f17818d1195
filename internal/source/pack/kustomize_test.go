package pack_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

var overlay = files{
	"base/kustomization.yaml": "resources: [app.yaml]\ncommonLabels: {app: demo}\nconfigMapGenerator:\n- name: settings\n  envs: [settings.env]\n",
	"base/settings.env":       "A=1\nB=two\n",
	"base/app.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  template:
    spec:
      containers:
      - name: app
        image: app
        env:
        - name: DEBUG
          value: off
        envFrom: [{configMapRef: {name: settings}}]
        args:
        - |
          two
          lines
`,
	"prod/kustomization.yaml": `namePrefix: prod-
namespace: demo
bases: [../base]
images: [{name: app, newTag: "1.10"}]
transformers: [annotate.yaml]
patches:
- path: replicas.yaml
- target: {kind: Deployment}
  path: paused.yaml
- target: {kind: Deployment}
  patch: |
    - {op: add, path: /spec/minReadySeconds, value: 5}
`,
	"prod/replicas.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: app}\nspec: {replicas: 3}\n",
	"prod/paused.yaml":   "- op: add\n  path: /spec/paused\n  value: yes\n",
	"prod/annotate.yaml": "apiVersion: builtin\nkind: AnnotationsTransformer\nmetadata: {name: a}\nannotations: {team: net}\nfieldSpecs: [{path: metadata/annotations, create: true}]\n",
}

func TestKustomizationGivesWhatKustomizeBuilds(t *testing.T) {
	source := filepath.Join(overlay.write(t), "prod")
	opts := named
	opts.Stdin = strings.NewReader(testenv.NewShell(t).Run("kustomize", "build", source).OK().Stdout)
	want := string(mustPack(t, "-", opts).Bundle.YAML)
	sources := map[string]string{"clean": source, "by its file": filepath.Join(source, "kustomization.yaml")}
	for name, form := range savedForms {
		sources[name] = filepath.Join(overlay.savedAs(form).write(t), "prod")
	}
	for name, source := range sources {
		if diff := cmp.Diff(want, string(mustPack(t, source, named).Bundle.YAML)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestKustomizeChangesNoMeaning(t *testing.T) {
	objects := "apiVersion: example.org/v1\nkind: Widget\nmetadata: {name: w}\n" +
		"spec: {on: yes, mode: 0644, date: 2024-01-02, enum: [=, '1e3', '1.30', 'on'], text: \" a\\n\\tb\\n\", one: &a {k: v}, two: {<<: *a}}\n" +
		"...\n---\napiVersion: batch/v1\nkind: Job\nmetadata: {generateName: job-}\n" +
		"---\napiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: s}}, {metadata: {name: s}}]\n"
	plain := mustPack(t, files{"a.yaml": objects}.write(t), named)
	built := mustPack(t, files{"a.yaml": objects, "kustomization.yaml": "resources: [a.yaml]\n"}.write(t), named)
	if diff := cmp.Diff(string(plain.Bundle.YAML), string(built.Bundle.YAML)); diff != "" {
		t.Error(diff)
	}
}

func TestKustomizationsAmongManifestsAreBuilt(t *testing.T) {
	opts := named
	opts.Exclude = []string{"old.yaml"}
	result := mustPack(t, files{
		"a.yaml": configMap("a"), "k/b.yaml": configMap("b"), "k/old.yaml": configMap("old"), "k/unlisted.yaml": configMap("no"), "k/c.yaml": configMap("c") + "  namespace: $(NAMESPACE)\n",
		"k/kustomization.yaml": "namePrefix: k-\nnamespace: demo\nresources: [b.yaml, c.yaml, old.yaml]\n",
	}.write(t), opts)
	if got := names(t, result); got != "a k-b k-c" {
		t.Errorf("got %s", got)
	}
}

func TestKustomizationErrorsNameFileAndLine(t *testing.T) {
	bomb := configMap("a") + "x0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("x%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for _, c := range []struct{ kustomization, resource, want string }{
		{"resources:\n- a.yaml\n- gone.yaml\n", "", "kustomization.yaml:3: "},
		{"resources: [a.yaml]\nnamePrefx: a\n", "", `kustomization.yaml:2: unknown field "namePrefx"`},
		{"images:\n- {name: a, newTag: 1.10}\n", "", "kustomization.yaml:2: newTag has the wrong type"},
		{"resources: [a.yaml]\nresources: []\n", "", "kustomization.yaml:2: duplicate key"},
		{"resources: [a.yaml]\nhelmCharts: [{name: x}]\n", "", "kustomization.yaml:2: helmCharts is not built"},
		{"resources: [../outside.yaml]\n", "", "is outside the kustomization's directory"},
		{"resources: [a.yaml]\n", configMap("a") + "  name: b\n", "a.yaml:5: duplicate key"},
		{"resources: [a.yaml]\n", "\nkind: Secret\nmetadata: {name: s}\n", "a.yaml:2: "},
		{"resources: [a.yaml]\n", "\n" + configMap("a") + "  labels: {a: '{{ .A }}'}\n", "unrendered template"},
		{"resources: [a.yaml]\n", bomb, "aliases expand"},
		{"resources: [a.yaml]\n", "# nothing\n", "no Kubernetes objects"},
	} {
		dir := files{"k/kustomization.yaml": c.kustomization, "k/a.yaml": c.resource, "outside.yaml": configMap("o")}.write(t)
		_ = mustFail(t, filepath.Join(dir, "k"), named, c.want)
	}
}

func TestRemoteFilesNeedTheFlagAndObeyThePolicy(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, configMap("remote"))
	}))
	defer server.Close()
	url := server.URL + "/a.yaml"
	allowed, denied := named, named
	allowed.Fetch.AllowRemoteBases = true
	denied.Fetch.AllowRemoteBases, denied.Fetch.Policy = true, denyLoopback(t)
	for _, field := range []string{
		"resources: [%q]", "Bases: [%q]", "components: [%q]", "crds: [%q]", "transformers: [%q]", "patches: [{path: %q}]", "patchesStrategicMerge: [%q]",
		"replacements: [{path: %q}]", "openapi: {path: %q}", "configMapGenerator: [{name: c, files: [\"key=%s\"]}]", "secretGenerator: [{name: c, env: %q}]",
	} {
		dir := files{"kustomization.yaml": "resources: [base]\n", "base/kustomization.yaml": "\n" + fmt.Sprintf(field, url)}.write(t)
		_ = mustFail(t, dir, named, "base/kustomization.yaml:2: ", "is a remote base")
		if err := mustFail(t, dir, denied); !errors.Is(err, trust.ErrUntrusted) {
			t.Errorf("%s against the policy: %v", field, err)
		}
	}
	plugin := "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\nPath: " + url + "\n"
	for _, source := range []files{
		{"kustomization.yaml": "transformers: [p.yaml]\n", "p.yaml": plugin},
		{"kustomization.yaml": fmt.Sprintf("transformers: [%q]\n", plugin)},
		{"kustomization.yaml": "transformers: [t]\n", "t/kustomization.yaml": "resources: [p.yaml]\n", "t/p.yaml": plugin},
		{"kustomization.yaml": "transformers: [p.yaml]\nconfigurations: [p.yaml]\n", "p.yaml": plugin},
	} {
		_ = mustFail(t, source.write(t), denied, "cannot name a URL")
	}
	remote := "resources: [" + url + "]\n"
	_ = mustFail(t, files{"kustomization.yaml": "-> other.yaml", "other.yaml": remote}.write(t), named, "is a symbolic link")
	_ = mustFail(t, files{"kustomization.yaml": "resources: [base]\ncrds: [base/kustomization.yaml]\n", "base/kustomization.yaml": remote}.write(t), named, "is a remote base")
	if n := requests.Load(); n != 0 {
		t.Errorf("%d requests were made", n)
	}
	if got := names(t, mustPack(t, files{"kustomization.yaml": "namePrefix: a-\nresources: [" + url + "]\n"}.write(t), allowed)); got != "a-remote" {
		t.Errorf("got %s", got)
	}
}

func TestRemoteBasesStayInTheirRepository(t *testing.T) {
	testenv.Isolate(t)
	private := files{"kustomization.yaml": "resources: [a.yaml]\n", "a.yaml": configMap("private")}.write(t)
	repo := files{
		"base/kustomization.yaml": "resources: [a.yaml]\n", "base/a.yaml": configMap("cloned"), "overlay/kustomization.yaml": "resources: [../base]\n",
		"climbs/kustomization.yaml":   "resources: ['../../../../../../.." + filepath.ToSlash(private) + "']\n",
		"absolute/kustomization.yaml": "secretGenerator: [{name: s, files: ['" + filepath.Join(private, "a.yaml") + "']}]\n",
	}.write(t)
	for _, args := range []string{"init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm base", "tag v1"} {
		if out, err := exec.Command(testenv.Tool(t, "git"), append([]string{"-C", repo}, strings.Fields(args)...)...).CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v: %s", args, err, out)
		}
	}
	naming := func(dir string) string {
		return files{"kustomization.yaml": "resources: ['file://" + filepath.ToSlash(repo) + "//" + dir + "?ref=v1']\n"}.write(t)
	}
	_ = mustFail(t, naming("overlay"), named, "is a remote base")
	opts := named
	opts.Fetch.AllowRemoteBases = true
	if got := names(t, mustPack(t, naming("overlay"), opts)); got != "cloned" {
		t.Errorf("got %s", got)
	}
	opts.Fetch.AllowOutsideLinks = true
	for _, dir := range []string{"climbs", "absolute"} {
		if err := mustFail(t, naming(dir), opts, "outside its repository"); !errors.Is(err, trust.ErrUntrusted) {
			t.Errorf("%s: got %v", dir, err)
		}
	}
}

func TestGeneratorFilesKeepTheirBytes(t *testing.T) {
	const page = "HTTP/1.0 503\r\n\r\n"
	objects := objectsOf(t, mustPack(t, files{"kustomization.yaml": "configMapGenerator: [{name: c, files: [pages/503.http]}]\n", "pages/503.http": page}.write(t), pack.Options{Draft: true}))
	if objects[0].Get("data", "503.http") != page {
		t.Errorf("got %s", manifest.Encode(objects))
	}
}

func TestKustomizationsPastALimitAreRefusedBeforeTheyAreBuilt(t *testing.T) {
	// Each level names the one below twice, so that the top builds 2^20 objects.
	doubling := files{"0/kustomization.yaml": "resources: [a.yaml]\n", "0/a.yaml": configMap("a")}
	for i := 1; i <= 20; i++ {
		doubling[fmt.Sprintf("%d/kustomization.yaml", i)] = "resources: [l, r]\n"
		for _, side := range []string{"l", "r"} {
			doubling[fmt.Sprintf("%d/%s/kustomization.yaml", i, side)] = fmt.Sprintf("namePrefix: %s\nresources: [../../%d]\n", side, i-1)
		}
	}
	_ = mustFail(t, filepath.Join(doubling.write(t), "20"), named, "more than 50000 objects")

	aliases, copies := "x0: &a0 [x, x, x, x, x, x, x, x, x]\n", ""
	for i := 1; i < 30; i++ {
		aliases += fmt.Sprintf("x%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
		copies += fmt.Sprintf("- {op: copy, from: /metadata, path: /metadata/k%d}\n", i)
	}
	for patch, want := range map[string]string{configMap("a") + aliases: "aliases expand", copies: "exceeding the limit"} {
		kustomization := fmt.Sprintf("resources: [a.yaml]\npatches: [{target: {kind: ConfigMap}, patch: %q}]\n", patch)
		_ = mustFail(t, files{"kustomization.yaml": kustomization, "a.yaml": configMap("a")}.write(t), named, "kustomization.yaml", want)
	}
}
