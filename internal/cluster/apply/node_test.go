//go:build linux

package apply

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/testenv/node"
	"bundlectl.dev/pkg/manifest"
)

// TestWithPods runs the cases that need pods, or webhooks that are called.
func TestWithPods(t *testing.T) {
	testenv.Isolate(t)
	n := node.Start(t, node.Options{})
	c, err := Connect(cluster.Options{Kubeconfig: n.Kubeconfig})
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]func(*fixture){
		"crashed": testWayBackPastACrashedWebhook, "checked": testResourcesWaitForTheNewWebhook,
		"inuse": testPodsKeepWhatTheyUse, "stateful": testRecreateKeepsPods,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&fixture{t, c, name})
		})
	}
}

// running is a workload of the test node's program, with these fields in its spec, its pods and their container.
func running(kind, app, spec, pod, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %[2]s, namespace: $}, spec: {%[3]s
		selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s
			terminationGracePeriodSeconds: 1, containers: [{name: main, image: %[5]s,
				readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}, %[6]s}]}}}}`,
		kind, app, spec, pod, node.Fixture, container)
}

// withWebhook returns a version whose pods, run with args, serve these webhooks.
func (f *fixture) withWebhook(version, args, spec string, webhooks []string, documents ...string) *addon.Addon {
	for i, fields := range webhooks {
		webhooks[i] = fmt.Sprintf(`{name: n%d.$.example.org, sideEffects: None, admissionReviewVersions: [v1],
			timeoutSeconds: 2, clientConfig: {service: {name: hook, namespace: $}}, %s}`, i, fields)
	}
	chosen := f.addon("$", version, append(documents, namespace,
		service("hook", "selector: {app: hook}, ports: [{port: 443, targetPort: 8443}]"),
		running("Deployment", "hook", spec, "volumes: [{name: tls, secret: {secretName: tls}}],",
			"volumeMounts: [{name: tls, mountPath: /tls}], args: [-tls=/tls, "+args+"]"),
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $},
			webhooks: [`+strings.Join(webhooks, ", ")+`]}`)...)
	chosen.Secrets = []addon.Secret{{Name: "tls", Namespace: f.name, Certificate: &addon.Certificate{Service: "hook"}}}
	return chosen
}

func rule(group, resources string) string {
	return fmt.Sprintf(
		`rules: [{apiGroups: [%q], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [%s]}]`, group,
		resources)
}

func testWayBackPastACrashedWebhook(f *fixture) {
	version := func(v, args string) *addon.Addon {
		return f.withWebhook(v, args, "strategy: {type: Recreate},", []string{
			rule("", "configmaps, pods") + ", namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $}}",
			rule("", "configmaps") + ", objectSelector: {matchLabels: {bundlectl.dev/inventory: $}}",
		}, settings("a: v"+v), configMap("only-"+v))
	}
	create := func(value string) error {
		stranger := refOf(f.live(settings(""))).stub()
		stranger.SetName("stranger")
		stranger.Object["data"] = map[string]any{"a": value}
		return f.client.Create(f.Context(), stranger, client.DryRunAll)
	}
	works := func() {
		f.Helper()
		testenv.Eventually(f, "the webhook to tell good from bad", func() bool {
			return create("good") == nil && strings.Contains(fmt.Sprint(create("bad")), "denied by the fixture")
		})
	}
	good := version("1.0.0", "-deny=bad")
	f.apply(Options{Wait: true}, good)
	works()

	f.apply(Options{}, version("2.0.0", "-crash=broken"))
	testenv.Eventually(f, "the webhook to fail closed", func() bool { return isWebhookDown(create("good")) })
	f.apply(Options{Wait: true}, good)
	works()
	f.shows(settings(""), "/data/a", "v1.0.0")

	// A version that runs, and denies the way back.
	f.apply(Options{Wait: true}, version("3.0.0", "-deny=1.0.0"))
	f.apply(Options{Wait: true}, good)
	works()
	if f.has(configMap("only-2.0.0")) || f.has(configMap("only-3.0.0")) {
		f.Error("something was not pruned")
	}
	f.did(f.apply(Options{}, good))
	f.remove(Options{}, "$")
}

