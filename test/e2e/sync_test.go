package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/fleet/channelsync"
	"bundlectl.dev/pkg/channel"
)

// syncedFleet is three clusters with real operators, and the publisher of their channel.
type syncedFleet struct {
	t *testing.T
	publisher
	sites []*site
	ids   []string
	// broken holds the versions whose pods fail.
	broken map[string]bool
}

// TestAChannelRunsItself has no kubelets, so it writes the Deployments' status itself.
func TestAChannelRunsItself(t *testing.T) {
	t.Parallel() // it mostly waits
	f := &syncedFleet{t: t, publisher: inDirectory(t), broken: map[string]bool{}}
	for range 3 {
		s := newSite(t, testenv.StartAPIServer(t, "1.34"))
		f.sites = append(f.sites, s)
		f.ids = append(f.ids, s.kubectl("get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}"))
	}
	f.writeSpec("halt")
	f.release("1.0.0")
	f.do("channel sync -f stable.yaml").Prints("| app    | 1.0.0   | take | 100%")
	prometheus := f.startOperators()
	viaPrometheus, viaContexts := "--prometheus "+prometheus.URL, "--contexts * --kubeconfig "+f.kubeconfig()
	f.until("the first version", func() bool {
		return prometheus.Value(t, `count(bundlectl_addon_status{version="1.0.0",health="Healthy"})`) == 3
	})

	// A good version walks through its steps, and reaches one cluster in each.
	good := f.stagedVersion("2.0")
	f.release(good)
	var shares []int
	f.until("the rollout to finish", func() bool {
		for _, step := range f.sync(0, viaPrometheus).Steps {
			if step.Action == channelsync.ActionWait {
				continue
			}
			if got := f.running(); slices.Index(append(got, "1.0.0"), "1.0.0") < len(shares) {
				t.Errorf("it went to %d%% while the clusters ran %v", *step.To, got)
			}
			shares = append(shares, *step.To)
		}
		return slices.Contains(shares, 100)
	})
	if !slices.Equal(shares, []int{5, 25, 100}) {
		t.Errorf("it went through %v", shares)
	}
	f.awaitRunning(good, good, good)

	// With Prometheus down nothing moves, and with it a bad version stops at its first step.
	bad := f.stagedVersion("3.0")
	f.broken[bad] = true
	f.release(bad)
	f.sync(0, viaPrometheus)
	f.awaitRunning(bad, good, good)
	if r := f.sync(0, "--prometheus http://"+testenv.FreeAddr(t)); len(r.Changes) > 0 || !strings.Contains(r.Steps[0].Reason, "cannot be asked") {
		t.Errorf("with Prometheus down: %s", r.Markdown())
	}
	for _, source := range []string{viaContexts, viaPrometheus} {
		f.until("the failure to show", func() bool { return f.try("channel sync -f stable.yaml --dry-run "+source).Code == 1 })
	}
	if step := f.sync(1, viaPrometheus).Steps[0]; step.Action != channelsync.ActionHalt || *step.From != 5 {
		t.Errorf("got %+v, want a halt at 5%%", step)
	}
	f.do("channel show stable").Prints("halted: at 5% it failed on 1 cluster")
	if r := f.sync(0, viaPrometheus); len(r.Changes) > 0 {
		t.Errorf("a second sync wrote %v", r.Changes)
	}

	f.writeSpec("yank")
	f.do("channel rollout stable app@" + bad + " --percent 5")
	f.until("the yank", func() bool { return f.try("channel sync -f stable.yaml "+viaContexts).Code == 1 })
	f.awaitRunning(good, good, good)

	// A cluster whose Addon rules a version out does not hold it back.
	f.sites[0].kubectl("patch", "addon/app", "--type=merge", "--patch", `{"spec": {"version": "<3"}}`)
	f.release(f.stagedVersion("4.0"))
	f.sync(0, viaContexts)
	for _, source := range []string{viaContexts, viaPrometheus} {
		f.until("the first step to pass", func() bool {
			return strings.Contains(f.try("channel sync -f stable.yaml --dry-run "+source).Stdout, "5% -> 25%")
		})
	}

	if r := f.sites[0].Shell.Run("kubectl", "apply", "-f", testenv.Root("deploy", "channel-sync", "cronjob.yaml")).OK(); r.Stderr != "" {
		t.Errorf("the CronJob gave warnings, as for a breach of the restricted pod standard: %s", r.Stderr)
	}
	f.Write("shipped.yaml", f.sites[0].kubectl("get", "-n", "channel-sync", "configmap/channel-sync", "-o", `jsonpath={.data.stable\.yaml}`))
	args := f.sites[0].kubectl("get", "-n", "channel-sync", "cronjob/channel-sync", "-o", "jsonpath={..containers[0].args[*]}")
	args = regexp.MustCompile(`--prometheus=\S+`).ReplaceAllLiteralString(args, viaPrometheus)
	f.do(strings.Replace(args, "/etc/channel-sync/stable.yaml", "shipped.yaml", 1)).Notes("no add-on named heartbeat")
}

func (f *syncedFleet) writeSpec(onFailure string) {
	spec := f.Write("stable.yaml", "apiVersion: bundlectl.dev/v1\nkind: ChannelSpec\nname: stable\nfrom: alpha\n"+
		"rollout: {steps: [5, 25, 100], onFailure: "+onFailure+"}\naddons: [{name: app}]\n")
	if _, err := conforms([]byte(testenv.ReadFile(f.t, spec))); err != nil {
		f.t.Error(err)
	}
}

