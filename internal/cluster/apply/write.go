package apply

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/manifest"
)

// write applies the objects, each after what it refers to.
func (rel *release) write(ctx context.Context) error {
	applying := func(objects []*object) func(context.Context) error {
		return func(ctx context.Context) error { return rel.applyAll(ctx, objects) }
	}
	podInputs := filter(rel.inStage(manifest.StageWorkloads), func(o *object) bool { return !o.makesPods() })
	return runSteps(ctx,
		applying(rel.inStage(manifest.StageDefinitions)), applying(rel.inStage(manifest.StageAccess)), applying(podInputs),
		rel.waitForCRDs, rel.writeWorkloads, rel.replaceStuckPods, rel.runJobs, rel.writeCustomAndAdmission)
}

// inStage returns the objects of a stage, but for Jobs, which have rules of their own.
func (rel *release) inStage(s manifest.Stage) []*object {
	return filter(rel.objects, func(o *object) bool { return o.stage() == s && !o.isJob() })
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func (rel *release) writeWorkloads(ctx context.Context) error {
	blocked := rel.blockedBackends(ctx)
	if len(blocked) > 0 {
		if err := rel.exempt(ctx, blocked); err != nil {
			return err
		}
	}
	if err := rel.applyAll(ctx, filter(rel.inStage(manifest.StageWorkloads), (*object).makesPods)); err != nil {
		return err
	}
	return rel.waitForPodCreation(ctx, blocked)
}

// writeCustomAndAdmission registers admission last on an install. On an upgrade
// the custom resources that the add-on's webhooks check go to the new version's.
func (rel *release) writeCustomAndAdmission(ctx context.Context) error {
	custom := rel.inStage(manifest.StageCustom)
	if err := rel.waitForKinds(ctx, custom); err != nil {
		return err
	}
	checked := filter(custom, rel.goesToOwnWebhook)
	if err := rel.applyAll(ctx, filter(custom, func(o *object) bool { return !slices.Contains(checked, o) })); err != nil {
		return err
	}
	if slices.ContainsFunc(checked, (*object).needsWrite) && slices.ContainsFunc(rel.backends(), wasServing) {
		if err := rel.waitForBackends(ctx); err != nil {
			return err
		}
	}
	if err := rel.endExemption(ctx); err != nil {
		return err
	}
	if err := rel.applyAll(ctx, rel.inStage(manifest.StageAdmission)); err != nil {
		return err
	}
	if err := rel.prune(ctx, func(e Entry) bool { return e.stage() == manifest.StageAdmission }, nil); err != nil {
		return err
	}
	return rel.applyAll(ctx, checked)
}

// applyAll writes objects side by side, and reports them in their order.
func (rel *release) applyAll(ctx context.Context, objects []*object) error {
	// A failure cancels no other write, so that the report says what was done.
	changes, errs := parallel.Try(objects, concurrency, func(o *object) (Change, error) {
		if !o.needsWrite() {
			return Change{}, nil
		}
		return rel.applyObject(ctx, o)
	})
	var first error
	for i, change := range changes {
		switch {
		case errs[i] != nil:
			first = cmp.Or(first, errs[i])
		case change.Action == "":
			rel.result.Unchanged++
		default:
			for _, old := range objects[i].displaces {
				rel.result.add(refOf(old), Deleted)
			}
			rel.result.Changes = append(rel.result.Changes, change)
		}
	}
	return first
}

// applyObject returns a Change with no Action if the object was as wanted.
func (rel *release) applyObject(ctx context.Context, o *object) (Change, error) {
	before, started := o.live, time.Now()
	write := func() error { return rel.send(ctx, o) }
	err := retryWhile(ctx, func(err error) bool { return time.Since(started) < rel.catchUpTime(o, err) }, func() error {
		if rel.goesToOwnWebhook(o) {
			return rel.whenWebhookServes(ctx, write)
		}
		return rel.admit(ctx, write)
	})
	if err != nil {
		return Change{}, rel.explain(o, err)
	}
	o.fingerprint = rel.fingerprint(o, o.applied)
	if before != nil && !o.recreate && sameContent(before, o.applied) {
		return Change{}, nil
	}
	change := Change{Ref: o.Ref, Action: o.action(), Reverted: reverted(o, before)}
	if o.restart != "" {
		change.Reason = restartReason
	}
	return change, nil
}

// send makes one attempt at an object.
func (rel *release) send(ctx context.Context, o *object) error {
	if err := rel.readLate(ctx, o); err != nil {
		return err
	}
	if err := rel.makeRoom(ctx, o); err != nil {
		return err
	}
	err := rel.takeOverAndApply(ctx, o)
	if !mayBeRepaired(err) {
		return err
	}
	if _, err := rel.dryRunApply(ctx, o); err != nil { // which works out what stands in the way
		return err
	}
	err = rel.takeOverAndApply(ctx, o)
	if !apierrors.IsInvalid(err) || o.live == nil {
		return err
	}
	// The server's own merge is at fault: it turns a map that has been emptied into
	// null, and puts back the defaults of the API version that a field was set in.
	patched, err := rel.patchMerged(ctx, o)
	if err != nil {
		return err
	}
	o.live, o.clashes = patched, &fieldpath.Set{}
	return rel.takeOverAndApply(ctx, o)
}

func (rel *release) takeOverAndApply(ctx context.Context, o *object) error {
	if err := rel.takeOver(ctx, o); err != nil {
		return err
	}
	applied, err := rel.serverApply(ctx, o)
	o.applied = applied
	return err
}

// catchUpTime is how long a write is tried again after this error, for what
// the cluster learns a moment late.
func (rel *release) catchUpTime(o *object, err error) time.Duration {
	switch {
	case isAllocated(err):
		return 5 * time.Second // another Service may be giving it up
	case o.stage() != manifest.StageCustom:
		return 0
	case isWebhookDown(err):
		return min(rel.Timeout, time.Minute) // a ready pod may lack its endpoint, or the server its CA
	case rel.isOwnAdmission(err) && slices.ContainsFunc(rel.backends(), (*object).needsWrite):
		return min(rel.Timeout, 45*time.Second) // the server stays connected to an old pod until that exits
	case (isInvalid(err) || apierrors.IsNotFound(err)) && slices.ContainsFunc(rel.objects, changesSchemaOrPolicy):
		return 3 * time.Second
	}
	return 0
}

func changesSchemaOrPolicy(o *object) bool {
	return (o.isCRD() || o.stage() == manifest.StageAdmission) && o.needsWrite()
}

// action is what a write does to the object.
func (o *object) action() Action {
	switch {
	case o.recreate:
		return Recreated
	case o.live == nil:
		return Created
	case o.adopt:
		return Adopted
	}
	return Configured
}
