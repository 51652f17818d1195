package pack_test

import (
	"bytes"
	gocmp "cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

const chartSpec = "apiVersion: bundlectl.dev/v1\nkind: Bundle\n"

// only returns a chart with these templates and no others.
func only(t testing.TB, kubeVersion string, extra files) files {
	t.Helper()
	f := chart(t, extra)
	delete(f, "templates/settings.yaml")
	delete(f, "templates/role.yaml")
	f["Chart.yaml"] = "apiVersion: v2\nname: demo\nversion: 1.0.0\nkubeVersion: '" + kubeVersion + "'\n"
	return f
}

func render(t testing.TB, result *pack.Result, in bundle.Inputs) *bundle.Rendered {
	t.Helper()
	var archive bytes.Buffer // the plan has to survive being stored
	if err := result.Bundle.WriteArchive(&archive); err != nil {
		t.Fatal(err)
	}
	b, err := bundle.ReadArchive(&archive)
	if err != nil {
		t.Fatal(err)
	}
	rendered, err := b.Render(in)
	if err != nil {
		t.Fatal(err)
	}
	return rendered
}

// byName keys objects by kind and name, without the namespace that helm leaves out and the checksums that are our own.
func byName(objects []manifest.Object) map[string]any {
	contents := map[string]any{}
	for _, o := range objects {
		o = o.Without("/metadata/namespace").Without("/spec/template/metadata/annotations/checksum")
		contents[o.Kind()+"/"+o.Name()+"/"+o.Ref().Hook] = o.Content
	}
	return contents
}

// requireAsHelm compares what an installer gets with what `helm template` gives.
func requireAsHelm(t *testing.T, dir string, result *pack.Result, in bundle.Inputs, args ...string) {
	t.Helper()
	in.Installer = true
	ours := render(t, result, in)
	theirs := testenv.NewShell(t).Run("helm", append([]string{"template", "demo", dir, "--kube-version=1.30.0"}, args...)...).OK()
	if diff := cmp.Diff(byName(decodeAsKubernetes(t, []byte(theirs.Stdout))), byName(append(ours.Objects, ours.Hooks...))); diff != "" {
		t.Errorf("with %q (-helm +ours):\n%s", args, diff)
	}
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
`

func TestVariantsFollowTheKubernetesVersionToThePatch(t *testing.T) {
	dir := only(t, ">=1.20.0-0 <1.32.0-0", files{
		// To `helm template` the beta is served for ever, and to a cluster until 1.25.
		"templates/pdb.yaml": `apiVersion: policy/{{ .Capabilities.APIVersions.Has "policy/v1beta1" | ternary "v1beta1" "v1" }}` +
			"\nkind: PodDisruptionBudget\nmetadata: {name: pdb}\n",
		"templates/fix.yaml": `{{ if semverCompare ">=1.29.3-0 <1.30-0" .Capabilities.KubeVersion.Version }}` + "\n" + configMap("fix") + "{{ end }}",
	}).write(t)
	result := mustPack(t, dir, pack.Options{})
	describe := func(result *pack.Result) (lines []string) {
		for _, v := range result.All() {
			lines = append(lines, fmt.Sprint(v.Bundle.Config.Version, " ", v.Bundle.Config.Variant, v.Bundle.Config.Kinds))
		}
		return lines
	}
	want := []string{
		"1.0.0+0.k8s-1-20-0 >=1.20 <1.25[policy/v1beta1/PodDisruptionBudget]",
		"1.0.0+0.k8s-1-25-0 >=1.25 <1.29.3[policy/v1/PodDisruptionBudget]",
		"1.0.0+0.k8s-1-29-3 >=1.29.3 <1.30[policy/v1/PodDisruptionBudget v1/ConfigMap]",
		"1.0.0+0.k8s-1-30-0 >=1.30 <1.32[policy/v1/PodDisruptionBudget]",
	}
	if diff := cmp.Diff(want, describe(result)); diff != "" {
		t.Fatal(diff)
	}
	if got := result.For(kube.Version{Major: 1, Minor: 29, Patch: 3}); got != result.Variants[2] {
		t.Errorf("1.29.3 gets %s", got.Bundle.Config.Version)
	}

	file := filepath.Join(t.TempDir(), "demo.tar")
	if err := result.WriteFile(file); err != nil {
		t.Fatal(err)
	}
	for i, v := range mustPack(t, file, pack.Options{}).All() {
		if v.Bundle.Manifest.Digest != result.Variants[i].Bundle.Manifest.Digest {
			t.Errorf("the packed file gives another %s", want[i])
		}
	}
	got := describe(mustPack(t, file, pack.Options{Version: "2.0.0", Kubernetes: ">=1.29.3 <1.31"}))
	if len(got) != 2 || !strings.HasPrefix(got[1], "2.0.0+0.k8s-1-30-0 >=1.30 <1.31[") {
		t.Errorf("with another version and range: %q", got)
	}
	_ = mustFail(t, dir, pack.Options{Kubernetes: ">=1.21"}, "helm will not render it for all of")
}

func TestChartsThatPrintOrRefuseAVersion(t *testing.T) {
	with := func(kubeVersion, text string) string {
		return only(t, kubeVersion, files{"templates/a.yaml": configMap("a") + text}).write(t)
	}
	newest := kube.NewestMinor()
	result := mustPack(t, with(fmt.Sprintf(">=1.%d-0", newest-1), "data: {v: 'v{{ .Capabilities.KubeVersion.Minor }}'}"), pack.Options{})
	if got := objectsOf(t, result)[0].Get("data", "v"); len(result.Variants) != 2 || got != fmt.Sprint("v", newest) {
		t.Errorf("%d variants, the last with %v", len(result.Variants), got)
	}
	requireNotes(t, result, fmt.Sprintf("offered only before 1.%d", newest+1))
	_ = mustFail(t, with("~1.30-0", "data: {v: {{ .Capabilities.KubeVersion.Version }} }"), pack.Options{}, `exact Kubernetes version into /data/v of ConfigMap`)

	dir := with(">=1.28-0", `{{ if semverCompare "<1.29-0" .Capabilities.KubeVersion.Version }}{{ fail "too old" }}{{ end }}`)
	if c := mustPack(t, dir, pack.Options{}).Bundle.Config; c.Kubernetes != ">=1.29" || c.Version != "1.0.0" {
		t.Errorf("got %+v", c.Metadata)
	}
	_ = mustFail(t, dir, pack.Options{Kubernetes: ">=1.28"}, "too old", "It fails for Kubernetes >=1.28 <1.29")
}

func TestCustomAPIsAndUpgradesGiveWhatHelmDoes(t *testing.T) {
	dir := only(t, "~1.30-0", files{
		"templates/_helpers.tpl": `{{ define "api" }}scale.example/v1{{ end }}`,
		"templates/app.yaml": `{{ $apis := .Capabilities.APIVersions }}` + deployment + `  template:
    spec:
      containers:
      - {name: first, image: a}
      {{- if or (.Capabilities.APIVersions.Has "snap.example/v1") (.Capabilities.APIVersions.Has "snap.example/v1beta1") }}
      - {name: snapshotter, image: "snap:1"}
      {{- end }}
      - name: last
        image: a
        args:
        - --mode={{ .Release.IsUpgrade | ternary "upgrade" "install" }}
        {{- if $apis.Has (include "api" .) }}
        - --scale
        {{- if .Capabilities.APIVersions.Has "snap.example/v1" }}
        - --scale-snapshots
        {{- end }}
        {{- end }}
        {{- if .Release.IsInstall }}
        workingDir: /first
        {{- end }}
`}).write(t)
	result := mustPack(t, dir, pack.Options{})
	for _, apis := range [][]string{nil, {"snap.example/v1beta1"}, {"scale.example/v1"}, {"scale.example/v1", "snap.example/v1beta1"}, {"scale.example/v1", "snap.example/v1"}} {
		for _, upgrade := range []bool{false, true} {
			in := bundle.Inputs{Serves: bundle.ServesAPIs(apis), Upgrade: upgrade}
			requireAsHelm(t, dir, result, in, "--api-versions="+strings.Join(apis, ","), fmt.Sprint("--is-upgrade=", upgrade))
		}
	}
	plain := string(result.Bundle.YAML)
	if strings.Contains(plain, "workingDir") || !strings.Contains(plain, "--mode=install") || !slices.Contains(result.Bundle.Config.Images, "snap:1") {
		t.Errorf("images %q, and\n%s", result.Bundle.Config.Images, plain)
	}
	if got := fmt.Sprint(result.Bundle.Config.Plan.InstallOnly); got != `[/spec/template/spec/containers/name=last/workingDir of Deployment "default/app"]` {
		t.Errorf("only an install sets %s", got)
	}
}

func TestAPIsThatEveryClusterServesArePartOfTheManifest(t *testing.T) {
	source := only(t, "~1.30-0", files{
		"templates/a.yaml": configMap("a") + `{{ if not (.Capabilities.APIVersions.Has "watch.example/v1") }}{{ fail "no CRDs" }}{{ end }}`,
	})
	_ = mustFail(t, source.write(t), pack.Options{}, "no CRDs", "apiVersions: [watch.example/v1]")
	source["bundlectl.yaml"] = chartSpec + "sources: [{path: ., apiVersions: [watch.example/v1/Widget]}]\n"
	if plan := mustPack(t, source.write(t), pack.Options{}).Bundle.Config.Plan; plan != nil {
		t.Errorf("got %+v", plan)
	}
}

func TestParametersGiveWhatHelmDoes(t *testing.T) {
	dir := only(t, "~1.30-0", files{
		"values.yaml": "replicas: 2\nlevel: info\nhost: ''\naccount: {annotations: {}}\nmetrics: false\n",
		"bundlectl.yaml": chartSpec + `parameters:
- {name: cluster, chartValue: cluster.name}
- {name: replicas, type: integer, default: 1, chartValue: replicas}
- {name: level, default: info, chartValue: level}
- {name: host, default: "", chartValue: host}
- {name: role, optional: true, example: "arn:aws:iam::1:role/x", chartValue: 'account.annotations.example\.org/role'}
- {name: metrics, type: boolean, default: false, chartValue: metrics}
`,
		"templates/config.yaml": configMap("{{ .Values.cluster.name }}-config") + `  labels: {cluster: {{ .Values.cluster.name }} }
{{- if not (regexMatch "^[a-z0-9-]+$" .Values.cluster.name) }}{{ fail "bad name" }}{{ end }}
data:
  run.sh: 'echo ${cluster} {{ .Values.cluster.name }} {{ .Values.level | default "warn" }} x{{ .Values.replicas }}'
---
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {user: {{ print "admin@" .Values.cluster.name | b64enc }} }
{{- if gt (int .Values.replicas) 1 }}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app}}
{{- end }}
{{- if and .Values.metrics (.Capabilities.APIVersions.Has "watch.example/v1") }}
---
{apiVersion: watch.example/v1, kind: Monitor, metadata: {name: "{{ .Values.cluster.name }}"}}
{{- end }}
`,
		"templates/app.yaml": deployment + `  replicas: {{ .Values.replicas }}
  template:
    metadata:
      annotations:
        checksum: {{ include (print $.Template.BasePath "/config.yaml") . | sha256sum | quote }}
        {{- range $key, $value := .Values.account.annotations }}
        {{ if not (hasPrefix "arn:aws:" $value) }}{{ fail "no ARN" }}{{ end }}{{ $key }}: {{ $value | quote }}
        {{- end }}
    spec:
      containers:
      - name: app
        image: app
        {{- if or .Values.host .Values.metrics }}
        env:
        {{- end }}
        {{- if .Values.metrics }}
        - {name: METRICS, value: "on"}
        {{- end }}
        {{- with .Values.host }}
        - {name: HOST, value: {{ quote . }} }
        {{- end }}
