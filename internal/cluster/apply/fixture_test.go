package apply

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func TestCluster(t *testing.T) {
	testenv.Isolate(t)
	t.Run("new", testNewCluster)
	t.Run("old", testOldCluster)
}

// testNewCluster runs every case against one API server. Each has a name of its
// own, which stands for $ in its manifests, so that the cases can run side by side.
func testNewCluster(t *testing.T) {
	t.Parallel()
	server := testenv.StartAPIServer(t, "1.34")
	t.Run("together", func(t *testing.T) {
		for name, test := range map[string]func(*fixture){
			"upgrade": testUpgradePrunes, "data": testDataIsKept, "killed": testKilledAnywhere, "raced": testRacingRuns,
			"conflict": testConflicts, "handover": testHandover, "shared": testSharedNamespace, "guest": testGuestNamespace,
			"adopt": testAdoption, "immutable": testImmutableFields, "jobs": testJobs, "secrets": testGeneratedSecrets,
			"leaks": testSecretsStayOutOfReports, "preview": testDryRun, "requires": testDependencies, "health": testHealth,
			"discovery": testBrokenDiscovery, "scaled": testAutoscaledReplicas, "finalizer": testFinalizersRunFirst,
			"large": testLargeInventory, "owned": testOwner, "refused": testRefusedUpgrade,
			"disowned": testKeptObjectsLoseTheirOwner, "holders": testKeptObjectsKeepWhatHoldsThem,
			"unread": testUnreadableResource, "unlocks": testSecretOutlastsDroppedVolume,
			"stateful": testStatefulSetThatOwnsItsClaims, "rights": testKeptObjectsNeedNoRights, "taker": testFailedTaker,
			"strategy": testStrategies, "late": testLateDiscovery,
			"clashes": testClashes, "port": testEditedPort, "versions": testResourceVersions, "nulls": testNulls,
			"nodeports": testNodePorts, "homeless": testMissingNamespace, "quiet": testUnchangedObjectsAreNotSent,
			"blanks": testPlaceholders, "filled": testAdoptingAFilledSecret, "scalers": testOtherAutoscalers,
			"drift": testRevertedFields, "restarts": testRestarts, "norestart": testAdoptionRestartsNothing,
			"ignored": testIgnoredFields, "hooked": testGeneratedHookSecret,
			"resumed": testRestartOutlastsAKill, "policy": testOwnPolicy, "patient": testPruneWaitsForHealth,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newFixture(t, server, name))
			})
		}
	})
	t.Run("prune", func(t *testing.T) { testPruneAddons(newFixture(t, server, "prune")) }) // it removes all the others
}

type fixture struct {
	*testing.T
	*Cluster
	name string
}

func newFixture(t *testing.T, server *testenv.APIServer, name string) *fixture {
	c, err := Connect(cluster.Options{Kubeconfig: server.Kubeconfig})
	if err != nil {
		t.Fatal(err)
	}
	return &fixture{t, c, name}
}

const (
	namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: $}}`
	claim     = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk, namespace: $},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$.example.org},
		spec: {group: $.example.org, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [
			{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object,
				x-kubernetes-preserve-unknown-fields: true}}}]}}`
	widget = `{apiVersion: $.example.org/v1, kind: Widget, metadata: {name: one, namespace: $}}`
)

func configMap(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $}, data: {a: b}}`, name)
}

func deployment(app, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: $}, spec: {replicas: 1,
		selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
		spec: {containers: [{name: web, image: registry.invalid/web, %[2]s}]}}}}`, app, container)
}

func job(image string) string {
	return fmt.Sprintf(
		`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, namespace: $}, spec: {ttlSecondsAfterFinished: 0,
		template: {spec: {restartPolicy: Never, containers: [{name: run, image: registry.invalid/%s}]}}}}`, image)
}

func (f *fixture) expand(text string) string {
	return strings.NewReplacer("$", f.name, "\t", " ").Replace(text)
}

func (f *fixture) parse(documents ...string) []manifest.Object {
	f.Helper()
	objects, err := manifest.Parse("test.yaml", []byte(f.expand("---\n"+strings.Join(documents, "\n---\n"))))
	if err != nil {
		f.Fatal(err)
	}
	return objects
}

