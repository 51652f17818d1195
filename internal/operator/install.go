package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/cluster/apply"
)

const (
	// rerunAnnotation runs the add-on's Jobs again, and retries what has failed, whenever its value changes.
	rerunAnnotation = "bundlectl.dev/rerun-jobs"
	// A worker that waits serves no other add-on, so waits are short and tried again.
	applyTimeout = 30 * time.Second
)

// impersonate returns the cluster as the Addon's service account sees it.
func (r *reconciler) impersonate(a *Addon, s *state) (*apply.Cluster, error) {
	if account := a.Spec.ServiceAccount; account == "" {
		s.cluster, s.account = r.cluster, ""
	} else if account != s.account {
		config := rest.CopyConfig(r.config)
		config.Impersonate = rest.ImpersonationConfig{UserName: accountUser(account)}
		cluster, err := apply.New(config)
		if err != nil {
			return nil, err
		}
		s.cluster, s.account = cluster, account
	}
	return s.cluster, nil
}

func accountUser(account string) string {
	return "system:serviceaccount:" + strings.Replace(account, "/", ":", 1)
}

func (r *reconciler) applyOptions(a *Addon, s *state) (apply.Options, error) {
	deadline, err := duration("timeout", a.Spec.Timeout, 10*time.Minute)
	return apply.Options{
		Owner: a.ownerReference(), Adopt: a.Spec.Adopt, Recreate: a.Spec.Recreate, Allow: apply.Allow(a.Spec.Delete),
		NoHooks: a.Spec.NoHooks, RollbackOnFailure: a.Spec.RollbackOnFailure, Snapshots: r.cluster,
		FailUnready: true, Timeout: applyTimeout, Deadline: deadline,
		OptionName: fieldName,
		Done: func(result *apply.Result) {
			s.reverts.add(result, time.Now())
			r.recordResult(a, result)
		},
	}, err
}

// fieldName returns what stands for an option in an Addon.
func fieldName(option string) string {
	switch option {
	case "no-hooks":
		return "spec.noHooks"
	case "rerun-jobs":
		return "a new value of the annotation " + rerunAnnotation
	}
	return "spec." + strings.ReplaceAll(option, "-", ".")
}

// apply applies the last good resolution, so drift is repaired while the catalog is down.
func (r *reconciler) apply(ctx context.Context, a *Addon, s *state) error {
	opts, err := r.applyOptions(a, s)
	if err != nil || s.accepted == nil {
		return err
	}
	selection, err := r.currentSelection(ctx, a, s)
	if err != nil {
		return err
	}
	cluster, err := r.impersonate(a, s)
	if err != nil {
		return err
	}
	rerun := a.Annotations[rerunAnnotation]
	opts.RerunJobs = rerun != "" && rerun != a.Status.RerunJobs
	a.Status.RerunJobs = rerun // also if this fails: the apply is retried, and a Job must not be
	_, err = cluster.Apply(ctx, selection, opts)
	return err
}

// currentSelection returns the last resolution, less the add-ons that somebody else
// has moved or taken over since. Applying those would undo their work.
func (r *reconciler) currentSelection(ctx context.Context, a *Addon, s *state) (*addon.Selection, error) {
	elsewhere, err := r.otherAddons(ctx, a)
	if err != nil {
		return nil, err
	}
	res := s.accepted
	current := &addon.Selection{Off: res.selection.Off}
	for _, chosen := range res.selection.Addons {
		inv, err := r.cluster.Inventory(ctx, chosen.Name)
		if err != nil {
			return nil, err
		}
		untouched := inv == nil || inv.Version == ""
		if !untouched {
			rolledBack := inv.Failed != nil && inv.Failed.Version == chosen.Version
			if inv.Digest == chosen.Digest || rolledBack {
				res.replaces[chosen.Name] = inv.Digest
			}
			untouched = inv.Digest == res.replaces[chosen.Name] && (inv.Implied || !chosen.Implied)
		}
		if untouched && (!chosen.Implied || !slices.Contains(elsewhere, chosen.Name)) {
			whole, err := res.objects.expand(chosen)
			if err != nil {
				return nil, err
			}
			current.Addons = append(current.Addons, whole)
		} else if s.err == nil {
			s.due = time.Now()
		}
	}
	return current, nil
}

// uninstall removes what the Addon installed, unless it was deleted with
// --cascade=orphan, which takes the owner from the inventory too.
func (r *reconciler) uninstall(ctx context.Context, a *Addon, s *state) error {
	if err := r.protect(ctx, a, s); err != nil {
		return err
	}
	inv, err := r.cluster.Inventory(ctx, a.Name)
	switch {
	case inv == nil || inv.Owner == nil || inv.Owner.UID != a.UID:
		return err
	case slices.Contains(a.Finalizers, metav1.FinalizerOrphanDependents):
		return r.cluster.Disown(ctx, inv)
	}
	cluster, err := r.impersonate(a, s)
	if err != nil {
		return err
	}
	opts, err := r.applyOptions(a, s)
	if err != nil {
		return err
	}
	_, err = cluster.Delete(ctx, []string{a.Name}, opts)
	return err
}

func (r *reconciler) recordResult(a *Addon, result *apply.Result) {
	var changes []string
	for _, change := range result.Changes {
		if change.Action != apply.Kept {
			changes = append(changes, fmt.Sprintf("%s %s", change.Action, change.Ref))
		}
	}
	switch {
	case result.Err != nil:
		return
	case result.Version == "":
		r.record(a, corev1.EventTypeNormal, "Removed", "removed %s %s", result.Name, result.Previous)
	case result.Previous == "":
		r.record(a, corev1.EventTypeNormal, "Installed", "installed %s %s", result.Name, result.Version)
	case result.Previous != result.Version:
		r.record(a, corev1.EventTypeNormal, "VersionChanged",
			"moved %s from %s to %s", result.Name, result.Previous, result.Version)
	case len(changes) > 0:
		r.record(a, corev1.EventTypeNormal, "Applied", "%s: %s", result.Name, strings.Join(changes, ", "))
	}
	if result.Changed() {
		for _, warning := range result.Warnings {
			r.record(a, corev1.EventTypeWarning, "Warning", "%s", warning)
		}
	}
}
