package choose

import (
	"fmt"
	"strings"
	"testing"

	"bundlectl.dev/pkg/manifest"
)

const webAddon = `---
{apiVersion: v1, kind: Namespace, metadata: {name: web, labels: {tier: edge}}}
---
{apiVersion: v1, kind: Service, metadata: {name: hook, namespace: web}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: web, labels: {app: web}}
spec:
  template:
    spec:
      containers:
      - {name: main, image: "nginx:1", args: [--leader-namespace=web, --name=web, "https://hook.web.svc:443", db.other.svc], env: [{name: A, value: "on"}]}
      - {name: side, image: quay.io/x/side}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader, namespace: kube-system}
roleRef: {kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- {kind: ServiceAccount, name: web, namespace: web}
- {kind: ServiceAccount, name: prometheus, namespace: monitoring}
- {kind: User, name: "system:serviceaccount:web:web"}
- {kind: Group, name: "system:serviceaccounts:web"}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.org}, spec: {service: {name: hook, namespace: web}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: web, annotations: {cert-manager.io/inject-ca-from: web/serving}}
webhooks:
- name: a.example.org
  clientConfig: {service: {name: hook, namespace: web}}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, web]}
    - {key: tier, operator: In, values: [web]}
---
{apiVersion: example.org/v1, kind: Widget, metadata: {name: one}, spec: {sizes: [{name: a}, {name: b}], big: 9007199254740993}}
`

// customised returns the add-on's objects by kind, each printed on one line.
func customised(t *testing.T, fields string) map[string]string {
	t.Helper()
	w := newFixture(t)
	w.write("web.yaml", webAddon)
	w.write("patches/replicas.yaml", "\ufeffkind: Deployment\r\nmetadata: {name: web}\r\nspec: {replicas: 3}\r\n---\r\nkind: Service\r\nmetadata: {name: hook}\r\n$patch: delete\r\n")
	return byKind(w.apply("web@0.0.0", "{name: web, path: web.yaml, "+fields+"}").Addons[0].Objects)
}

func byKind(objects []manifest.Object) map[string]string {
	lines := map[string]string{}
	for _, o := range objects {
		lines[o.Kind()] = strings.ReplaceAll(fmt.Sprint(o.Content), "map[", "[")
	}
	return lines
}

func requireIn(t *testing.T, objects map[string]string, want map[string][]string) {
	t.Helper()
	for kind, phrases := range want {
		for _, phrase := range phrases {
			if !strings.Contains(objects[kind], phrase) {
				t.Errorf("want %q in %s: %s", phrase, kind, objects[kind])
			}
		}
	}
}

func TestReferencesFollowAMove(t *testing.T) {
	requireIn(t, customised(t, "namespace: edge"), map[string][]string{
		"Namespace":  {"labels:[tier:edge] name:edge"},
		"Deployment": {"name:web namespace:edge", "[--leader-namespace=edge --name=web https://hook.edge.svc:443 db.other.svc]"},
		"RoleBinding": {
			"name:reader namespace:kube-system", "name:web namespace:edge", "name:prometheus namespace:monitoring",
			"system:serviceaccount:edge:web", "system:serviceaccounts:edge",
		},
		"APIService":                     {"metadata:[name:v1.example.org]", "name:hook namespace:edge"},
		"ValidatingWebhookConfiguration": {"edge/serving", "name:hook namespace:edge", "NotIn values:[kube-system edge]", "In values:[web]"},
		"Widget":                         {"namespace:edge"},
	})
	if objects := customised(t, "namespace: kube-system"); objects["Namespace"] != "" {
		t.Errorf("the cluster's own namespace would become the add-on's: %s", objects["Namespace"])
	}
}

