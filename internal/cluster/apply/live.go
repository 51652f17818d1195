package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/cluster/fields"
	"bundlectl.dev/internal/cluster/helm"
	"bundlectl.dev/pkg/manifest"
)

// readLive reads the objects that the add-on wants, and those that it drops and that bear on them.
func (rel *release) readLive(ctx context.Context) error {
	err := parallel.Each(ctx, rel.objects, concurrency, func(ctx context.Context, o *object) (err error) {
		o.live, err = rel.get(ctx, o.Ref)
		if err != nil && o.stage() == manifest.StageCustom && (rel.servedByAddon(o) || rel.inv.entry(o.ID()) != nil) {
			o.unread = true // what serves or converts it may need this very apply to start
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, e := range rel.inv.Objects {
		relevant := e.isWorkload() || e.is("", "Service") || e.stage() == manifest.StageAdmission
		if !relevant || rel.wanted[e.ID()] != "" {
			continue
		}
		live, err := rel.get(ctx, e.Ref)
		if err != nil && !apierrors.IsForbidden(err) { // which is for pruning to report
			return err
		}
		if live != nil && live.GetLabels()[AddonLabel] == rel.addon.Name {
			rel.dropped = append(rel.dropped, live)
		}
	}
	return nil
}

// readLate reads an object that could not be read at first, so that others' fields in it are left too.
func (rel *release) readLate(ctx context.Context, o *object) error {
	if !o.unread {
		return nil
	}
	live, err := rel.get(ctx, o.Ref)
	o.live, o.unread = live, err != nil
	if live != nil {
		o.yieldFields(false)
	}
	return err
}

// checkOwners refuses objects that are somebody else's, and marks those that are to be adopted.
func (rel *release) checkOwners(ctx context.Context) error {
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
	return nil
}

// adaptToLive edits the manifests for what the cluster has, and finds those that need no write.
func (rel *release) adaptToLive(ctx context.Context) error {
	rel.setOwners()
	entries := rel.inv.byID()
	existing := filter(rel.objects, func(o *object) bool { return o.live != nil })
	for _, o := range existing {
		scaled, err := rel.isAutoscaled(ctx, o)
		if err != nil {
			return err
		}
		if scaled {
			o.ignore = append(o.ignore, "/spec/replicas")
		}
		o.yieldFields(entries[o.ID()].Generated)
	}
	rel.findAdmission()
	for _, o := range existing {
		if o.isWorkload() && rel.restoring == nil { // a snapshot has the very template of the pods that were healthy
			rel.keepChecksums(o, entries[o.ID()])
			o.keepRestart(entries[o.ID()])
		}
	}
	return parallel.Each(ctx, existing, concurrency, func(_ context.Context, o *object) error {
		if stored := entries[o.ID()].Fingerprint; stored != "" && !o.adopt && stored == rel.fingerprint(o, o.live) {
			o.upToDate, o.fingerprint = true, stored
		}
		return nil
	})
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
			return f.Manager == fieldManager || f.Manager == patchManager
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
	if release := live.GetAnnotations()[helm.NameAnnotation]; release != "" {
		return fmt.Sprintf(" (from Helm release %s)", release)
	}
	if addon := live.GetLabels()[AddonLabel]; addon != "" {
		return fmt.Sprintf(" (left by %s)", addon)
	}
	return ""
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
	others := fields.Owned(o.live, func(entry metav1.ManagedFieldsEntry) bool {
		yields := isOurManager(entry.Manager) || !rel.Adopt && o.live.GetLabels()[managedLabel] == ""
		return yields && entry.Manager != rel.managerOf(o)
	})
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

// firstFew lists the first few items.
func firstFew(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
