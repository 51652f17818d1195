package apply

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/testenv"
)

func service(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: $}, spec: {%s}}`, name, spec)
}

// widgets is a CRD with these versions, each as "NAME PROPERTIES". The last is stored.
func widgets(versions ...string) string {
	for i, version := range versions {
		name, properties, _ := strings.Cut(version, " ")
		versions[i] = fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}},
			schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`,
			name, i == len(versions)-1, properties)
	}
	return crd[:strings.Index(crd, "versions:")] + "versions: [" + strings.Join(versions, ", ") + "]}}"
}

func widgetWith(version, spec string) string {
	return strings.Replace(strings.TrimSuffix(widget, "}"), "/v1", "/"+version, 1) + ", spec: {" + spec + "}}"
}

// edit changes an object as a person or a controller would, with a JSON patch.
func (f *fixture) edit(document, manager, op, path, value string) {
	f.Helper()
	patch := fmt.Sprintf(`[{"op": %q, "path": %q, "value": %s}]`, op, path, value)
	f.must(f.client.Patch(f.Context(), f.live(document), client.RawPatch(types.JSONPatchType, []byte(patch)),
		client.FieldOwner(manager)))
}

// shows requires the value at a path, as fmt prints it.
func (f *fixture) shows(document, path, want string) {
	f.Helper()
	if got, _ := view(f.live(document)).Lookup(path); fmt.Sprint(got) != f.expand(want) {
		f.Fatalf("%s is %v, want %s", path, got, f.expand(want))
	}
}

const container = "/spec/template/spec/containers/0"

// testClashes has somebody else set a field that cannot stand beside the bundle's.
func testClashes(f *fixture) {
	const fromPod = "valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}"
	f.create("kubectl-create", namespace)
	for i, c := range []struct{ theirs, ours, path, want string }{
		{"ports: [{name: web, port: 8080}]", "ports: [{name: web, port: 80}]", "/spec/ports/0/port", "80"},
		{"ports: [{port: 8080}]", "ports: [{port: 80}]", "/spec/ports/0/port", "80"},
		{"ports: [{name: a, containerPort: 1}]", "ports: [{name: a, containerPort: 2}]", "/ports",
			"[map[containerPort:2 name:a protocol:TCP]]"},
		{"env: [{name: A, " + fromPod + "}]", "env: [{name: A, value: a}]", "/env", "[map[name:A value:a]]"},
		{"env: [{name: A, value: a}]", "env: [{name: A, " + fromPod + "}]", "/env/0/value", "<nil>"},
		{"livenessProbe: {tcpSocket: {port: 1}}", "livenessProbe: {exec: {command: [x]}}", "/livenessProbe/tcpSocket",
			"<nil>"},
		{"livenessProbe: {exec: {command: [x]}}", "livenessProbe: {tcpSocket: {port: 1}}", "/livenessProbe/exec", "<nil>"},
	} {
		for _, manager := range []string{"helm", "kubectl-edit"} {
			name, path := fmt.Sprint(manager, "-", i), c.path
			document := func(text string) string { return service(name, text) }
			if !strings.HasPrefix(path, "/spec") {
				path = container + path
				document = func(text string) string { return strings.Replace(deployment("a", text), "web", name, 1) }
			}
			f.create(manager, document(c.theirs))
			ours := f.addon("$-"+name, "1.0.0", document(c.ours))
			before := f.live(document(c.ours)).GetResourceVersion()
			preview := f.apply(Options{Adopt: true, DryRun: true}, ours).Addons[0].Changes[0]
			if !strings.Contains(preview.Diff, "\n-") || f.live(document(c.ours)).GetResourceVersion() != before {
				f.Errorf("%s: the dry run wrote, or showed %s", name, preview.Diff)
			}
			f.apply(Options{Adopt: true}, ours)
			f.shows(document(c.ours), path, c.want)
			f.did(f.apply(Options{}, ours))
		}
	}
}

