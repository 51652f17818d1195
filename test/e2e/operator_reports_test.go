package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/testenv"
)

// TestWhatTheOperatorReports needs no node: it plays the part of the controllers.
func TestWhatTheOperatorReports(t *testing.T) {
	t.Parallel()
	o := newOperated(t)
	process := o.start("1s")
	o.outlastsASilentCatalog()
	o.reportsAYank()
	o.reportsAContestedField()
	o.takesParameters()
	o.runsHooks()
	o.rollsBackAfterTheTimeout()

	o.declare("calm", "protect: true")
	deletion := func() error {
		return o.client.Delete(o.Context(), named("v1", "ConfigMap", "default", "calm"), client.DryRunAll)
	}
	testenv.Eventually(o, "the protection", func() bool { return deletion() != nil })
	since := o.metric(`bundlectl_addon_status_since_timestamp_seconds{addon="calm",.*`)
	process.Stop()
	_, wayOut, _ := strings.Cut(deletion().Error(), "run: kubectl ")
	o.kubectl(strings.Fields(wayOut)...)
	testenv.Eventually(o, "the way out to work with no operator", func() bool { return deletion() == nil })

	o.start("1s")
	o.metric(regexp.QuoteMeta(since))
	o.await("slow", "1.0.0 RolledBack")
}

// metric waits for a line of the metrics, and returns it.
func (o *operated) metric(pattern string) (line string) {
	o.Helper()
	testenv.Eventually(o, "the metrics", testenv.Answers(o.metrics, http.StatusOK))
	testenv.Eventually(o, "the metric "+pattern, func() bool {
		_, metrics := testenv.Get(o, o.metrics)
		line = regexp.MustCompile(pattern).FindString(metrics)
		return line != ""
	})
	return line
}

func (o *operated) event(text string) {
	o.Helper()
	testenv.Eventually(o, "the event "+text, func() bool { return strings.Contains(o.kubectl("get", "events"), text) })
}

func (o *operated) outlastsASilentCatalog() {
	var asked atomic.Int32
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		<-r.Context().Done()
	}))
	defer silent.Close()
	defer silent.CloseClientConnections()
	const count = 6 // more than the operator has workers
	for i := range count {
		o.apply(fmt.Sprintf("---\n{apiVersion: bundlectl.dev/v1, kind: Addon,"+
			" metadata: {name: mute%d, labels: {mute: a}}, spec: {catalog: %s/%[1]d}}", i, silent.URL))
	}
	for i := range count {
		o.await(fmt.Sprint("mute", i), " Resolving")
	}
	o.Ctl("push", o.Addon("calm", "1.0.0", "requires: [{name: base}]"), o.Addon("base", "1.0.0"), o.catalog,
		"--channel", "stable")
	o.declare("calm", "interval: 1s")
	o.await("calm", "1.0.0 Synced Healthy")
	if asked.Load() < count {
		o.Errorf("the silent catalogs got %d requests", asked.Load())
	}
	o.kubectl("delete", "addons", "-l", "mute")
}

func (o *operated) reportsAYank() {
	id := o.kubectl("get", "namespace/kube-system", "-o", "jsonpath={.metadata.uid}")
	status := func(name, sync, yanked string) string {
		return fmt.Sprintf(`bundlectl_addon_status{addon=%q,channel="stable",cluster_id=%q,failed_version="",`+
			`health="Healthy",held="false",kubernetes_version="1.34.\d+",pinned="false",range="",sync=%q,`+
			`version="1.0.0",yanked=%q} 1`, name, id, sync, yanked)
	}
	o.metric(`bundlectl_cluster_status{cluster_id="` + id + `",kubernetes_version="1.34`)
	o.metric(status("calm", "Synced", "false"))
	o.metric(status("base", "NoAddon", "false"))

	o.Ctl("channel", "yank", "stable", "calm@1.0.0", "--reason", "it hums", "--force")
	o.event("calm 1.0.0 is yanked: it hums")
	o.metric(`bundlectl_addon_yanked{addon="calm"} 1`)
	o.metric(`bundlectl_addon_status{addon="calm".*yanked="true"`)
	o.Ctl("channel", "unyank", "stable", "calm@1.0.0")
	o.metric(status("calm", "Synced", "false"))
}

func (o *operated) reportsAContestedField() {
	settings := named("v1", "ConfigMap", "default", "calm")
	meddle := func() {
		o.must(o.client.Patch(o.Context(), settings, merge(`{"data": {"release": "mine"}}`),
			client.FieldOwner("rival")))
	}
	isMine := func() bool { return o.exists(settings) && fmt.Sprint(settings.Object["data"]) == "map[release:mine]" }
	for range 3 {
		meddle()
		testenv.Eventually(o, "the field to be set back", func() bool { return !isMine() })
	}
	if status := o.await("calm", "1.0.0 Contested"); !strings.Contains(fmt.Sprint(status.Contested),
		"/data/release of ConfigMap") {
		o.Errorf("got %+v", status)
	}
	o.event("rival keeps changing")
	o.metric(`bundlectl_addon_contested_fields{addon="calm"} 1`)

	o.declare("calm", "ignoreFields: [{target: {kind: ConfigMap}, paths: [/data/release]}]")
	o.await("calm", "1.0.0 Synced")
	meddle()
	o.declare("calm", "ignoreFields: [{target: {kind: ConfigMap}, paths: [/data/release]}], labels: {a: b}")
	if o.await("calm", "1.0.0 Synced"); !isMine() {
		o.Error("an ignored field was set back")
	}
}

