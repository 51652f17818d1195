package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/internal/cluster/hooks"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func TestHooksAndRollback(t *testing.T) {
	testenv.Isolate(t)
	server := testenv.StartAPIServer(t, "1.34")
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, test := range map[string]func(*simulation){
		"policies": testDeletePolicies, "once": testInstallHooksSucceedOnce, "twin": testHookWithAnObjectsName,
		"foreign": testHookSparesOthersObjects, "earlier": testHooksThatWereObjects, "adopted": testAdoptionIsAnUpgrade,
		"leaving": testDeleteHooks, "skipped": testDryRunAndNoHooks, "needed": testPostHooksComeBeforeDependents,
		"cleared": testHookClearsTheWay, "patched": testRollbackUndoesAPatch, "migration": testRollbackAfterAHook,
		"bystander": testRollbackTakesOnlyWhatFailed, "sick": testNothingToRollBackTo,
		"resumed": testKilledBeforeRollback,
	} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { test(simulate(newFixture(t, server, name))) }) })
	}
}

// simulation stands in for the controllers and the node in one namespace. What has
// "bad" in its image fails, and what has "slow" never ends.
type simulation struct {
	*fixture
	mu  sync.Mutex
	ran []string
	// onJob is called before a Job ends.
	onJob func()
}

func simulate(f *fixture) *simulation {
	s := &simulation{fixture: f, onJob: func() {}}
	ctx, stop := context.WithCancel(context.Background())
	var loop sync.WaitGroup
	loop.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			s.endJobs(ctx)
			s.endRollouts(ctx)
		}
	})
	f.Cleanup(func() {
		stop()
		loop.Wait()
	})
	return s
}

func (s *simulation) report(ctx context.Context, o client.Object, status string) error {
	patch := fmt.Sprintf(`{"metadata": {"resourceVersion": %q}, "status": {%s}}`, o.GetResourceVersion(), status)
	return s.client.Status().Patch(ctx, o, client.RawPatch(types.MergePatchType, []byte(patch)))
}

func (s *simulation) endJobs(ctx context.Context) {
	var jobs batchv1.JobList
	_ = s.client.List(ctx, &jobs, client.InNamespace(s.name)) // the next turn tries again
	for _, job := range jobs.Items {
		image := job.Spec.Template.Spec.Containers[0].Image
		if job.Status.StartTime != nil || strings.Contains(image, "slow") {
			continue
		}
		status := `"succeeded": 1, "completionTime": "2026-01-01T00:00:00Z",
			"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]`
		if strings.Contains(image, "bad") {
			status = `"failed": 1,
				"conditions": [{"type": "FailureTarget", "status": "True"}, {"type": "Failed", "status": "True"}]`
		}
		s.mu.Lock()
		s.onJob()
		if s.report(ctx, &job, `"startTime": "2026-01-01T00:00:00Z", `+status) == nil {
			s.ran = append(s.ran, job.Name)
		}
		s.mu.Unlock()
	}
}

func (s *simulation) endRollouts(ctx context.Context) {
	var deployments appsv1.DeploymentList
	_ = s.client.List(ctx, &deployments, client.InNamespace(s.name))
	for _, d := range deployments.Items {
		image, reason := d.Spec.Template.Spec.Containers[0].Image, "NewReplicaSetAvailable"
		if strings.Contains(image, "bad") {
			reason = "ProgressDeadlineExceeded"
		}
		if d.Status.ObservedGeneration < d.Generation && !strings.Contains(image, "slow") {
			_ = s.report(ctx, &d, fmt.Sprintf(`"observedGeneration": %d, "replicas": 1, "updatedReplicas": 1,
				"readyReplicas": 1, "availableReplicas": 1, "conditions": [{"type": "Available", "status": "True"},
				{"type": "Progressing", "status": "True", "reason": %q}]`, d.Generation, reason))
		}
	}
}

// hasRun requires that these Jobs, and no others, have ended since the last call.
func (s *simulation) hasRun(want ...string) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.ran, want) {
		s.Fatalf("got the Jobs %q, want %q", s.ran, want)
	}
	s.ran = nil
}

// version returns the add-on, with its hooks taken from among the documents.
func (s *simulation) version(version string, documents ...string) *addon.Addon {
	a := s.addon("$", version, append(documents, namespace)...)
	isHook := func(o manifest.Object) bool { return o.Ref().Hook != "" }
	a.Hooks, a.Objects = filter(a.Objects, isHook), slices.DeleteFunc(a.Objects, isHook)
	return a
}

