package apply

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/cluster/hooks"
	"bundlectl.dev/pkg/manifest"
)

const (
	// InventoryNamespace holds the inventories. Every cluster has it, and no
	// add-on's removal can take it away.
	InventoryNamespace = "kube-system"

	inventoryPrefix = "bundlectl.inventory."
	inventoryLabel  = "bundlectl.dev/inventory"
	inventoryKey    = "inventory.json"
	// A ConfigMap holds 1 MiB. Below this size the inventory stays readable.
	compressFrom = 512 << 10
	maxInventory = 64 << 20

	// noResourceVersion is one that no object has, and that creating ignores.
	noResourceVersion = "1"
)

var errConcurrentApply = errors.New("another run changed this add-on at the same time: retry when it has ended")

// InventoryName is the name of the ConfigMap that holds an add-on's [Inventory].
func InventoryName(name string) string { return inventoryPrefix + name }

// Inventory is a cluster's record of one add-on.
type Inventory struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Record is that of the last apply that was finished.
	addon.Record
	// Revision is a hash of the objects as they were customised.
	Revision string `json:"revision,omitempty"`
	// Applying is the version of an apply that has begun and not finished.
	Applying string `json:"applying,omitempty"`
	// Target is the version and revision of the last change that was begun, and Changed the server's time then.
	Target  string    `json:"target,omitempty"`
	Changed time.Time `json:"changed,omitzero"`
	// Hooks says how far the hooks of the last operation have come.
	Hooks *hooks.Progress `json:"hooks,omitempty"`
	// KeptHooks are the delete and rollback hooks of what is installed.
	KeptHooks []map[string]any `json:"keptHooks,omitempty"`
	// Fallback is the version of which there is a snapshot to roll back to.
	Fallback string `json:"fallback,omitempty"`
	// Failed is the change that was rolled back.
	Failed *Failure `json:"failed,omitempty"`
	// Removed marks an add-on that was deleted, of which Objects are left.
	Removed bool `json:"removed,omitempty"`
	// Objects lists all that the add-on may have in the cluster.
	Objects []Entry `json:"objects"`

	// Owner is the Addon through which the operator manages the add-on.
	Owner *metav1.OwnerReference `json:"-"`

	// stored and resourceVersion are the ConfigMap as it was last read or written.
	stored          []byte
	resourceVersion string
}

// Entry is one object of an [Inventory].
type Entry struct {
	Ref
	// Dropped marks an object that the add-on no longer has, but that was not deleted.
	Dropped bool `json:"dropped,omitempty"`
	// Ran is the bundle for which a Job was last made.
	Ran string `json:"ran,omitempty"`
	// Generated marks a Secret whose values were made in the cluster.
	Generated bool `json:"generated,omitempty"`
	// Unlocks marks a generated Secret of an add-on that has had volumes, whose
	// data may be of no use without it. It is kept as long as they are.
	Unlocks bool `json:"unlocks,omitempty"`
	// Fingerprint is a hash by which the next apply knows that the object needs no write.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Restart is the time stamp with which an unfinished apply restarts a workload's pods.
	Restart string `json:"restart,omitempty"`
	// Checksums is a hash of the checksum annotations that an adopted workload
	// would have. Until they change, it keeps those that it was adopted with.
	Checksums string `json:"checksums,omitempty"`
}

func (inv *Inventory) entry(id manifest.ID) *Entry {
	if i := slices.IndexFunc(inv.Objects, func(e Entry) bool { return e.Name == id.Name && e.ID() == id }); i >= 0 {
		return &inv.Objects[i]
	}
	return nil
}

func (inv *Inventory) byID() map[manifest.ID]Entry {
	entries := make(map[manifest.ID]Entry, len(inv.Objects))
	for _, e := range inv.Objects {
		entries[e.ID()] = e
	}
	return entries
}

// Current returns the entries that the add-on has not dropped.
func (inv *Inventory) Current() []Entry {
	return slices.DeleteFunc(slices.Clone(inv.Objects), func(e Entry) bool { return e.Dropped })
}

// exists reports whether the add-on is installed, if only in part.
func (inv *Inventory) exists() bool { return inv.resourceVersion != "" && !inv.Removed }

// Inventory returns an add-on's inventory, or nil if it is not installed.
func (c *Cluster) Inventory(ctx context.Context, name string) (*Inventory, error) {
	inv, err := c.loadInventory(ctx, name)
	if err != nil || !inv.exists() {
		return nil, err
	}
	return inv, nil
}

// Inventories returns those of all installed add-ons, by name. One whose first
// apply did not finish has no Version.
func (c *Cluster) Inventories(ctx context.Context) ([]*Inventory, error) {
	all, err := c.loadInventories(ctx)
	return slices.DeleteFunc(all, func(inv *Inventory) bool { return inv.Removed }), err
}

// loadInventories returns every stored inventory, those of deleted add-ons too.
func (c *Cluster) loadInventories(ctx context.Context) ([]*Inventory, error) {
	var list corev1.ConfigMapList
	err := c.client.List(ctx, &list, client.InNamespace(InventoryNamespace), client.HasLabels{inventoryLabel})
	if err != nil {
		return nil, fmt.Errorf("list the installed add-ons: %w", err)
	}
	var all []*Inventory
	for i, cm := range list.Items {
		if cm.Name != InventoryName(cm.Labels[inventoryLabel]) {
			continue // somebody's copy
		}
		inv, err := decodeInventory(&list.Items[i])
		if err != nil {
			return nil, err
		}
		all = append(all, inv)
	}
	return all, nil
}

