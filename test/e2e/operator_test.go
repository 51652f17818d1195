package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/operator"
)

// operated is a site whose catalog is on a web server, behind a password, and
// whose cluster has the operator.
type operated struct {
	*site
	url, metrics string
	// head, if set, is served in place of stable's; down fails every request.
	head  atomic.Pointer[string]
	down  atomic.Bool
	blobs atomic.Int32
	// upgraded makes the cluster say that it is one minor ahead.
	upgraded atomic.Bool
	// stall, if set, is called before the operator reads db's Deployment for top.
	stall atomic.Pointer[func()]
}

const catalogPassword = "open-sesame-4711"

// TestOperator runs the real program, as the account that its manifest makes.
// The first copy's resync is an hour, so what it does is the work of a watch or an interval.
func TestOperator(t *testing.T) {
	t.Parallel() // it mostly waits
	o := newOperated(t)
	first := o.start("1h")
	o.followsTheChannel()
	o.repairsAndReports()
	standby := o.start("1s")
	testenv.Eventually(t, "the second copy to stand by", func() bool { return strings.Contains(standby.Log(), "leader lease") })
	o.restores("one")
	if strings.Contains(standby.Log(), "Starting workers") {
		t.Error("two operators act at once")
	}
	first.Stop()
	o.refusesBadHeads()
	o.protects()
	o.ordersDependencies()
	o.sharesADependency()
	o.followsAClusterUpgrade()
	o.refusesBadSpecs()
	o.server.StartControllers(t, "garbagecollector")
	o.uninstalls()
	o.orphans()
	if text := first.Log() + standby.Log() + o.kubectl("get", "events", "-o", "yaml"); strings.Contains(text, catalogPassword) {
		t.Error("the password shows in a log or an event")
	}
}

func newOperated(t *testing.T) *operated {
	server := testenv.StartAPIServer(t, "1.34")
	o := &operated{site: newSite(t, server)}
	o.kubectl("apply", "-f", testenv.Root("deploy", "bundle-operator", "operator.yaml"))
	o.kubectl("wait", "--for=condition=Established", "crd/addons.bundlectl.dev")
	o.serveCatalog()
	o.Ctl("key", "generate", "--out", "publisher")
	o.Env = append(o.Env, "BUNDLECTL_KEY="+o.Path("publisher.key"))
	o.kubectl("create", "-n", "bundlectl-system", "secret", "generic", "keys", "--from-file=publisher.pub")
	o.kubectl("create", "-n", "bundlectl-system", "secret", "generic", "login", "--from-literal=username=me", "--from-literal=password="+catalogPassword)
	return o
}

func (o *operated) serveCatalog() {
	files := http.FileServer(http.Dir(o.catalog))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch head := o.head.Load(); {
		case o.down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case password != catalogPassword:
			w.WriteHeader(http.StatusUnauthorized)
		case head != nil && strings.HasSuffix(r.URL.Path, "/stable/head.json"):
			_, _ = w.Write([]byte(*head))
		default:
			if strings.Contains(r.URL.Path, "/blobs/") {
				o.blobs.Add(1)
			}
			files.ServeHTTP(w, r)
		}
	}))
	o.Cleanup(web.Close)
	o.url = web.URL
}

func (o *operated) start(resync string) *testenv.Process {
	probes, metrics := testenv.FreeAddr(o), testenv.FreeAddr(o)
	o.metrics = "http://" + metrics + "/metrics"
	account := rest.CopyConfig(o.config)
	account.BearerToken = o.token("bundlectl-system", "bundle-operator")
	kubeconfig := o.behind(account, func(w http.ResponseWriter, r *http.Request) bool {
		if stall := o.stall.Load(); stall != nil && r.Header.Get("Impersonate-User") != "" && strings.HasSuffix(r.URL.Path, "/db/deployments/web") {
			(*stall)()
		}
		if r.URL.Path != "/version" || !o.upgraded.Load() {
			return false
		}
		_, _ = w.Write([]byte(`{"gitVersion": "v1.35.0"}`))
		return true
	})
	cmd := o.Command("bundle-operator", "--kubeconfig", kubeconfig, "--resync", resync, "--probe-listen", probes, "--metrics-listen", metrics)
	return testenv.Start(o, cmd, testenv.Answers("http://"+probes+"/readyz", http.StatusOK))
}