func (f *syncedFleet) release(version string) {
	f.do("push --channel alpha " + f.sites[0].webAddon("app", version, nil))
}

// stagedVersion finds a patch release whose steps of 5, 25 and 100 each add the next cluster.
func (f *syncedFleet) stagedVersion(minor string) string {
	for patch := 0; ; patch++ {
		version := fmt.Sprint(minor, ".", patch)
		in := func(percent, cluster int) bool {
			return (&channel.Entry{Version: version, Rollout: &percent}).OfferedTo("app", f.ids[cluster])
		}
		if in(5, 0) && !in(5, 1) && in(25, 1) && !in(25, 2) {
			return version
		}
	}
}

func (f *syncedFleet) startOperators() *testenv.Prometheus {
	url, _ := f.Serve(f.catalog, "--refresh", "200ms")
	var targets []string
	for _, s := range f.sites {
		s.kubectl("apply", "-f", testenv.Root("deploy", "bundle-operator", "operator.yaml"))
		s.kubectl("wait", "--for=condition=Established", "crd/addons.bundlectl.dev")
		s.kubectlApply(fmt.Sprintf(
			"{apiVersion: bundlectl.dev/v1, kind: Addon, metadata: {name: app}, spec: {catalog: %q, interval: 1s}}", url))
		probes, metrics := testenv.FreeAddr(f.t), testenv.FreeAddr(f.t)
		kubeconfig := s.server.KubeconfigFor(f.t, s.token("bundlectl-system", "bundle-operator"))
		cmd := s.Command("bundle-operator", "--kubeconfig", kubeconfig, "--probe-listen", probes, "--metrics-listen", metrics)
		testenv.Start(f.t, cmd, testenv.Answers("http://"+probes+"/readyz", http.StatusOK))
		targets = append(targets, metrics)
	}
	return testenv.StartPrometheus(f.t, time.Second, targets...)
}

func (f *syncedFleet) kubeconfig() string {
	var clusters, users, contexts string
	for i, s := range f.sites {
		clusters += fmt.Sprintf("{name: c%d, cluster: {server: %q, certificate-authority: %q}},", i, s.server.URL, s.config.CAFile)
		users += fmt.Sprintf("{name: c%d, user: {token: %q}},", i, s.config.BearerToken)
		contexts += fmt.Sprintf("{name: c%d, context: {cluster: c%[1]d, user: c%[1]d}},", i)
	}
	return f.Write("fleet", fmt.Sprintf("clusters: [%s]\nusers: [%s]\ncontexts: [%s]\n", clusters, users, contexts))
}

func (f *syncedFleet) sync(status int, source string) (report channelsync.Report) {
	f.t.Helper()
	r := f.try("channel sync -f stable.yaml -o json " + source).Fails(status)
	if _, err := conforms([]byte(r.Stdout)); err != nil {
		f.t.Error(err)
	}
	r.JSON(&report)
	return report
}

// running returns each cluster's version, once its pods have started or failed.
func (f *syncedFleet) running() (versions []string) {
	for _, s := range f.sites {
		web := webIn("app")
		if !s.exists(web) {
			return nil
		}
		containers, _, _ := unstructured.NestedSlice(web.Object, "spec", "template", "spec", "containers")
		_, version, _ := strings.Cut(containers[0].(map[string]any)["image"].(string), ":")
		versions = append(versions, version)
		if observed, _, _ := unstructured.NestedInt64(web.Object, "status", "observedGeneration"); observed == web.GetGeneration() {
			continue
		}
		status := `"readyReplicas": 1, "availableReplicas": 1, "conditions": [{"type": "Available", "status": "True"},
			{"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]`
		if f.broken[version] {
			status = `"readyReplicas": 0, "availableReplicas": 0,
				"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]`
		}
		s.must(s.client.Status().Patch(s.Context(), web, merge(
			`{"status": {"observedGeneration": %d, "replicas": 1, "updatedReplicas": 1, %s}}`, web.GetGeneration(), status)))
	}
	return versions
}

func (f *syncedFleet) until(what string, done func() bool) {
	f.t.Helper()
	testenv.Eventually(f.t, what, func() bool {
		time.Sleep(300 * time.Millisecond)
		f.running()
		return done()
	})
}

func (f *syncedFleet) awaitRunning(versions ...string) {
	f.t.Helper()
	f.until(fmt.Sprint("the clusters to run ", versions), func() bool { return slices.Equal(f.running(), versions) })
}

func TestTheAlertRulesFireWhenTheyShould(t *testing.T) {
	sh := testenv.NewShell(t)
	rules := testenv.ReadFile(t, testenv.Root("deploy", "channel-sync", "alerts.yaml"))
	sh.Write("alerts.yaml", rules)
	sh.Write("test.yaml", testenv.ReadFile(t, testenv.Root("test", "e2e", "testdata", "alerts_test.yaml")))
	sh.Run("promtool", "test", "rules", "test.yaml").OK()

	sh.Ctl("push", "--channel", "stable", sh.Addon("dns", "1.0.0"), "catalog")
	sh.Ctl("push", "--channel", "stable", "--percent", "0", sh.Addon("dns", "2.0.0"), "catalog")
	url, _ := sh.Serve(sh.Path("catalog"))
	const halted = `bundle_server_rollout_percent{addon="dns",channel="stable",version="2.0.0"} 0`
	if _, metrics := testenv.Get(t, url+"/metrics"); !strings.Contains(metrics, halted) || strings.Contains(metrics, `"1.0.0"`) {
		t.Errorf("want %s, and no finished rollout, in\n%s", halted, metrics)
	}
}
