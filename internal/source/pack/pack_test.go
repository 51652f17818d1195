package pack_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

func TestNothingButObjectsAndMetadataShapesTheDigest(t *testing.T) {
	a, b, c := configMap("a")+"data:\n  script: |\n    one\n    twö\n", configMap("b"), configMap("c")
	clean := files{"bundlectl.yaml": spec, "1.yaml": a + "---\n" + b + "---\n" + c, "2.yaml": a}
	first := mustPack(t, clean.write(t), pack.Options{}).Bundle
	var archive bytes.Buffer
	if err := first.WriteArchive(&archive); err != nil {
		t.Fatal(err)
	}
	sources := map[string]files{
		"other names and order": {"bundlectl.yaml": spec, "z/x.YML": "# comment\n" + c + "...\n---\n" + b, "y.yaml": a},
		"JSON": {
			"bundlectl.yaml": `{"version": "v1.0", "name": "demo", "kind": "Bundle", "apiVersion": "bundlectl.dev/v1"}`, "bc.yaml": b + "---\n" + c,
			"a.json": `{"metadata": {"name": "a"}, "data": {"script": "one\ntw\u00f6\n"}, "kind": "ConfigMap", "apiVersion": "v1"}`,
		},
		"git, a catalog and the last output": {
			"bundlectl.yaml": spec, "1.yaml": clean["1.yaml"], ".git/x.yaml": configMap("git"), "demo-1.0.0.tar": archive.String(), "out.yaml": archive.String(),
			"catalog/catalog.json": "{}", "catalog/blobs/x": "", "catalog/packages/manifest.yaml": configMap("old"),
		},
	}
	for name, form := range savedForms {
		sources[name] = clean.savedAs(form)
	}
	for name, source := range sources {
		dir := source.write(t)
		if err := errors.Join(os.Chtimes(filepath.Join(dir, "bundlectl.yaml"), time.Time{}, time.Unix(1e9, 0)), os.Chmod(filepath.Join(dir, "bundlectl.yaml"), 0o400)); err != nil {
			t.Fatal(err)
		}
		t.Chdir(dir)
		if got := mustPack(t, ".", pack.Options{}).Bundle.Manifest.Digest; got != first.Manifest.Digest {
			t.Errorf("%s: another digest", name)
		}
	}
	for name, stdin := range map[string]string{"a manifest": clean["1.yaml"], "a packed file": archive.String()} {
		opts := named
		opts.Stdin = strings.NewReader(stdin)
		if got := mustPack(t, "-", opts).Bundle.Manifest.Digest; got != first.Manifest.Digest {
			t.Errorf("%s on standard input: another digest", name)
		}
	}
}

func TestSpecMeansWhatWasTypedAndFlagsOverrideIt(t *testing.T) {
	dir := files{
		"addon/bundlectl.yaml": "apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: demo\nversion: 1.10\nkubernetes: 1.30\nupgradeFrom: 1.9\ndescription: >\n  Two\n  lines\n" +
			"requires: [{name: base, version: 2.10}]\nimages: [hidden:1]\nsources: [{path: deploy/}, {path: ../common.yaml}]\nexclude: ['*-old.yaml']\n",
		"addon/deploy/a.yaml": configMap("a"), "addon/deploy/a-old.yaml": configMap("old"), "addon/deploy/b.yaml": configMap("b"), "addon/unlisted.yaml": configMap("no"), "common.yaml": configMap("common"),
	}.write(t)
	result := mustPack(t, filepath.Join(dir, "addon"), pack.Options{})
	declared := func(result *pack.Result) string {
		c := result.Bundle.Config
		return strings.TrimSpace(fmt.Sprintln(c.Name, c.Version, c.Description, c.Kubernetes, c.UpgradeFrom, c.Requires, c.Images, names(t, result)))
	}
	if got, want := declared(result), "demo 1.10.0 Two lines 1.30 1.9 [base@2.10] [hidden:1] a b common"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := result.Compatibility.Effective.String(); got != ">=1.30 <1.31" {
		t.Errorf("the range is %s", got)
	}
	result = mustPack(t, filepath.Join(dir, "addon", "bundlectl.yaml"), pack.Options{Name: "other", Version: "2", Kubernetes: ">=1.20", Requires: []string{"x@^1"}, Exclude: []string{"deploy/b.*", "typo"}})
	if got, want := declared(result), "other 2.0.0 Two lines >=1.20 1.9 [base@2.10 x@^1] [hidden:1] a common"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	requireNotes(t, result, `exclude "typo" matches no file`)
}