// declare applies an Addon that follows the signed catalog, with further fields.
func (o *operated) declare(name, fields string) {
	o.Helper()
	o.apply(fmt.Sprintf("---\n{apiVersion: bundlectl.dev/v1, kind: Addon, metadata: {name: %s}, spec: {catalog: %q, trust: {secret: keys}, credentialsSecret: login, %s}}", name, o.url, fields))
}

// await waits until an Addon's status, spelled "VERSION SYNC-REASON HEALTH-REASON", starts as wanted.
func (o *site) await(name, want string) operator.Status {
	o.Helper()
	var addon operator.Addon
	var got string
	failedBefore := o.Failed()
	defer func() {
		if o.Failed() && !failedBefore {
			o.Logf("%s is %q: %+v", name, got, addon.Status)
		}
	}()
	testenv.Eventually(o, name+" to be "+want, func() bool {
		u := named("bundlectl.dev/v1", "Addon", "", name)
		o.exists(u)
		addon = operator.Addon{}
		o.must(runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &addon))
		got = addon.Status.Version
		for _, kind := range []string{"Synced", "Healthy"} {
			if c := meta.FindStatusCondition(addon.Status.Conditions, kind); c != nil {
				got += " " + c.Reason
			}
		}
		return addon.Status.ObservedGeneration == addon.Generation && strings.HasPrefix(got, want)
	})
	return addon.Status
}

// poke has the operator resolve now, and not at the end of the interval.
func (o *operated) poke(name string) {
	o.Helper()
	o.must(o.client.Patch(o.Context(), named("bundlectl.dev/v1", "Addon", "", name), merge(`{"metadata": {"annotations": {"poke": %q}}}`, rand.Text())))
}

func appConfig(name string) *unstructured.Unstructured { return named("v1", "ConfigMap", "app", name) }

func (o *operated) restores(configMap string) {
	o.Helper()
	o.must(o.client.Delete(o.Context(), appConfig(configMap)))
	testenv.Eventually(o, "the ConfigMap to be restored", func() bool { return o.exists(appConfig(configMap)) })
}

func (o *operated) followsTheChannel() {
	o.Ctl("push", o.webAddon("app", "1.0.0", []string{"one"}), o.catalog, "--channel", "stable")
	o.Ctl("push", o.webAddon("app", "2.0.0", []string{"two"}), o.webAddon("app", "3.0.0", []string{"three"}), o.catalog, "--channel", "alpha")
	o.declare("app", "interval: 1s")
	if status := o.await("app", "1.0.0 Synced"); status.Sequence != 1 || !strings.HasPrefix(status.Digest, "sha256:") {
		o.Errorf("got %+v", status)
	}
	o.Ctl("channel", "promote", "alpha", "stable", "app@2.0.0")
	if o.await("app", "2.0.0 Synced"); o.exists(appConfig("one")) {
		o.Error("the upgrade did not prune")
	}
	o.Ctl("channel", "yank", "stable", "app@2.0.0", "--reason", "it leaks")
	o.await("app", "1.0.0 Synced")
	o.Ctl("channel", "promote", "alpha", "stable", "app@3.0.0")
	o.poke("app")
	o.await("app", "3.0.0 Synced")
	o.Ctl("channel", "rollback", "stable", "--to", "3")
	if status := o.await("app", "1.0.0 Synced"); status.Sequence != 5 || o.exists(appConfig("three")) {
		o.Errorf("after the rollback: %+v", status)
	}
}