func (f *fixture) addon(name, version string, documents ...string) *addon.Addon {
	f.Helper()
	return &addon.Addon{
		Record: addon.Record{Name: f.expand(name), Version: version, YAMLDigest: digest.FromString(version)},
		Bundle: &bundle.Bundle{}, Objects: f.parse(documents...),
	}
}

func (f *fixture) try(opts Options, addons ...*addon.Addon) (*Report, error) {
	opts.OptionName = func(option string) string { return "--" + option }
	return f.Apply(f.Context(), &addon.Selection{Addons: addons}, opts)
}

func (f *fixture) apply(opts Options, addons ...*addon.Addon) *Report {
	f.Helper()
	return f.ok(f.try(opts, addons...))
}

func (f *fixture) remove(opts Options, name string) *Report {
	f.Helper()
	return f.ok(f.Delete(f.Context(), []string{f.expand(name)}, opts))
}

func (f *fixture) ok(report *Report, err error) *Report {
	f.Helper()
	f.must(err)
	return report
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) says(err error, phrases ...string) {
	f.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), f.expand(phrase)) {
			f.Fatalf("want an error with %q, got %v", f.expand(phrase), err)
		}
	}
}

// did requires exactly these changes, each as "action Kind name".
func (f *fixture) did(report *Report, want ...string) {
	f.Helper()
	var got []string
	for _, result := range report.Addons {
		for _, c := range result.Changes {
			got = append(got, fmt.Sprintf("%s %s %s", c.Action, c.Kind, c.Name))
		}
	}
	for i := range want {
		want[i] = f.expand(want[i])
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		f.Fatalf("got the changes %q, want %q", got, want)
	}
}

// live returns the object that a document names, or nil.
func (f *fixture) live(document string) *unstructured.Unstructured {
	f.Helper()
	u, err := f.get(f.Context(), RefOf(f.parse(document)[0]))
	f.must(err)
	return u
}

// has reports whether the object exists, and nobody has deleted it.
func (f *fixture) has(document string) bool {
	f.Helper()
	u := f.live(document)
	return u != nil && u.GetDeletionTimestamp() == nil
}

func (f *fixture) field(document string, path ...string) any {
	f.Helper()
	return manifest.Object{Content: f.live(document).Object}.Get(path...)
}

// create makes objects as another tool would.
func (f *fixture) create(manager string, documents ...string) {
	f.Helper()
	for _, o := range f.parse(documents...) {
		f.must(f.client.Create(f.Context(), &unstructured.Unstructured{Object: o.Content}, client.FieldOwner(manager)))
	}
}

func (f *fixture) patch(document, manager, patch string) {
	f.Helper()
	f.must(
		f.client.Patch(f.Context(), f.live(document), client.RawPatch(types.MergePatchType, []byte(patch)),
			client.FieldOwner(manager)),
	)
}

// setStatus stands in for the controllers and kubelets that do not run here.
func (f *fixture) setStatus(document, status string) {
	f.Helper()
	f.must(
		f.client.Status().Patch(f.Context(), f.live(document),
			client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))),
	)
}

func (f *fixture) makeReady(document string) {
	f.Helper()
	f.setStatus(
		document,
		fmt.Sprintf(
			`{"observedGeneration": %d, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
		"conditions": [{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True",
			"reason": "NewReplicaSetAvailable"}]}`,
			f.live(document).GetGeneration(),
		),
	)
}

func (f *fixture) complete(job string) {
	f.Helper()
	f.setStatus(job, fmt.Sprintf(`{"startTime": %[1]q, "completionTime": %[1]q, "succeeded": 1,
		"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}`,
		time.Now().Format(time.RFC3339)))
}

func (f *fixture) wantHealth(name, reason, phrase string) {
	f.Helper()
	status, err := f.Status(f.Context(), []string{f.expand(name)}, 0, nil)
	f.must(err)
	got := status.Addons[0].Conditions[0]
	if got.Reason != reason || !strings.Contains(got.Message, f.expand(phrase)) ||
		status.Healthy != (reason == health.ReasonHealthy) {
		f.Fatalf("got %+v, want %s with %q", got, reason, f.expand(phrase))
	}
}
