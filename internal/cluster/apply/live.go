package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/manifest"
)

const (
	helmRelease   = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"
	lastApplied   = "kubectl.kubernetes.io/last-applied-configuration"
)

// readLive reads the live objects, and refuses those that are somebody else's.
func (rel *release) readLive(ctx context.Context) error {
	err := parallel.Each(ctx, rel.objects, concurrency, func(ctx context.Context, o *object) (err error) {
		o.live, err = rel.get(ctx, o.Ref)
		if err != nil && o.stage() == manifest.StageCustom && (rel.servedByAddon(o) || rel.inv.entry(o.ID()) != nil) {
			return nil // what serves or converts it may need this very apply to start
		}
		return err
	})
	if err != nil {
		return err
	}
	var taken, foreign []string
	for _, o := range rel.objects {
		switch {
		case o.live != nil && o.live.GetDeletionTimestamp() != nil && o.HoldsData():
			return fmt.Errorf("%s is being deleted: apply again when it is gone", o)
		case o.isNamespace():
			rel.shareNamespace(ctx, o)
		case o.live != nil && o.live.GetLabels()[AddonLabel] != rel.addon.Name:
			o.adopt = true
			owner, free, err := rel.otherOwner(ctx, o)
			switch {
			case err != nil:
				return err
			case owner != "":
				taken = append(taken, fmt.Sprintf("%s belongs to the add-on %s", o, owner))
			case !free && !rel.Adopt:
				foreign = append(foreign, o.String()+installer(o.live))
			case free && o.live.GetLabels()[AddonLabel] == "":
				o.adopt = false
			}
		}
	}
	if len(taken) > 0 {
		return fmt.Errorf("%w: %s; delete that add-on, or leave the object out with a patch that says \"$patch: delete\"",
			ErrConflict, firstFew(taken))
	}
	if len(foreign) > 0 {
		return fmt.Errorf("%w: the cluster already has %s; use %s to take over what is there",
			ErrConflict, firstFew(foreign), rel.OptionName("adopt"))
	}
	rel.setOwners()
	rel.keepScaledReplicas()
	rel.injectKnownCAs()
	rel.warnAboutHelm(ctx)
	return nil
}

func (rel *release) servedByAddon(o *object) bool {
	return slices.ContainsFunc(rel.objects, func(api *object) bool { return api.serves(o.Ref) })
}

// otherOwner returns the other add-on that owns an object. Where none does, free
// says whether the object may be taken without asking.
func (rel *release) otherOwner(ctx context.Context, o *object) (owner string, free bool, err error) {
	owner = o.live.GetLabels()[AddonLabel]
	if owner == "" {
		// Our own object, if somebody only took the label off.
		e := rel.inv.entry(o.ID())
		wroteIt := slices.ContainsFunc(o.live.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool {
			return f.Manager == fieldManager || f.Manager == secretManager
		})
		return "", e != nil && (wroteIt || !e.Dropped && rel.inv.Applying == ""), nil
	}
	if rel.members[owner] {
		return "", true, nil // it is in this run, and no longer wants the object
	}
	inv, err := rel.loadInventory(ctx, owner)
	if apierrors.IsForbidden(err) {
		return owner, false, nil
	} else if err != nil {
		return "", false, err
	}
	if e := inv.entry(o.ID()); inv.exists() && e != nil && !e.Dropped {
		return owner, false, nil
	}
	return "", false, nil
}

func installer(live *unstructured.Unstructured) string {
	if release := live.GetAnnotations()[helmRelease]; release != "" {
		return fmt.Sprintf(" (from Helm release %s)", release)
	}
	if addon := live.GetLabels()[AddonLabel]; addon != "" {
		return fmt.Sprintf(" (left by %s)", addon)
	}
	return ""
}

func (rel *release) warnAboutHelm(ctx context.Context) {
	for _, o := range rel.objects {
		if !o.adopt {
			continue
		}
		if annotations := o.live.GetAnnotations(); annotations[helmRelease] != "" {
			warnf(ctx, "Helm still lists release %[1]s, and uninstalling it would delete the adopted objects; "+
				"make Helm forget it with: kubectl delete secret -n %[2]s -l owner=helm,name=%[1]s",
				annotations[helmRelease], annotations[helmNamespace])
		}
	}
}

// shareNamespace prepares a Namespace, which any number of add-ons may have, and which
// may have been there before them. Each applies it as a manager of its own, and
// leaves alone a label or annotation that another manager has set otherwise.
func (rel *release) shareNamespace(ctx context.Context, o *object) {
	if !kinds.IsSystemNamespace(o.Name) && (o.live == nil || o.live.GetLabels()[managedLabel] != "") {
		setMeta(o.want, "labels", managedLabel, "true")
	}
	if o.live == nil {
		return
	}
	others := &fieldpath.Set{}
	for _, entry := range o.live.GetManagedFields() {
		yields := strings.HasPrefix(entry.Manager, fieldManager) || !rel.Adopt && o.live.GetLabels()[managedLabel] == ""
		if entry.Manager != rel.managerOf(o) && yields && entry.FieldsV1 != nil {
			if set, err := ssa.FieldsToSet(*entry.FieldsV1); err == nil {
				others = others.Union(&set)
			}
		}
	}
	for _, field := range []string{"labels", "annotations"} {
		wanted, _ := o.content().Get("metadata", field).(map[string]any)
		for key, value := range wanted {
			there := manifest.Object{Content: o.live.Object}.Get("metadata", field, key)
			if there != value && others.Has(fieldpath.MakePathOrDie("metadata", field, key)) {
				delete(wanted, key)
				warnf(ctx, "%s is shared, and keeps %s=%v in place of %v", o, key, there, value)
			}
		}
	}
}

func (rel *release) managerOf(o *object) string {
	if o.isNamespace() {
		return fieldManager + "/" + rel.addon.Name
	}
	return fieldManager
}

// keepScaledReplicas leaves the size of a workload to the add-on's own autoscaler.
func (rel *release) keepScaledReplicas() {
	for _, hpa := range rel.objects {
		if !hpa.is("autoscaling", "HorizontalPodAutoscaler") {
			continue
		}
		target, _ := hpa.content().Get("spec", "scaleTargetRef").(map[string]any)
		for _, o := range rel.objects {
			if o.live == nil || o.Kind != target["kind"] || o.Name != target["name"] || o.Namespace != hpa.Namespace {
				continue
			}
			// An autoscaler never scales up from zero.
			replicas, _, _ := unstructured.NestedInt64(o.live.Object, "spec", "replicas")
			if replicas > 0 && o.content().Get("spec", "replicas") != nil {
				_ = unstructured.SetNestedField(o.want.Object, replicas, "spec", "replicas")
			}
		}
	}
}

// firstFew lists the first few items.
func firstFew(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
