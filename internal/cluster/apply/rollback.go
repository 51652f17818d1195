package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/internal/cluster/hooks"
)

// ErrRolledBack marks an add-on that runs its last healthy version, because what was asked for has failed.
var ErrRolledBack = errors.New("rolled back")

// Failure is a change that did not succeed.
type Failure struct {
	// Version is the version that was tried.
	Version string `json:"version"`
	// Revision is a hash of its objects as they were customised.
	Revision string `json:"revision,omitempty"`
	// Reason says what went wrong.
	Reason string `json:"reason"`
	// RolledBack marks a change that was undone, and is not tried again.
	RolledBack bool `json:"rolledBack,omitempty"`
}

func (f *Failure) String() string {
	if f.RolledBack {
		return f.Version + " was rolled back: " + f.Reason
	}
	return f.Version + " was not applied: " + f.Reason
}

// Failure returns the change that has failed and left the installed version in place, or nil.
func (inv *Inventory) Failure() *Failure {
	p := inv.Hooks
	if inv.Failed == nil && p.PreIsDue() && p.Failure != "" && p.Operation != hooks.Delete {
		return &Failure{Version: versionOf(p.Target), Reason: p.Failure}
	}
	return inv.Failed
}

// isOverdue reports whether what began at this time has had the time that a caller who comes back allows.
func (r *run) isOverdue(began time.Time) bool { return r.clock.Now().Sub(began) > r.Deadline }

// hasFailedBefore reports whether this very change was rolled back.
func (rel *release) hasFailedBefore() bool {
	f := rel.inv.Failed
	return rel.RollbackOnFailure && !rel.RerunJobs && f != nil && f.Version == rel.addon.Version &&
		f.Revision == rel.revision
}

// errFailedBefore stands for the outcome of a change that is not tried again.
var errFailedBefore = errors.New("it has failed before")

// keepOrRollBack ends a change that has a snapshot: it goes back if that has
// failed, and drops the snapshot if it has succeeded.
func (rel *release) keepOrRollBack(ctx context.Context) {
	res := rel.result
	if rel.inv == nil || rel.restoring != nil || ctx.Err() != nil || errors.Is(res.Err, errConcurrentApply) {
		return
	}
	if errors.Is(res.Err, errFailedBefore) {
		rel.rollBack(ctx)
		return
	}
	if !rel.RollbackOnFailure || rel.DryRun || rel.inv.Fallback == "" || !rel.hasBegun() {
		return
	}
	failure, decided := rel.verdict(ctx)
	switch {
	case !decided:
	case failure == nil:
		res.fail(errors.Join(rel.dropSnapshot(ctx), rel.save(ctx), rel.endExemption(ctx)))
	default:
		rel.inv.Failed = &Failure{rel.addon.Version, rel.revision, fmt.Sprintf("%.2000s", failure), true}
		if err := errors.Join(rel.save(ctx), rel.endExemption(ctx)); err != nil {
			res.replaceErr(fmt.Errorf("%w; it cannot be rolled back: %w", failure, err))
			return
		}
		rel.rollBack(ctx)
	}
}

// hasBegun reports whether anything of this change has reached the cluster.
func (rel *release) hasBegun() bool {
	return rel.inv.Target == rel.target() || rel.inv.Hooks != nil && rel.inv.Hooks.Target == rel.target()
}

// verdict says whether a change has failed. A caller that comes back gives it until the deadline.
func (rel *release) verdict(ctx context.Context) (failure error, decided bool) {
	err := rel.result.Err
	if !rel.FailUnready || errors.Is(err, hooks.ErrFailed) {
		return err, true
	}
	if rel.inv.Target != rel.target() {
		return err, err != nil && rel.isOverdue(rel.inv.Hooks.Started)
	}
	found, readErr := rel.entriesHealth(ctx, rel.inv)
	switch {
	case readErr != nil || found.Reason == health.ReasonUnreadable:
		return nil, false
	case found.Reason == health.ReasonFailed:
		return errors.New("not healthy: " + found.Message), true
	case err == nil && found.Healthy():
		return nil, !rel.inv.Hooks.PostIsDue()
	case err == nil:
		err = fmt.Errorf("not healthy after %s: %s", rel.Deadline, found.Message)
	}
	return err, rel.isOverdue(rel.inv.Changed)
}

// rollBack applies the snapshot. Doing so again finishes a rollback that was killed, and repairs drift.
func (rel *release) rollBack(ctx context.Context) {
	failed := rel.inv.Failed
	old, err := rel.loadSnapshot(ctx)
	if old != nil {
		err = rel.restore(ctx, old)
	}
	if err != nil {
		rel.result.replaceErr(fmt.Errorf("%s failed: %s\nand so did the rollback to %s: %w",
			failed.Version, failed.Reason, rel.inv.Fallback, err))
		return
	}
	rel.result.replaceErr(fmt.Errorf(
		"%w to %s, since %s failed: %s; it is not tried again until it changes, or with %s",
		ErrRolledBack, rel.inv.Fallback, failed.Version, failed.Reason, rel.OptionName("rerun-jobs")))
}

func (rel *release) restore(ctx context.Context, old *snapshot) error {
	chosen, err := rel.addonOf(ctx, old)
	if err != nil {
		return err
	}
	opts := rel.Options
	opts.Prune, opts.RerunJobs, opts.RollbackOnFailure, opts.Allow, opts.restoring = false, false, false, Allow{}, old
	report, err := rel.Apply(ctx, &addon.Selection{Addons: []*addon.Addon{chosen}}, opts)
	rel.restored = report.Addons
	return err
}

// rollBackFailures takes the add-ons in reverse, so that none is left on a dependency that is too old for it.
func (r *run) rollBackFailures(ctx context.Context, releases []*release) {
	for _, rel := range slices.Backward(releases) {
		rel.keepOrRollBack(ctx)
		r.report.Addons = append(r.report.Addons, rel.restored...)
	}
}

func (r *Result) replaceErr(err error) { r.Err, r.Error = err, err.Error() }
