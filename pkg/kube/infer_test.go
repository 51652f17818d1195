package kube

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/pkg/manifest"
)

// objectsOf reads one object from each "APIVERSION KIND [more YAML]".
func objectsOf(t testing.TB, lines ...string) []manifest.Object {
	t.Helper()
	var text strings.Builder
	for i, line := range lines {
		parts := append(strings.SplitN(line, " ", 3), "")
		fmt.Fprintf(&text, "{apiVersion: %s, kind: %s, metadata: {name: o%d}, %s}\n---\n", parts[0], parts[1], i, parts[2])
	}
	objects, err := manifest.Parse("app.yaml", []byte(text.String()))
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func deploymentWith(podSpec string) string {
	return "apps/v1 Deployment spec: {template: {spec: {" + podSpec + "}}}"
}

func crdWith(schema string) string {
	return "apiextensions.k8s.io/v1 CustomResourceDefinition spec: {versions: [{schema: {openAPIV3Schema: " + schema + "}}]}"
}

func TestInfer(t *testing.T) {
	for _, tt := range []struct {
		name             string
		objects          []string
		want             string
		limits, warnings []string
	}{
		{name: "nothing limits", objects: []string{"v1 ConfigMap data: {anyKey: x}", deploymentWith("containers: [{name: a, resources: {limits: {cpu: 1}}}]")}, want: "*"},
		{name: "removed kind, once", objects: []string{"policy/v1beta1 PodSecurityPolicy", "policy/v1beta1 PodSecurityPolicy"}, want: "<1.25",
			limits: []string{`PodSecurityPolicy "o0" uses policy/v1beta1, removed in Kubernetes 1.25`}},
		{name: "removed before the table starts", objects: []string{"extensions/v1beta1 DaemonSet"}, want: "<1.16", limits: []string{"removed in Kubernetes 1.16"}},
		{name: "came and went", objects: []string{"flowcontrol.apiserver.k8s.io/v1beta3 FlowSchema"}, want: ">=1.26 <1.32", limits: []string{"added in Kubernetes 1.26 and removed in 1.32"}},
		{name: "new field", objects: []string{deploymentWith("initContainers: [{name: a}, {restartPolicy: Always}]")}, want: ">=1.29",
			limits: []string{`Deployment "o0" sets spec.template.spec.initContainers[1].restartPolicy, on by default from Kubernetes 1.29 (feature gate SidecarContainers)`}},
		{name: "null counts", objects: []string{deploymentWith("hostUsers: null")}, want: ">=1.25", limits: []string{"hostUsers"}},
		{name: "embedded struct", objects: []string{deploymentWith("containers: [{livenessProbe: {grpc: {port: 1}}}]")}, want: ">=1.24", limits: []string{"livenessProbe.grpc,"}},
		{name: "removed field", objects: []string{"v1 Service spec: {topologyKeys: []}"}, want: ">=1.17 <1.22", limits: []string{"spec.topologyKeys"}},
		{name: "a field whose type was replaced", objects: []string{"v1 PersistentVolumeClaim spec: {resources: {requests: {}, claims: []}}"}, want: ">=1.26 <1.29", limits: []string{"resources.claims"}},
		{name: "a field older than its kind", objects: []string{"batch/v1 CronJob spec: {jobTemplate: {spec: {template: {spec: {setHostnameAsFQDN: true}}}}}"}, want: ">=1.21", limits: []string{"uses batch/v1"}},
		{name: "deep in a schema", objects: []string{crdWith("{properties: {a.b: {x-kubernetes-validations: []}}}")}, want: ">=1.23",
			limits: []string{"added in Kubernetes 1.16", `openAPIV3Schema.properties["a.b"].x-kubernetes-validations, added in Kubernetes 1.23`}},
		{name: "a property is no field", objects: []string{crdWith("{properties: {x-kubernetes-validations: {default: {any: 1}}}}")}, want: ">=1.16", limits: []string{"1.16"}},
		{name: "custom resources", objects: []string{"example.org/v1beta1 Deployment spec: {anything: 1}"}, want: "*"},
		{name: "a CRD in a built-in group", objects: []string{"node.k8s.io/v1 Widget", "apiextensions.k8s.io/v1beta1 CustomResourceDefinition spec: {group: node.k8s.io, names: {kind: Widget}}"},
			want: "<1.22", limits: []string{"apiextensions"}},
		{name: "misspelt field", objects: []string{"v1 ConfigMap", deploymentWith("containers: [{imag: a}, {imag: b}]")}, want: "*",
			warnings: []string{`app.yaml:3: Deployment "o1" sets spec.template.spec.containers[0].imag, which no Kubernetes`}},
		{name: "a version that the kind never had", objects: []string{"apps/v1beta1 DaemonSet"}, want: fmt.Sprintf(">=1.%d", NewestMinor()+1),
			limits: []string{"not found in any Kubernetes before"}, warnings: []string{"check the spelling"}},
		{name: "off by default", objects: []string{"admissionregistration.k8s.io/v1beta1 ValidatingAdmissionPolicy"}, want: ">=1.28 <1.34", limits: []string{"1.28"}, warnings: []string{"switched on"}},
		{name: "values of the wrong shape", objects: []string{"apps/v1 Deployment spec: [[1], {replicas: {a: b}}, null]"}, want: "*"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := Infer(objectsOf(t, tt.objects...))
			if got.Range.String() != tt.want {
				t.Errorf("got %s, want %s", got.Range, tt.want)
			}
			if !slices.EqualFunc(got.Limits, tt.limits, func(l Limit, want string) bool { return strings.Contains(l.String(), want) }) {
				t.Errorf("got limits %q, want %q", got.Limits, tt.limits)
			}
			if !slices.EqualFunc(got.Warnings, tt.warnings, strings.Contains) {
				t.Errorf("got warnings %q, want %q", got.Warnings, tt.warnings)
			}
		})
	}
}

