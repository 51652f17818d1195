package validate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

const widgets = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.a.example}
spec:
  group: a.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v0, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, required: [phase], properties: {phase: {type: string}}}
          spec:
            type: object
            required: [size, mode]
            properties:
              size: {type: integer, minimum: 1}
              mode: {type: string, enum: [fast, slow], default: fast}
              ratio: {type: number}
              host: {type: string, pattern: "^[a-z]+$", maxLength: 5}
              since: {type: string, format: date-time}
              port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
              maybe: {type: string, nullable: true}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
              empty: {type: object}
              labels: {type: object, additionalProperties: {type: string}}
              tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
              either: {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]}
              inner: {type: object, x-kubernetes-embedded-resource: true, properties: {data: {type: string}}}
              routes:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: {type: object, required: [name], properties: {name: {type: string}, weight: {type: integer, default: 1}}}
`

func widget(spec string) string {
	return "{apiVersion: a.example/v1, kind: Widget, metadata: {name: w}, spec: {" + spec + "}}"
}

func pod(container string) string {
	return "{apiVersion: v1, kind: PodTemplate, metadata: {name: p}, " +
		"template: {spec: {containers: [{name: c, image: i, " + container + "}]}}}"
}

// cases gives, for each object, a part of its error, or "" if it has none.
var cases = map[string]string{
	widget("size: 1, ratio: 2, port: http, maybe: null, free: {a: {b: 1}}, labels: {a: b}"):   "",
	widget("size: 1, port: 80, either: {a: x}, routes: [{name: a}, {name: b}], tags: [a, b]"): "",
	widget("size: 1, inner: {apiVersion: v1, kind: A, metadata: {name: a}, data: x}"):         "",
	widget("size: 1}, status: {"): "",

	widget("mode: slow"):                              "spec.size is required",
	widget("size: '1'"):                               "spec.size must be of type integer",
	widget("size: 0"):                                 "spec.size should be greater than or equal to 1",
	widget("size: 1, mode: quick"):                    "spec.mode should be one of [fast slow]",
	widget("size: 1, host: A"):                        "spec.host should match",
	widget("size: 1, since: today"):                   "spec.since must be of type date-time",
	widget("size: 1, port: true"):                     "spec.port",
	widget("size: 1, sise: 1"):                        "spec.sise is not a known field",
	widget("size: 1, labels: {a: 1}"):                 "must be of type string",
	widget("size: 1, tags: [a, a]"):                   "spec.tags[1] repeats the value of item 0",
	widget("size: 1, either: {a: x, b: x}"):           "oneOf",
	widget("size: 1, routes: [{name: a}, {name: a}]"): "spec.routes[1] repeats the name of item 0",
	widget("size: 1, routes: [{weight: 1}]"):          "spec.routes[0].name is required",

	strings.Replace(widget("size: 1"), "/v1", "/v0", 1):                         "not one that the CRD widgets.a.example serves (v1)",
	strings.Replace(widget("size: 1"), "name: w", "name: w, labels: {a: 1}", 1): "metadata.labels.a must be a string",

	pod("ports: [{containerPort: 1}, {containerPort: 1, protocol: UDP}], resources: {limits: {cpu: 0.5}}"): "",
	pod("env: [{name: A, value: a}, {name: A, value: b}]"):                                                 `repeats name "A"`,
	pod("ports: [{containerPort: 1, name: a}, {containerPort: 1, name: b}]"):                               "repeats containerPort 1",
	pod("env: [{name: A, value: true}]"):                                                                   "must be a string",
	pod("ports: [{containerPort: '1'}]"):                                                                   "must be a whole number",
	pod("args: --flag"):                                                                                    "must be a list",
	pod("resources: {limits: {memory: 1GB}}"):                                                              "must be a quantity",
}

func parse(t *testing.T, name, text string) []manifest.Object {
	t.Helper()
	objects, err := manifest.Parse(name, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestObjects(t *testing.T) {
	for text, want := range cases {
		err := Objects(parse(t, "a.yaml", widgets+"---\n"+text))
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	if err := Objects(parse(t, "a.yaml", widgets+"---\n"+widget("size: 1, host: '${host}'"))); err != nil {
		t.Errorf("a parameter: %v", err)
	}
	if err := Objects(parse(t, "a.yaml", widget("anything: 1"))); err != nil {
		t.Errorf("another bundle's resource: %v", err)
	}
}

func TestARealAPIServerAgrees(t *testing.T) {
	server := testenv.StartAPIServer(t, "1.34")
	apply := func(path string, o manifest.Object) (bool, string) {
		body, err := json.Marshal(o.Content)
		if err != nil {
			t.Fatal(err)
		}
		status, answer := server.Do(t, http.MethodPatch, path, "application/apply-patch+yaml", body)
		return status < http.StatusMultipleChoices, string(answer)
	}
	dryRun := func(text string) (bool, string) {
		o := parse(t, "a.yaml", text)[0]
		path := "/apis/" + o.APIVersion() + "/namespaces/default/widgets/w"
		if _, builtIn := kube.Resource(o.Group(), o.Kind()); builtIn {
			path = "/api/v1/namespaces/default/podtemplates/p"
		}
		return apply(path+"?dryRun=All&fieldManager=test", o)
	}
	const crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.a.example?fieldManager=test"
	if ok, answer := apply(crdPath, parse(t, "a.yaml", widgets)[0]); !ok {
		t.Fatal(answer)
	}
	testenv.Eventually(t, "the CRD is served", func() bool {
		ok, _ := dryRun(widget("size: 1"))
		return ok
	})
	for text, want := range cases {
		if accepted, answer := dryRun(text); accepted != (want == "") {
			t.Errorf("%s: want %q, and the server says %.400s", text, want, answer)
		}
	}
}

func TestAMistakeHasItsOwnLine(t *testing.T) {
	const text = `apiVersion: v1
kind: Namespace
metadata: {name: a}
---
apiVersion: v1
kind: Service
metadata:
  name: a
spec:
  ports:
  - port: 1
  - name: b
    port: "2"
`
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "a.yaml"), text)
	want := file + `:13: Service "a": spec.ports[1].port must be a whole number, without quotes, and is a string`
	if err := Objects(parse(t, file, text)); fmt.Sprint(err) != want {
		t.Errorf("got %v\nwant %s", err, want)
	}
}
