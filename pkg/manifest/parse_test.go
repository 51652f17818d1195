package manifest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/yaml"

	"bundlectl.dev/pkg/manifest"
)

const widget = "apiVersion: example.org/v1\nkind: Widget\nmetadata: {name: w}\n"

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func parse(t testing.TB, text string) []manifest.Object {
	t.Helper()
	objects, err := manifest.Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

// asKubernetes decodes one document as the API server's clients do.
func asKubernetes(data []byte) (content map[string]any, err error) {
	if data, err = kyaml.YAMLToJSON(data); err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(data, &content)
	}
	return content, err
}

func positions(objects []manifest.Object) string {
	var each []string
	for _, o := range objects {
		each = append(each, fmt.Sprintf("%s/%s:%d", o.Kind(), o.Name(), o.Line))
	}
	return strings.Join(each, " ")
}

var trickyValues = []string{
	"=", "on", `"on"`, "Off", "y", "N", "yEs", "~", "", "null", `"null"`, "0644", "0o644", "0x1F", "0b101", "-0b101", "089", "1_000", "+1", "-0", "-0.0",
	"1e3", `"1e3"`, "1.30", `"1.30"`, "1.0", ".5", "1.", "1e400", "1e21", "1.5e-9", "1.2345678901234567e18", "9223372036854775807", "9223372036854775808", "18446744073709551616",
	"12:30:45", "2001-12-14", "2001-12-14T21:59:43.10-05:00", "!!str 12", `!!int "12"`, "!!float 1", "!!binary aGk=", "!!binary /w==", "!custom 12", "<<", "-", "--", "'a: b'",
	"|\n  a\n\n   b\n", "|+\n  a\n\n", ">-\n  a\n  b", "|2\n    a\n  b", `"a\n\tb\n"`, `"\ta\nb"`, `"a \nb "`, `"\u0085\u2028\u00a0\ufeff\x00\x7f"`, `"---\n...\n"`, `"#\n# b"`,
	"{on: 1, 0644: 2, 1.10: 3, '<<': 4}", "[[], {}, [[a]], null]", "{a: &a {k: 1, l: 1}, b: {<<: *a, k: 2}, c: {k: 2, <<: *a}, d: {<<: [{k: 3}, *a]}}",
	"{? " + strings.Repeat("k", 1100) + " : {a: b}}",
}

func TestValuesMeanWhatTheyMeanToKubernetes(t *testing.T) {
	for _, value := range trickyValues {
		source := widget + "spec: " + value + "\n"
		want, err := asKubernetes([]byte(source))
		objects, ourErr := manifest.Parse("f.yaml", []byte(source))
		if err != nil || ourErr != nil {
			if (err == nil) != (ourErr == nil) {
				t.Errorf("%s: Kubernetes says %v, and we say %v", value, err, ourErr)
			}
			continue
		}
		if diff := cmp.Diff(want, objects[0].Content); diff != "" {
			t.Errorf("%s, as parsed: %s", value, diff)
		}
		checkRoundTrip(t, objects[0])
	}
}

