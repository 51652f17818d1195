package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/document"
)

const (
	// ownerAnnotation repeats the owner reference where ssa looks for drift.
	ownerAnnotation = "bundlectl.dev/owner"
	keepAnnotation  = "bundlectl.dev/keep"
)

// owner is nil for a dependency, which may outlive the Addon that brought it.
func (rel *release) owner() *metav1.OwnerReference {
	if rel.addon.Implied {
		return nil
	}
	return rel.Owner
}

// setOwners gives the Addon only the objects that may be deleted unasked: the
// garbage collector knows no option and reads no annotation.
func (rel *release) setOwners() {
	owner := rel.owner()
	for _, o := range rel.objects {
		if owner != nil && !isProtected(o.want) && (o.live == nil || !isProtected(o.live)) && !rel.unlocks(o) {
			setMeta(o.want, "annotations", ownerAnnotation, string(owner.UID))
			o.want.SetOwnerReferences(append(o.want.GetOwnerReferences(), *owner))
		}
	}
}

// isProtected reports whether only an option, or nothing, lets an object be deleted.
func isProtected(u *unstructured.Unstructured) bool {
	return refOf(u).HoldsData() || ownsClaims(u) || hasKeepAnnotation(u)
}

func hasKeepAnnotation(u *unstructured.Unstructured) bool {
	annotations := u.GetAnnotations()
	return annotations[keepAnnotation] == "true" || annotations["helm.sh/resource-policy"] == "keep"
}

// ownsClaims reports whether u is a StatefulSet whose volume claims go with it.
func ownsClaims(u *unstructured.Unstructured) bool {
	policy, _, _ := unstructured.NestedString(u.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	templates, _, _ := unstructured.NestedSlice(u.Object, "spec", "volumeClaimTemplates")
	return policy == "Delete" && len(templates) > 0
}

// unlocks is [Entry.Unlocks]. It stays set, since volumes outlive the version that had them.
func (rel *release) unlocks(o *object) bool {
	if !o.isSecret() {
		return false
	}
	was := rel.inv.entry(o.ID())
	return o.generate != nil && rel.hasVolumes || was != nil && was.Unlocks
}

// disown takes an object that is to stay away from the Addon of this name.
func (c *Cluster) disown(ctx context.Context, live *unstructured.Unstructured, addon string) error {
	owners := live.GetOwnerReferences()
	others := slices.DeleteFunc(slices.Clone(owners), func(o metav1.OwnerReference) bool {
		return o.APIVersion == document.APIVersion && o.Kind == "Addon" && o.Name == addon
	})
	if len(others) == len(owners) {
		return nil
	}
	free := live.DeepCopy()
	free.SetOwnerReferences(others)
	unstructured.RemoveNestedField(free.Object, "metadata", "annotations", ownerAnnotation)
	err := c.client.Patch(ctx, free, client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}),
		client.FieldOwner(patchManager))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("take the Addon's owner reference off %s: %w", refOf(live), err)
	}
	return nil
}

// Disown leaves an add-on in place when its Addon goes.
func (c *Cluster) Disown(ctx context.Context, inv *Inventory) error {
	return c.saveInventory(ctx, inv, nil)
}

func uidOf(owner *metav1.OwnerReference) string {
	if owner == nil {
		return ""
	}
	return string(owner.UID)
}
