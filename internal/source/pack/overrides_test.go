package pack_test

import (
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/manifest"
)

func TestAFalseImageIsNeitherListedNorRelocated(t *testing.T) {
	source := files{
		"bundlectl.yaml": spec + "notImages: [ubuntu, typo]\n",
		"a.yaml":         configMap("a") + "data: {node-image: ubuntu, agent-image: 'agent:1', values: 'image: {repository: quay.io/a/b}'}\n",
	}
	result := mustPack(t, source.write(t), pack.Options{})
	config, objects := result.Bundle.Config, objectsOf(t, result)
	config.RewriteImages(objects, func(ref string) string { return manifest.Relocate(ref, "m.example") })
	got := string(manifest.Encode(objects))
	if !slices.Equal(config.Images, []string{"agent:1"}) || !strings.Contains(got, "node-image: ubuntu\n") || !strings.Contains(got, "m.example/docker.io/library/agent:1") {
		t.Errorf("listed %q, and relocated to\n%s", config.Images, got)
	}
	requireNotes(t, result, `notImages "typo" matches nothing`, `a.yaml:1: ConfigMap "a" gives only the start of an image's name, quay.io/a/b`)

	source["bundlectl.yaml"] += "images: [ubuntu]\n"
	_ = mustFail(t, source.write(t), pack.Options{}, "bundlectl.yaml:6: ubuntu is under notImages too")
}

func TestTemplatesThatAddonsReadThemselvesArePacked(t *testing.T) {
	for name, text := range map[string]string{
		"alert rules": "apiVersion: monitoring.example/v1\nkind: Rule\nmetadata: {name: a}\nspec: {rules: [{labels: {on: '{{ $labels.pod }}'}, annotations: {summary: '{{ $value | humanize }}'}}]}\n",
		"an injector": configMap("a") + "data:\n  config: |\n    {{- $a := .Values.global.proxy }}\n    image: {{ .Values.global.hub }}/proxy\n    {{ .Values.extra }}\n",
		"a CNI's":     configMap("a") + "data: {cni: '{\"nodename\": \"__KUBERNETES_NODE_NAME__\", \"mtu\": __CNI_MTU__}'}\n",
		"a policy":    "apiVersion: policy.example/v1\nkind: Policy\nmetadata: {name: a, annotations: {about: 'Uses {{request.object}}'}}\nspec: {generate: {kind: Secret, data: {metadata: {name: '{{request.name}}', labels: {a: '{{ a }}'}}}}}\n",
		"a workflow":  "apiVersion: flows.example/v1\nkind: Flow\nmetadata: {name: a}\nspec: {containers: [{image: '{{inputs.image}}', args: ['{{ITEM}}', '{{ .Values.a }}']}]}\n",
		"a CRD":       "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a.b.example}\nspec: {versions: [{schema: {description: '{{ .Values.a }}', properties: {labels: {default: '{{ .Name }}'}}}}]}\n",
		"a pod's":     "apiVersion: v1\nkind: Pod\nmetadata: {name: a, annotations: {agent.example/template: '{{- with secret \"a\" -}}{{ .Data }}{{- end }}'}}\nspec: {containers: [{image: a, args: ['--format={{.Name}}', '--ip={{ GetPrivateIP }}', '$(POD_IP)', '${HOME}']}]}\n",
	} {
		if _, err := pack.Source(t.Context(), files{"a.yaml": text}.write(t), named); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAllowTemplatesEndsAFalseAlarm(t *testing.T) {
	text := configMap("a") + "data: {t: '{{ .Values.name }}'}\n"
	for _, source := range []files{{"a.yaml": text}, {"a.yaml": text, "kustomization.yaml": "resources: [a.yaml]\n"}} {
		source["bundlectl.yaml"] = spec
		_ = mustFail(t, source.write(t), pack.Options{}, "a.yaml:", "unrendered template", "allowTemplates: true")
		source["bundlectl.yaml"] += "allowTemplates: true\n"
		if got := objectsOf(t, mustPack(t, source.write(t), pack.Options{}))[0].Get("data", "t"); got != "{{ .Values.name }}" {
			t.Errorf("got %q", got)
		}
		source["a.yaml"] = configMap("'{{ .Values.name }}'")
		_ = mustFail(t, source.write(t), pack.Options{}, "unrendered template")
	}
}
