package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/manifest"
)

// validate tries the writes as a dry run, so that one that cannot be made stops
// an upgrade before its first write, not in its middle.
func (rel *release) validate(ctx context.Context) error {
	running := slices.ContainsFunc(rel.objects, func(o *object) bool { return o.live != nil && !o.HoldsData() })
	if !rel.changing && !rel.Recreate || !running && rel.result.Previous == "" {
		return nil
	}
	return parallel.Each(ctx, rel.objects, concurrency, func(ctx context.Context, o *object) error {
		if !o.needsWrite() || o.isJob() && o.live != nil {
			return nil
		}
		after, err := rel.dryRunApply(ctx, o)
		switch {
		case err == nil:
			o.rollsOut = o.live != nil && templateDiffers(o.live, after)
		case rel.Recreate && o.needsRecreating(err):
			o.recreate = true
		case rel.isOwnAdmission(err), o.onlyNeedsAddress(err):
		case isImmutable(err) && rel.inv.Hooks.PreIsDue(): // a hook may delete the object; it is checked again afterwards
		case isImmutable(err), isInvalid(err) && o.stage() != manifest.StageCustom:
			return rel.explain(o, err)
		}
		return nil // any other fault may be one that an earlier stage mends
	})
}

// isInvalid counts a misspelt or mistyped field too, for which the server has no reason of its own.
func isInvalid(err error) bool {
	return apierrors.IsInvalid(err) || err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

// checkNamespaces refuses objects whose namespace neither the cluster nor the add-on has.
func (rel *release) checkNamespaces(ctx context.Context) error {
	checked := map[string]bool{"": true}
	for _, hook := range rel.hooks {
		if RefOf(hook).isNamespace() {
			checked[hook.Name()] = true
		}
	}
	for _, o := range rel.objects {
		if o.isNamespace() {
			checked[o.Name] = true
		} else if o.live != nil {
			checked[o.Namespace] = true
		}
	}
	for _, o := range rel.objects {
		namespace := namespaceRef(o.Namespace)
		if checked[o.Namespace] || rel.planned[namespace.ID()] {
			continue
		}
		checked[o.Namespace] = true
		live, err := rel.get(ctx, namespace)
		switch {
		case apierrors.IsForbidden(err): // the write will tell
		case err != nil:
			return err
		case live == nil:
			return fmt.Errorf("%s needs %s, which does not exist: create it, or set `namespace: %s` on the add-on, "+
				"which adds it", o, namespace, o.Namespace)
		case view(live).Get("status", "phase") == string(corev1.NamespaceTerminating):
			return fmt.Errorf("%s is being deleted: apply again when it is gone", namespace)
		}
	}
	return nil
}

func namespaceRef(name string) Ref { return Ref{APIVersion: "v1", Kind: "Namespace", Name: name} }
