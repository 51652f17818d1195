package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

const (
	// healthy is about what runs, and synced about whether that is what the spec
	// asks for. A catalog that is down fails the second alone.
	healthy = "Healthy"
	synced  = "Synced"
)

// report writes the status, events and metrics of a reconcile.
func (r *reconciler) report(ctx context.Context, before, addon *Addon, resolveErr, applyErr error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	status := &addon.Status
	found, err := r.cluster.Status(ctx, []string{addon.Name}, 0, nil)
	var installed apply.AddonStatus
	if err == nil {
		installed = found.Addons[0]
		status.Version, status.Digest, status.Held = installed.Version, string(installed.Digest), installed.Held
		r.setCondition(addon, healthCondition(addon, installed.Conditions[0]))
		err = r.watchObjects(ctx, addon, installed.Requires)
	}
	status.ObservedGeneration, status.Errors = addon.Generation, nil
	for _, err := range []error{resolveErr, applyErr, err} {
		if err != nil {
			status.Errors = append(status.Errors, truncate(err.Error(), 4000))
		}
	}
	r.setCondition(addon, syncCondition(addon, resolveErr, cmp.Or(applyErr, err)))
	exportMetrics(addon, installed.Channel)
	if equality.Semantic.DeepEqual(before.Status, *status) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, addon, client.MergeFrom(before)))
}

func condition(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: truncate(message, 4000)}
}

func healthCondition(addon *Addon, found health.Condition) metav1.Condition {
	if enabled := addon.Spec.Enabled; enabled != nil && !*enabled && found.Reason == health.ReasonNotInstalled {
		return condition(healthy, metav1.ConditionTrue, "SwitchedOff", "it is not installed, as the spec asks")
	}
	return condition(healthy, metav1.ConditionStatus(found.Status), found.Reason, found.Message)
}

func syncCondition(addon *Addon, resolveErr, applyErr error) metav1.Condition {
	err := cmp.Or(resolveErr, applyErr)
	switch {
	case err != nil:
		return condition(synced, metav1.ConditionFalse, reasonOf(err, resolveErr != nil), addon.Status.Errors[0])
	case addon.Spec.Suspend:
		return condition(synced, metav1.ConditionUnknown, "Suspended", "nothing is changed until spec.suspend is unset")
	case addon.Status.Held != "":
		return condition(synced, metav1.ConditionTrue, "Held", addon.Status.Held)
	}
	return condition(synced, metav1.ConditionTrue, "Synced", "the cluster has what the spec asks for")
}

func reasonOf(err error, resolving bool) string {
	for _, known := range []struct {
		err    error
		reason string
	}{
		{errInvalid, "InvalidSpec"}, {trust.ErrStale, "Stale"}, {trust.ErrForked, "Forked"},
		{trust.ErrUntrusted, "Untrusted"}, {bundle.ErrIntegrity, "Untrusted"},
		{channel.ErrNothingFits, "NothingFits"}, {apply.ErrConflict, "Conflict"},
		{apply.ErrDependency, "WaitingForDependency"}, {apply.ErrRequired, "StillRequired"},
	} {
		if errors.Is(err, known.err) {
			return known.reason
		}
	}
	if resolving {
		return "ResolveFailed"
	}
	return "ApplyFailed"
}

// setCondition records an event when the reason changes, and not for every reconcile.
func (r *reconciler) setCondition(addon *Addon, c metav1.Condition) {
	if was := meta.FindStatusCondition(addon.Status.Conditions, c.Type); was == nil || was.Reason != c.Reason {
		kind := corev1.EventTypeNormal
		if c.Status == metav1.ConditionFalse && c.Reason != health.ReasonProgressing {
			kind = corev1.EventTypeWarning
		}
		r.record(addon, kind, c.Reason, "%s", c.Message)
	}
	c.ObservedGeneration = addon.Generation
	meta.SetStatusCondition(&addon.Status.Conditions, c)
}

func (r *reconciler) record(addon *Addon, kind, reason, format string, args ...any) {
	note := truncate(fmt.Sprintf(format, args...), 1000) // the API refuses more than 1 KiB
	r.events.Eventf(addon, nil, kind, reason, "Reconcile", "%s", note)
	r.Log.Info(note, "addon", addon.Name, "reason", reason)
}

func truncate(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-3], "") + "..."
}

// watchObjects has a change to the add-on's objects, or to those of what it
// requires, start a reconcile.
func (r *reconciler) watchObjects(ctx context.Context, addon *Addon, requires []bundle.Requirement) error {
	names := append([]string{addon.Name}, addon.Status.Dependencies...)
	for _, need := range requires {
		names = append(names, need.Name)
	}
	kinds := map[schema.GroupVersionKind]bool{}
	for _, name := range names {
		inv, err := r.cluster.Inventory(ctx, name)
		if err != nil {
			return err
		}
		if inv == nil {
			continue
		}
		for _, e := range inv.Current() {
			kinds[schema.FromAPIVersionAndKind(e.APIVersion, e.Kind)] = true
		}
	}
	if addon.Spec.Protect {
		kinds[policyKind], kinds[bindingKind] = true, true
	}
	r.watcher.watch(ctx, addon.Name, names, kinds)
	return nil
}