func (o *operated) repairsAndReports() {
	blobs := o.blobs.Load()
	if health := meta.FindStatusCondition(o.await("app", "1.0.0 Synced Progressing").Conditions, "Healthy"); !strings.Contains(health.Message, `Deployment "app/web"`) {
		o.Errorf("the Deployment is not named in %+v", health)
	}
	o.makeReady("app")
	o.await("app", "1.0.0 Synced Healthy")
	_, metrics := testenv.Get(o, o.metrics)
	if !strings.Contains(metrics, `bundlectl_addon_healthy{addon="app"} 1`) || !strings.Contains(metrics, `channel="stable",version="1.0.0"} 1`) || strings.Contains(metrics, `version="3.0.0"`) {
		o.Errorf("got the metrics %s", metrics)
	}

	o.down.Store(true)
	if status := o.await("app", "1.0.0 ResolveFailed Healthy"); len(status.Errors) != 1 || !strings.Contains(status.Errors[0], "502") {
		o.Errorf("got the errors %q", status.Errors)
	}
	o.restores("one")
	o.down.Store(false)
	if o.await("app", "1.0.0 Synced"); o.blobs.Load() != blobs {
		o.Error("polling a channel that has not changed read blobs")
	}

	o.declare("app", "interval: 1h") // from here on only a watch can notice
	o.await("app", "1.0.0 Synced")
	o.restores("one")
	o.declare("app", "interval: 1h, suspend: true")
	o.await("app", "1.0.0 Suspended Healthy")
	o.must(o.client.Delete(o.Context(), appConfig("one")))
	o.await("app", "1.0.0 Suspended Missing")
	o.declare("app", "interval: 1h")
	o.await("app", "1.0.0 Synced Healthy")
	if events := o.kubectl("get", "events"); !strings.Contains(events, "moved app from 3.0.0 to 1.0.0") {
		o.Errorf("got the events %s", events)
	}
}

// refusesBadHeads runs under a new leader, which knows only what the status holds.
func (o *operated) refusesBadHeads() {
	headFile := o.Path("catalog", "channels", "stable", "head.json")
	o.Ctl("channel", "unyank", "stable", "app@2.0.0")
	offersTwo := testenv.ReadFile(o, headFile)
	o.Ctl("channel", "yank", "stable", "app@2.0.0", "--reason", "it still leaks")
	o.declare("app", "")
	if status := o.await("app", "1.0.0 Synced"); status.Sequence != 7 {
		o.Fatalf("got %+v", status)
	}
	o.head.Store(&offersTwo)
	o.poke("app")
	if status := o.await("app", "1.0.0 Stale Healthy"); status.Sequence != 7 {
		o.Errorf("a replayed head gave %+v", status)
	}

	o.Ctl("key", "generate", "--out", "forger")
	o.Ctl("push", o.webAddon("app", "9.0.0", nil), o.Path("forged"), "--channel", "stable", "--key", "forger.key")
	o.head.Store(new(testenv.ReadFile(o, o.Path("forged", "channels", "stable", "head.json"))))
	o.poke("app")
	o.await("app", "1.0.0 Untrusted Healthy")
	o.head.Store(nil)
}

func (o *operated) protects() {
	o.declare("app", "protect: true")
	o.await("app", "1.0.0 Synced")
	refused := func(err error) bool {
		return err != nil && strings.Contains(err.Error(), "the Addon app protects this object")
	}
	deletion := func() error { return o.client.Delete(o.Context(), appConfig("one"), client.DryRunAll) }
	testenv.Eventually(o, "edits to be refused", func() bool {
		return refused(deletion()) &&
			refused(o.client.Patch(o.Context(), webIn("app"), merge(`{"metadata": {"labels": null}}`), client.DryRunAll)) &&
			refused(o.client.SubResource("scale").Patch(o.Context(), webIn("app"), merge(`{"spec": {"replicas": 0}}`), client.DryRunAll))
	})
	o.declare("app", "protect: true, labels: {team: a}") // the operator itself may
	if o.await("app", "1.0.0 Synced"); o.kubectl("get", "-n", "app", "configmaps", "-l", "team=a", "-o", "name") == "" {
		o.Error("the label is missing")
	}
	o.kubectl("rollout", "restart", "-n", "app", "deployment/web")
	for _, smuggled := range []string{`"metadata": {"labels": {"a": "b"}}, "spec": {`, `"spec": {"paused": true,`} {
		const restart = `"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}`
		if err := o.client.Patch(o.Context(), webIn("app"), merge(`{%s %s}}`, smuggled, restart)); !refused(err) {
			o.Errorf("a restart with %s gave %v", smuggled, err)
		}
	}
	o.declare("app", "protect: true, suspend: true")
	testenv.Eventually(o, "edits to be let through", func() bool { return deletion() == nil })
	o.declare("app", "")
}