func TestWarningsAreCapped(t *testing.T) {
	var fields []string
	for i := range 100 {
		fields = append(fields, fmt.Sprintf("odd%d: 1", i))
	}
	got := Infer(objectsOf(t, deploymentWith(strings.Join(fields, ", ")))).Warnings
	if len(got) != maxWarnings+1 || !strings.HasPrefix(got[maxWarnings], "80 more") {
		t.Errorf("got %q", got)
	}
}

func TestEffective(t *testing.T) {
	objects := objectsOf(t, "policy/v1beta1 PodSecurityPolicy", "policy/v1 PodDisruptionBudget")
	c, err := Effective(">=1.22", objects)
	if err != nil || c.Effective.String() != ">=1.22 <1.25" || c.Inferred.String() != ">=1.21 <1.25" || len(c.Notes) != 0 {
		t.Fatalf("got %+v, %v", c, err)
	}
	if len(c.Limits) != 1 || c.Limits[0].API != "policy/v1beta1" {
		t.Errorf("want only the limit that narrows the declared range, got %v", c.Limits)
	}
	if c, _ := Effective("", objects); len(c.Notes) != 1 {
		t.Errorf("want a note that no range is declared, got %q", c.Notes)
	}
	if c, _ := Effective("", nil); len(c.Notes) != 0 {
		t.Errorf("a set runs no program, but got %q", c.Notes)
	}
}

func TestAnEmptyRangeNamesItsCauses(t *testing.T) {
	for _, tt := range []struct {
		declared string
		objects  []string
		want     string
	}{
		{">=1.25", []string{"v1 Secret", "policy/v1beta1 PodSecurityPolicy"},
			`app.yaml:3: PodSecurityPolicy "o1" uses policy/v1beta1, removed in Kubernetes 1.25, but the bundle declares ">=1.25". Remove the object or change the range`},
		{">=1.25", []string{"extensions/v1beta1 Ingress"}, "Move the object to networking.k8s.io/v1 or"},
		{"<1.25", []string{deploymentWith("hostUsers: false")}, "Remove the field"},
		{"", []string{"batch/v1 CronJob", "extensions/v1beta1 Ingress", "policy/v1beta1 PodSecurityPolicy", "autoscaling/v2 HorizontalPodAutoscaler"},
			`app.yaml:3: Ingress "o1" uses extensions/v1beta1, removed in Kubernetes 1.22, but app.yaml:7: HorizontalPodAutoscaler "o3" uses autoscaling/v2, added in Kubernetes 1.23: no Kubernetes version accepts`},
		{"1.20 || 1.26", []string{"batch/v1 CronJob", "policy/v1beta1 PodSecurityPolicy"}, `no Kubernetes version in the declared range "1.20 || 1.26"`},
	} {
		if _, err := Effective(tt.declared, objectsOf(t, tt.objects...)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v\nwant %s", err, tt.want)
		}
	}
}

func TestResource(t *testing.T) {
	for key, want := range map[groupKind]APIResource{
		{"", "Endpoints"}: {"endpoints", true}, {"policy", "PodSecurityPolicy"}: {"podsecuritypolicies", false},
		{"networking.k8s.io", "Ingress"}: {"ingresses", true}, {"example.org", "Ingress"}: {},
	} {
		if got, ok := Resource(key.group, key.kind); got != want || ok != (want.Name != "") {
			t.Errorf("%v: got %v, %v", key, got, ok)
		}
	}
}

func TestEveryTypeInTheTableIsDefined(t *testing.T) {
	table := lifecycle()
	for _, s := range table.types {
		for name, f := range table.fields(s) {
			leaf := f.shape
			for leaf != nil && leaf.element != nil {
				leaf = leaf.element
			}
			if leaf != nil && leaf.scalar == "" && leaf.object == nil {
				t.Errorf("%s.%s names a type that has no line", s.name, name)
			}
			for _, r := range f.rules {
				if _, known := table.gates[r.gate]; !known && r.minors == "" {
					t.Errorf("%s.%s names the unknown gate %q", s.name, name, r.gate)
				}
			}
			if f.exists == 0 {
				t.Errorf("%s.%s exists in no minor", s.name, name)
			}
		}
	}
}

func BenchmarkLoadTable(b *testing.B) {
	for b.Loop() {
		parseTable(tableText)
	}
}
