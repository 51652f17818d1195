package apply

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/bundle"
)

func testConflicts(f *fixture) {
	a, b := f.addon("$-a", "1.0.0", namespace, crd), f.addon("$-b", "1.0.0", crd, configMap("b"))
	_, err := f.try(Options{}, a, b)
	f.says(err, "both $-a and $-b have CustomResourceDefinition")
	if f.has(namespace) {
		f.Fatal("something was written")
	}
	f.apply(Options{}, a)
	_, err = f.try(Options{Adopt: true}, b)
	f.says(err, "belongs to the add-on $-a")
	if !errors.Is(err, ErrConflict) || f.has(configMap("b")) {
		f.Fatal("something was written")
	}
	f.wantHealth("$-b", health.ReasonNotInstalled, "")

	f.remove(Options{}, "$-a")
	_, err = f.try(Options{}, b)
	f.says(err, "left by $-a", "--adopt")
	f.apply(Options{Adopt: true}, b)
	f.remove(Options{Allow: Allow{CRDs: true}}, "$-a")
	if !f.has(crd) {
		f.Error("the former owner deleted the CRD")
	}

	_, err = f.try(Options{},
		f.addon("$-c", "1.0.0", configMap("c"), `{apiVersion: cert.example.org/v1, kind: Issuer, metadata: {name: ca}}`))
	f.says(err, "does not serve cert.example.org/v1 Issuer")
	if f.has(configMap("c")) {
		f.Error("something was written")
	}
}

func testAdoption(f *fixture) {
	const env = "env: [{name: A, value: a}, {name: B, value: b}]"
	secret := `{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $}`
	f.create("helm", namespace, deployment("a", env), secret+`, stringData: {password: theirs}}`, job("v1"))
	web := deployment("a", env)
	f.patch(web, "helm",
		`{"metadata": {"annotations": {"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "adopt"}}}`)
	f.patch(web, "kubectl-rollout",
		`{"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "then"}}}}}`)
	template, jobUID := fmt.Sprint(f.field(web, "spec", "template")), f.live(job("v1")).GetUID()

	v1 := f.addon("$", "1.0.0", namespace, web, secret+"}", job("v1"))
	v2 := f.addon("$", "2.0.0", namespace, deployment("a", "env: [{name: A, value: a}]"), secret+"}")
	_, err := f.try(Options{}, v1)
	f.says(err, `Deployment "$/web" (from Helm release web)`, "--adopt")

	diffOf := func(chosen *addon.Addon) (changed []string) {
		for _, c := range f.apply(Options{Adopt: true, DryRun: true}, chosen).Addons[0].Changes {
			for line := range strings.Lines(c.Diff) {
				if c.Kind == "Deployment" && strings.ContainsAny(line[:1], "+-") && !strings.Contains(line, "helm") {
					changed = append(changed, strings.Join(strings.Fields(line), " "))
				}
			}
		}
		return changed
	}
	if got, want := strings.Join(diffOf(v2),
		"|"), "- annotations:|+ labels:|+ bundlectl.dev/addon: adopt|- - name: B|- value: b"; got != want {
		f.Errorf("the dry run shows %q, want %q", got, want)
	}

	report := f.apply(Options{Adopt: true}, v1)
	f.did(report, "adopted Deployment web", "adopted Secret login", "adopted Job migrate")
	if !strings.Contains(strings.Join(report.Addons[0].Warnings, ""), "owner=helm,name=web") {
		f.Errorf("no word of Helm in %q", report.Addons[0].Warnings)
	}
	f.did(f.apply(Options{}, v1))
	if got := fmt.Sprint(f.field(web, "spec", "template")); got != template || f.live(job("v1")).GetUID() != jobUID {
		f.Errorf("adoption reran the Job, or changed the pods from\n%s to\n%s", template, got)
	}
	f.apply(Options{}, v2)
	if got := fmt.Sprint(f.field(web, "spec", "template")); strings.Contains(got, "name:B") ||
		f.field(secret+"}", "data", "password") == nil {
		f.Errorf("the upgrade lost the Secret's key, or left Helm's field in %s", got)
	}
	f.remove(Options{Allow: Allow{Namespaces: true}}, "$")
	if !f.has(namespace) {
		f.Error("a Namespace that was there before the add-on was deleted")
	}
}