func (o *operated) takesParameters() {
	source := o.Addon("tuned", "1.0.0", "parameters:",
		"- {name: zone, default: ZONE, targets: [{kind: ConfigMap, name: tuned, path: /data/zone}]}",
		"- {name: size, type: integer, default: 1, targets: [{kind: ConfigMap, name: tuned, path: /data/size}]}")
	testenv.WriteFile(o, source+"/objects.yaml",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: tuned, namespace: default}\ndata: {zone: ZONE, size: '1'}\n")
	o.Ctl("push", source, o.catalog, "--channel", "stable")
	const from = "parametersFrom: [{name: facts}], "
	o.declare("tuned", from+"parameters: {size: 3}")
	if status := o.await("tuned", " ResolveFailed"); !strings.Contains(status.Errors[0], `"facts" not found`) {
		o.Errorf("got %q", status.Errors)
	}
	for _, zone := range []string{"east", "west"} {
		o.apply("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: facts, namespace: bundlectl-system}," +
			" data: {zone: " + zone + ", size: '2', other: x}}")
		testenv.Eventually(o, "the zone "+zone, func() bool {
			tuned := named("v1", "ConfigMap", "default", "tuned")
			return o.exists(tuned) && fmt.Sprint(tuned.Object["data"]) == "map[size:3 zone:"+zone+"]"
		})
	}
	for _, bad := range []string{"size: big", "size: [1]", "colour: red"} {
		o.declare("tuned", from+"parameters: {"+bad+"}")
		name, _, _ := strings.Cut(bad, ":")
		if status := o.await("tuned", "1.0.0 InvalidSpec"); !strings.Contains(status.Errors[0], name) {
			o.Errorf("%s gave %q", bad, status.Errors)
		}
	}
}

func (o *operated) runsHooks() {
	for _, version := range []string{"1.0.0", "2.0.0"} {
		source := o.webAddon("hooked", version, nil)
		for _, event := range []string{"post-install", "pre-upgrade", "pre-delete"} {
			testenv.WriteFile(o, source+"/"+event+".yaml", fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %[1]s, namespace: hooked, annotations: {helm.sh/hook: %[1]s}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: registry.invalid/run}]}}}
`, event))
		}
		o.Ctl("push", source, o.catalog, "--channel", "stable")
	}
	o.declare("hooked", "version: 1.0.0")
	if o.await("hooked", "1.0.0 Synced Progressing"); o.exists(named("batch/v1", "Job", "hooked", "post-install")) {
		o.Error("a post hook came before health")
	}
	o.makeReady("hooked")
	o.await("hooked", "1.0.0 HookRunning Progressing")
	o.endJob("hooked", "post-install", batchv1.JobComplete)
	o.await("hooked", "1.0.0 Synced Healthy")

	o.declare("hooked", "version: 2.0.0")
	o.endJob("hooked", "pre-upgrade", batchv1.JobFailed)
	o.await("hooked", "1.0.0 HookFailed Healthy")
	o.metric(`bundlectl_addon_status{addon="hooked".*failed_version="2.0.0".*pinned="true"`)
	o.kubectl("annotate", "addon/hooked", "bundlectl.dev/rerun-jobs=1")
	o.endJob("hooked", "pre-upgrade", batchv1.JobComplete)
	o.await("hooked", "2.0.0 Synced")

	o.kubectl("delete", "addon/hooked", "--wait=false")
	if o.await("hooked", "2.0.0 HookRunning"); !o.exists(webIn("hooked")) {
		o.Error("the add-on went before its delete hook had ended")
	}
	o.endJob("hooked", "pre-delete", batchv1.JobComplete)
	testenv.Eventually(o, "the add-on to go", func() bool { return !o.exists(webIn("hooked")) })
}

// endJob waits for a Job that has not ended, and ends it.
func (s *site) endJob(namespace, name string, how batchv1.JobConditionType) {
	s.Helper()
	var job batchv1.Job
	testenv.Eventually(s, "the Job "+name, func() bool {
		job = batchv1.Job{}
		return s.client.Get(s.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &job) == nil &&
			job.Status.StartTime == nil
	})
	s.must(s.client.Status().Patch(s.Context(), &job, jobEnd(how)))
}

func jobEnd(how batchv1.JobConditionType) client.Patch {
	const at = `"2026-01-01T00:00:00Z"`
	status, first := `"failed": 1`, batchv1.JobFailureTarget
	if how == batchv1.JobComplete {
		status, first = `"succeeded": 1, "completionTime": `+at, batchv1.JobSuccessCriteriaMet
	}
	return merge(`{"status": {"startTime": %s, %s,
		"conditions": [{"type": %q, "status": "True"}, {"type": %q, "status": "True"}]}}`,
		at, status, first, how)
}

func (o *operated) rollsBackAfterTheTimeout() {
	o.Ctl("push", o.webAddon("slow", "1.0.0", []string{"old"}), o.catalog, "--channel", "stable")
	o.declare("slow", "rollbackOnFailure: true, timeout: 3s, interval: 1s")
	o.await("slow", "1.0.0 Synced")
	o.makeReady("slow")
	o.await("slow", "1.0.0 Synced Healthy")
	o.Ctl("push", o.webAddon("slow", "2.0.0", []string{"new"}), o.catalog, "--channel", "stable")
	if status := o.await("slow", "1.0.0 RolledBack"); !strings.Contains(status.Errors[0],
		"2.0.0 failed: not healthy after 3s") {
		o.Errorf("got %q", status.Errors)
	}
	old := named("v1", "ConfigMap", "slow", "old")
	o.must(o.client.Delete(o.Context(), old))
	testenv.Eventually(o, "drift to be repaired", func() bool { return o.exists(old) })
	if generation := o.kubectl("get", "-n", "slow", "deployment/web", "-o",
		"jsonpath={.metadata.generation}"); generation != "3" {
		o.Errorf("the Deployment is at generation %s, after one install, one upgrade and one rollback", generation)
	}
}
