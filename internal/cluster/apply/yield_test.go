package apply

import (
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func secretWith(name, fields string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: $}, %s}`, name, fields)
}

func testPlaceholders(f *fixture) {
	const (
		webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $},
			webhooks: [{name: a.example.org, sideEffects: None, admissionReviewVersions: [v1], rules: [],
				clientConfig: {caBundle: Cg==, service: {name: hook, namespace: $}}}]}`
		api = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.api.$.example.org},
			spec: {group: api.$.example.org, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
				caBundle: cGxhY2Vob2xkZXI=, service: {name: hook, namespace: $}}}`
		denyAll = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: $},
			spec: {podSelector: {}, ingress: []}}`
	)
	secret := secretWith("keys", `stringData: {empty: "", word: CHANGEME, real: ours}`)
	listed := widgetWith("v1", `targets: [{name: a, token: ""}]`)
	documents := []string{namespace, crd, webhook, api, denyAll, secret, listed}
	f.apply(Options{}, f.addon("$", "1.0.0", documents...))
	f.edit(webhook, "injector", "replace", "/webhooks/0/clientConfig/caBundle", `"Q0E="`)
	f.edit(webhook, "injector", "add", "/webhooks/0/rules",
		`[{"apiGroups": ["x"], "apiVersions": ["v1"], "resources": ["y"], "operations": ["CREATE"]}]`)
	f.edit(api, "injector", "replace", "/spec/caBundle", `"Q0E="`)
	f.edit(listed, "controller", "replace", "/spec/targets/0/token", `"set"`)
	f.edit(denyAll, "kubectl-edit", "add", "/spec/ingress", `[{}]`)
	f.patch(secret, "rotator", `{"stringData": {"empty": "1", "word": "2", "real": "3"}}`)

	f.did(f.apply(Options{}, f.addon("$", "1.0.0", documents...)), "configured Secret keys",
		"configured NetworkPolicy deny")
	f.did(f.apply(Options{}, f.addon("$", "2.0.0", documents...)))
	f.shows(webhook, "/webhooks/0/clientConfig/caBundle", "Q0E=")
	f.shows(webhook, "/webhooks/0/rules/0/resources", "[y]")
	f.shows(api, "/spec/caBundle", "Q0E=")
	f.shows(listed, "/spec/targets/0/token", "set")
	f.shows(secret, "/data", "map[empty:MQ== real:b3Vycw== word:Mg==]")

	// A value of our own may be emptied.
	f.apply(Options{}, f.addon("$", "3.0.0", namespace, strings.Replace(secret, "ours", `""`, 1)))
	f.shows(secret, "/data", "map[empty:MQ== real: word:Mg==]")
}

func testAdoptingAFilledSecret(f *fixture) {
	f.create("kubectl-create", namespace, secretWith("tls", "data: {crt: MQ==, more: Mg==}"))
	blank := secretWith("tls", `data: {crt: ""}`)
	for _, version := range []string{"1.0.0", "2.0.0"} {
		f.apply(Options{Adopt: true}, f.addon("$", version, blank))
		f.shows(blank, "/data", "map[crt:MQ== more:Mg==]")
	}
}

