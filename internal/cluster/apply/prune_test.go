package apply

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func testUpgradePrunes(f *fixture) {
	keep := `{apiVersion: v1, kind: ConfigMap, metadata: {name: keep, namespace: $,
		annotations: {helm.sh/resource-policy: keep}}}`
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, configMap("stays"), configMap("old"), configMap("taken"), keep))
	f.patch(configMap("taken"), "kubectl-label", `{"metadata": {"labels": {"bundlectl.dev/addon": null}}}`)

	v2 := f.addon("$", "2.0.0", namespace, configMap("stays"), configMap("new"))
	f.did(f.apply(Options{}, v2), "created ConfigMap new", "deleted ConfigMap old", "kept ConfigMap keep")
	if f.has(configMap("old")) || !f.has(configMap("taken")) || !f.has(keep) {
		f.Error("only the object that is still the add-on's, and may go, should be gone")
	}
	before, _ := f.Inventory(f.Context(), f.name)
	f.did(f.apply(Options{}, v2))
	if after, _ := f.Inventory(f.Context(), f.name); after.resourceVersion != before.resourceVersion ||
		len(after.Current()) != 3 {
		f.Errorf("applying again changed the inventory to %+v", after)
	}

	f.patch(configMap("stays"), "kubectl-edit", `{"data": {"a": "drifted", "mine": "x"}, "metadata": {"labels": null}}`)
	f.did(f.apply(Options{}, v2), "configured ConfigMap stays")
	if got := fmt.Sprint(f.field(configMap("stays"), "data")); got != "map[a:b mine:x]" {
		f.Errorf("after repair the data is %s", got)
	}
}

func testDataIsKept(f *fixture) {
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, crd, widget, claim, configMap("a")))
	v2 := f.addon("$", "2.0.0", namespace, claim, configMap("a"))
	f.did(f.apply(Options{}, v2), "deleted Widget one", "kept CustomResourceDefinition widgets.$.example.org")
	f.did(f.apply(Options{}, v2))

	f.did(f.remove(Options{}, "$"), "deleted ConfigMap a", "kept CustomResourceDefinition widgets.$.example.org",
		"kept Namespace $", "kept PersistentVolumeClaim disk")
	f.wantHealth("$", health.ReasonNotInstalled, "")
	// The Namespace would take the claim with it.
	f.did(f.remove(Options{Allow: Allow{CRDs: true, Namespaces: true}}, "$"),
		"deleted CustomResourceDefinition widgets.$.example.org", "kept Namespace $", "kept PersistentVolumeClaim disk")
	if f.has(crd) || !f.has(namespace) || !f.has(claim) {
		f.Fatal("the report is not what happened")
	}
	f.did(f.remove(Options{Allow: Allow{Namespaces: true, Volumes: true}}, "$"), "deleted Namespace $",
		"deleted PersistentVolumeClaim disk")
	if inv, _ := f.loadInventory(f.Context(), f.name); inv.resourceVersion != "" {
		f.Errorf("the inventory is left: %+v", inv)
	}
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// intercept returns the cluster as a process sees it whose requests pass through do.
func (f *fixture) intercept(
	do func(r *http.Request, write bool, next http.RoundTripper) (*http.Response, error),
) *fixture {
	config := rest.CopyConfig(f.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTrip(func(r *http.Request) (*http.Response, error) {
			return do(r, r.Method != http.MethodGet && !r.URL.Query().Has("dryRun"), next)
		})
	})
	c, err := New(config)
	f.must(err)
	return &fixture{f.T, c, f.name}
}

// testKilledAnywhere cuts an upgrade off after each of its writes in turn. The
// next apply is of a third version, which knows nothing of the second's objects.
func testKilledAnywhere(f *fixture) {
	version := func(v string) *addon.Addon {
		chosen := f.addon("$", v+".0.0", namespace, configMap("always"), configMap("first-"+v), configMap("second-"+v),
			job("v"+v))
		chosen.Secrets = []addon.Secret{
			{Name: "key", Namespace: f.name, Random: []addon.Random{{Key: "key"}}},
			{Name: "key-" + v, Namespace: f.name, Random: []addon.Random{{Key: "key"}}},
		}
		return chosen
	}
	f.apply(Options{}, version("1"))
	key := f.field(generated, "data", "key")
	for allowed := int32(0); ; allowed++ {
		var writes atomic.Int32
		_, err := f.intercept(func(r *http.Request, write bool, next http.RoundTripper) (*http.Response, error) {
			if writes.Load() > allowed || write && writes.Add(1) > allowed {
				return nil, errors.New("killed")
			}
			return next.RoundTrip(r)
		}).try(Options{}, version("2"))
		if err != nil && allowed > 0 {
			f.wantHealth("$", health.ReasonIncomplete, "2.0.0")
		}
		next := []string{"3", "2"}[allowed%2]
		f.apply(Options{}, version(next))

		var configMaps corev1.ConfigMapList
		var secrets corev1.SecretList
		f.must(
			errors.Join(f.client.List(f.Context(), &configMaps, client.InNamespace(f.name)),
				f.client.List(f.Context(), &secrets, client.InNamespace(f.name))),
		)
		var got []string
		for _, o := range configMaps.Items {
			got = append(got, o.Name)
		}
		for _, o := range secrets.Items {
			got = append(got, o.Name)
		}
		if want := strings.ReplaceAll("always first-N second-N key key-N", "N", next); strings.Join(got, " ") != want ||
			f.field(generated, "data", "key") != key {
			f.Fatalf("killed after %d writes: the namespace has %q, want %q and the first key", allowed, got, want)
		}
		if ran := f.live(job("")).GetAnnotations()[runAnnotation]; !strings.HasPrefix(ran, next) {
			f.Fatalf("killed after %d writes: the Job is that of %s", allowed, ran)
		}
		if err == nil {
			if allowed < 10 {
				f.Fatalf("the upgrade took only %d writes", allowed)
			}
			return
		}
		f.apply(Options{}, version("1"))
	}
}

