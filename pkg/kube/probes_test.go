package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/manifest"
)

const (
	podTemplate = `selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, ` +
		`spec: {containers: [{name: c, image: i}]}}`
	jobSpec   = `{template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}`
	selector  = `topologyKey: a, labelSelector: {matchLabels: {a: a}}`
	shortText = `{type: string, maxLength: 40}`
)

// places says, for each place that a probe names, which place it lies in and
// what goes there. The probe's own YAML is then merged into the part at the path.
var places = map[string]struct{ in, yaml, path string }{
	"object":    {"", `{metadata: {name: probe}}`, ""},
	"pod":       {"object", kindOf("apps/v1", "Deployment", `{`+podTemplate+`}`), "spec.template.spec"},
	"container": {"pod", `{}`, "containers.0"},
	"volume":    {"pod", `{volumes: [{name: v}]}`, "volumes.0"},
	"spread": {"pod", `{topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, ` + selector + `}]}`,
		"topologySpreadConstraints.0"},
	"affinity": {"pod", `{affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{` + selector + `}]}}}`,
		"affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution.0"},
	"DaemonSet":   {"object", kindOf("apps/v1", "DaemonSet", `{`+podTemplate+`}`), "spec"},
	"StatefulSet": {"object", kindOf("apps/v1", "StatefulSet", `{`+podTemplate+`}`), "spec"},
	"Job":         {"object", kindOf("batch/v1", "Job", jobSpec), "spec"},
	"CronJob": {"object", kindOf("batch/v1", "CronJob", `{schedule: "@daily", jobTemplate: {spec: `+jobSpec+`}}`),
		"spec"},
	"Service":       {"object", kindOf("v1", "Service", `{ports: [{port: 1, protocol: TCP}]}`), "spec"},
	"NetworkPolicy": {"object", kindOf("networking.k8s.io/v1", "NetworkPolicy", `{podSelector: {}}`), "spec"},
	"endpoint": {"object", `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ` +
		`endpoints: [{addresses: [10.1.1.1]}]}`, "endpoints.0"},
	"PersistentVolumeClaim": {"object", kindOf("v1", "PersistentVolumeClaim",
		`{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`), "spec"},
	"PersistentVolume": {"object", kindOf("v1", "PersistentVolume",
		`{accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: a, volumeHandle: a}}`), "spec"},
	"CSIDriver": {"object", kindOf("storage.k8s.io/v1", "CSIDriver", `{}`), "spec"},
	"HorizontalPodAutoscaler": {"object", kindOf("autoscaling/v2", "HorizontalPodAutoscaler",
		`{maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}`), "spec"},
	"devices": {"object", kindOf("resource.k8s.io/v1", "ResourceClaim", `{devices: {}}`), "spec.devices"},
	"slice": {"object", kindOf("resource.k8s.io/v1", "ResourceSlice",
		`{driver: a.example, pool: {name: a, resourceSliceCount: 1}}`), "spec"},
	"version": {"object", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: probes.a.example}, spec: {group: a.example, scope: Cluster, names: {kind: Probe, plural: probes},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {
		type: object, properties: {i: {type: integer}, "n": {type: number}, s: ` + shortText + `, namespace: ` + shortText + `,
		l: {type: array, maxItems: 4, items: ` + shortText + `},
		m: {type: object, maxProperties: 4, additionalProperties: ` + shortText + `}}}}}}}]}}`, "spec.versions.0"},
	"schema": {"version", `{}`, "schema.openAPIV3Schema.properties.spec"},
	"webhook": {"object", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: [{
		name: a.b.example, sideEffects: None, admissionReviewVersions: [v1],
		clientConfig: {service: {name: a, namespace: a}}}]}`, "webhooks.0"},
	"policy": {"object", kindOf("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy",
		`{matchConstraints: {resourceRules: [{apiGroups: [a], apiVersions: [v1], operations: [CREATE], resources: [a]}]}}`),
		"spec"},
}

func kindOf(apiVersion, kind, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, spec: %s}", apiVersion, kind, spec)
}

