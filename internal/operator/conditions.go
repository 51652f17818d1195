package operator

import (
	"cmp"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/internal/cluster/hooks"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

const (
	// healthy is about what runs, and synced about whether that is what the spec
	// asks for. A catalog that is down fails the second alone.
	healthy = "Healthy"
	synced  = "Synced"

	reasonSwitchedOff = "SwitchedOff"
	reasonContested   = "Contested"
	reasonHookFailed  = "HookFailed"
	reasonHookRunning = "HookRunning"
)

// reasons name the errors of the Synced condition. The first that matches counts.
var reasons = []struct {
	err    error
	reason string
}{
	{errInvalid, "InvalidSpec"},
	{trust.ErrStale, "Stale"},
	{trust.ErrForked, "Forked"},
	{trust.ErrUntrusted, "Untrusted"},
	{bundle.ErrIntegrity, "Untrusted"},
	{channel.ErrNothingFits, "NothingFits"},
	{apply.ErrRolledBack, "RolledBack"},
	{hooks.ErrFailed, reasonHookFailed},
	{hooks.ErrRunning, reasonHookRunning},
	{apply.ErrConflict, "Conflict"},
	{apply.ErrDependency, "WaitingForDependency"},
	{apply.ErrRequired, "StillRequired"},
}

func reasonOf(err error, otherwise string) string {
	for _, known := range reasons {
		if errors.Is(err, known.err) {
			return known.reason
		}
	}
	return otherwise
}

// isWait reports whether an apply has not failed, but must go on later.
func isWait(err error) bool {
	return errors.Is(err, apply.ErrDependency) || reasonOf(err, "") == reasonHookRunning
}

func condition(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: truncate(message, 4000)}
}

func healthCondition(a *Addon, found health.Condition) metav1.Condition {
	if enabled := a.Spec.Enabled; enabled != nil && !*enabled && found.Reason == health.ReasonNotInstalled {
		return condition(healthy, metav1.ConditionTrue, reasonSwitchedOff, "it is not installed, as the spec asks")
	}
	return condition(healthy, metav1.ConditionStatus(found.Status), found.Reason, found.Message)
}

func syncCondition(a *Addon, resolveErr, applyErr error) metav1.Condition {
	switch {
	case errors.Is(resolveErr, errResolving):
		return condition(synced, metav1.ConditionUnknown, "Resolving", resolveErr.Error())
	case resolveErr != nil:
		return condition(synced, metav1.ConditionFalse, reasonOf(resolveErr, "ResolveFailed"), resolveErr.Error())
	case applyErr != nil:
		return condition(synced, metav1.ConditionFalse, reasonOf(applyErr, "ApplyFailed"), applyErr.Error())
	case a.Spec.Suspend:
		return condition(synced, metav1.ConditionUnknown, "Suspended", "nothing is changed until spec.suspend is unset")
	case len(a.Status.Contested) > 0:
		return condition(synced, metav1.ConditionTrue, reasonContested, "the operator keeps setting back "+
			strings.Join(a.Status.Contested, "; ")+"; to leave a field to others, add it to spec.ignoreFields")
	case a.Status.Held != "":
		return condition(synced, metav1.ConditionTrue, "Held", a.Status.Held)
	}
	return condition(synced, metav1.ConditionTrue, "Synced",
		cmp.Or(a.Status.Yanked, "the cluster has what the spec asks for"))
}

// setCondition records an event when the reason changes, and not for every reconcile.
func (r *reconciler) setCondition(a *Addon, c metav1.Condition) {
	if was := meta.FindStatusCondition(a.Status.Conditions, c.Type); was == nil || was.Reason != c.Reason {
		kind := corev1.EventTypeNormal
		underWay := c.Reason == health.ReasonProgressing || c.Reason == reasonHookRunning
		if c.Status == metav1.ConditionFalse && !underWay || c.Reason == reasonContested {
			kind = corev1.EventTypeWarning
		}
		r.record(a, kind, c.Reason, "%s", c.Message)
	}
	c.ObservedGeneration = a.Generation
	meta.SetStatusCondition(&a.Status.Conditions, c)
}