// testRacingRuns lets a whole apply pass between another's listing an object and making it.
func testRacingRuns(f *fixture) {
	f.apply(Options{}, f.addon("$", "1.0.0", namespace))
	rival := f.addon("$", "3.0.0", namespace, configMap("fast"))
	_, err := f.intercept(func(r *http.Request, write bool, next http.RoundTripper) (*http.Response, error) {
		if write && strings.HasSuffix(r.URL.Path, "/slow") {
			f.apply(Options{}, rival)
		}
		return next.RoundTrip(r)
	}).try(Options{}, f.addon("$", "2.0.0", namespace, configMap("slow")))
	f.says(err, "another run")
	f.did(f.apply(Options{}, rival), "deleted ConfigMap slow")

	fresh, _ := f.loadInventory(f.Context(), "raced-new")
	twin := *fresh
	f.must(f.saveInventory(f.Context(), fresh, nil))
	if err := f.saveInventory(f.Context(), &twin, nil); !errors.Is(err, errConcurrentApply) {
		f.Errorf("a second first write gave %v", err)
	}
}

func testSharedNamespace(f *fixture) {
	labelled := func(value string) string {
		return `{apiVersion: v1, kind: Namespace, metadata: {name: $, labels: {team: ` + value + `, ` + value + `: x}}}`
	}
	a, b := f.addon("$-a", "1.0.0", labelled("a"), configMap("a")), f.addon("$-b", "1.0.0", labelled("b"), configMap("b"))
	report := f.apply(Options{}, a, b, f.addon("$-c", "1.0.0", configMap("c")))
	if warnings := report.Addons[1].Warnings; len(warnings) != 1 ||
		!strings.Contains(warnings[0], "keeps team=a in place of b") {
		f.Errorf("got the warnings %q", warnings)
	}
	f.did(f.apply(Options{}, a, b))
	if labels := f.live(namespace).GetLabels(); labels["team"]+labels["a"]+labels["b"] != "axx" {
		f.Errorf("got the labels %v", labels)
	}
	everything := Options{Allow: Allow{Namespaces: true}}
	f.did(f.remove(everything, "$-a"), "deleted ConfigMap a", "kept Namespace $")
	// The third only lives there, and holds the Namespace until it has gone itself.
	f.did(f.ok(f.Delete(f.Context(), []string{b.Name, f.name + "-c"}, everything)),
		"deleted ConfigMap b", "kept Namespace $", "deleted ConfigMap c", "deleted Namespace $")
}

func testGuestNamespace(f *fixture) {
	const enforce = "pod-security.kubernetes.io/enforce"
	f.create("kubectl-create", `{apiVersion: v1, kind: Namespace, metadata: {name: $, labels: {`+enforce+`: restricted}}}`)
	f.apply(
		Options{},
		f.addon("$", "1.0.0", `{apiVersion: v1, kind: Namespace, metadata: {name: $, labels: {`+enforce+`: privileged}}}`,
			`{apiVersion: v1, kind: Namespace, metadata: {name: kube-public}}`, configMap("a")),
	)
	f.did(f.remove(Options{Allow: Allow{Namespaces: true}}, "$"), "deleted ConfigMap a")
	if !f.has(namespace) || f.live(namespace).GetLabels()[enforce] != "restricted" {
		f.Error("a Namespace that was there before was deleted or loosened")
	}
}

func testHandover(f *fixture) {
	f.apply(Options{}, f.addon("$-a", "1.0.0", namespace, crd, configMap("moves")))
	uid := f.live(configMap("moves")).GetUID()
	a, b := f.addon("$-a", "2.0.0", namespace), f.addon("$-b", "1.0.0", crd, configMap("moves"))
	f.did(f.apply(Options{}, a, b), "adopted ConfigMap moves", "adopted CustomResourceDefinition widgets.$.example.org")
	if inv, _ := f.Inventory(f.Context(), a.Name); len(inv.Objects) != 1 {
		f.Errorf("the giver still lists %v", inv.Objects)
	}
	// And back, with the taker first and the giver switched off.
	f.ok(
		f.Apply(
			f.Context(),
			&addon.Selection{
				Addons: []*addon.Addon{f.addon("$-a", "3.0.0", namespace, configMap("moves"))},
				Off:    []string{b.Name},
			},
			Options{},
		),
	)
	if f.live(configMap("moves")).GetUID() != uid {
		f.Error("the object was made anew on its way")
	}

	f.apply(Options{}, f.addon("$-user", "1.0.0", widget))
	report := f.remove(Options{Allow: Allow{CRDs: true}}, "$-b")
	f.did(report, "kept CustomResourceDefinition widgets.$.example.org")
	if !strings.Contains(report.Addons[0].Changes[0].Reason, "handover-user") {
		f.Errorf("got %+v", report.Addons[0].Changes)
	}
}