// asHook gives a document "EVENTS [WEIGHT [POLICIES]]".
func asHook(document, settings string) string {
	words := append(strings.Fields(settings), "", "")
	return strings.Replace(document, "metadata: {", fmt.Sprintf(
		"metadata: {annotations: {helm.sh/hook: %q, helm.sh/hook-weight: %q, helm.sh/hook-delete-policy: %q}, ",
		words[0], words[1], words[2]), 1)
}

func hookJob(name, image, settings string) string {
	return asHook(strings.Replace(job(image), "name: migrate", "name: "+name, 1), settings)
}

func web(image string) string {
	return strings.Replace(deployment("web", ""), "registry.invalid/web", "registry.invalid/"+image, 1)
}

func testDeletePolicies(s *simulation) {
	kept, cleaned := hookJob("b", "ok", "pre-install,pre-upgrade -1"), hookJob("a", "ok",
		"pre-install,pre-upgrade 1 hook-succeeded")
	disk := asHook(claim, "pre-install,pre-upgrade 0 before-hook-creation,hook-succeeded")
	s.apply(Options{}, s.version("1.0.0", cleaned, kept, disk, hookJob("check", "ok", "test")))
	s.hasRun("b", "a")
	if s.has(cleaned) || s.field(kept, "spec", "ttlSecondsAfterFinished") == nil || !s.has(disk) {
		s.Error("want the claim, and only the Job with no policy, with its time to live")
	}
	failing, never := hookJob("c", "bad", "pre-upgrade 2 hook-failed"), hookJob("d", "ok", "pre-upgrade 3")
	_, err := s.try(Options{}, s.version("2.0.0", cleaned, kept, disk, failing, never, configMap("new")))
	s.says(err, `the pre-upgrade hook Job "$/c" failed`)
	s.hasRun("b", "a", "c")
	if !errors.Is(err, hooks.ErrFailed) || s.has(failing) || s.has(cleaned) || s.has(configMap("new")) || !s.has(disk) {
		s.Errorf("after %v, want the hooks cleaned up and nothing applied", err)
	}
	s.wantHealth("$", health.ReasonHealthy, "")
}

func testInstallHooksSucceedOnce(s *simulation) {
	seed := hookJob("seed", "ok", "pre-install 0 hook-succeeded")
	_, err := s.try(Options{}, s.version("1.0.0", seed, hookJob("then", "bad", "pre-install 1")))
	s.says(err, "failed")
	s.wantHealth("$", health.ReasonFailed, `pre-install hook Job "$/then"`)
	s.hasRun("seed", "then")

	rest := []string{seed, hookJob("then", "ok", "pre-install 1"), hookJob("smoke", "ok", "post-install")}
	_, err = s.try(Options{Wait: true}, s.version("1.0.1", append(rest, web("bad"))...))
	s.says(err, "not healthy")
	s.hasRun("then")
	for _, want := range [][]string{{"smoke"}, nil} {
		s.apply(Options{Wait: true}, s.version("1.0.2", append(rest, web("ok"))...))
		s.hasRun(want...)
	}
}

func testHookWithAnObjectsName(s *simulation) {
	hook := asHook(strings.Replace(configMap("both"), "a: b", "c: d", 1), "pre-install,pre-upgrade")
	for _, version := range []string{"1.0.0", "2.0.0"} {
		s.apply(Options{}, s.version(version, configMap("both"), hook))
		if live := s.live(hook); fmt.Sprint(live.Object["data"]) != "map[a:b]" || len(live.GetAnnotations()) > 0 {
			s.Fatalf("%s left %v", version, live)
		}
	}
	s.did(s.apply(Options{}, s.version("2.0.0", configMap("both"), hook)))
}

func testHookSparesOthersObjects(s *simulation) {
	s.create("somebody", namespace, configMap("theirs"))
	uid := s.live(configMap("theirs")).GetUID()
	_, err := s.try(Options{}, s.version("1.0.0", asHook(configMap("theirs"), "pre-install")))
	s.says(err, `ConfigMap "$/theirs"`, "--adopt")
	if s.live(configMap("theirs")).GetUID() != uid {
		s.Error("it was replaced")
	}
}

