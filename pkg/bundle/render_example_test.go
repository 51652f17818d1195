package bundle_test

import (
	"fmt"
	"log"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func ExamplePlan_Apply() {
	objects, err := manifest.Parse("manifest.yaml", []byte(
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: dns}, data: {zone: cluster.local}}"))
	if err != nil {
		log.Fatal(err)
	}
	// Packing records the plan; a bundle has it in Config.Plan.
	withPlaceholder := objects[0].With("/data/zone", bundle.TextPlaceholder("zone"))
	withMetrics := objects[0].With("/data/metrics", "on")
	plan := &bundle.Plan{
		Parameters: []bundle.Parameter{{Name: "zone", Default: new("cluster.local"), Pattern: `^[a-z.]+$`}},
		Edits:      manifest.DiffObject(objects[0], withPlaceholder),
		Changes: []bundle.Change{{
			When:  []bundle.Condition{{AnyAPI: []string{"monitoring.coreos.com/v1"}}},
			Edits: manifest.DiffObject(objects[0], withMetrics),
		}},
	}

	for _, in := range []bundle.Inputs{
		{},
		{Values: map[string]string{"zone": "eu.example"}},
		{Serves: bundle.ServesAPIs([]string{"monitoring.coreos.com/v1/ServiceMonitor"})},
		{Values: map[string]string{"zone": "EU"}},
	} {
		if rendered, err := plan.Apply(objects, in); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(rendered.Objects[0].Get("data"))
		}
	}
	// Output:
	// map[zone:cluster.local]
	// map[zone:eu.example]
	// map[metrics:on zone:cluster.local]
	// parameter "zone" has a wrong value: "EU" does not match the pattern ^[a-z.]+$
}