func testImmutableFields(f *fixture) {
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, deployment("a", "")))
	uid := f.live(deployment("a", "")).GetUID()
	account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: $}}`
	v2 := f.addon("$", "2.0.0", namespace, account, deployment("b", ""))
	_, err := f.try(Options{}, v2)
	f.says(err, "immutable", "--recreate")
	if f.has(account) {
		f.Error("the upgrade began")
	}
	_, err = f.try(Options{Recreate: true},
		f.addon("$", "2.0.0", namespace, deployment("b", "imagePullPolicy: Sometimes")))
	f.says(err, "Sometimes")
	if f.live(deployment("a", "")).GetUID() != uid {
		f.Fatal("a working object was deleted for one that is invalid")
	}
	f.did(f.apply(Options{Recreate: true, DryRun: true}, v2), "created ServiceAccount web", "recreated Deployment web")
	f.did(f.apply(Options{Recreate: true}, v2), "created ServiceAccount web", "recreated Deployment web")

	f.apply(Options{}, f.addon("$-disk", "1.0.0", claim))
	_, err = f.try(Options{Recreate: true},
		f.addon("$-disk", "2.0.0", strings.Replace(claim, "ReadWriteOnce", "ReadWriteMany", 1)))
	f.says(err, "immutable")
	if !f.has(claim) {
		f.Error("a volume claim was recreated")
	}
}

func testStrategies(f *fixture) {
	web := deployment("a", "")
	db := strings.Replace(web, "Deployment", "StatefulSet", 1)
	with := func(workload, field string) string { return strings.Replace(workload, "replicas: 1", field, 1) }
	rolling := f.addon("$", "1.0.0", namespace, web, db)
	other := f.addon("$", "2.0.0", namespace, with(web, "strategy: {type: Recreate}"),
		with(db, "updateStrategy: {type: OnDelete}"))
	strategies := func() string {
		return fmt.Sprint(f.field(web, "spec", "strategy", "type"), " ", f.field(db, "spec", "updateStrategy", "type"))
	}
	f.apply(Options{}, rolling)
	preview := f.apply(Options{DryRun: true}, other)
	if changes := preview.Addons[0].Changes[0].Diff; !strings.Contains(changes, "-    rollingUpdate:") ||
		strategies() != "RollingUpdate RollingUpdate" {
		f.Errorf("a dry run showed %s, and left %s", changes, strategies())
	}
	f.did(f.apply(Options{}, other), "configured Deployment web", "configured StatefulSet web")
	if strategies() != "Recreate OnDelete" {
		f.Errorf("got %s", strategies())
	}
	f.did(f.apply(Options{}, other))
	f.apply(Options{}, rolling)
	if strategies() != "RollingUpdate RollingUpdate" {
		f.Errorf("going back left %s", strategies())
	}
}

// testLateDiscovery has discovery learn late of a version that an upgrade adds to a CRD.
func testLateDiscovery(f *fixture) {
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, crd, widget))
	var written, asked atomic.Int32
	late := f.intercept(func(r *http.Request, write bool, next http.RoundTripper) (*http.Response, error) {
		if write && strings.Contains(r.URL.Path, "customresourcedefinitions") {
			written.Add(1)
		}
		if strings.HasSuffix(r.URL.Path, ".example.org/v2") && written.Load() > 0 && asked.Add(1) < 4 {
			r = r.Clone(r.Context())
			r.URL.Path += "0"
		}
		return next.RoundTrip(r)
	})
	v2 := "versions: [{name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}},"
	late.apply(
		Options{},
		f.addon("$", "2.0.0", namespace, strings.Replace(crd, "versions: [", v2, 1),
			strings.Replace(widget, "/v1", "/v2", 1)),
	)
}

func testRefusedUpgrade(f *fixture) {
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, crd))
	account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: $}}`
	for phrase, documents := range map[string][]string{
		"storedVersions": {strings.Replace(crd, "{name: v1,", "{name: v2,", 1)},
		"Sometimes":      {crd, deployment("a", "imagePullPolicy: Sometimes")},
		"not declared":   {crd, deployment("a", "arguments: [a]")},
	} {
		_, err := f.try(Options{}, f.addon("$", "2.0.0", append(documents, namespace, account)...))
		f.says(err, phrase)
		if f.has(account) {
			f.Error("the upgrade began")
		}
		f.wantHealth("$", health.ReasonHealthy, "")
	}
}