func TestNoObjectIsLostOrInvented(t *testing.T) {
	a, b := configMap("a"), configMap("b")
	role := "- metadata: {name: r}\n"
	for _, c := range []struct{ text, want string }{
		{a + "---   # next\n" + b, "ConfigMap/a:1 ConfigMap/b:6"},
		{a + "---#next\n" + b, "ConfigMap/a:1 ConfigMap/b:6"},
		{a + "...\n" + b + "...\n", "ConfigMap/a:1 ConfigMap/b:6"},
		{"---\n---\n# only\n---\nnull\n---\n{}\n---\n" + a + "---", "ConfigMap/a:9"},
		{a + "data:\n  k: |\n    ---\n    x: y\n", "ConfigMap/a:1"},
		{a + "\uFEFF---\n\uFEFF" + b, "ConfigMap/a:1 ConfigMap/b:6"},
		{strings.ReplaceAll("# first\n"+a+"---\n"+b, "\n", "\r"), "ConfigMap/a:2 ConfigMap/b:7"},
		{"--- {apiVersion: v1, kind: Secret, metadata: {name: s}}\n--- !!map\n" + a, "Secret/s:1 ConfigMap/a:2"},
		{"apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleList\nitems:\n" + role, "Role/r:4"},
		{"apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: SecretList\n  items:\n  " + role, "Secret/r:7"},
		{"apiVersion: v1\nkind: List\nitems: null\n", ""},
		{"apiVersion: example.org/v1\nkind: AllowList\nmetadata: {name: l}\nspec: {}\n", "AllowList/l:1"},
		{`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"}}` + "\n" + `[{"apiVersion":"v1","kind":"Secret","metadata":{"name":"t"}}]`, "Secret/s:1 Secret/t:2"},
		{"# nothing\n", ""},
	} {
		if got := positions(parse(t, c.text)); got != c.want {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func TestLastLineIsEndedAsKubectlEndsIt(t *testing.T) {
	if got := parse(t, configMap("a")+"data:\n  k: |\n    text")[0].Get("data", "k"); got != "text\n" {
		t.Errorf("got %q", got)
	}
}

func TestAliasesShareNothing(t *testing.T) {
	o := parse(t, widget+"spec: {a: &x {k: 1}, b: *x}\n")[0]
	o.Get("spec", "a").(map[string]any)["k"] = "changed"
	if got := o.Get("spec", "b", "k"); got != int64(1) {
		t.Errorf("the alias changed with its anchor: %v", got)
	}
}

const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: c\n"

func TestParseNamesLineAndCause(t *testing.T) {
	first := configMap("first") + "---\n"
	for _, c := range []struct{ text, want string }{
		{configMap("a") + "  labels:\n    app: a\n    app: b\n", `f.yaml:12: duplicate key "app", first given on line 11`},
		{widget + "spec: {on: 1, yes: 2}\n", `f.yaml:9: duplicate key "true"`},
		{configMap("a") + "data:\n  a: b\n c: d\n", "f.yaml:12: broken YAML"},
		{"kind: Secret\nmetadata: {name: s}\n", `f.yaml:6: Secret "s" has no apiVersion`},
		{"apiVersion: v1\nmetadata: {name: s}\n", `f.yaml:6: the object "s" has no kind`},
		{"apiVersion: v1\nkind: Secret\n", "f.yaml:6: Secret has no metadata.name"},
		{"apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n", "f.yaml:6: Cluster has no metadata.name: add one, unless this is a program's configuration"},
		{"apiVersion: a/b/c\nkind: Secret\n", `f.yaml:6: "a/b/c" is not an apiVersion`},
		{configMap("123"), "f.yaml:9: metadata.name is not a string"},
		{"apiVersion:\u00a0v1\nkind:\u00a0Secret\n", "f.yaml:6: the object is read as one piece of text"},
		{"replicas: 3\n", "f.yaml:6: this document is not a Kubernetes object"},
		{"apiVersion: v1\nkind: List\nitems:\n- text\n", "f.yaml:9: this list item is not a Kubernetes object"},
		{widget + "spec: .inf\n", "f.yaml:9: .inf is a number that JSON cannot hold"},
		{widget + "spec: {null: 1}\n", "f.yaml:9: the key"},
		{configMap("{{ .Release.Name }}"), "f.yaml:9: unrendered template"},
		{configMap(`"{{ .Release.Name }}-x"`), "f.yaml:9: unrendered template"},
		{configMap("${NAME}"), "f.yaml:9: unrendered template"},
		{"{{- if .Values.on }}\n" + configMap("a") + "{{- end }}\n", "f.yaml:6: unrendered template"},
		{configMap("a") + "{% if on %}\n", "f.yaml:10: unrendered template"},
		{configMap("a") + "data:\n  k: '{{ .Values.k }}'\n", "f.yaml:11: unrendered template"},
		{pod + "    image: app:{{ .Tag }}\n", "f.yaml:12: unrendered template"},
		{pod + "    args:\n    - ok\n    - --domain={{ .Values.domain }}\n", "f.yaml:14: unrendered template"},
		{pod + "    args: [-ip, __LOCAL_IP__]\n", `f.yaml:12: unrendered template: fill in "__LOCAL_IP__"`},
	} {
		if _, err := manifest.Parse("f.yaml", []byte(first+c.text)); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestTemplatesMeantForTheAddonAreKept(t *testing.T) {
	for _, text := range []string{
		configMap("a") + "data: {t: '{{ .Values.name }} ${X} __Y__'}\n",
		configMap("a") + "data: {labels: '{{ .Name }}'}\n",
		pod + "    env: [{name: APP__CORE__EXECUTOR, value: a__B__c}]\n",
		widget + "spec: {labels: {severity: '{{ $labels.level }}'}, containers: [{image: '{{ .image }}'}]}\n",
		pod + "    args: ['--fqdn-template={{.Name}}.example.org', '$(POD)', 'sed s/__IP__/${IP}/ f']\n",
	} {
		if len(parse(t, text)) != 1 {
			t.Errorf("lost %s", text)
		}
	}
}

func TestOtherYAMLHoldsNoObjects(t *testing.T) {
	for _, text := range []string{
		"replicas: 2\nkind: DaemonSet\n", "apiVersion: v2\nname: chart\nversion: 1.0.0\n", "on: push\njobs: {}\n", "- hosts: all\n", "text\n",
		"apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: a\n",
	} {
		if _, err := manifest.Parse("f.yaml", []byte(text)); !errors.Is(err, manifest.ErrNoObjects) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestObjectLimit(t *testing.T) {
	list := "apiVersion: v1\nkind: SecretList\nitems:\n" + strings.Repeat("- metadata: {name: s}\n", manifest.MaxObjects)
	if got := len(parse(t, list)); got != manifest.MaxObjects {
		t.Errorf("got %d objects at the limit", got)
	}
	if _, err := manifest.Parse("f.yaml", []byte(list+"---\n"+widget)); err == nil || !strings.Contains(err.Error(), "more than 50000 objects") {
		t.Errorf("past the limit: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, value := range trickyValues {
		f.Add(widget + "spec: " + value + "\n")
	}
	f.Add(pod + "    image: a/b:1\n    args: ['--image=c:2', '{\"image\": \"d/e\"}']\n---\n" + configMap("a"))
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := manifest.Parse("f.yaml", []byte(text))
		if err != nil && !strings.HasPrefix(err.Error(), "f.yaml:") {
			t.Fatalf("the error names no file: %v", err)
		}
		manifest.RewriteImages(objects, nil, func(ref string) string { return manifest.Relocate(ref, "mirror.example") })
		for _, o := range objects {
			checkRoundTrip(t, o)
		}
	})
}

func TestACustomResourceNamedLikeAListIsKept(t *testing.T) {
	for _, items := range []string{"[10.0.0.0/8]", "[{cidr: 10.0.0.0/8}]", "[]", "null"} {
		objects := parse(t, "apiVersion: example.org/v1\nkind: AllowList\nmetadata: {name: office}\nitems: "+items+"\n")
		if len(objects) != 1 || objects[0].Kind() != "AllowList" || objects[0].Name() != "office" {
			t.Errorf("items: %s gave %v", items, objects)
		}
	}
	objects := parse(t, "apiVersion: v1\nkind: ConfigMapList\nmetadata: {name: all}\nitems: [{metadata: {name: one}}]\n")
	if len(objects) != 1 || objects[0].Kind() != "ConfigMap" {
		t.Errorf("a typed list with a name gave %v", objects)
	}
}