// Record is part of [addon.Installed].
func (c *Cluster) Record(ctx context.Context, name string) (*addon.Record, error) {
	inv, err := c.Inventory(ctx, name)
	if inv == nil || inv.Version == "" {
		return nil, err
	}
	return &inv.Record, nil
}

// Records is part of [addon.Installed].
func (c *Cluster) Records(ctx context.Context) ([]addon.Record, error) {
	all, err := c.Inventories(ctx)
	if apierrors.IsForbidden(err) {
		return nil, nil // an account with one add-on's rights sees no others
	}
	var records []addon.Record
	for _, inv := range all {
		if inv.Version != "" {
			records = append(records, inv.Record)
		}
	}
	return records, err
}

// loadInventory returns the stored inventory, or an empty one.
func (c *Cluster) loadInventory(ctx context.Context, name string) (*Inventory, error) {
	var cm corev1.ConfigMap
	err := c.client.Get(ctx, client.ObjectKey{Namespace: InventoryNamespace, Name: InventoryName(name)}, &cm)
	if apierrors.IsNotFound(err) {
		return &Inventory{APIVersion: document.APIVersion, Kind: "Inventory", Record: addon.Record{Name: name}}, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the inventory of %s: %w", name, err)
	}
	return decodeInventory(&cm)
}

func decodeInventory(cm *corev1.ConfigMap) (*Inventory, error) {
	inv := &Inventory{stored: []byte(cm.Data[inventoryKey]), resourceVersion: cm.ResourceVersion}
	if len(cm.OwnerReferences) > 0 {
		inv.Owner = &cm.OwnerReferences[0]
	}
	var err error
	if packed, ok := cm.BinaryData[inventoryKey+".gz"]; ok {
		var r io.Reader
		r, err = gzip.NewReader(bytes.NewReader(packed))
		if err == nil {
			inv.stored, err = io.ReadAll(io.LimitReader(r, maxInventory))
		}
	}
	if err == nil {
		err = document.Unmarshal(inv.stored, "Inventory", inv)
	}
	if errors.Is(err, document.ErrNewer) {
		return nil, fmt.Errorf("ConfigMap %s/%s: %w", cm.Namespace, cm.Name, err)
	} else if err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s is damaged (%w): delete it and apply the add-on again",
			cm.Namespace, cm.Name, err)
	}
	inv.Name = strings.TrimPrefix(cm.Name, inventoryPrefix)
	return inv, nil
}

// saveInventory writes the inventory, under this owner, unless it is as it was read.
// It fails with errConcurrentApply if somebody else has written it since.
func (c *Cluster) saveInventory(ctx context.Context, inv *Inventory, owner *metav1.OwnerReference) error {
	slices.SortFunc(inv.Objects, func(a, b Entry) int { return a.ID().Compare(b.ID()) })
	if inv.Objects == nil {
		inv.Objects = []Entry{}
	}
	data, err := document.Marshal(inv)
	if err != nil || bytes.Equal(data, inv.stored) && uidOf(owner) == uidOf(inv.Owner) {
		return err
	}
	if inv.stored != nil {
		if err := document.CheckRewritable(inv.stored, "Inventory", &Inventory{}); err != nil {
			return err
		}
	}
	cm := inventoryMap(inv.Name, data)
	if owner != nil {
		cm.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(cm)
	if err != nil {
		return err
	}
	u := &unstructured.Unstructured{Object: content}
	if err := c.put(ctx, u, inv.resourceVersion, fieldManager); apierrors.IsConflict(err) {
		return errConcurrentApply
	} else if err != nil {
		return fmt.Errorf("write the inventory: %w", err)
	}
	inv.stored, inv.resourceVersion, inv.Owner = data, u.GetResourceVersion(), owner
	return nil
}

func inventoryMap(name string, data []byte) *corev1.ConfigMap {
	cm := &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: InventoryNamespace,
			Name:      InventoryName(name),
			Labels:    map[string]string{inventoryLabel: name},
		},
	}
	if len(data) < compressFrom {
		cm.Data = map[string]string{inventoryKey: string(data)}
		return cm
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data)
	_ = w.Close()
	cm.BinaryData = map[string][]byte{inventoryKey + ".gz": packed.Bytes()}
	return cm
}

// put writes u only if the cluster has it at resourceVersion or, where that is
// empty, does not have it. It applies, and never creates, since RBAC can limit
// an apply to one name and a create to none.
func (c *Cluster) put(ctx context.Context, u *unstructured.Unstructured, resourceVersion, manager string) error {
	u.SetResourceVersion(cmp.Or(resourceVersion, noResourceVersion))
	return c.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(u), client.FieldOwner(manager),
		client.ForceOwnership)
}

func (c *Cluster) deleteInventory(ctx context.Context, inv *Inventory) error {
	err := c.client.Delete(ctx, inventoryMap(inv.Name, nil), client.Preconditions{ResourceVersion: &inv.resourceVersion})
	if apierrors.IsConflict(err) {
		return errConcurrentApply
	}
	return client.IgnoreNotFound(err)
}