func testHooksThatWereObjects(s *simulation) {
	documents := []string{asHook(configMap("seeded"), "pre-install"),
		hookJob("migrate", "ok", "pre-install,pre-upgrade")}
	s.apply(Options{Wait: true}, s.addon("$", "1.0.0", append(documents, namespace)...))
	s.hasRun("migrate")
	s.did(s.apply(Options{Wait: true}, s.version("1.0.0", documents...)))
	s.apply(Options{Wait: true}, s.version("2.0.0", documents...))
	s.hasRun("migrate")
	if !s.has(documents[0]) || !s.has(documents[1]) {
		s.Error("a hook was pruned")
	}
}

func testAdoptionIsAnUpgrade(s *simulation) {
	s.create("helm", namespace, configMap("there"))
	s.apply(Options{Adopt: true}, s.version("1.0.0", configMap("there"),
		hookJob("seed", "ok", "pre-install,post-install"), hookJob("migrate", "ok", "pre-upgrade,post-upgrade")))
	s.hasRun("migrate", "migrate")
}

func testDeleteHooks(s *simulation) {
	token := asHook(`{apiVersion: v1, kind: Secret, metadata: {name: token, namespace: $}, data: {a: c2VzYW1l}}`,
		"post-delete -1")
	s.apply(Options{}, s.version("1.0.0", configMap("app"), hookJob("before", "bad", "pre-delete")))
	_, err := s.Delete(s.Context(), []string{s.name}, Options{})
	s.says(err, `pre-delete hook Job "$/before" failed`, "no-hooks")
	s.hasRun("before")

	s.apply(Options{}, s.version("2.0.0", configMap("app"), token, hookJob("before", "ok", "pre-delete"),
		hookJob("after", "ok", "post-delete")))
	inv, err := s.Inventory(s.Context(), s.name)
	if s.must(err); strings.Contains(string(inv.stored), "c2VzYW1l") {
		s.Errorf("the inventory holds a secret: %s", inv.stored)
	}
	var there []bool
	s.mu.Lock()
	s.onJob = func() { there = append(there, s.has(configMap("app"))) }
	s.mu.Unlock()
	s.remove(Options{}, "$")
	s.hasRun("before", "after")
	stash := `{apiVersion: v1, kind: Secret, metadata: {name: token.post-delete.bundlectl-hook, namespace: $}}`
	if fmt.Sprint(there) != "[true false]" || s.field(token, "data", "a") != "c2VzYW1l" || s.has(stash) {
		s.Errorf("the hooks saw the add-on as %v, and the Secret is %v", there, s.live(token))
	}
}

func testDryRunAndNoHooks(s *simulation) {
	a := s.version("1.0.0", hookJob("first", "ok", "pre-install"), hookJob("last", "ok", "post-install,pre-delete"))
	s.did(s.apply(Options{DryRun: true}, a), "ran Job first", "created Namespace $", "ran Job last")
	s.did(s.apply(Options{NoHooks: true}, a), "created Namespace $")
	s.did(s.apply(Options{}, a))
	s.did(s.remove(Options{DryRun: true}, "$"), "ran Job last", "kept Namespace $")
	s.did(s.remove(Options{NoHooks: true}, "$"), "kept Namespace $")
	s.hasRun()
}

func testPostHooksComeBeforeDependents(s *simulation) {
	dependent := s.addon("$-user", "1.0.0", configMap("user"))
	dependent.Requires = []bundle.Requirement{{Name: s.name}}
	early := false
	s.mu.Lock()
	s.onJob = func() { early = s.has(configMap("user")) }
	s.mu.Unlock()
	s.apply(Options{}, s.version("1.0.0", web("ok"), hookJob("patch", "ok", "post-install")), dependent)
	if s.hasRun("patch"); early {
		s.Error("the dependent was applied first")
	}
}

func testHookClearsTheWay(s *simulation) {
	s.apply(Options{}, s.version("1.0.0", deployment("old", "")))
	next := s.version("2.0.0", deployment("new", ""), hookJob("clear", "ok", "pre-upgrade"))
	_, err := s.try(Options{}, next)
	s.says(err, "immutable", "--recreate")
	s.mu.Lock()
	s.onJob = func() { _ = s.client.Delete(s.Context(), s.live(deployment("old", ""))) }
	s.mu.Unlock()
	s.apply(Options{RerunJobs: true}, next)
	s.hasRun("clear", "clear")
}