func testJobs(f *fixture) {
	v1, patched := f.addon("$", "1.0.0", namespace, job("v1")), f.addon("$", "1.0.0", namespace, job("mirrored"))
	f.apply(Options{}, v1)
	f.setStatus(job(""), fmt.Sprintf(`{"startTime": %q, "active": 1}`, time.Now().Format(time.RFC3339)))
	f.wantHealth("$", health.ReasonProgressing, `Job "$/migrate": not complete`)
	f.did(f.apply(Options{}, v1))
	f.did(f.apply(Options{}, patched), "recreated Job migrate")
	f.complete(job(""))
	f.did(f.apply(Options{}, v1))

	f.must(
		f.client.Delete(f.Context(), f.live(job("")), client.PropagationPolicy("Background"))) // as the TTL controller does
	f.did(f.apply(Options{DryRun: true}, v1))
	f.did(f.apply(Options{}, v1))
	f.wantHealth("$", health.ReasonHealthy, "")

	f.did(f.apply(Options{RerunJobs: true}, v1), "created Job migrate")
	f.complete(job(""))
	f.did(f.apply(Options{}, f.addon("$", "2.0.0", namespace, job("v1"))), "recreated Job migrate")
}

func testDryRun(f *fixture) {
	binding := `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: web, namespace: $},
		roleRef: {kind: ClusterRole, name: view}}`
	base, top := f.addon("$", "1.0.0", namespace, crd, deployment("a", "args: [old]"), configMap("old")), f.addon("$-top",
		"1.0.0", widget, binding)
	top.Requires = []bundle.Requirement{{Name: base.Name}}
	f.withSecret(base)
	readOnly := f.intercept(func(r *http.Request, write bool, next http.RoundTripper) (*http.Response, error) {
		if write {
			f.Errorf("a dry run sent %s %s", r.Method, r.URL)
		}
		return next.RoundTrip(r)
	})
	f.did(readOnly.apply(Options{DryRun: true}, base, top), "created Namespace $",
		"created CustomResourceDefinition widgets.$.example.org", "created Deployment web", "created ConfigMap old",
		"created Secret key", "created Widget one", "created RoleBinding web")
	f.apply(Options{}, base)
	f.did(readOnly.apply(Options{DryRun: true}, base))

	report := readOnly.apply(Options{DryRun: true, Allow: Allow{CRDs: true}},
		f.addon("$", "2.0.0", namespace, deployment("a", "args: [new]")))
	f.did(report, "configured Deployment web", "deleted ConfigMap old", "deleted Secret key",
		"deleted CustomResourceDefinition widgets.$.example.org")
	if diff := strings.Join(strings.Fields(report.Addons[0].Changes[0].Diff), " "); !strings.Contains(diff,
		"- - old + - new") {
		f.Errorf("got the diff %s", diff)
	}
	_, err := readOnly.try(Options{DryRun: true},
		f.addon("$", "2.0.0", namespace, deployment("a", "imagePullPolicy: Sometimes")))
	f.says(err, "Sometimes")
	readOnly.remove(Options{DryRun: true}, "$")
}

func testDependencies(f *fixture) {
	base, set, top := f.addon("$", "1.0.0", namespace, deployment("a", "")), f.addon("$-set",
		"1.0.0"), f.addon("$-top", "1.0.0", configMap("top"))
	set.Requires, top.Requires = []bundle.Requirement{{Name: base.Name}}, []bundle.Requirement{{Name: set.Name}}
	_, err := f.try(Options{Timeout: 100 * time.Millisecond}, base, set, top,
		f.addon("$-free", "1.0.0", configMap("free")))
	f.says(err, `$-set is not healthy: $: Deployment "$/web"`)
	if !errors.Is(err, ErrDependency) || f.has(configMap("top")) || !f.has(configMap("free")) {
		f.Fatal("only the add-on that requires the unhealthy one should wait")
	}
	report := f.apply(Options{Wait: true, Progress: func(string) { f.makeReady(deployment("a", "")) }}, base, set, top)
	if !f.has(configMap("top")) || !report.Addons[2].Health.Healthy() {
		f.Errorf("got %+v", report.Addons[2])
	}

	f.setStatus(deployment("a", ""), `{"readyReplicas": 0, "availableReplicas": 0}`)
	f.must(f.client.Delete(f.Context(), f.live(configMap("top")), client.PropagationPolicy("Background")))
	f.did(f.apply(Options{FailUnready: true}, base, set, top), "created ConfigMap top") // a repair does not wait

	_, err = f.Delete(f.Context(), []string{base.Name}, Options{})
	f.says(err, "still required by $-set")
	report = f.ok(f.Delete(f.Context(), []string{base.Name, top.Name, set.Name}, Options{}))
	if report.Addons[0].Name != top.Name || report.Addons[2].Name != base.Name {
		f.Errorf("deleted %s first and %s last", report.Addons[0].Name, report.Addons[2].Name)
	}
}