type probe struct {
	line string
	manifest.Object
}

func readProbes(t *testing.T) (probes []probe) {
	for line := range strings.Lines(testenv.ReadFile(t, "testdata/probes.txt")) {
		line = strings.TrimSpace(line)
		place, text, _ := strings.Cut(strings.TrimPrefix(line, "~"), " ")
		switch place {
		case "", "#":
			continue
		case "rule":
			place, text = "schema", fmt.Sprintf("{x-kubernetes-validations: [{rule: %q}]}", text)
		case "condition":
			place, text = "webhook", fmt.Sprintf("{matchConditions: [{name: a, expression: %q}]}", text)
		}
		object := map[string]any{}
		merge(t, enter(t, object, place), text)
		data, err := json.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := manifest.Parse("probes.txt", data)
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		probes = append(probes, probe{line, parsed[0]})
	}
	return probes
}

// enter builds an object down to a place, and returns that part of it.
func enter(t *testing.T, object map[string]any, name string) map[string]any {
	if name == "" {
		return object
	}
	place := places[name]
	var at any = enter(t, object, place.in)
	merge(t, at.(map[string]any), place.yaml)
	for key := range strings.FieldsFuncSeq(place.path, func(c rune) bool { return c == '.' }) {
		if i, err := strconv.Atoi(key); err == nil {
			at = at.([]any)[i]
		} else {
			at = at.(map[string]any)[key]
		}
	}
	return at.(map[string]any)
}

func merge(t *testing.T, into map[string]any, text string) {
	var from map[string]any
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), &from); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	mergeMaps(into, from)
}

func mergeMaps(into, from map[string]any) {
	for key, value := range from {
		old, wasMap := into[key].(map[string]any)
		if next, isMap := value.(map[string]any); isMap && wasMap {
			mergeMaps(old, next)
		} else {
			into[key] = value
		}
	}
}

type outcome string

const (
	kept    outcome = "kept"
	dropped outcome = "dropped"
	refused outcome = "refused"
)

// predict returns what the table says that a minor does with an object.
func predict(o manifest.Object, minor int, opts Options) outcome {
	in := opts.Infer([]manifest.Object{o})
	switch {
	case !in.Range.Contains(Minor(minor)):
		return refused
	case len(DroppedOn(in.Dropped, Minor(minor))) > 0:
		return dropped
	}
	return kept
}

// try applies an object as a dry run.
func try(t *testing.T, server *testenv.APIServer, o manifest.Object) (_ outcome, message string) {
	path := "/apis/" + o.APIVersion()
	if o.Group() == "" {
		path = "/api/v1"
	}
	resource, _ := Resource(o.Group(), o.Kind())
	if resource.Namespaced {
		path += "/namespaces/default"
	}
	body, err := json.Marshal(o.Content)
	if err != nil {
		t.Fatal(err)
	}
	path += "/" + resource.Name + "/" + o.Name() + "?dryRun=All&fieldManager=test"
	status, answer := server.Do(t, http.MethodPatch, path, "application/apply-patch+yaml", body)
	var sent, got map[string]any
	if json.Unmarshal(body, &sent) != nil || json.Unmarshal(answer, &got) != nil || status >= http.StatusMultipleChoices {
		return refused, fmt.Sprintf("%d %.300v", status, got["message"])
	}
	// This one is set to its default, which cannot be told from a webhook's work.
	defaulted := strings.Contains(string(body), "procMount")
	if reported := DroppedFields(o, got); (len(reported) == 0) != holds(got, sent) && !defaulted {
		t.Errorf("%s: DroppedFields gives %v, and the answer is %s", body, reported, answer)
	}
	if !holds(got, sent) {
		return dropped, ""
	}
	return kept, ""
}

// holds reports whether all that was sent is in an answer.
func holds(got, sent any) bool {
	switch sent := sent.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(sent)), func(key string) bool {
			return !holds(fields[key], sent[key])
		})
	case []any:
		items, _ := got.([]any)
		for i := range sent {
			if i >= len(items) || !holds(items[i], sent[i]) {
				return false
			}
		}
		return true
	}
	return got == sent
}

