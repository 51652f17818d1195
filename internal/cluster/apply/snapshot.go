package apply

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/cluster/fields"
	"bundlectl.dev/internal/cluster/hooks"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

const snapshotKey = "snapshot.json.gz"

// snapshot is a healthy add-on as the cluster had it. It is read from the
// cluster, so going back needs no catalog, and undoes a bad patch too.
type snapshot struct {
	Record   addon.Record     `json:"record"`
	Revision string           `json:"revision"`
	Objects  []map[string]any `json:"objects"`
	Hooks    []map[string]any `json:"hooks,omitempty"`
	// Data names the objects that hold data. They stay as they are: a volume
	// cannot shrink, and an older CRD would lose what was stored under the newer.
	Data []Ref `json:"data,omitempty"`
}

func snapshotSecret(addon string) *corev1.Secret {
	name := "bundlectl.rollback." + addon
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: InventoryNamespace, Name: name}}
}

// saveSnapshot prepares the way back from a change. If the add-on is not healthy, an earlier snapshot stays.
func (rel *release) saveSnapshot(ctx context.Context) error {
	inv := rel.inv
	if rel.restoring != nil {
		return nil
	}
	wasRolledBack := inv.Failed != nil
	inv.Failed = nil
	if !rel.RollbackOnFailure || wasRolledBack && !rel.changing {
		return rel.dropSnapshot(ctx)
	}
	if !rel.changing || rel.result.Previous == "" || inv.Applying != "" || rel.resumes {
		return nil
	}
	found, err := rel.entriesHealth(ctx, inv)
	if err != nil {
		return err
	}
	if !found.Healthy() {
		if inv.Fallback == "" {
			warnf(ctx, "%s %s is not healthy, so there is nothing to roll back to: %s", inv.Name, inv.Version,
				found.Message)
		}
		return nil
	}
	rel.snapshot, err = rel.takeSnapshot(ctx)
	if err == nil {
		err = rel.storeSnapshot(ctx)
	}
	if apierrors.IsForbidden(err) && rel.snapshot != nil && rel.Wait {
		warnf(ctx, "only this run can roll %s back: %v", inv.Name, err)
	} else if err != nil {
		return fmt.Errorf("save %s to roll back to: %w", inv.Version, err)
	}
	inv.Fallback = inv.Version
	return nil
}

func (rel *release) takeSnapshot(ctx context.Context) (*snapshot, error) {
	s := &snapshot{Record: rel.inv.Record, Revision: rel.inv.Revision}
	var refs []Ref
	for _, e := range rel.inv.Current() {
		if e.HoldsData() {
			s.Data = append(s.Data, e.Ref)
		} else if !hooks.IsStash(e.ID()) {
			refs = append(refs, e.Ref)
		}
	}
	kept, err := rel.keptHooks(ctx, rel.inv)
	if err != nil {
		return nil, err
	}
	for _, hook := range kept {
		s.Hooks = append(s.Hooks, hook.Content)
	}
	s.Objects, err = rel.manifestsOf(ctx, refs, true)
	return s, err
}

// manifestsOf returns manifests that would apply objects as they are now. They
// have the fields that we manage, and with ahead those that this release will take.
func (rel *release) manifestsOf(ctx context.Context, refs []Ref, ahead bool) ([]map[string]any, error) {
	all, err := parallel.Map(ctx, refs, concurrency, func(ctx context.Context, ref Ref) (map[string]any, error) {
		live, err := rel.get(ctx, ref)
		if live == nil {
			return nil, err
		}
		ours := func(e metav1.ManagedFieldsEntry) bool { return e.Manager == rel.managerOf(&object{Ref: ref}) }
		wanted := fields.Owned(live, ours)
		if o := rel.byID[ref.ID()]; ahead && o != nil {
			if after, err := rel.serverApply(ctx, o, client.DryRunAll); err == nil {
				wanted = wanted.Union(fields.Owned(after, ours))
			}
		}
		u := fields.Extract(live, wanted)
		u.SetOwnerReferences(slices.DeleteFunc(u.GetOwnerReferences(), func(o metav1.OwnerReference) bool {
			return string(o.UID) == live.GetAnnotations()[ownerAnnotation]
		}))
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", ownerAnnotation)
		return u.Object, nil
	})
	return filter(all, func(content map[string]any) bool { return content != nil }), err
}

// addonOf returns what to apply to be back at a snapshot.
func (rel *release) addonOf(ctx context.Context, s *snapshot) (*addon.Addon, error) {
	data, err := rel.manifestsOf(ctx, s.Data, false)
	old := &addon.Addon{Record: s.Record, Bundle: &bundle.Bundle{}, Ignore: rel.addon.Ignore}
	old.Implied = rel.addon.Implied
	for _, content := range slices.Concat(data, s.Objects) {
		old.Objects = append(old.Objects, manifest.Object{Content: content})
	}
	for _, content := range s.Hooks {
		old.Hooks = append(old.Hooks, manifest.Object{Content: content})
	}
	return old, err
}

func (r *run) snapshots() client.Client { return cmp.Or(r.Snapshots, r.Cluster).client }

func (rel *release) storeSnapshot(ctx context.Context) error {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := cmp.Or(json.NewEncoder(w).Encode(rel.snapshot), w.Close()); err != nil {
		return err
	}
	if packed.Len() > corev1.MaxSecretSize {
		return fmt.Errorf("its objects take more than 1 MiB when compressed: go without %s",
			rel.OptionName("rollback-on-failure"))
	}
	return rel.admit(ctx, func() error {
		secret := applycore.Secret(snapshotSecret(rel.inv.Name).Name, InventoryNamespace).
			WithLabels(map[string]string{inventoryLabel: rel.inv.Name}).
			WithData(map[string][]byte{snapshotKey: packed.Bytes()})
		return rel.snapshots().Apply(ctx, secret, client.FieldOwner(fieldManager), client.ForceOwnership)
	})
}

// loadSnapshot returns nil if there is none to be had, and none is needed since the rollback has ended.
func (rel *release) loadSnapshot(ctx context.Context) (*snapshot, error) {
	if rel.snapshot != nil {
		return rel.snapshot, nil
	}
	secret := snapshotSecret(rel.inv.Name)
	err := rel.snapshots().Get(ctx, client.ObjectKeyFromObject(secret), secret)
	isBack := rel.inv.Target != rel.target() && rel.inv.Applying == ""
	if isBack && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	s := &snapshot{}
	if err := unpackSnapshot(secret.Data[snapshotKey], s); err != nil {
		return nil, fmt.Errorf("the Secret %s/%s is damaged: %w", secret.Namespace, secret.Name, err)
	}
	return s, nil
}

func unpackSnapshot(packed []byte, s *snapshot) error {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(r, maxInventory))
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, s) // which keeps integers as integers
}

func (rel *release) dropSnapshot(ctx context.Context) error {
	return rel.admit(ctx, func() error { return rel.deleteSnapshot(ctx, rel.inv) })
}

func (r *run) deleteSnapshot(ctx context.Context, inv *Inventory) error {
	if inv.Fallback == "" {
		return nil
	}
	err := r.snapshots().Delete(ctx, snapshotSecret(inv.Name))
	if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) { // such an account has stored none
		return fmt.Errorf("delete the snapshot of %s: %w", inv.Fallback, err)
	}
	inv.Fallback = ""
	return nil
}