func TestPatches(t *testing.T) {
	objects := customised(t, `namespace: edge, labels: {team: 1.10}, imageRegistry: inside.invalid/m, patches: [
    {path: patches/replicas.yaml},
    {patch: "spec: {template: {spec: {containers: [{name: side, $patch: delete}, {name: main, env: [{name: B, value: b}]}, {name: new, image: inside.invalid/m/own}]}}}",
     target: {kind: Deploy.*, namespace: web, labelSelector: "app=web,team"}},
    {patch: "[{op: add, path: /spec/sizes/-, value: {name: c}}]", target: {group: example.org, version: v1, namespace: edge}},
    {patch: "{kind: APIService, metadata: {name: v1.example.org}, spec: {service: null, list: [a]}}"}]`)
	requireIn(t, objects, map[string][]string{
		"Deployment": {"replicas:3", "[name:B value:b] [name:A value:on]", "image:inside.invalid/m/docker.io/library/nginx:1", "image:inside.invalid/m/own", "labels:[app:web team:1.10]"},
		"Widget":     {"big:9007199254740993 sizes:[[name:a] [name:b] [name:c]]"},
		"APIService": {"spec:[list:[a]]"},
	})
	if objects["Service"] != "" || strings.Contains(objects["Deployment"], "name:side") || strings.Count(objects["Deployment"], "team") != 1 {
		t.Errorf("got %s and %s", objects["Service"], objects["Deployment"])
	}
	requireIn(t, customised(t, `patches: [{patch: "spec: {sizes: [{name: z}]}", target: {kind: Widget}}]`), map[string][]string{"Widget": {"sizes:[[name:z]]"}})
}

func TestPortsMergeByNumberAndProtocol(t *testing.T) {
	const ports = "[{#: 53, protocol: UDP}, {#: 53}, {#: 67, protocol: UDP}]"
	for patch, want := range map[string]string{
		"{#: 53, protocol: TCP, name: a}":                                  "[[#:53 protocol:UDP] [#:53 name:a protocol:TCP] [#:67 protocol:UDP]]",
		"{#: 53, protocol: UDP, name: a}, {#: 53, protocol: TCP, name: b}": "[[#:53 name:a protocol:UDP] [#:53 name:b protocol:TCP] [#:67 protocol:UDP]]",
		"{#: 53, protocol: UDP, $patch: delete}":                           "[[#:53] [#:67 protocol:UDP]]",
		"{#: 53, name: a}, {#: 67, name: b}":                               "[[#:53 protocol:UDP] [#:53 name:a] [#:67 name:b protocol:UDP]]",
		"{#: 67, protocol: TCP}":                                           "[[#:67 protocol:TCP] [#:53 protocol:UDP] [#:53] [#:67 protocol:UDP]]",
	} {
		spell := func(text string) string { return strings.ReplaceAll(text, "#", "containerPort") }
		pod := func(ports string) string {
			return spell("{apiVersion: v1, kind: Pod, metadata: {name: dns}, spec: {containers: [{name: dns, ports: " + ports + "}]}}")
		}
		w := newFixture(t)
		w.write("dns.yaml", "---\n"+pod(ports))
		o := w.apply("dns@0.0.0", `{name: dns, path: dns.yaml, patches: [{patch: "`+pod("["+patch+"]")+`"}]}`).Addons[0].Objects[0]
		if got := strings.ReplaceAll(fmt.Sprint(o.Get("spec", "containers")), "map[", "["); got != "[[name:dns ports:"+spell(want)+"]]" {
			t.Errorf("%s: got %s, want %s", patch, got, want)
		}
	}
}

func TestAPatchMustMatch(t *testing.T) {
	w := newFixture(t)
	w.write("web.yaml", webAddon)
	const item = "name: web\n  path: web.yaml\n  patches:\n  - "
	_ = w.refuses(item+`{patch: "{kind: Deployment, metadata: {name: we}}"}`, "addons.yaml:7", "matches nothing (kind Deployment, name we)", `has: Deployment "web/web"`)
	_ = w.refuses(item+`{patch: "a: b", target: {kind: DaemonSet}}`, "has: APIService, Deployment")
	_ = w.refuses(item+`{patch: "[{op: replace, path: /spec/absent/x, value: 1}]", target: {kind: Service}}`, `Service "web/hook"`, "/spec/absent/x")
	_ = w.refuses(item+`{patch: "[{op: remove, path: /metadata}]", target: {kind: Service}}`, "takes the apiVersion, kind or name")
}