func (o *operated) ordersDependencies() {
	o.Ctl("push", o.webAddon("db", "1.0.0", nil), o.Addon("top", "1.0.0", "requires: [{name: db}]"), o.catalog, "--channel", "stable")
	o.declare("top", "serviceAccount: default/top")
	if status := o.await("top", " ApplyFailed"); !strings.Contains(status.Errors[0], `"system:serviceaccount:default:top" cannot`) {
		o.Errorf("an account with no rights gave %q", status.Errors)
	}
	o.accountFor("top", "top")
	o.poke("top")
	if status := o.await("top", " WaitingForDependency NotInstalled"); fmt.Sprint(status.Dependencies) != "[db]" {
		o.Errorf("got %+v", status)
	}
	o.makeReady("db")
	o.await("top", "1.0.0 Synced Healthy")
}

// sharesADependency has two Addons want one dependency in different ways.
func (o *operated) sharesADependency() {
	o.Ctl("push", o.Addon("twin", "1.0.0", "requires: [{name: db}]"), o.catalog, "--channel", "stable")
	o.declare("twin", "imageRegistry: other.invalid")
	if status := o.await("twin", "1.0.0 Synced"); status.Dependencies != nil || o.kubectl("get", "-n", "db", "deployment/web", "-o", "jsonpath={.metadata.generation}") != "1" {
		o.Errorf("the second Addon took the dependency from the first: %+v", status)
	}
}

func (o *operated) followsAClusterUpgrade() {
	o.Ctl("push", o.Addon("twin", "2.0.0", "kubernetes: '>=1.35'"), o.catalog, "--channel", "stable")
	o.declare("twin", "interval: 1h")
	o.await("twin", "1.0.0 Synced")
	o.upgraded.Store(true)
	if status := o.await("twin", "2.0.0 Synced"); status.Kubernetes != "1.35.0" {
		o.Errorf("got %+v", status)
	}
}

func (o *operated) refusesBadSpecs() {
	for i, spec := range []string{`catalog: "` + o.catalog + `"`, `catalog: "file://` + o.catalog + `"`, `git: {url: /srv/repo}`, `interval: soon`, `channel: stable`} {
		o.apply("---\n{apiVersion: bundlectl.dev/v1, kind: Addon, metadata: {name: bad}, spec: {" + spec + "}}")
		if status := o.await("bad", " InvalidSpec"); i < 3 && !strings.Contains(status.Errors[0], "operator's disk") {
			o.Errorf("%s gave %q", spec, status.Errors)
		}
	}
	o.Shell.Run("kubectl", "apply", "-f", o.Write("path.yaml", "---\n{apiVersion: bundlectl.dev/v1, kind: Addon, metadata: {name: bad}, spec: {path: /etc}}")).Fails(1, `unknown field "spec.path"`)
}

func (o *operated) uninstalls() {
	o.ctl("delete", "app").Fails(1, "the operator manages app")
	o.kubectl("annotate", "-n", "app", "configmap/one", "bundlectl.dev/keep=true")
	o.kubectl("delete", "addon/app", "addon/bad", "addon/twin")
	if kept := appConfig("one"); o.exists(webIn("app")) || !o.exists(kept) || kept.GetOwnerReferences() != nil {
		o.Errorf("the Deployment should be gone, and the ConfigMap kept with no owner: %v", kept)
	}
}

// orphans deletes an Addon with --cascade=orphan in the middle of one of its rounds.
func (o *operated) orphans() {
	var stalled atomic.Bool
	resume := make(chan struct{})
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	o.stall.Store(new(func() { stalled.Store(true); <-resume }))
	testenv.Eventually(o, "a round to begin", stalled.Load)
	o.kubectl("delete", "addon/top", "--cascade=orphan", "--wait=false")
	top := named("bundlectl.dev/v1", "Addon", "", "top")
	testenv.Eventually(o, "the owner references to be taken off", func() bool { return !o.exists(top) || !slices.Contains(top.GetFinalizers(), "orphan") })
	release()
	testenv.Eventually(o, "the Addon to go", func() bool { return !o.exists(top) })
	o.Ctl("status", "top", "db")
	o.Ctl("delete", "top", "db")
	testenv.Eventually(o, "the metrics to go", func() bool {
		_, metrics := testenv.Get(o, o.metrics)
		return !strings.Contains(metrics, "bundlectl_addon_")
	})
}
