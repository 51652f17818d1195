package pack_test

import (
	"testing"

	"bundlectl.dev/internal/source/pack"
)

func TestValuesInConfigurationTextNeedNoEscape(t *testing.T) {
	dir := only(t, "~1.30-0", files{
		"bundlectl.yaml": chartSpec + `parameters:
- {name: json, chartValue: json}
- {name: yaml, chartValue: yaml, pattern: "^k.+"}
- {name: toml, chartValue: toml, optional: true}
- {name: free, chartValue: free}
`,
		"templates/c.yaml": configMap("c") + `data:
  whole: {{ quote .Values.free }}
  a.json: {{ dict "who" .Values.json | toJson | quote }}
  a.yaml: {{ dict "who" .Values.yaml | toYaml | quote }}
  {{ with .Values.toml }}a.toml: {{ print "who = " (quote .) | quote }}{{ end }}
---
{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: a, args: ['-x="{{ .Values.free }}"']}]}}
`}).write(t)
	parameters := mustPack(t, dir, pack.Options{}).Bundle.Config.Parameters()
	if len(parameters) != 4 {
		t.Fatalf("got %v", parameters)
	}
	for _, p := range parameters {
		for _, value := range []string{`ka"b`, `ka\b`, "ka\nb", "ka'b"} {
			if _, err := p.Parse(value); (err == nil) != (p.Name == "free") {
				t.Errorf("%s, given %q: %v", p, value, err)
			}
		}
		if _, err := p.Parse("ké b/c"); err != nil {
			t.Errorf("%s: %v", p, err)
		}
		if _, err := p.Parse("other"); (err != nil) != (p.Name == "yaml") {
			t.Errorf("%s: %v", p, err)
		}
	}
}