func TestAPatchsErrorsQuoteNoValue(t *testing.T) {
	w := newFixture(t)
	w.write("web.yaml", webAddon)
	for patch, cause := range map[string]string{
		"spec: {template: {spec: {containers: [{name: main, env: [{value: hunter2}]}]}}}": "merge key: name",
		"spec: {a: hunter2, $patch: unheard}":                                             "unknown patch type",
		"a: *hunter2":                                                                     "unknown anchor",
		"a: !!int hunter2":                                                                "not a valid !!int",
		"a: {{hunter2}}":                                                                  "unrendered template",
		"a: [hunter2":                                                                     "expected ',' or ']'",
	} {
		err := w.refuses(`{name: web, path: web.yaml, patches: [{target: {kind: Deployment}, patch: "`+patch+`"}]}`, cause)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestPatchesThatMultiplyAreRefused(t *testing.T) {
	w := newFixture(t)
	w.write("web.yaml", webAddon)
	var copies, patches []string
	aliases := "a0: &a0 [x, x]"
	for n := range 40 {
		copies = append(copies, fmt.Sprintf("{op: copy, from: /metadata, path: /metadata/k%d}", n))
		patches = append(patches, fmt.Sprintf(`{target: {kind: Service}, patch: "[%s]"}`, copies[n]))
		aliases += fmt.Sprintf(", a%d: &a%[1]d [*a%d, *a%[2]d]", n+1, n)
	}
	item := func(patches ...string) string {
		return "{name: web, path: web.yaml, patches: [" + strings.Join(patches, ", ") + "]}"
	}
	patch := func(text string) string { return `{target: {kind: Service}, patch: "` + text + `"}` }
	_ = w.refuses(item(patch("["+strings.Join(copies, ", ")+"]")), "addons.yaml:4", "patches may add 2 MiB")
	_ = w.refuses(item(patches...), "addons.yaml:4", "patches may add 2 MiB")
	_ = w.refuses(item(patch("{"+aliases+"}")), "addons.yaml:4", "aliases")
	within, _, _ := strings.Cut(aliases, ", a15:")
	_ = w.refuses(item(patch("{"+within+"}")), "addons.yaml:4", "aliases")
	w.apply("web@0.0.0", item(append(patches[:3], patch("{spec: {a: &a [x], b: *a}}"))...))
}

func TestAMoveRewritesOnlyReferencesToWhatMoves(t *testing.T) {
	const objects = `---
{apiVersion: v1, kind: Service, metadata: {name: own, namespace: watch}}
---
apiVersion: v1
kind: Pod
metadata: {name: app, namespace: watch}
spec:
  containers:
  - {name: main, image: app, args: [own.watch.svc, p-0.own.watch.svc.cluster.local, "http://own.watch/x", "own.watch:80", own.watch]}
  - {name: side, image: app, args: [other.watch.svc, "other.watch:80", --namespace=watch]}
---
apiVersion: example.org/v1
kind: Route
metadata: {name: route, namespace: watch}
spec: {backendRefs: [{name: own, namespace: watch}, {name: other, namespace: watch}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: readers}
subjects: [{kind: ServiceAccount, name: other, namespace: watch}, {kind: ServiceAccount, name: default, namespace: watch}]
`
	const namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: watch}}\n"
	for _, c := range []struct{ more, requires, others string }{
		{"", "", "watch"},
		{namespace, "{name: lib}", "watch"},
		{namespace, "", "new"}, // the namespace is its own, and goes with all that is made in it
	} {
		w := newFixture(t)
		w.push("stable", "lib@1.0.0")
		w.write("app.yaml", objects+c.more)
		selection, err := w.resolve("{name: app, path: app.yaml, namespace: new, requires: [" + c.requires + "]}")
		w.must(err)
		requireIn(t, byKind(selection.Addons[len(selection.Addons)-1].Objects), map[string][]string{
			"Pod": {
				"[own.new.svc p-0.own.new.svc.cluster.local http://own.new/x own.new:80 own.watch]",
				"[other." + c.others + ".svc other.watch:80 --namespace=new]",
			},
			"Route":              {"[name:own namespace:new] [name:other namespace:" + c.others + "]"},
			"ClusterRoleBinding": {"name:other namespace:" + c.others, "name:default namespace:new"},
		})
	}
}
