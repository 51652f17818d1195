package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/manifest"
)

// pruner deletes objects of one inventory. It is the only place that decides
// whether an object that is no longer wanted may go.
type pruner struct {
	*run
	inv    *Inventory
	result *Result
	// upgrade marks the pruning of an add-on that stays.
	upgrade bool
	// inUse holds back objects that could go, but not yet. It may be nil.
	inUse inUse
	// later collects those that wait for health.
	later []Ref
	// admit makes a write.
	admit func(context.Context, func() error) error
}

// The waves of a deletion are the stages in reverse, except that CRDs go right after
// their resources, while the controllers that hold those finalizers still run.
const (
	waveCustom = manifest.StageCount - 1 - manifest.StageCustom
	waveCRDs   = waveCustom + 1
	waveCount  = manifest.StageCount + 1
)

func wave(r Ref) manifest.Stage {
	switch reversed := manifest.StageCount - 1 - r.stage(); {
	case r.isCRD():
		return waveCRDs
	case reversed > waveCustom:
		return reversed + 1
	default:
		return reversed
	}
}

// prune deletes the entries that unwanted picks, and forgets them. Those
// that must be kept stay in the inventory, for a later run that may delete them.
func (s *pruner) prune(ctx context.Context, unwanted func(Entry) bool) error {
	var waves [waveCount][]*removal
	for i, e := range s.inv.Objects {
		if unwanted(e) {
			waves[wave(e.Ref)] = append(waves[wave(e.Ref)], &removal{Entry: &s.inv.Objects[i]})
		}
	}
	gone := map[manifest.ID]bool{}
	defer func() {
		s.inv.Objects = slices.DeleteFunc(s.inv.Objects, func(e Entry) bool { return gone[e.ID()] })
	}()
	// An upgrade need not wait for finalizers unless it prunes what may be their controller.
	stopsControllers := !s.upgrade || len(slices.Concat(waves[waveCRDs+1:waveCount-1]...)) > 0
	for n := range waveCount {
		removals := waves[n]
		// One object that cannot go does not stop the rest of its wave.
		err := parallel.Each(ctx, removals, concurrency, func(ctx context.Context, r *removal) error {
			r.decision, r.err = s.pruneOne(ctx, *r.Entry)
			return nil
		})
		if err != nil {
			return err
		}
		wait := !s.DryRun && (s.Wait && !s.upgrade || stopsControllers && (n == waveCustom || n == waveCRDs))
		var errs []error
		for _, r := range removals {
			if r.err == nil {
				s.record(r)
			}
			if r.err == nil && r.delete != nil && wait && errs == nil {
				r.err = s.waitDeleted(ctx, r.delete)
			}
			if r.err != nil {
				errs = append(errs, r.err)
			}
			gone[r.ID()] = r.err == nil && !r.remember
		}
		if errs != nil {
			return errors.Join(errs...)
		}
	}
	return nil
}

// removal is one unwanted entry, with what came of it.
type removal struct {
	*Entry
	decision
	err error
}

// record reports a decision. Upgrades tell of an object that they keep only once.
func (s *pruner) record(r *removal) {
	switch {
	case r.delete != nil:
		s.result.add(r.Ref, Deleted)
	case r.reason == untilHealthy:
		s.later = append(s.later, r.Ref)
	case r.reason != "" && (!s.upgrade || !r.Dropped || r.later || s.Allow != Allow{}):
		s.result.Changes = append(s.result.Changes, Change{Ref: r.Ref, Action: Kept, Reason: r.reason})
	}
	r.Dropped, r.Fingerprint = true, ""
	if r.reason != "" && r.reason != untilHealthy {
		s.kept = append(s.kept, r.Ref)
	}
}

// decision is what becomes of one unwanted object.
type decision struct {
	// delete is the live object, if it is to go.
	delete *unstructured.Unstructured
	// reason says why it stays, where the user should know.
	reason string
	// remember keeps it in the inventory.
	remember bool
	// later marks one that a later step or run deletes.
	later bool
}

func (s *pruner) pruneOne(ctx context.Context, e Entry) (decision, error) {
	live, err := s.get(ctx, e.Ref)
	switch {
	case apierrors.IsForbidden(err) && e.Dropped && s.Allow == (Allow{}):
		return decision{remember: true}, nil // kept before, and no part of the versions that the account is for
	case err != nil && !apierrors.IsForbidden(err) &&
		slices.ContainsFunc(s.inv.Objects, func(api Entry) bool { return api.serves(e.Ref) }):
		return decision{reason: "the add-on's own API server does not answer", remember: true}, nil // and may never
	case live == nil:
		return decision{}, err
	}
	v, err := s.decide(ctx, e, live)
	switch {
	case err != nil || s.DryRun || v.later:
		return v, err
	case v.delete != nil:
		return v, s.admit(ctx, func() error { return s.deleteObject(ctx, live, metav1.DeletePropagationBackground) })
	}
	return v, s.admit(ctx, func() error { return s.disown(ctx, live, s.inv.Name) })
}

