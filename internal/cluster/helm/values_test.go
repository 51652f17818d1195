package helm

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

func TestSecretValuesAreLeftOut(t *testing.T) {
	r := &Release{Manifest: `
{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {a: b3BhcXVl},
 stringData: {config: "receiver: pager\nurl: https://hooks.example/T0/B0/XYZ"}}
---
{apiVersion: v1, kind: Pod, metadata: {name: admin}, spec: {volumes: [{name: a, secret: {secretName: my-tls}}],
 tolerations: [{key: dedicated}], containers: [{name: a, env: [{name: LEVEL, value: debug}]}]}}`}
	r.Chart.Values = map[string]any{"adminPassword": "the chart's"}
	decoder := json.NewDecoder(strings.NewReader(`{
		"adminPassword": "admin", "pin": {"password": 1234}, "odd.name": "opaque", "db": "postgres://u:p@db/x",
		"alerts": {"receiver": "pager", "url": "https://hooks.example/T0/B0/XYZ"},
		"env": [{"name": "LEVEL", "value": "debug"}, {"name": "API_TOKEN", "value": "t"}],
		"tlsSecret": "my-tls", "existingSecret": "theirs", "tolerations": [{"key": "dedicated"}],
		"automountServiceAccountToken": false, "size": 10000000, "unset": null}`))
	decoder.UseNumber()
	if err := decoder.Decode(&r.Values); err != nil {
		t.Fatal(err)
	}
	values, leftOut, err := r.publicValues()
	if err != nil {
		t.Fatal(err)
	}
	if got, want := strings.Join(leftOut, " "), `adminPassword alerts.url db env[1] odd\.name pin.password`; got != want {
		t.Errorf("left out %s, want %s", got, want)
	}
	const want = `{"adminPassword":"","alerts":{"receiver":"pager"},"automountServiceAccountToken":false,` +
		`"env":[{"name":"LEVEL","value":"debug"}],"existingSecret":"theirs","pin":{},"size":10000000,` +
		`"tlsSecret":"my-tls","tolerations":[{"key":"dedicated"}],"unset":null}`
	if got, _ := json.Marshal(values); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestAChartCannotWriteOutsideItsDirectory(t *testing.T) {
	dir := t.TempDir()
	r := &Release{Chart: Chart{Files: []File{{Name: "../../escaped"}}}}
	_, err := r.Export(dir+"/out", "")
	if written, _ := os.ReadDir(dir); err == nil || len(written) > 0 {
		t.Errorf("got %v, and %v", err, written)
	}
}