func testEditedPort(f *fixture) {
	web := service("web", "ports: [{name: web, port: 80}]")
	v1 := f.addon("$", "1.0.0", namespace, web)
	f.apply(Options{}, v1)
	f.edit(web, "kubectl-edit", "replace", "/spec/ports/0/port", "8080")
	f.edit(web, "kubectl-edit", "add", "/spec/ports/-", `{"name": "debug", "port": 9}`)
	f.did(f.apply(Options{}, v1), "configured Service web")
	f.shows(web, "/spec/ports/name=web/port", "80")
	f.shows(web, "/spec/ports/name=debug/port", "9")
}

func testResourceVersions(f *fixture) {
	const size, defaulted = "size: {type: integer}", "size: {type: integer}, mode: {type: string, default: fast}"
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, widgets("v1beta1 "+size), widgetWith("v1beta1", "size: 1")))
	f.patch(widgetWith("v1beta1", ""), "controller", `{"metadata": {"labels": {"seen": "yes"}}}`)
	both := widgets("v1beta1 "+size, "v1 "+defaulted)
	f.apply(Options{}, f.addon("$", "2.0.0", namespace, both, widgetWith("v1", "size: 2")))
	testenv.Eventually(f, "the default", func() bool { return f.field(widget, "spec", "mode") == "fast" })
	f.apply(Options{}, f.addon("$", "3.0.0", namespace, both, widgetWith("v1", "size: 3")))

	f.patch(widgetWith("v1beta1", ""), "old-controller", `{"metadata": {"labels": {"seen": "again"}}}`)
	f.setStatus(crd, `{"storedVersions": ["v1"]}`)
	for _, n := range []string{"4", "5"} {
		next := f.addon("$", n+".0.0", namespace, widgets("v1 "+defaulted), widgetWith("v1", "size: "+n))
		f.apply(Options{DryRun: true}, next)
		f.apply(Options{}, next)
		f.shows(widget, "/spec", "map[mode:fast size:"+n+"]")
		f.did(f.apply(Options{}, next))
	}
}

func testNulls(f *fixture) {
	definition := widgets(`v1 limits: {type: object, properties: {cpu: {type: string}}},
		items: {type: array, items: {type: object, properties: {tags: {type: array, items: {type: string}}}}},
		values: {type: object, x-kubernetes-preserve-unknown-fields: true}`)
	for i, c := range []struct{ spec, want string }{
		{"limits: null, items: [{tags: null}], values: {unset: null}", "map[items:[map[]] values:map[unset:<nil>]]"},
		{"limits: {cpu: a}", "map[limits:map[cpu:a]]"},
		{"limits: {}", "map[limits:map[]]"},
		{"limits: {cpu: a}", "map[limits:map[cpu:a]]"},
		{"limits: null, items: []", "map[items:[]]"},
	} {
		next := f.addon("$", fmt.Sprint(i, ".0.0"), namespace, definition, widgetWith("v1", c.spec))
		f.apply(Options{}, next)
		f.shows(widget, "/spec", c.want)
		f.did(f.apply(Options{}, next))
		f.did(f.apply(Options{DryRun: true}, next))
	}
}

func testNodePorts(f *fixture) {
	on := func(name string, port int) string {
		return service(name, fmt.Sprintf("type: NodePort, ports: [{port: 80, nodePort: %d}]", port))
	}
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, on("old", 30001)))
	renamed := f.addon("$", "2.0.0", namespace, configMap("a"), on("new", 30001))
	_, err := f.try(Options{}, renamed)
	f.says(err, `node port 30001 of Service "$/old"`, "--recreate")
	if f.has(configMap("a")) {
		f.Fatal("the upgrade began")
	}
	for _, dryRun := range []bool{true, false} {
		f.did(f.apply(Options{Recreate: true, DryRun: dryRun}, renamed),
			"created ConfigMap a", "deleted Service old", "created Service new")
	}
	f.did(f.apply(Options{}, f.addon("$", "3.0.0", namespace, on("new", 30002), on("heir", 30001))),
		"deleted ConfigMap a", "configured Service new", "created Service heir")
	_, err = f.try(Options{Recreate: true}, f.addon("$-other", "1.0.0", on("heir2", 30001)))
	f.says(err, "already allocated")
}

