package pack_test

import (
	"testing"

	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
)

func TestBranchesOnAParametersValueAreRecorded(t *testing.T) {
	dir := only(t, "~1.30-0", files{
		"values.yaml": "net: {}\ndebug: false\n",
		"bundlectl.yaml": chartSpec + `parameters:
- {name: mode, chartValue: net.mode}
- {name: debug, type: boolean, default: false, chartValue: debug}
`,
		"templates/c.yaml": configMap("c") + `data:
  mode: {{ quote .Values.net.mode }}
  {{ if eq .Values.net.mode "auto" }}auto: x{{ end }}
  {{ with .Values.net }}{{ if .mode | ne "none" }}some: x{{ end }}{{ end }}
  {{ $m := index .Values "net" "mode" }}{{ if has $m (list "fast") }}fast: x{{ end }}
  {{ if and .Values.debug (eq "trace" $.Values.net.mode) }}trace: x{{ end }}
`}).write(t)
	result := mustPack(t, dir, pack.Options{})
	for _, mode := range []string{"auto", "none", "fast", "trace", "other"} {
		in := bundle.Inputs{Values: map[string]string{"mode": mode, "debug": "true"}}
		requireAsHelm(t, dir, result, in, "--set=debug=true,net.mode="+mode)
	}
}