func testHealth(f *fixture) {
	web := deployment("a", "")
	chosen := f.addon("$", "1.0.0", namespace, web, configMap("a"))
	chosen.Held = "1.0.0 stays"
	_, err := f.try(Options{Wait: true, Timeout: 100 * time.Millisecond}, chosen)
	f.says(err, `not healthy: Deployment "$/web"`)
	f.makeReady(web)
	f.wantHealth("$", health.ReasonHealthy, "")
	var refused atomic.Int32
	_, err = f.intercept(func(r *http.Request, _ bool, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(r.URL.Path, inventoryPrefix) && refused.Add(1) < 3 {
			return nil, &net.OpError{Op: "dial", Err: errors.New("no route")}
		}
		return next.RoundTrip(r)
	}).Status(f.Context(), []string{f.name}, time.Minute, nil)
	f.must(err) // a wait outlasts a server that is away
	f.must(f.client.Delete(f.Context(), f.live(configMap("a")), client.PropagationPolicy("Background")))
	f.wantHealth("$", health.ReasonMissing, `ConfigMap "$/a" is missing`)

	f.setStatus(web, `{"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]}`)
	status, err := f.Status(f.Context(), []string{f.name}, time.Hour, nil) // a failure ends the wait
	f.must(err)
	if status.Addons[0].Conditions[0].Reason != health.ReasonFailed || status.Addons[0].Held != chosen.Held {
		f.Errorf("got %+v", status.Addons[0])
	}
	status, err = f.Status(f.Context(), []string{"absent", f.name, "absent-too"}, time.Hour, nil) // for the others too
	f.must(err)
	if status.Addons[1].Conditions[0].Reason != health.ReasonFailed ||
		status.Addons[2].Conditions[0].Reason != health.ReasonNotInstalled {
		f.Errorf("got %+v", status.Addons)
	}
	// A held add-on whose bundle is gone has no objects to apply, and must lose none.
	f.did(f.apply(Options{}, &addon.Addon{Record: chosen.Record}))
	if !f.has(web) {
		f.Error("it was pruned")
	}
}

func testBrokenDiscovery(f *fixture) {
	api := `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$.example.org},
		spec: {group: $.example.org, version: v1,
		groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {name: absent, namespace: $}}}`
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, api))
	testenv.Eventually(f, "the server to give up on the backend",
		func() bool { return f.field(api, "status", "conditions") != nil })

	fresh, err := New(f.config)
	f.must(err)
	f.Cluster = fresh
	_, err = f.try(Options{}, f.addon("$-user", "1.0.0", widget), f.addon("$-other", "1.0.0", configMap("a")))
	f.says(err, "$-user: ")
	f.wantHealth("$-other", health.ReasonHealthy, "")
	f.wantHealth("$", health.ReasonProgressing, `APIService "v1.$.example.org"`)

	// Its own resource can be neither made nor read, which must not keep it from going.
	_, err = f.try(Options{Timeout: 100 * time.Millisecond}, f.addon("$", "2.0.0", namespace, api, widget))
	f.says(err, "does not serve")
	f.did(f.remove(Options{}, "$"), "kept Widget one", "deleted APIService v1.$.example.org", "kept Namespace $")
}

func testAutoscaledReplicas(f *fixture) {
	addon := f.addon("$", "1.0.0", namespace, deployment("a", ""),
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: $},
		spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	f.apply(Options{}, addon)
	f.patch(deployment("a", ""), "kube-controller-manager", `{"spec": {"replicas": 7}}`)
	f.did(f.apply(Options{}, addon))
}

func testOwner(f *fixture) {
	addon := f.withSecret(f.addon("$", "1.0.0", namespace, crd, claim, configMap("a"), job("v1")))
	owned := func() (kinds []string) {
		for _, document := range []string{namespace, crd, claim, configMap("a"), job(""), generated} {
			if live := f.live(document); len(live.GetOwnerReferences()) > 0 {
				kinds = append(kinds, live.GetKind())
			}
		}
		return kinds
	}
	f.apply(Options{}, addon)
	f.apply(f.asOperator(), addon)
	if got := fmt.Sprint(owned()); got != "[ConfigMap Job]" {
		f.Errorf("the garbage collector could delete %s", got)
	}
	_, err := f.try(Options{}, addon)
	f.says(err, "the operator manages it")
	_, err = f.Delete(f.Context(), []string{f.name}, Options{})
	f.says(err, "the operator manages $")
	f.apply(Options{Adopt: true}, addon)
	if len(owned()) > 0 {
		f.Errorf("%s would still go with the Addon", owned())
	}
	f.did(f.remove(Options{}, "$"), "deleted ConfigMap a", "deleted Job migrate",
		"kept CustomResourceDefinition widgets.$.example.org", "kept Namespace $", "kept PersistentVolumeClaim disk",
		"kept Secret key")
}
