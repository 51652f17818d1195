package apply

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/manifest"
)

// immutable matches the ways in which the server says that a field cannot
// change. ssa's own test takes any invalid object for that, and would delete a
// working object for one that can never be created.
var immutable = regexp.MustCompile(
	`immutable|cannot change|may not change|updates to .* are forbidden|may not be (changed|updated)`)

// validate tries the writes as a dry run, so that one that cannot be made stops
// an upgrade before its first write, not in its middle.
func (rel *release) validate(ctx context.Context) error {
	running := slices.ContainsFunc(rel.objects, func(o *object) bool { return o.live != nil && !o.HoldsData() })
	if !rel.changing && !rel.Recreate || !running && rel.result.Previous == "" {
		return nil
	}
	return parallel.Each(ctx, rel.objects, concurrency, func(ctx context.Context, o *object) error {
		if _, same := rel.isCached(o); same || o.isJob() && o.live != nil || o.generate != nil {
			return nil
		}
		_, err := rel.dryRunApply(ctx, o)
		switch {
		case rel.Recreate && o.needsRecreating(err):
			o.recreate = true
		case isImmutable(err), isInvalid(err) && o.stage() != manifest.StageCustom:
			return rel.explain(o, err)
		}
		return nil // any other fault may be one that an earlier stage mends
	})
}

func (rel *release) dryRunApply(ctx context.Context, o *object) (*unstructured.Unstructured, error) {
	u := o.want.DeepCopy()
	ssautils.RemoveCABundleFromCRD(u) // as ssa does with a placeholder when it applies
	// The server can try all but a change of strategy, which switchStrategy makes.
	field, to := o.leavesRollingUpdates()
	if field != "" {
		_ = unstructured.SetNestedMap(u.Object, map[string]any{"type": "RollingUpdate"}, "spec", field)
	}
	err := rel.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(u), client.FieldOwner(rel.managerOf(o)),
		client.ForceOwnership, client.DryRunAll)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	if field != "" {
		_ = unstructured.SetNestedMap(u.Object, map[string]any{"type": to}, "spec", field)
	}
	return u, nil
}

// isInvalid counts a misspelt or mistyped field too, for which the server has no reason of its own.
func isInvalid(err error) bool {
	return apierrors.IsInvalid(err) || err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && immutable.MatchString(err.Error())
}

// needsRecreating reports whether making the object again would get past err, and lose no data.
func (o *object) needsRecreating(err error) bool {
	return isImmutable(err) && o.live != nil && !isProtected(o.live) && !hasOtherCauses(err)
}

// hasOtherCauses reports whether the server would refuse the object even as a new one.
func hasOtherCauses(err error) bool {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || status.ErrStatus.Details == nil {
		return false
	}
	return slices.ContainsFunc(status.ErrStatus.Details.Causes,
		func(c metav1.StatusCause) bool { return !immutable.MatchString(c.Message) })
}

func (rel *release) explain(o *object, err error) error {
	if o.needsRecreating(err) {
		return fmt.Errorf("%w; use %s to delete the object and create it again", err, rel.OptionName("recreate"))
	}
	return err
}
