package choose

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/customize"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

const plannedObjects = `---
{apiVersion: v1, kind: Service, metadata: {name: hook, namespace: app}}
---
{apiVersion: v1, kind: Secret, metadata: {name: serving, namespace: app}}
---
{apiVersion: v1, kind: Pod, metadata: {name: app, namespace: app}, spec: {containers: [{name: main, image: app}]}}
`

func setEdit(kind, name, path, value string) manifest.Edit {
	field := manifest.Field{Object: manifest.Ref{Kind: kind, Namespace: "app", Name: name}, Path: path}
	return manifest.Edit{Op: manifest.Set, Field: field, Value: []byte(value)}
}

// pushPlanned publishes an add-on with one of each thing that an install plan has.
func (w *fixture) pushPlanned(version string) {
	w.Helper()
	hook := setEdit("Pod", "app", "", `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "namespace": "app",
		"annotations": {"helm.sh/hook": "pre-upgrade"}}, "spec": {"containers": [{"name": "main", "image": "migrate"}]}}`)
	hook.Object.Hook = "pre-upgrade"
	monitor := setEdit("Monitor", "app", "",
		`{"apiVersion": "watch.example/v1", "kind": "Monitor", "metadata": {"name": "app", "namespace": "app"}}`)
	monitor.Object.Group = "watch.example"
	ca := setEdit("Service", "hook", "/spec/ca", "").Field
	plan := &bundle.Plan{
		Parameters: []bundle.Parameter{{Name: "cluster"}, {Name: "replicas", Type: "integer", Default: new("2")}},
		Edits: []manifest.Edit{
			setEdit("Pod", "app", "/spec/hostname", `"`+bundle.TextPlaceholder("cluster")+`"`),
			setEdit("Pod", "app", "/spec/priority", `"`+bundle.ValuePlaceholder("replicas")+`"`),
			hook,
		},
		Changes: []bundle.Change{
			{When: []bundle.Condition{{AnyAPI: []string{"watch.example/v1"}}}, Edits: []manifest.Edit{monitor}},
			{When: []bundle.Condition{{Upgrade: true}}, Edits: []manifest.Edit{setEdit("Pod", "app", "/spec/upgrade", "true")}},
		},
		InstallOnly: []manifest.Field{setEdit("Pod", "app", "/spec/nodeName", "").Field},
		Hooks:       []bundle.PlannedHook{{Object: hook.Object, LeftOut: true}},
		Secrets: []bundle.Secret{{
			Name: "serving", Namespace: "app", Copies: []bundle.Copy{{Key: "ca.crt", To: ca}},
			Certificate: &bundle.Certificate{DNSNames: []string{"hook.app", "hook.app.svc"}},
		}},
	}
	w.pushObjects(bundle.Metadata{Name: "app", Version: version, Plan: plan}, plannedObjects)
}

func (w *fixture) pushObjects(meta bundle.Metadata, text string) {
	w.Helper()
	objects, err := manifest.Parse("objects.yaml", []byte(text))
	w.must(err)
	b, err := bundle.New(meta, objects, bundle.Options{})
	w.must(err)
	_, err = w.writer().Push(w.Context(), []publish.Item{{Bundle: b, Channels: []string{"stable"}}}, publish.PushOptions{})
	w.must(err)
}

// request takes a request for the add-on, by name or from the text of a list, to its objects.
func (w *fixture) request(req addon.Request, list string) (*addon.Addon, error) {
	w.Helper()
	var err error
	if req.List, err = addon.Of("app"); list != "" {
		req.List, err = addon.Parse("addons.yaml", []byte(header+list))
	}
	w.must(err)
	req.Catalog = w.catalog
	selection, err := Objects(w.Context(), req, w.cluster, w.sources)
	if err != nil {
		return nil, err
	}
	a := selection.Addons[len(selection.Addons)-1]
	if req.Purpose == addon.Install {
		w.installed[a.Name] = a.Record
	}
	return a, nil
}

func (w *fixture) gives(req addon.Request, list string, want map[string][]string) *addon.Addon {
	w.Helper()
	a, err := w.request(req, list)
	w.must(err)
	requireIn(w.T, byKind(a.Objects), want)
	return a
}

func withSet(name, value string) addon.Request {
	return addon.Request{Parameters: map[string]string{name: value}}
}

func TestParameters(t *testing.T) {
	w := newFixture(t)
	w.pushPlanned("1.0.0")
	pod := func(text string) map[string][]string { return map[string][]string{"Pod": {text}} }
	for list, want := range map[string]string{
		"": `app: parameter "cluster" is required`,
		"parameters: {cluster: a, clustr: b}\naddons: [{name: app}]":     `addons.yaml:3: parameter "clustr" is not declared: these add-ons have cluster, replicas`,
		"parameters: {cluster: a, replicas: two}\naddons: [{name: app}]": `addons.yaml:3: app: parameter "replicas" has a wrong value`,
		"addons:\n- name: app\n  parameters: {cluster: a, size: 1}":      `addons.yaml:5: app: parameter "size" is not declared`,
	} {
		if _, err := w.request(addon.Request{}, list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", list, err, want)
		}
	}
	if _, err := w.request(withSet("size", "1"), ""); !errors.Is(err, bundle.ErrUnknownParameter) {
		t.Errorf("an unknown name gave %v", err)
	}
	shared := addon.Request{SharedParameters: map[string]string{"cluster": "shared", "unknown": "x"}}
	const list = "parameters: {cluster: top, replicas: 3}\naddons: [{name: app, parameters: {replicas: 4}}]"
	w.gives(shared, "addons: [{name: app}]", pod("hostname:shared priority:2"))
	w.gives(shared, list, pod("hostname:top priority:4"))
	w.gives(withSet("replicas", "5"), list, pod("hostname:top priority:5"))
	w.gives(withSet("cluster", "a: 'b'"), "", pod("hostname:a: 'b' priority:5")) // a name alone keeps the others
	w.gives(withSet("cluster", "c"), "addons: [{name: app}]", pod("hostname:c priority:2"))
}