func testFailedTaker(f *fixture) {
	f.apply(Options{}, f.addon("$-a", "1.0.0", namespace, configMap("moves")))
	_, err := f.try(Options{}, f.addon("$-a", "2.0.0", namespace), f.addon("$-b", "1.0.0", widget, configMap("moves")))
	f.says(err, "does not serve")
	if !f.has(configMap("moves")) {
		f.Error("an object was deleted on its way to another add-on")
	}
}

func testFinalizersRunFirst(f *fixture) {
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, crd, widget, deployment("a", "")))
	f.patch(widget, "controller", `{"metadata": {"finalizers": ["example.org/cleanup"]}}`)
	_, err := f.Delete(f.Context(), []string{f.name}, Options{Timeout: 100 * time.Millisecond})
	f.says(err, `Widget "$/one"`, "example.org/cleanup")
	if !f.has(deployment("a", "")) {
		f.Fatal("the controller was deleted before it could let go of its resource")
	}
	_, err = f.try(Options{Timeout: 100 * time.Millisecond}, f.addon("$", "2.0.0", namespace, crd))
	f.says(err, "example.org/cleanup")
	if !f.has(deployment("a", "")) {
		f.Fatal("an upgrade pruned the controller before it could let go of its resource")
	}
	f.patch(widget, "controller", `{"metadata": {"finalizers": null}}`)
	f.remove(Options{}, "$")
	if f.has(deployment("a", "")) {
		f.Error("the second delete did not finish the first")
	}
}

func testLargeInventory(f *fixture) {
	inv, _ := f.loadInventory(f.Context(), f.name)
	inv.Removed = true // so that no other case goes looking for these
	for i := range manifest.MaxObjects {
		inv.Objects = append(
			inv.Objects,
			Entry{
				Ref: Ref{"rbac.authorization.k8s.io/v1", "RoleBinding", fmt.Sprint("namespace-", i), "a-binding-with-a-long-name"},
			},
		)
	}
	f.must(f.saveInventory(f.Context(), inv, nil))
	again, err := f.loadInventory(f.Context(), f.name)
	if err != nil || len(again.Objects) != manifest.MaxObjects {
		f.Errorf("read back %v", err)
	}
	f.must(f.deleteInventory(f.Context(), again))
}

func testPruneAddons(f *fixture) {
	base := f.addon("$-base", "1.0.0", namespace, configMap("base"))
	top := f.addon("$-top", "1.0.0", configMap("top"))
	top.Requires = []bundle.Requirement{{Name: base.Name}}
	f.apply(Options{}, base, top, f.addon("$-extra", "1.0.0", configMap("extra")))

	_, err := f.try(Options{Prune: true}, top, f.addon("$-broken", "1.0.0", widget))
	f.says(err, "no add-on was removed")
	if !f.has(configMap("extra")) {
		f.Fatal("a run that failed pruned")
	}
	f.apply(Options{Prune: true}, top)
	all, _ := f.Inventories(f.Context())
	if len(all) != 2 || f.has(configMap("extra")) || !f.has(configMap("base")) {
		f.Errorf("%d add-ons are left, want the listed one and what it requires", len(all))
	}
}

// testOldCluster covers what differs before 1.22: one object under two API
// groups, and the server's handling of a write that must create.
func testOldCluster(t *testing.T) {
	t.Parallel()
	server := testenv.StartAPIServer(t, "1.21")
	f := newFixture(t, server, "old")
	old := `{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: web, namespace: $},
		spec: {backend: {serviceName: web, servicePort: 80}}}`
	moved := `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: $},
		spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}`
	report := f.apply(Options{}, f.addon("$", "1.0.0", namespace, crd, widget, old))
	if !strings.Contains(strings.Join(report.Addons[0].Warnings, ""), "deprecated") {
		t.Errorf("the server's warning is missing from %q", report.Addons[0].Warnings)
	}
	uid := f.live(old).GetUID()
	v2 := f.addon("$", "2.0.0", namespace, crd, widget, moved, deployment("a", "ports: [{containerPort: 80}]"))
	f.apply(Options{}, v2)
	if !f.has(moved) || f.live(moved).GetUID() != uid {
		t.Error("pruning the old name deleted the object")
	}
	f.did(newFixture(t, server, "old").apply(Options{}, v2))
	testRacingRuns(newFixture(t, server, "raced"))
	testCRDFromV1beta1(t, server)
	testClashes(newFixture(t, server, "clashes"))
}
