package apply

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/cluster/fields"
)

func isOurManager(manager string) bool   { return strings.HasPrefix(manager, fieldManager) }
func isOtherManager(manager string) bool { return !isOurManager(manager) }

// yieldFields edits a manifest so that applying it leaves to others what is theirs.
func (o *object) yieldFields(wasGenerated bool) {
	top := fields.Compare(o.want, o.live)
	for _, pointer := range o.ignore {
		for _, f := range top.Find(pointer) {
			f.Leave(isOurManager, o.left)
		}
	}
	if o.isSecret() { // its keys may be all that opens a disk or a database
		for _, f := range top.Find("/data/*") {
			if !f.InWant && (o.adopt || o.generate != nil || wasGenerated) {
				f.Leave(isOurManager, o.left)
			}
		}
	}
	if !o.is("networking.k8s.io", "NetworkPolicy") { // where an empty list denies all
		top.Walk(o.yieldPlaceholder)
	}
}

// yieldPlaceholder reports whether there may be placeholders further in.
func (o *object) yieldPlaceholder(f *fields.Field) bool {
	if !f.InWant || !f.InLive || f.Manager(isOtherManager) == "" || reflect.DeepEqual(f.Want, f.Live) {
		return false
	}
	if f.IsPlaceholder(o.isSecret()) {
		f.Leave(isOurManager, o.left)
		return false
	}
	return true
}

// isAutoscaled reports whether an apply would undo an autoscaler's choice of replicas.
func (rel *release) isAutoscaled(ctx context.Context, o *object) (bool, error) {
	replicas := view(o.live).Get("spec", "replicas")
	if replicas == nil || replicas == o.content().Get("spec", "replicas") {
		return false, nil
	}
	if f := fields.Compare(o.want, o.live).Find("/spec/replicas")[0]; !f.InWant && f.Manager(o.givesUp) == "" {
		return false, nil
	}
	stopped := replicas == int64(0) // only KEDA scales up from zero
	for _, scaler := range rel.objects {
		if !scaler.is("autoscaling", "HorizontalPodAutoscaler") && !scaler.is("keda.sh", "ScaledObject") {
			continue
		}
		target, _ := scaler.content().Get("spec", "scaleTargetRef").(map[string]any)
		kind, _ := target["kind"].(string)
		if scaler.Namespace == o.Namespace && target["name"] == o.Name && cmp.Or(kind, "Deployment") == o.Kind {
			return !stopped || scaler.Kind == "ScaledObject", nil
		}
	}
	var list autoscalingv1.HorizontalPodAutoscalerList
	err := rel.client.List(ctx, &list, client.InNamespace(o.Namespace))
	if err != nil && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("look for an autoscaler of %s: %w", o, err)
	}
	return slices.ContainsFunc(list.Items, func(hpa autoscalingv1.HorizontalPodAutoscaler) bool {
		target := hpa.Spec.ScaleTargetRef
		leaving := hpa.Labels[AddonLabel] == rel.addon.Name // or it would be among the add-on's objects
		byKEDA := hpa.Labels["scaledobject.keda.sh/name"] != ""
		return target.Kind == o.Kind && target.Name == o.Name && !leaving && (!stopped || byKEDA)
	}), nil
}

// givesUp reports whether an apply removes this manager's fields where the manifest lacks them.
func (o *object) givesUp(manager string) bool {
	return isOurManager(manager) || o.adopt && slices.Contains(installers, manager)
}

// reverted returns the values of other managers that a write has replaced.
func reverted(o *object, before *unstructured.Unstructured) (drifts []Drift) {
	if before == nil || o.adopt || o.recreate {
		return nil
	}
	fields.Compare(&unstructured.Unstructured{Object: contentOf(o.applied)}, before).Walk(func(f *fields.Field) bool {
		manager := f.Manager(isOtherManager)
		if manager == "" || f.Pointer() == "/status" || reflect.DeepEqual(f.Want, f.Live) {
			return false
		}
		if f.HasParts() {
			return true
		}
		drifts = append(drifts, Drift{Path: f.Pointer(), Manager: manager})
		return false
	})
	return drifts
}