func TestBadInputNamesFileLineAndCause(t *testing.T) {
	top := "apiVersion: bundlectl.dev/v1\nkind: Bundle\n"
	for _, c := range []struct {
		source files
		want   string
	}{
		{files{"bundlectl.yaml": spec + "kubernets: '>=1.25'\n"}, `bundlectl.yaml:5: unknown field "kubernets": did you mean "kubernetes"?`},
		{files{"bundlectl.yaml": top + "name: My_Addon\n"}, `bundlectl.yaml:3: name "My_Addon"`},
		{files{"bundlectl.yaml": top + "version: latest\n"}, `bundlectl.yaml:3: version "latest"`},
		{files{"bundlectl.yaml": top + "version: 1.0.0+" + strings.Repeat("a", 123) + "\n"}, "a registry tag holds 128"},
		{files{"bundlectl.yaml": top + "name: demo\n", "a.yaml": configMap("a")}, "has no version: declare"},
		{files{"bundlectl.yaml": spec + "kubernetes: recent\n"}, `bundlectl.yaml:5: "recent" is not a Kubernetes range`},
		{files{"bundlectl.yaml": spec + "requires:\n- name: a\n  version: newest\n"}, `bundlectl.yaml:7: "newest"`},
		{files{"bundlectl.yaml": spec + "requires:\n- name: demo\n"}, "bundlectl.yaml:6: demo requires itself"},
		{files{"bundlectl.yaml": spec + "exclude: ['[']\n"}, `bundlectl.yaml:5: "[" is not a glob`},
		{files{"bundlectl.yaml": spec + "sources:\n- {path: a, chart: b}\n"}, "bundlectl.yaml:6: sources[0]: give exactly one"},
		{files{"bundlectl.yaml": spec + "sources:\n- {chart: b, repo: 'https://127.0.0.1:1'}\n"}, "needs its exact version"},
		{files{"bundlectl.yaml": spec + "sources:\n- path: gone\n"}, "bundlectl.yaml:6: "},
		{files{"bundlectl.yaml": spec + "sources:\n- {path: a.yaml, namespace: x}\n", "a.yaml": configMap("a")}, "for Helm charts only"},
		{files{"bundlectl.yaml": spec}, "no Kubernetes objects"},
		{files{"bundlectl.yaml": spec, "values.yaml": "replicas: 1\n"}, "values.yaml: it holds no Kubernetes objects"},
		{files{"bundlectl.yaml": spec, "a.yaml": configMap("a"), "b.yaml": "a: b\n c: d\n"}, "b.yaml:2: broken YAML"},
		{files{"bundlectl.yaml": spec, "a.yaml": configMap("a"), "b.yaml": "\n" + configMap("a") + "data: {}\n"}, `b.yaml:2: ConfigMap "a" is also defined at `},
		{files{"bundlectl.yaml": spec, "sub/Chart.yaml": "name: x\n"}, "sub: a Helm chart among manifests"},
		{files{"bundlectl.yaml": spec + "kubernetes: '>=1.25'\n", "psp.yaml": "\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata: {name: p}\n"}, "psp.yaml:2: "},
	} {
		_ = mustFail(t, c.source.write(t), pack.Options{}, c.want)
	}
}

