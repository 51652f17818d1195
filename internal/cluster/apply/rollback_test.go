package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/cluster/health"
)

var guarded = Options{Wait: true, RollbackOnFailure: true}

const storedSnapshot = `{apiVersion: v1, kind: Secret, metadata: {name: bundlectl.rollback.$, namespace: kube-system}}`

func (s *simulation) image() string {
	containers, _ := s.field(web(""), "spec", "template", "spec", "containers").([]any)
	return strings.TrimPrefix(fmt.Sprint(containers[0].(map[string]any)["image"]), "registry.invalid/")
}

func (s *simulation) rollsBack(opts Options, addons ...*addon.Addon) *Report {
	s.Helper()
	report, err := s.try(opts, addons...)
	if !errors.Is(err, ErrRolledBack) {
		s.Fatalf("want a rollback, got %v", err)
	}
	s.wantHealth("$", health.ReasonHealthy, "")
	return report
}

func testRollbackUndoesAPatch(s *simulation) {
	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: $}, stringData: {a: %s}}`
	good := s.version("1.0.0", web("ok"), crd, widget, fmt.Sprintf(secret, "old"))
	s.apply(guarded, good)
	s.patch(web(""), "on-call",
		`{"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "registry.invalid/hotfix"}]}}}}`)
	_, err := s.Status(s.Context(), []string{s.name}, time.Minute, nil)
	s.must(err)

	wider := strings.Replace(crd, "plural: widgets", "plural: widgets, shortNames: [wg]", 1)
	bad := s.version("1.0.0", web("bad"), wider, fmt.Sprintf(secret, "new"), configMap("added"))
	allowed := guarded
	allowed.Allow.CRDs = true
	s.rollsBack(allowed, bad)
	if s.image() != "hotfix" || s.field(fmt.Sprintf(secret, ""), "data", "a") != "b2xk" || !s.has(widget) ||
		s.has(configMap("added")) || s.field(crd, "spec", "names", "shortNames") == nil {
		s.Errorf("want all as it was but the CRD; the image is %s", s.image())
	}
	s.did(s.rollsBack(guarded, bad))
	s.did(s.rollsBack(Options{RollbackOnFailure: true, DryRun: true}, bad))

	retry := guarded
	retry.RerunJobs = true
	if !s.rollsBack(retry, bad).Addons[0].Changed() {
		s.Error("it was not tried again when asked")
	}
	s.apply(guarded, good)
	inv, err := s.Inventory(s.Context(), s.name)
	if s.must(err); inv.Failure() != nil || s.has(storedSnapshot) || s.image() != "ok" {
		s.Errorf("the failure is not forgotten: %+v", inv)
	}
}

func testRollbackAfterAHook(s *simulation) {
	s.apply(guarded, s.version("1.0.0", web("ok"), hookJob("undo", "ok", "pre-rollback,post-rollback")))
	for _, event := range []string{"pre-upgrade", "post-upgrade"} {
		next := s.version("2.0.0", web("new"), hookJob("migrate", "bad", event))
		s.rollsBack(guarded, next)
		s.rollsBack(guarded, next)
		if s.hasRun("migrate", "undo", "undo"); s.image() != "ok" {
			s.Errorf("after a failed %s hook the image is %s", event, s.image())
		}
	}
	if s.remove(Options{}, "$"); s.has(storedSnapshot) {
		s.Error("the snapshot outlasts the add-on")
	}
}

func testRollbackTakesOnlyWhatFailed(s *simulation) {
	other := func(version, image string) *addon.Addon {
		return s.addon("$-other", version, strings.Replace(job(image), "migrate", "work", 1))
	}
	s.apply(guarded, s.version("1.0.0", web("ok")), other("1.0.0", "ok"))
	opts := guarded
	waits := 0
	opts.Progress = func(text string) { // its Job ends only in a wait of its own, after the other add-on has failed
		if strings.Contains(text, "-other: Job") &&
			strings.Contains(fmt.Sprint(s.field(web(""), "status")), "Exceeded") {
			if waits++; waits == 1 {
				s.complete(strings.Replace(job(""), "migrate", "work", 1))
			}
		}
	}
	report := s.rollsBack(opts, s.version("2.0.0", web("bad")), other("2.0.0", "slow"))
	if record, _ := s.Record(s.Context(), s.name+"-other"); record.Version != "2.0.0" || report.Addons[1].Err != nil {
		s.Errorf("got %+v after %v", record, report.Addons[1].Err)
	}
}

func testNothingToRollBackTo(s *simulation) {
	for _, version := range []string{"1.0.0", "2.0.0"} {
		report, err := s.try(guarded, s.version(version, web("bad-"+version)))
		warned := strings.Contains(fmt.Sprint(report.Addons[0].Warnings), "nothing to roll back to")
		if s.says(err, "not healthy"); errors.Is(err, ErrRolledBack) || warned != (version == "2.0.0") {
			s.Errorf("%s: got %v and the warnings %q", version, err, report.Addons[0].Warnings)
		}
	}
}

func testKilledBeforeRollback(s *simulation) {
	s.apply(guarded, s.version("1.0.0", web("ok")))
	ctx, kill := context.WithCancel(s.Context())
	opts := guarded
	opts.Done = func(*Result) { kill() }
	_, err := s.Apply(ctx, &addon.Selection{Addons: []*addon.Addon{s.version("2.0.0", web("bad"))}}, opts)
	s.says(err, "canceled")
	// The version in between was never healthy.
	if s.rollsBack(guarded, s.version("3.0.0", web("bad-too"))); s.image() != "ok" {
		s.Errorf("the image is %s", s.image())
	}
}