`}).write(t)
	result := mustPack(t, dir, pack.Options{})
	paths := map[string]string{"cluster": "cluster.name", "role": `account.annotations.example\.org/role`}
	checksums := map[any]bool{}
	for _, values := range []map[string]string{
		{},
		{"replicas": "5", "level": "debug"},
		{"replicas": "0", "level": "", "host": "api.example"},
		{"role": "arn:aws:iam::7:role/r", "metrics": "true"},
		{"replicas": "2", "role": "arn:aws:iam::7:role/r", "metrics": "true", "host": "10.0.0.1"},
	} {
		values["cluster"] = "prod-eu-1"
		args := []string{"--api-versions=watch.example/v1", "--set=replicas=1"}
		for name, value := range values {
			args = append(args, "--set="+gocmp.Or(paths[name], name)+"="+value)
		}
		in := bundle.Inputs{Values: values, Serves: bundle.ServesAPIs([]string{"watch.example/v1"})}
		requireAsHelm(t, dir, result, in, args...)
		for _, o := range render(t, result, in).Objects {
			checksums[o.Get("spec", "template", "metadata", "annotations", "checksum")] = true
		}
	}
	if len(checksums) != 5 { // with nil, and less the two whose configuration is the same
		t.Errorf("got the checksums %v", checksums)
	}
	if plain := string(result.Bundle.YAML); !strings.Contains(plain, "${cluster}-config") || strings.Contains(plain, bundle.PlaceholderPrefix) {
		t.Errorf("got %s", plain)
	}
	if got := manifest.Encode(render(t, result, bundle.Inputs{AllowMissing: true}).Objects); !bytes.Equal(got, result.Bundle.YAML) {
		t.Errorf("with no values the plan does not give manifest.yaml, but\n%s", got)
	}
	hostile := "a: \"b\"\n---\n" + bundle.TextPlaceholder("cluster")
	got := render(t, result, bundle.Inputs{Values: map[string]string{"cluster": "c", "host": hostile}}).Objects
	if value, _ := got[len(got)-1].Lookup("/spec/template/spec/containers/0/env/name=HOST/value"); value != hostile {
		t.Errorf("a value became %q", value)
	}
}

func TestParameterErrors(t *testing.T) {
	for _, c := range []struct{ parameter, value, want string }{
		{"{name: a, chartValue: a}", ".Values.a | upper", "bundlectl.yaml:4: parameter a: the chart transforms a"},
		{"{name: a, chartValue: a}", ".Values.a | lower", `/data/v of ConfigMap "default/c" (demo/templates/c.yaml)`},
		{"{name: a, chartValue: a}", `.Values.a | replace "." "-"`, "the chart transforms a"},
		{"{name: a, chartValue: a}", ".Values.a | trunc 16", "the chart transforms a"},
		{"{name: a, chartValue: a}", ".Values.a | sha256sum", "the chart transforms a"},
		{"{name: a, type: integer, default: 1, chartValue: a}", "mul .Values.a 2", "the chart transforms a"},
		{"{name: a, type: integer, default: 1, chartValue: a}", "gt (int .Values.a) 3", "branches on the size of a"},
		{"{name: a, chartValue: typo}", ".Values.greeting", "the chart's value typo changes nothing"},
		{"{name: a, chartValue: a, pattern: '^x{5}y$'}", ".Values.a", "give it an example that matches"},
		{"{name: a, chartValue: 'a=b,c'}", "1", "is not a path such as"},
		{"{name: a, type: integer, chartValue: a}", "1", "only a string can be required"},
		{"{name: a, type: integer, default: many, chartValue: a}", "1", `its default "many" is not an integer`},
		{"{name: a, default: X, pattern: '^[a-z]$', chartValue: a}", "1", "does not match the pattern"},
		{"{name: a}", "1", "reaches nothing"},
	} {
		source := only(t, "~1.30-0", files{
			"bundlectl.yaml":   chartSpec + "parameters:\n- " + c.parameter + "\n",
			"templates/c.yaml": configMap("c") + "data: {v: {{ " + c.value + " | quote }} }\n",
		})
		_ = mustFail(t, source.write(t), pack.Options{}, c.want)
	}
}

func TestInitDeclaresRequiredValues(t *testing.T) {
	dir := only(t, "~1.30-0", files{
		"values.yaml":        "settings: {}\ncloud: {}\n",
		"values.schema.json": `{"properties": {"cloud": {"type": "object", "required": ["region"]}}}`,
		"templates/a.yaml": configMap("a") + "data:\n  a: {{ required `give it` .Values.settings.name }}-{{ .Values.cloud.region }}\n" +
			`  {{ if not .Values.zone }}{{ fail "a zone is needed" }}{{ end }}b: {{ .Values.zone }}`,
	}).write(t)
	_ = mustFail(t, dir, pack.Options{}, "parameters:\n- {name: region, chartValue: cloud.region}\n- {name: settingsName, chartValue: settings.name}\n- {name: zone,")
	if _, err := pack.Init(t.Context(), dir, pack.Options{Namespace: "demo", CreateNamespace: true}); err != nil {
		t.Fatal(err)
	}
	result := mustPack(t, dir, pack.Options{})
	if got := fmt.Sprint(result.Bundle.Config.RequiredParameters(), names(t, result)); got != "[region settingsName zone]demo a" {
		t.Errorf("got %s", got)
	}
}

func TestParametersInPlainManifests(t *testing.T) {
	source := files{
		"a.yaml": configMap("a") + "  labels: {cluster: '${cluster}'}\ndata: {net: '{\"cidr\": \"10.244.0.0/16\", \"ports\": [80, 8080]}'}\n---\n" +
			deployment + "  replicas: 80\n  template: {spec: {containers: [{name: app, image: app}]}}\n",
		"bundlectl.yaml": spec + `parameters:
- {name: cluster, targets: [{kind: ConfigMap, name: a, path: /metadata/labels/cluster}]}
- {name: cidr, default: 10.244.0.0/16, targets: [{kind: ConfigMap, name: a, path: /data/net}]}
- {name: n, type: integer, default: 80, targets: [{kind: ConfigMap, path: /data/net}, {kind: Deployment, path: /spec/replicas}]}
- {name: dir, optional: true, targets: [{kind: Deployment, path: /spec/template/spec/containers/name=app/workingDir}]}
`}
	result := mustPack(t, source.write(t), pack.Options{})
	if want := manifest.Encode(decodeAsKubernetes(t, []byte(source["a.yaml"]))); !bytes.Equal(result.Bundle.YAML, want) {
		t.Errorf("got %s", result.Bundle.YAML)
	}
	got := render(t, result, bundle.Inputs{Values: map[string]string{"cluster": "eu", "cidr": "10.0.0.0/8", "n": "3", "dir": "/w"}}).Objects
	want := strings.NewReplacer("${cluster}", "eu", "10.244.0.0/16", "10.0.0.0/8", "[80", "[3", ": 80", ": 3", "image: app", "image: app, workingDir: /w").Replace(source["a.yaml"])
	if diff := cmp.Diff(byName(decodeAsKubernetes(t, []byte(want))), byName(got)); diff != "" {
		t.Error(diff)
	}
	for _, c := range []struct{ old, new, want string }{
		{"path: /spec/replicas", "path: /spec/replica", "bundlectl.yaml:8: parameter n: its target matches nothing: no Deployment in the plain manifests has /spec/replica"},
		{"name=app", "name=other", "parameter dir: its target matches nothing"},
		{"default: 10.244.0.0/16", "default: 10.245.0.0/16", `/data/net of ConfigMap "a": it does not hold the default`},
		{"type: integer, ", "", "give the parameter the type integer"},
		{"path: /metadata/labels/cluster", "path: /data/net", "does not hold ${cluster}"},
		{"{name: n,", "{name: cidr,", "declared twice"},
	} {
		changed := files{"a.yaml": source["a.yaml"], "bundlectl.yaml": strings.Replace(source["bundlectl.yaml"], c.old, c.new, 1)}
		_ = mustFail(t, changed.write(t), pack.Options{}, c.want)
	}
	source["b.yaml"] = strings.Replace(deployment, "app}", "b}", 1) + "  template: {spec: {containers: [{name: b, image: '${IMAGE}'}]}}\n"
	source["bundlectl.yaml"] = strings.ReplaceAll(source["bundlectl.yaml"], "kind: Deployment,", "kind: Deployment, name: app,")
	_ = mustFail(t, source.write(t), pack.Options{}, "b.yaml:5: unrendered template", "${IMAGE}")
}

func TestPlainConsumersGetOnlyTheHooksThatAreSafeToRepeat(t *testing.T) {
	object := func(kind, name, events, policy string) string {
		return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {helm.sh/hook: '%s', helm.sh/hook-delete-policy: '%s'}}, x: '{{ .Values.tag }}'}\n",
			map[bool]string{true: "batch/v1", false: "v1"}[kind == "Job"], kind, name, events, policy)
	}
	source := only(t, "~1.30-0", files{
		"bundlectl.yaml": chartSpec + "parameters: [{name: tag, default: a, chartValue: tag}]\n",
		"templates/a.yaml": configMap("twin") + object("ConfigMap", "twin", "pre-install", "") + object("ConfigMap", "config", "pre-install", "") +
			object("ConfigMap", "passing", "post-install", "hook-succeeded") + object("Job", "migrate", "pre-install,pre-upgrade", "") +
			object("Job", "seed", "pre-install", "") + object("Job", "seed", "pre-delete", ""),
	})
	dir := source.write(t)
	result := mustPack(t, dir, pack.Options{})
	if got := names(t, result); !regexp.MustCompile(`^config twin migrate-[0-9a-f]{10}$`).MatchString(got) {
		t.Errorf("manifest.yaml has %s", got)
	}
	if other := render(t, result, bundle.Inputs{Values: map[string]string{"tag": "b"}}).Objects; other[2].Name() == objectsOf(t, result)[2].Name() {
		t.Error("a Job with another value keeps its name, and could not be applied")
	}
	c := result.Bundle.Config
	if got := fmt.Sprint(len(c.HooksLeftOut()), c.NeedsInstaller()); got != `4 [the pre-install hook Job "default/seed" must run first]` {
		t.Errorf("got %s", got)
	}
	requireAsHelm(t, dir, result, bundle.Inputs{Values: map[string]string{"tag": "b"}}, "--set=tag=b")

	source["bundlectl.yaml"] += "optionalHooks: [seed, typo]\n"
	result = mustPack(t, source.write(t), pack.Options{})
	requireNotes(t, result, `optionalHooks "typo" matches no hook`)
	if got := result.Bundle.Config.NeedsInstaller(); got != nil {
		t.Errorf("got %q", got)
	}
	if c := mustPack(t, files{"a.yaml": strings.ReplaceAll(object("Job", "seed", "pre-install", ""), "{{", "")}.write(t), named).Bundle.Config; c.Plan != nil || c.Objects != 1 {
		t.Errorf("a plain manifest's hook gives %+v", c)
	}
}

func TestHelmIsTheOracle(t *testing.T) {
	dir := only(t, "~1.30-0", files{
		"templates/a.yaml": configMap("a") + "  labels: {a: first, a: last}\n{{/* lookup is only a word here */}}data: {t: '{{ `{{ .Values.x }}` }}'}\n",
		"templates/b.yaml": `{{ if lookup "v1" "Node" "" "" }}{{ end }}`,
	}).write(t)
	result := mustPack(t, dir, pack.Options{})
	if got := objectsOf(t, result)[0].Get("metadata", "labels", "a"); got != "last" || len(result.Notes) != 1 {
		t.Errorf("the label is %v, with the notes %q", got, result.Notes)
	}
	requireNotes(t, result, "templates/b.yaml calls lookup")

	old := filepath.Join(t.TempDir(), "helm")
	script := fmt.Sprintf("#!/bin/sh\n[ $1 = version ] && echo v3.10.3+g835b733 && exit\nexec %s \"$@\"\n", testenv.Tool(t, "helm"))
	if err := os.WriteFile(old, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(old))
	_ = mustFail(t, dir, pack.Options{}, "v3.10.3", "older than 3.11")
}

// Each seed makes a chart whose fields, list items and objects hang on random formulas of four conditions.
func TestRandomConditionsGiveWhatHelmDoes(t *testing.T) {
	facts := []string{`(.Capabilities.APIVersions.Has "a.example/v1")`, `(.Capabilities.APIVersions.Has "b.example/v1/B")`, ".Values.flag", ".Values.host"}
	for seed := range uint64(2) {
		r := rand.New(rand.NewPCG(seed, 14))
		formula := func() string {
			p := r.Perm(len(facts))
			a, b, c := facts[p[0]], facts[p[1]], facts[p[2]]
			return "{{- if " + []string{a, "not " + a, "and " + a + " " + b, "or " + a + " " + b, "and " + a + " (not " + b + ")", "and " + a + " (or " + b + " " + c + ")"}[r.IntN(6)] + " }}\n"
		}
		text := deployment + "  template:\n    spec:\n      containers:\n      - name: app\n        image: app\n        args:\n        - --host={{ .Values.host }},{{ .Values.flag }}\n"
		for i := range 3 {
			text += fmt.Sprintf("%s        - --arg%d\n{{- end }}\n", formula(), i)
		}
		text += formula() + "        workingDir: /a\n{{- else }}\n        workingDir: /b\n{{- end }}\n"
		text += formula() + "---\n" + configMap("c") + formula() + "data: {a: b}\n{{- end }}\n{{- end }}\n"
		dir := only(t, "~1.30-0", files{
			"templates/a.yaml": text,
			"bundlectl.yaml":   chartSpec + "parameters: [{name: flag, type: boolean, default: false, chartValue: flag}, {name: host, optional: true, chartValue: host}]\n",
		}).write(t)
		result := mustPack(t, dir, pack.Options{})
		for bits := range 16 {
			pick := func(bit int, on, off string) string { return []string{off, on}[bits>>bit&1] }
			apis := []string{pick(0, "a.example/v1", "none.example/v1"), pick(1, "b.example/v1/B", "none.example/v1")}
			values := map[string]string{"flag": pick(2, "true", "false"), "host": pick(3, "h", "")}
			requireAsHelm(t, dir, result, bundle.Inputs{Serves: bundle.ServesAPIs(apis), Values: values},
				"--api-versions="+strings.Join(apis, ","), "--set=flag="+values["flag"]+",host="+values["host"])
		}
	}
}