func (s *pruner) decide(ctx context.Context, e Entry, live *unstructured.Unstructured) (decision, error) {
	switch {
	case e.isNamespace() && (live.GetLabels()[managedLabel] == "" || kinds.IsSystemNamespace(e.Name)):
		return decision{}, nil // it was there before the add-on
	case !e.isNamespace() && live.GetLabels()[AddonLabel] != s.inv.Name:
		return decision{}, nil // somebody else has it now
	case s.wanted[e.ID()] != "":
		return decision{remember: true}, nil // until the add-on that wants it has it
	}
	reason, err := s.keepReason(ctx, e, live)
	if err != nil || reason != "" {
		return decision{reason: reason, remember: true}, err
	}
	if s.inUse != nil {
		if reason, err := s.inUse(live); err != nil || reason != "" {
			return decision{reason: reason, remember: true, later: true}, err
		}
	}
	return decision{delete: live}, nil
}

// keepReason says why deleting an object would take more than was asked for.
func (s *pruner) keepReason(ctx context.Context, e Entry, live *unstructured.Unstructured) (reason string, err error) {
	switch {
	case hasKeepAnnotation(live):
		return "an annotation says to keep it", nil
	case e.isCRD() && !s.Allow.CRDs:
		return s.OptionName("delete-crds") + " deletes it, with every resource of its kind", nil
	case e.isNamespace() && !s.Allow.Namespaces:
		return s.OptionName("delete-namespaces") + " deletes it, with all that it holds", nil
	case e.isVolume() && !s.Allow.Volumes:
		return s.OptionName("delete-volumes") + " deletes it, with its data", nil
	case ownsClaims(live) && !s.Allow.Volumes:
		return s.OptionName("delete-volumes") + " deletes it, with its volume claims", nil
	case e.Unlocks && !s.Allow.Volumes:
		return "the add-on's volumes may need it; " + s.OptionName("delete-volumes") + " deletes it", nil
	case e.isCRD():
		kind := kinds.DefinedBy(manifest.Object{Content: live.Object})
		return s.usedBy(ctx, func(id manifest.ID) bool { return id.Group == kind.Group && id.Kind == kind.Kind })
	case e.isNamespace():
		return s.namespaceKeepReason(ctx, e)
	}
	return "", nil
}

func (s *pruner) namespaceKeepReason(ctx context.Context, e Entry) (reason string, err error) {
	if user := s.namespaces[e.Name]; user != "" {
		return "the add-on " + user + " uses it", nil
	}
	if !s.Allow.Volumes {
		var claims corev1.PersistentVolumeClaimList
		if err := s.client.List(ctx, &claims, client.InNamespace(e.Name), client.Limit(1)); err != nil {
			return "", fmt.Errorf("look for volume claims in %s: %w", e, err)
		}
		if len(claims.Items) > 0 {
			return fmt.Sprintf("it holds the volume claim %s; add %s", claims.Items[0].Name, s.OptionName("delete-volumes")), nil
		}
	}
	return s.usedBy(ctx, func(id manifest.ID) bool { return id.Namespace == e.Name || id == e.ID() })
}

// usedBy says who needs a CRD or Namespace, of which holds tells the contents:
// another add-on, or an object that was kept.
func (s *pruner) usedBy(ctx context.Context, holds func(manifest.ID) bool) (reason string, err error) {
	for id, addon := range s.wanted {
		if holds(id) {
			return "the add-on " + addon + " uses it", nil
		}
	}
	for _, ref := range s.kept {
		if !ref.isNamespace() && holds(ref.ID()) {
			return fmt.Sprintf("it would take %s with it", ref), nil
		}
	}
	all, err := s.loadInventories(ctx)
	for _, inv := range all {
		if s.DryRun && s.members[inv.Name] || inv.Name == s.inv.Name {
			continue
		}
		for _, e := range inv.Objects {
			if !holds(e.ID()) || e.Dropped && e.isNamespace() {
				continue
			}
			if !e.Dropped {
				return "the add-on " + inv.Name + " uses it", nil
			}
			if live, err := s.get(ctx, e.Ref); err != nil || live != nil {
				return fmt.Sprintf("it would take %s with it, which was kept for %s", e, inv.Name), err
			}
		}
	}
	return "", err
}

// deleteObject deletes this very object, and not one that has since taken its name.
func (c *Cluster) deleteObject(
	ctx context.Context, live *unstructured.Unstructured, policy metav1.DeletionPropagation,
) error {
	if live.GetDeletionTimestamp() != nil {
		return nil
	}
	err := c.client.Delete(ctx, live.DeepCopy(), client.Preconditions{UID: new(live.GetUID())},
		client.PropagationPolicy(policy))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", refOf(live), err)
	}
	return nil
}

func (r *run) deleteAndWait(ctx context.Context, live *unstructured.Unstructured) error {
	if err := r.deleteObject(ctx, live, metav1.DeletePropagationBackground); err != nil {
		return err
	}
	return r.waitDeleted(ctx, live)
}

func (r *run) waitDeleted(ctx context.Context, deleted *unstructured.Unstructured) error {
	waiting, err := poll(ctx, r.Timeout, func() (string, error) {
		live, err := r.get(ctx, refOf(deleted))
		if live == nil || live.GetUID() != deleted.GetUID() {
			return "", err
		}
		if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
			return "it has the finalizer " + firstFew(finalizers), nil
		}
		return "it is still terminating", nil
	})
	if err == nil && waiting != "" {
		err = fmt.Errorf("%s is not gone after %s: %s", refOf(deleted), r.Timeout, waiting)
	}
	return err
}