func TestTheSameRequestAgainIsNoUpgrade(t *testing.T) {
	w := newFixture(t)
	w.pushPlanned("1.0.0")
	for i, cluster := range []string{"a", "a", "b", "b"} {
		a := w.gives(withSet("cluster", cluster), "", nil)
		if got := strings.Contains(byKind(a.Objects)["Pod"], "upgrade:true"); got != (i >= 2) {
			t.Errorf("apply %d is an upgrade: %t", i+1, got)
		}
	}
}

const monitorCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: monitors.watch.example},
  spec: {group: watch.example, scope: Namespaced, names: {kind: Monitor, plural: monitors}, versions: [{name: v1}]}}`

func TestConditionsOnCustomAPIs(t *testing.T) {
	w := newFixture(t)
	w.pushPlanned("1.0.0")
	w.pushObjects(bundle.Metadata{Name: "watcher", Version: "1.0.0"}, "---\n"+monitorCRD)
	req, patched := withSet("cluster", "a"), map[string][]string{"Monitor": {"interval:5"}}
	const item = `{name: app, patches: [{target: {kind: Monitor}, patch: "spec: {interval: 5}"}]}`
	if a := w.gives(req, "addons: ["+item+"]", nil); byKind(a.Objects)["Monitor"] != "" {
		t.Error("a cluster without the API gets a Monitor")
	}
	w.gives(req, "addons: [{name: watcher}, "+item+"]", patched)
	w.gives(req, "addons: ["+item+", {name: watcher}]", patched) // and it comes last
	w.cluster.APIs = []string{"watch.example/v1/Monitor"}
	w.gives(req, "addons: ["+item+"]", patched)
	w.cluster.APIs, w.cluster.Serves = nil, func(_ context.Context, api string) (bool, error) { return api == "watch.example/v1", nil }
	w.gives(req, "addons: ["+item+"]", patched)
}

func TestAnInstallerGetsThePlanCustomised(t *testing.T) {
	w := newFixture(t)
	w.pushPlanned("1.0.0")
	a := w.gives(withSet("cluster", "a"), `addons: [{name: app, namespace: new, imageRegistry: m.invalid, labels: {team: a},
  ignoreFields: [{target: {kind: Service}, paths: [/spec/ports]}]}]`, nil)
	requireIn(t, byKind(a.Hooks), map[string][]string{"Pod": {"labels:[team:a] name:app namespace:new", "m.invalid/docker.io/library/migrate"}})
	s := a.Secrets[0]
	const want = `Secret "new/serving" [hook.new hook.new.svc] /spec/ca of Service "new/hook" ` +
		`[/spec/nodeName of Pod "new/app" /spec/ports of Service "new/hook"]`
	if got := fmt.Sprint(s, s.Certificate.DNSNames, s.Copies[0].To, a.Ignore); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	a = w.gives(withSet("cluster", "a"), `addons: [{name: app, patches: [{target: {kind: Secret}, patch: "$patch: delete"}]}]`, nil)
	if len(a.Secrets) > 0 {
		t.Errorf("a Secret that a patch deleted is generated: %v", a.Secrets)
	}
}

func TestOthersThanInstallers(t *testing.T) {
	w := newFixture(t)
	w.pushPlanned("1.0.0")
	req := withSet("cluster", "a")
	req.Purpose = addon.Print
	if _, err := w.request(req, ""); !errors.Is(err, customize.ErrNeedsInstaller) {
		t.Errorf("printing gave %v", err)
	}
	req.Purpose = addon.PrintPartial
	if a := w.gives(req, "", map[string][]string{"Pod": {"hostname:a"}}); strings.Contains(string(a.Manifest()), "migrate") {
		t.Errorf("an upgrade's hook is printed:\n%s", a.Manifest())
	}
	if b, err := w.gives(addon.Request{Purpose: addon.Carry}, "", nil).Repack(); err != nil || b.Config.Plan == nil {
		t.Errorf("the plan is not carried: %v", err)
	}
	var kinds string
	for _, other := range w.gives(addon.Request{Purpose: addon.Review}, "", nil).Alternatives {
		kinds += fmt.Sprint(byKind(other.Objects))
	}
	if !strings.Contains(kinds, "Monitor") || !strings.Contains(kinds, "upgrade:true") {
		t.Errorf("a review lacks a form: %s", kinds)
	}
}

func TestANameKeepsItsChannelAndItsKey(t *testing.T) {
	w := newFixture(t)
	w.push("lts", "app@1.0.0")
	w.push("stable", "app@2.0.0")
	w.gives(addon.Request{Channel: "lts"}, "", nil)
	if a := w.gives(addon.Request{}, "", nil); a.Version != "1.0.0" {
		t.Errorf("a name alone moved to %s of %s", a.Version, a.Channel)
	}
	if a := w.gives(addon.Request{Channel: "stable"}, "", nil); a.Version != "2.0.0" {
		t.Errorf("naming a channel gave %s", a.Version)
	}
	record := w.installed["app"]
	record.Verified = true
	w.installed["app"] = record
	for _, list := range []string{"", "addons: [{name: app}]"} {
		if _, err := w.request(addon.Request{KeepVerified: true}, list); !errors.Is(err, ErrUnverified) {
			t.Errorf("going on with no key gave %v", err)
		}
	}
}