func testResourcesWaitForTheNewWebhook(f *fixture) {
	version := func(v, args, shape string) *addon.Addon {
		return f.withWebhook(v, args, "", []string{rule("$.example.org", "widgets")}, crd, widgetWith("v1", "shape: "+shape))
	}
	f.apply(Options{}, version("1.0.0", "-delay=2s, -deny=round", "flat"))
	f.apply(Options{}, version("1.0.1", "-delay=2s, -deny=round", "square")) // while no pod serves
	f.apply(Options{}, version("2.0.0", "-delay=2s, -deny=oval", "round"))   // which the old pod denies
	f.shows(widget, "/spec/shape", "round")

	_, err := f.try(Options{}, version("2.0.1", "-delay=2s, -deny=oval", "oval"))
	f.says(err, "denied by the fixture")
}

func (f *fixture) pods(app string) (names []string) {
	f.Helper()
	pods, err := f.listPods(f.Context(), f.name)
	f.must(err)
	for _, pod := range pods {
		if pod.Labels["app"] == app {
			names = append(names, string(pod.UID))
		}
	}
	return slices.Sorted(slices.Values(names))
}

func testPodsKeepWhatTheyUse(f *fixture) {
	version := func(v, args string, documents ...string) *addon.Addon {
		account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: v` + v + `, namespace: $}}`
		return f.addon("$", v+".0.0", append(documents, namespace, account, configMap("v"+v), running("Deployment", "web", "",
			"serviceAccountName: v"+v+",", "envFrom: [{configMapRef: {name: v"+v+"}}], args: ["+args+"]"))...)
	}
	f.apply(Options{Wait: true}, version("1", "", configMap("unused")))
	f.did(f.apply(Options{}, version("2", "-delay=1h")), "created ServiceAccount v2", "created ConfigMap v2",
		"configured Deployment web", "deleted ConfigMap unused", "kept ConfigMap v1", "kept ServiceAccount v1")

	f.apply(Options{}, version("2", ""))
	_, err := f.waitHealthy(f.Context(), []string{f.name}, 3*time.Minute, nil)
	f.must(err)
	f.did(f.apply(Options{}, version("2", "")), "deleted ConfigMap v1", "deleted ServiceAccount v1")

	before := f.pods("web")
	changed := version("2", "")
	i := slices.IndexFunc(changed.Objects, func(o manifest.Object) bool { return o.Kind() == "ConfigMap" })
	changed.Objects[i] = changed.Objects[i].With("/data/a", "new")
	f.apply(Options{Wait: true}, changed)
	if after := f.pods("web"); len(after) != 1 || after[0] == before[0] {
		f.Errorf("the pods %s became %s", before, after)
	}
}

func testRecreateKeepsPods(f *fixture) {
	db := func(serviceName string) string {
		return running("StatefulSet", "db", "updateStrategy: {type: OnDelete}, serviceName: "+serviceName+",", "", "")
	}
	agent := running("DaemonSet", "agent", "updateStrategy: {type: OnDelete},", "", "")
	f.apply(Options{Wait: true}, f.addon("$", "1.0.0", namespace, db("old"), agent))
	before := slices.Concat(f.pods("db"), f.pods("agent"))

	reselected := strings.ReplaceAll(agent, "{app: agent}", "{app: renamed, part: agent}")
	f.did(f.apply(Options{Recreate: true}, f.addon("$", "2.0.0", namespace, db("new"), reselected)),
		"recreated StatefulSet db", "recreated DaemonSet agent")
	testenv.Eventually(f, "the new workloads to adopt the pods", func() bool {
		return f.field(db(""), "status", "readyReplicas") == int64(1) && f.field(agent, "status", "numberReady") == int64(1)
	})
	if after := slices.Concat(f.pods("db"), f.pods("renamed")); len(after) != 2 || !slices.Equal(after, before) {
		f.Errorf("the pods %s became %s", before, after)
	}
}