func TestOtherFilesAreSkippedWithANote(t *testing.T) {
	result := mustPack(t, files{
		"a.yaml": configMap("a"), "values.yaml": "kind: DaemonSet\n", "empty.yaml": "", ".github/ci.yaml": "on: push\n", "b.yaml.tmpl": "{{", "README.md": "{{",
		"other/bundlectl.yaml": spec, "other/b.yaml": configMap("b"),
	}.write(t), named)
	requireNotes(t, result, "values.yaml: it holds no", "empty.yaml: it holds no", ".github: it is hidden", "b.yaml.tmpl: only", "other: it has a bundlectl.yaml")
	if got := names(t, result); got != "a" || len(result.Notes) != 5 {
		t.Errorf("got %s, with %q", got, result.Notes)
	}
}

func TestExcludeGlobs(t *testing.T) {
	dir := files{"a.yaml": configMap("a"), "keep.yaml": configMap("k"), "x/a.yaml": configMap("xa"), "x/y/b.yaml": configMap("xyb")}.write(t)
	for glob, want := range map[string]string{"a.yaml": "k xyb", "./a.yaml": "k xa xyb", "x": "a k", "x/": "a k", "x/*.yaml": "a k xyb", "x/**/*.yaml": "a k", `y\b.yaml`: "a k xa"} {
		opts := named
		opts.Exclude = []string{glob}
		if got := names(t, mustPack(t, dir, opts)); got != want {
			t.Errorf("%s: got %s, want %s", glob, got, want)
		}
	}
}

func TestRequiresAndNoObjectsMakeASet(t *testing.T) {
	set := spec + "requires: [{name: a}]\n"
	for _, source := range []files{{"bundlectl.yaml": set}, {"bundlectl.yaml": set + "sources: []\n", "a.yaml": configMap("a")}} {
		if b := mustPack(t, source.write(t), pack.Options{}).Bundle; b.Config.Objects != 0 || len(b.Config.Requires) != 1 {
			t.Errorf("got %+v", b.Config)
		}
	}
	// A source that came up empty by accident must not be published as a set.
	_ = mustFail(t, files{"bundlectl.yaml": set + "sources: [{path: d}]\n", "d/README": ""}.write(t), pack.Options{}, "no Kubernetes objects")
	_ = mustFail(t, files{"bundlectl.yaml": set + "exclude: ['*']\n", "a.yaml": configMap("a")}.write(t), pack.Options{}, "none is left after what is excluded")
	_ = mustFail(t, "-", pack.Options{Name: "a", Version: "1", Requires: []string{"b"}, Stdin: strings.NewReader("")}, "<stdin>:1: no Kubernetes objects")
}

func TestSymbolicLinks(t *testing.T) {
	source := func(extra files) string {
		extra["src/real/a.yaml"], extra["outside/b.yaml"] = configMap("a"), configMap("b")
		return filepath.Join(extra.write(t), "src")
	}
	if got := names(t, mustPack(t, source(files{"src/one": "-> real", "src/two": "-> real", "src/c.yaml": "-> real/a.yaml", "src/LICENSE": "-> ../gone"}), named)); got != "a" {
		t.Errorf("two links to one directory give %s", got)
	}
	_ = mustFail(t, source(files{"src/real/up": "-> .."}), named, "up: a loop of symbolic links")
	_ = mustFail(t, source(files{"src/x": "-> y", "src/y": "-> x"}), named, "x: a loop of symbolic links")
	_ = mustFail(t, source(files{"src/gone.yaml": "-> nowhere"}), named, "gone.yaml: ")
	for _, leaving := range []files{
		{"src/b.yaml": "-> ../outside/b.yaml"}, {"src/dir": "-> ../outside"},
		{"src/dir": "-> ../outside", "src/bundlectl.yaml": spec + "sources: [{path: dir/b.yaml}, {path: real}]\n"},
		{"src/b.yaml": "-> ../outside/b.yaml", "src/kustomization.yaml": "resources: [real/a.yaml, b.yaml]\n"},
		{"src/dir": "-> ../outside", "outside/kustomization.yaml": "resources: [b.yaml]\n", "src/kustomization.yaml": "resources: [real/a.yaml, dir]\n"},
	} {
		dir, opts := source(leaving), named
		_ = mustFail(t, dir, opts, "a symbolic link that leaves the source")
		opts.Fetch.AllowOutsideLinks = true
		if got := names(t, mustPack(t, dir, opts)); got != "a b" {
			t.Errorf("with the flag, got %s", got)
		}
	}
}