// checkProbes compares a server's answers with the table's.
func checkProbes(t *testing.T, server *testenv.APIServer, minor int, opts Options) {
	lenient := opts
	for _, s := range lifecycle().types {
		lenient.OptionalFields = slices.AppendSeq(lenient.OptionalFields, maps.Keys(lifecycle().fields(s)))
	}
	lenient.OptionalFields = slices.Compact(slices.Sorted(slices.Values(lenient.OptionalFields)))
	for _, p := range readProbes(t) {
		got, message := try(t, server, p.Object)
		// A field that is dropped and matters keeps its object from being offered.
		want, unused := predict(p.Object, minor, opts), got == kept && p.line[0] == '~'
		if got != want && !unused && (want != refused || got != dropped) {
			t.Errorf("%s: the table says %s, and it was %s %s", p.line, want, got, message)
		} else if got == refused && predict(p.Object, minor, lenient) != refused {
			t.Errorf("%s: an optional field would have it offered, and it was refused: %s", p.line, message)
		}
		for _, e := range CheckSchema(p.Object) {
			t.Errorf("%s: %v", p.line, e)
		}
	}
}

// An API that is off by default needs no probe: a cluster that switches it on has its own gates.
func TestEveryGateAndRuleHasAProbe(t *testing.T) {
	table := lifecycle()
	unprobed := map[string]bool{}
	for feature := range table.cel {
		unprobed[describeCEL(feature)] = true
	}
	seen := map[*structType]bool{}
	var need func(s *shape)
	need = func(s *shape) {
		if s != nil && s.element != nil {
			need(s.element)
		}
		if s == nil || s.object == nil || seen[s.object] {
			return
		}
		seen[s.object] = true
		for name, f := range table.fields(s.object) {
			// Status is not applied, and ephemeral containers are not created with their pod.
			if name == "status" || name == "ephemeralContainers" {
				continue
			}
			if len(f.gates) > 0 {
				unprobed[f.id] = true
			}
			for _, r := range f.rules {
				unprobed[f.id+" with "+r.what] = true
			}
			need(f.shape)
		}
	}
	for key, versions := range table.kinds {
		for _, k := range versions {
			if !k.optional && !strings.HasSuffix(key.kind, "Review") { // which nobody installs
				need(&shape{object: table.types[k.typeName]})
			}
		}
	}
	for id := range rules {
		if !slices.ContainsFunc(rules[id], func(r rule) bool { return unprobed[id+" with "+r.what] }) {
			t.Errorf("%s has a rule, and is no field", id)
		}
	}
	for id := range hints {
		if !unprobed[id] {
			t.Errorf("%s is a hint, and no gated field", id)
		}
	}
	for _, p := range readProbes(t) {
		kind, _ := table.kind(p.Object)
		markProbed(unprobed, p.Content, &shape{object: table.types[kind.typeName]}, nil)
	}
	for _, what := range slices.Sorted(maps.Keys(unprobed)) {
		t.Errorf("testdata/probes.txt has no probe for %s", what)
	}
}

func markProbed(unprobed map[string]bool, value any, s *shape, at fieldPath) {
	items, _ := value.([]any)
	fields, _ := value.(map[string]any)
	if s == nil {
		return
	}
	for _, item := range items {
		markProbed(unprobed, item, s.element, at)
	}
	for key, value := range fields {
		at := append(slices.Clip(at), step{key, -1, fields})
		if s.object == nil {
			markProbed(unprobed, value, s.element, at)
			continue
		}
		f := lifecycle().fields(s.object)[key]
		delete(unprobed, f.id)
		for _, r := range f.rules {
			if r.applies(value, at) {
				delete(unprobed, f.id+" with "+r.what)
			}
		}
		if expression, ok := value.(string); ok && celFields[f.id] {
			for _, feature := range celFeatures(expression, at.holder(1)) {
				delete(unprobed, describeCEL(feature))
			}
		}
		markProbed(unprobed, value, f.shape, at)
	}
}
