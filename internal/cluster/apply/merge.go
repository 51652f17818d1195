package apply

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"bundlectl.dev/internal/cluster/fields"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// A server-side apply merges the manifest with what others have set, and with
// defaults. This file deals with merges that the server refuses although the
// manifest is sound, by taking over the fields in the way so that the apply removes them.

// serverApply sends the manifest as it is, and returns the server's answer.
func (rel *release) serverApply(
	ctx context.Context, o *object, opts ...client.ApplyOption,
) (*unstructured.Unstructured, error) {
	u := o.want.DeepCopy()
	if o.generated { // two runs at once must not each add their own values
		u.SetResourceVersion(resourceVersionOf(o.live))
	}
	opts = append(opts, client.FieldOwner(rel.managerOf(o)), client.ForceOwnership)
	if err := rel.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(u), opts...); err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	warnOfDroppedFields(ctx, o, u)
	return u, nil
}

// warnOfDroppedFields names what the server took and did not keep, as it does where a feature gate is off.
func warnOfDroppedFields(ctx context.Context, o *object, stored *unstructured.Unstructured) {
	const shown = 5
	paths := kube.DroppedFields(manifest.Object{Content: o.want.Object}, stored.Object)
	if len(paths) > shown {
		paths = append(paths[:shown], fmt.Sprintf("and %d more", len(paths)-shown))
	}
	if len(paths) > 0 {
		warnf(ctx, "the cluster dropped %s from %s; a feature gate may be off", strings.Join(paths, ", "), o)
	}
}

func resourceVersionOf(live *unstructured.Unstructured) string {
	if live == nil {
		return noResourceVersion
	}
	return live.GetResourceVersion()
}

// staleVersion matches the server's failures to read managedFields that were
// recorded in an API version which has gone, or which lacks a newer default.
var staleVersion = regexp.MustCompile(`invalid group/version|failed to (prune fields|convert|update object)|` +
	`: field not declared in schema`)

func mayBeRepaired(err error) bool {
	return apierrors.IsInvalid(err) || err != nil && !isInvalid(err) && staleVersion.MatchString(err.Error())
}

// dryRunApply returns what applying would make of an object. Where the server
// refuses the merge, it notes in o what [release.takeOver] must do about it.
func (rel *release) dryRunApply(ctx context.Context, o *object) (*unstructured.Unstructured, error) {
	after, err := rel.serverApply(ctx, o, client.DryRunAll)
	if fields.DropNulls(o.want.Object, invalidFields(err)) {
		after, err = rel.serverApply(ctx, o, client.DryRunAll)
	}
	if o.live == nil || err != nil && !mayBeRepaired(err) {
		return after, err
	}
	if _, differ := rel.managedFields(o); err == nil && !differ {
		return after, nil
	}
	o.migrate = o.migrate || err != nil && !apierrors.IsInvalid(err)
	after, err = rel.patchMerged(ctx, o, client.DryRunAll)
	for _, siblings := range []bool{false, true} {
		before := o.clashes
		for _, path := range invalidFields(err) {
			o.clashes = o.clashes.Union(fields.Compare(o.want, o.live).Clashes(path, siblings).Difference(o.left))
		}
		if !o.clashes.Equals(before) {
			after, err = rel.patchMerged(ctx, o, client.DryRunAll)
		}
	}
	if err != nil {
		o.clashes, o.migrate = &fieldpath.Set{}, false
	}
	return after, err
}

// patchMerged sends, as a plain patch, the object as it is to be after a takeover and an apply.
func (rel *release) patchMerged(
	ctx context.Context, o *object, opts ...client.PatchOption,
) (*unstructured.Unstructured, error) {
	var merged *unstructured.Unstructured
	err := rel.withFreshLive(ctx, o, func() error {
		taken := o.live.DeepCopy()
		entries, _ := rel.managedFields(o)
		taken.SetManagedFields(entries)
		merged = fields.Merge(o.want, taken, rel.managerOf(o))
		return rel.client.Patch(ctx, merged, lockedMergeFrom(o.live), append(opts, client.FieldOwner(patchManager))...)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	return merged, nil
}

// managedFields returns the entries that the object must have before it is
// applied, and whether they differ from those that it has.
func (rel *release) managedFields(o *object) ([]metav1.ManagedFieldsEntry, bool) {
	transfer := fields.Transfer{
		To: rel.managerOf(o), Paths: o.clashes, Except: o.left,
		From: func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == patchManager || o.adopt && slices.Contains(installers, e.Manager)
		},
	}
	if o.adopt {
		transfer.Paths = transfer.Paths.Union(installerAnnotations(o.live))
	}
	entries, differ := transfer.Entries(o.live)
	if o.migrate {
		for i := range entries {
			entries[i].APIVersion = o.APIVersion
		}
	}
	return entries, differ || o.migrate
}

// takeOver rewrites an object's managedFields where that is needed. It changes none of its content.
func (rel *release) takeOver(ctx context.Context, o *object) error {
	if o.live == nil || o.recreate {
		return nil
	}
	if _, differ := rel.managedFields(o); !differ {
		return nil
	}
	err := rel.withFreshLive(ctx, o, func() error {
		taken := o.live.DeepCopy()
		entries, _ := rel.managedFields(o)
		taken.SetManagedFields(entries)
		err := rel.client.Patch(ctx, taken, lockedMergeFrom(o.live))
		if err == nil {
			o.live = taken
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("take over the fields of %s: %w", o, err)
	}
	return nil
}

func lockedMergeFrom(live *unstructured.Unstructured) client.Patch {
	return client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{})
}

// withFreshLive reads an object again and calls do, until nobody else writes in between.
func (rel *release) withFreshLive(ctx context.Context, o *object, do func() error) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := rel.getAs(ctx, o.Ref, o.kind())
		if err != nil {
			return err
		}
		if live == nil {
			return errors.New("it was deleted meanwhile: apply again")
		}
		o.live = live
		return do()
	})
}

// invalidFields returns the fields that an error finds fault with, but for those that cannot change.
func invalidFields(err error) (paths []string) {
	for _, cause := range causesOf(err) {
		if cause.Field != "" && !immutable.MatchString(cause.Message) {
			paths = append(paths, cause.Field)
		}
	}
	return paths
}

func causesOf(err error) []metav1.StatusCause {
	var status *apierrors.StatusError
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.ErrStatus.Details == nil {
		return nil
	}
	return status.ErrStatus.Details.Causes
}