func testOtherAutoscalers(f *fixture) {
	const hpa = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: $},
		spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	web := deployment("a", "")
	five, unset := strings.Replace(web, "replicas: 1", "replicas: 5", 1), strings.Replace(web, "replicas: 1,", "", 1)
	scale := func(to string) { f.patch(web, "autoscaler", `{"spec": {"replicas": `+to+`}}`) }
	release := func(version, want string, documents ...string) {
		f.Helper()
		f.apply(Options{}, f.addon("$", version, append(documents, namespace)...))
		f.shows(web, "/spec/replicas", want)
	}
	release("1.0.0", "5", five)
	release("2.0.0", "5", unset, hpa)
	release("2.0.0", "5", unset, hpa)
	scale("7")
	release("2.0.0", "7", unset, hpa)
	release("3.0.0", "5", five) // the autoscaler goes with this upgrade

	f.create("kubectl-create", hpa)
	release("4.0.0", "5", unset)
	scale("8")
	release("5.0.0", "8", web)
	scale("0")
	release("5.0.0", "1", web) // or it would stay off
	f.must(f.client.Delete(f.Context(), f.live(hpa)))

	const scaledObjects = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: scaledobjects.keda.sh}, spec: {group: keda.sh, scope: Namespaced,
		names: {kind: ScaledObject, plural: scaledobjects}, versions: [{name: v1alpha1, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	scale("0")
	release("6.0.0", "0", web, scaledObjects, `{apiVersion: keda.sh/v1alpha1, kind: ScaledObject,
		metadata: {name: web, namespace: $}, spec: {scaleTargetRef: {name: web}}}`)
}

func testRevertedFields(f *fixture) {
	web := deployment("a", "args: [a]")
	v1 := f.addon("$", "1.0.0", namespace, web)
	f.apply(Options{}, v1)
	f.edit(web, "tuner", "replace", container+"/args/0", `"b"`)
	f.edit(web, "tuner", "add", container+"/workingDir", `"/theirs"`)
	got := fmt.Sprint(f.apply(Options{}, v1).Addons[0].Changes[0].Reverted)
	if want := "[{/spec/template/spec/containers/name=web/args tuner}]"; got != want {
		f.Errorf("got %s, want %s", got, want)
	}
}

func testIgnoredFields(f *fixture) {
	web := func(image, fields string) string {
		return strings.Replace(deployment("a", fields), "/web,", "/"+image+",", 1)
	}
	version := func(v string, documents ...string) *addon.Addon {
		chosen := f.addon("$", v, append(documents, namespace, crd)...)
		for kind, paths := range map[string][]string{
			"Deployment": {"/spec/template/spec/containers/name=web/resources", "/spec/template/spec/containers/*/args/1",
				"/metadata/annotations/first"},
			"ConfigMap": {"/data"},
			"Widget":    {"/spec/targets/*/size"},
		} {
			object := chosen.Objects[slices.IndexFunc(chosen.Objects, func(o manifest.Object) bool { return o.Kind() == kind })]
			for _, path := range paths {
				chosen.Ignore = append(chosen.Ignore, manifest.Field{Object: object.Ref(), Path: path})
			}
		}
		return chosen
	}
	first := strings.Replace(web("v1", "args: [a, b], resources: {limits: {cpu: 1, memory: 1Gi}}"),
		"name: web,", "name: web, annotations: {first: only},", 1)
	v1 := version("1.0.0", first, settings("a: one, b: one"), widgetWith("v1", "targets: [{size: 1, color: red}]"))
	f.apply(Options{}, v1)
	f.edit(first, "tuner", "replace", container+"/resources/limits/cpu", `"2"`)
	f.edit(first, "tuner", "replace", container+"/args/1", `"tuned"`)
	f.edit(widget, "tuner", "replace", "/spec/targets/0/size", "5")
	f.patch(settings(""), "tuner", `{"data": {"a": "tuned", "b": null}}`)
	f.did(f.apply(Options{}, v1))

	v2 := version("2.0.0", web("v2", "args: [c, d]"), settings("a: two, b: two"),
		widgetWith("v1", "targets: [{size: 2, color: blue}]"))
	f.did(f.apply(Options{}, v2), "configured Deployment web", "configured Widget one")
	f.did(f.apply(Options{}, v2))
	f.shows(first, container+"/resources", "map[limits:map[cpu:2 memory:1Gi]]")
	f.shows(first, container+"/args", "[c tuned]")
	f.shows(first, "/metadata/annotations/first", "only")
	f.shows(widget, "/spec/targets", "[map[color:blue size:5]]")
	f.shows(settings(""), "/data", "map[a:tuned]")
}

func testGeneratedHookSecret(f *fixture) {
	hook := func(name, fields string) string {
		return strings.Replace(secretWith(name, fields), "$}", `$, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}`,
			1)
	}
	var seen []string
	for _, version := range []string{"1.0.0", "2.0.0"} {
		chosen := f.withSecret(f.addon("$", version, namespace))
		chosen.Hooks = f.parse(hook("key", "stringData: {user: admin}"), hook("copy", "stringData: {same: unset}"))
		chosen.Secrets[0].Copies = []bundle.Copy{
			{Key: "key", To: manifest.Field{Object: chosen.Hooks[1].Ref(), Path: "/stringData/same"}},
		}
		f.apply(Options{}, chosen)
		key := fmt.Sprint(f.field(generated, "data", "key"))
		f.shows(generated, "/data", "map[key:"+key+" user:YWRtaW4=]")
		f.shows(hook("copy", "data: {}"), "/data/same", key)
		seen = append(seen, key)
	}
	if seen[0] != seen[1] {
		f.Error("an upgrade made a new value")
	}
}
