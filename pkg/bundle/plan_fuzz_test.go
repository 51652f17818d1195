package bundle_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// A plan comes from a catalog, and the server shares the objects that it is applied to.
func FuzzPlan(f *testing.F) {
	const object = `"object":{"kind":"Pod","name":"a"}`
	f.Add(`{"parameters":[{"name":"p","default":"1","type":"integer"}],"edits":[{"op":"set",` + object +
		`,"path":"/spec/containers/name=c/image","value":"b"},{"op":"remove",` + object + `,"path":"/spec/containers/0/args/0"}],` +
		`"changes":[{"when":[{"upgrade":true}],"edits":[{"op":"insert",` + object + `,"path":"/spec/containers","value":{"name":"d"}}]}]}`)
	objects, err := manifest.Parse("pod.yaml",
		[]byte("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c, image: a, args: [x]}]}}"))
	if err != nil {
		f.Fatal(err)
	}
	before := manifest.Encode(objects)
	f.Fuzz(func(t *testing.T, text string) {
		var plan bundle.Plan
		if json.Unmarshal([]byte(text), &plan) != nil {
			return
		}
		_, _ = plan.Apply(objects, bundle.Inputs{Upgrade: true})
		_, _ = plan.AllObjects(objects)
		if after := manifest.Encode(objects); !bytes.Equal(before, after) {
			t.Errorf("the plan changed the objects that it was given:\n%s", after)
		}
	})
}