func TestACheckoutCannotNameFilesOutsideItself(t *testing.T) {
	for _, escape := range []files{
		{"repo/bundlectl.yaml": spec + "sources: [{path: ../private}]\n"},
		{"repo/kustomization.yaml": "resources: [../private]\n", "private/kustomization.yaml": "resources: [a.yaml]\n"},
		{"repo/a.yaml": "-> ../private/a.yaml"},
	} {
		escape["private/a.yaml"] = configMap("private")
		opts := pack.Options{Name: "demo", DefaultVersion: "0.0.0", Fetch: fetch.Options{AllowOutsideLinks: true}}
		repo := filepath.Join(escape.write(t), "repo")
		mustPack(t, repo, opts)
		opts.Fetch.Root = repo
		if err := mustFail(t, repo, opts); !errors.Is(err, trust.ErrUntrusted) {
			t.Errorf("%v: got %v", escape, err)
		}
	}
}

func TestURLSources(t *testing.T) {
	body := configMap("remote")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/a.yaml":
			fmt.Fprint(w, body)
		case "/page":
			fmt.Fprint(w, "\n<!DOCTYPE html>\n<html>")
		case "/huge":
			w.Header().Set("Content-Length", "1000000000")
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	opts, sum := named, digest.FromString(body).Encoded()
	opts.Fetch.HTTP = server.Client()
	listing := func(pin string) string {
		return files{"bundlectl.yaml": spec + "sources:\n- url: " + server.URL + "/a.yaml\n  sha256: " + pin + "\n"}.write(t)
	}
	if got := names(t, mustPack(t, listing(sum), opts)); got != "remote" {
		t.Errorf("got %s", got)
	}
	requireNotes(t, mustPack(t, server.URL+"/a.yaml", opts), "is not pinned", sum)
	_ = mustFail(t, listing(""), opts, "bundlectl.yaml:7: ", "sha256 is empty")
	unpinned := files{"bundlectl.yaml": spec + "sources:\n- url: " + server.URL + "/a.yaml\n"}.write(t)
	_ = mustFail(t, unpinned, opts, "bundlectl.yaml:6: ", "is not pinned", sum)
	if err := mustFail(t, listing(strings.Repeat("0", 64)), opts, sum); !errors.Is(err, bundle.ErrIntegrity) {
		t.Errorf("a changed file gives %v", err)
	}
	_ = mustFail(t, server.URL+"/page", opts, "is a web page")
	_ = mustFail(t, server.URL+"/huge", opts, "passes 128 MiB")
	if err := mustFail(t, strings.Replace(server.URL, "//", "//user:hunter2@", 1)+"/gone?token=hunter2", opts, "404"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a secret is shown: %v", err)
	}
	opts.Fetch.Policy = denyLoopback(t)
	if err := mustFail(t, listing(sum), opts); !errors.Is(err, trust.ErrUntrusted) {
		t.Errorf("against the policy: %v", err)
	}
	opts = named
	opts.Fetch.HTTP = &http.Client{Transport: refuseAll{t}}
	_ = mustFail(t, "http://releases.invalid/a.yaml", opts, "is plain http")
}

type refuseAll struct{ t testing.TB }

func (r refuseAll) RoundTrip(req *http.Request) (*http.Response, error) {
	r.t.Errorf("a request for %s was made", req.URL)
	return nil, errors.New("refused")
}

func TestAFilePastTheLimitIsRefusedUnread(t *testing.T) {
	dir := files{"a.yaml": configMap("a"), "b.yaml": ""}.write(t)
	if err := os.Truncate(filepath.Join(dir, "b.yaml"), manifest.MaxSize); err != nil {
		t.Fatal(err)
	}
	_ = mustFail(t, dir, named, "b.yaml: with it the source passes 128 MiB")
}