func testMissingNamespace(f *fixture) {
	role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $}}`
	for _, dryRun := range []bool{true, false} {
		_, err := f.try(Options{DryRun: dryRun}, f.addon("$", "1.0.0", role, configMap("a")))
		f.says(err, `needs Namespace "$", which does not exist`)
	}
	if inv, _ := f.Inventory(f.Context(), f.name); inv != nil || f.has(role) {
		f.Error("something was written")
	}
}

// testCRDFromV1beta1 needs a server that still has that version, which kept unknown fields by default.
func testCRDFromV1beta1(t *testing.T, server *testenv.APIServer) {
	const old = `{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition,
		metadata: {name: widgets.$.example.org},
		spec: {group: $.example.org, scope: Namespaced, names: {kind: Widget, plural: widgets}, version: v1}}`
	for _, name := range []string{"applied", "adopted"} {
		f := newFixture(t, server, name)
		if name == "applied" {
			f.apply(Options{}, f.addon("$", "1.0.0", old))
		} else {
			f.create("some-operator", old)
		}
		v2 := f.addon("$", "2.0.0", widgets("v1 mode: {type: string, default: fast}"))
		f.apply(Options{Adopt: true}, v2)
		f.shows(crd, "/spec/preserveUnknownFields", "<nil>")
		f.did(f.apply(Options{}, v2))
	}
}

func testUnchangedObjectsAreNotSent(f *fixture) {
	const pinned = "nodeSelector: {a: b"
	web := func(selector string) string {
		return strings.Replace(deployment("a", ""), "containers:", selector+"}, containers:", 1)
	}
	v1 := f.addon("$", "1.0.0", namespace, crd, widget, configMap("a"), web(pinned))
	f.apply(Options{}, v1)
	f.patch(web(pinned), "controller", `{"metadata": {"annotations": {"revision": "1"}}}`)
	f.intercept(func(r *http.Request, _ bool, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodGet {
			f.Errorf("an apply with nothing to do sent %s %s", r.Method, r.URL)
		}
		return next.RoundTrip(r)
	}).apply(Options{}, v1)

	// A version that only adds to a map, and whose apply is killed before it is recorded.
	_, err := f.intercept(func(r *http.Request, write bool, next http.RoundTripper) (*http.Response, error) {
		if write && f.field(web(pinned), "spec", "template", "spec", "nodeSelector", "c") != nil {
			return nil, errors.New("killed")
		}
		return next.RoundTrip(r)
	}).try(Options{}, f.addon("$", "2.0.0", namespace, crd, widget, configMap("a"), web(pinned+", c: d")))
	f.says(err, "killed")
	f.did(f.apply(Options{}, v1), "configured Deployment web")

	f.patch(web(pinned), "kubectl-edit", `{"spec": {"template": {"spec": {"nodeSelector": {"e": "f"}}}}}`)
	f.did(f.apply(Options{}, v1), "configured Deployment web")
	f.shows(web(pinned), "/spec/template/spec/nodeSelector", "map[a:b]")
}

// testUnreadableResource has a resource fail to be read until the upgrade has begun, as when its converter is down.
func testUnreadableResource(f *fixture) {
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, crd, widgetWith("v1", `token: "", size: 1`)))
	f.edit(widget, "controller", "replace", "/spec/token", `"set"`)
	report := f.intercept(func(r *http.Request, _ bool, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/widgets/one") && !f.has(configMap("fix")) {
			return nil, errors.New("conversion webhook for widgets failed")
		}
		return next.RoundTrip(r)
	}).apply(Options{}, f.addon("$", "2.0.0", namespace, crd, configMap("fix"), widgetWith("v1", `token: "", size: 2`)))
	f.did(report, "created ConfigMap fix", "configured Widget one")
	f.shows(widget, "/spec", "map[size:2 token:set]")
}