func TestInitWritesASpecThatPacks(t *testing.T) {
	dir := filepath.Join(files{
		"My Addon/deploy/a.yaml": "apiVersion: batch/v1\nkind: CronJob\nmetadata: {name: a}\nspec: {jobTemplate: {spec: {template: {spec: {containers: [{name: c, image: 'app:v1.10'}]}}}}}\n" +
			"---\n{apiVersion: example.org/v1, kind: Widget, metadata: {name: w}}\n",
	}.write(t), "My Addon", "deploy")
	done, err := pack.Init(t.Context(), dir, pack.Options{})
	if err != nil {
		t.Fatal(err)
	}
	written := testenv.ReadFile(t, done.Path)
	if c := mustPack(t, dir, pack.Options{}).Bundle.Config; c.Name != "my-addon" || c.Version != "1.10.0" || c.Kubernetes != "" ||
		!strings.Contains(written, `# kubernetes: ">=1.21"`) || !strings.Contains(written, "example.org/v1/Widget") {
		t.Errorf("got %s", written)
	}
	if _, err := pack.Init(t.Context(), dir, named); err == nil || testenv.ReadFile(t, done.Path) != written {
		t.Errorf("a second init replaced the file: %v", err)
	}
	set := filepath.Join(t.TempDir(), "platform")
	if _, err := pack.Init(t.Context(), set, pack.Options{Requires: []string{"a@>=1.10", "b"}, Kubernetes: ">=1.30"}); err != nil {
		t.Fatal(err)
	}
	if c := mustPack(t, set, pack.Options{}).Bundle.Config; c.Kubernetes != ">=1.30" || !slices.Equal(c.Requires, []bundle.Requirement{{Name: "a", Version: ">=1.10"}, {Name: "b"}}) {
		t.Errorf("got %+v", c)
	}
}

func TestOddNamesAndImagesAreWarnedOf(t *testing.T) {
	result := mustPack(t, files{"a.yaml": configMap("Settings") + "---\n" +
		"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\n" +
		"spec: {template: {spec: {containers: [{name: c, image: 'ko://app'}]}}}\n",
	}.write(t), named)
	warnings := result.Compatibility.Warnings
	for i, want := range []string{"metadata.name must be a lower-case", "containers[0].image is not listed"} {
		if len(warnings) != 2 || !strings.Contains(warnings[i], want) {
			t.Fatalf("want %q in %q", want, warnings)
		}
	}
}

func TestASpecEndingInYmlCountsEverywhere(t *testing.T) {
	dir := files{"a.yaml": configMap("a"), "other/bundlectl.yml": spec, "other/b.yaml": configMap("b")}.write(t)
	if got := names(t, mustPack(t, dir, named)); got != "a" {
		t.Errorf("packed %s", got)
	}
	if _, err := pack.Init(t.Context(), filepath.Join(dir, "other"), named); err == nil || !strings.Contains(err.Error(), "bundlectl.yml exists") {
		t.Errorf("init would hide the file that is there: %v", err)
	}
}

func TestANamespaceDoesNotTellClusterWideRivalsApart(t *testing.T) {
	role := func(namespace, verb string) string {
		return "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r, namespace: " + namespace + "}, rules: [{verbs: [" + verb + "]}]}"
	}
	opts := pack.Options{Draft: true}
	mustPack(t, files{"a.yaml": role("a", "get"), "b.yaml": role("b", "get")}.write(t), opts)
	_ = mustFail(t, files{"a.yaml": role("a", "get"), "b.yaml": role("b", "list")}.write(t), opts, `b.yaml:1: ClusterRole "r" is also defined at`, "rules[0].verbs[0]")
}

func TestASpecWithAMistypedKindIsNamedAsOne(t *testing.T) {
	dir := files{"eks.yaml": strings.Replace(spec, "Bundle", "bundle", 1)}.write(t)
	_ = mustFail(t, filepath.Join(dir, "eks.yaml"), pack.Options{}, `eks.yaml:2: kind is "bundle", want "Bundle"`)
}
