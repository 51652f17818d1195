package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// exemptAnnotation holds the expressions that were added to the object selectors
// of a webhook configuration or policy binding, so that any later run can remove them.
const exemptAnnotation = "bundlectl.dev/exempt"

// exemption says whether an add-on's own objects pass its admission unchecked.
// Every other request is checked as before, and fails closed if it did.
type exemption struct {
	mu sync.Mutex
	// made is set while the cluster may hold one, and current while that is this run's.
	made, current bool
}

// admit makes a write, past the add-on's own admission if that stops it.
func (rel *release) admit(ctx context.Context, write func() error) error {
	err := write()
	if !rel.isOwnAdmission(err) {
		return err
	}
	if err := rel.exempt(ctx, nil); err != nil {
		return err
	}
	deadline := time.Now().Add(15 * time.Second) // for every API server to learn of it
	return retryWhile(ctx, func(err error) bool { return rel.isOwnAdmission(err) && time.Now().Before(deadline) }, write)
}

// save writes the inventory.
func (rel *release) save(ctx context.Context) error {
	return rel.admit(ctx, func() error { return rel.saveInventory(ctx, rel.inv, rel.owner()) })
}

// exempt takes the add-on's objects, its inventory and the pods of these workloads out of its own admission.
func (rel *release) exempt(ctx context.Context, workloads []*object) error {
	rel.exemption.mu.Lock()
	defer rel.exemption.mu.Unlock()
	if rel.exemption.current && len(workloads) == 0 {
		return nil
	}
	added := []any{notIn(AddonLabel, rel.addon.Name), notIn(inventoryLabel, rel.addon.Name)}
	for _, o := range workloads {
		if selector := workloadOf(o.want).Spec.Selector; selector != nil && len(selector.MatchLabels) > 0 {
			key := slices.Max(slices.Collect(maps.Keys(selector.MatchLabels)))
			added = append(added, notIn(key, selector.MatchLabels[key]))
		}
	}
	rel.exemption.made, rel.exemption.current = true, true
	return rel.setExemption(ctx, added)
}

func notIn(label, value string) any {
	return map[string]any{"key": label, "operator": "NotIn", "values": []any{value}}
}

// endExemption removes what this run, or one that was killed, has exempted.
func (rel *release) endExemption(ctx context.Context) error {
	if !rel.exemption.made {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second) // also after an interrupt
	defer cancel()
	err := rel.setExemption(ctx, nil)
	rel.exemption.made, rel.exemption.current = err != nil, false
	return err
}

func (rel *release) setExemption(ctx context.Context, expressions []any) error {
	done := map[Ref]bool{}
	for _, u := range rel.admission {
		ref := refOf(u)
		if done[ref] || strings.HasSuffix(ref.Kind, "Policy") { // a policy acts through its bindings
			continue
		}
		done[ref] = true
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live, err := rel.get(ctx, ref)
			if live == nil {
				return err
			}
			edited := withExemption(live, expressions)
			if reflect.DeepEqual(live, edited) {
				return nil
			}
			return rel.client.Patch(ctx, edited, lockedMergeFrom(live), client.FieldOwner(patchManager))
		})
		if err != nil {
			return fmt.Errorf("change the object selector of %s: %w", ref, err)
		}
	}
	return nil
}

// withExemption returns a copy that has these expressions in place of those that were added before.
func withExemption(live *unstructured.Unstructured, expressions []any) *unstructured.Unstructured {
	edited := live.DeepCopy()
	var before []any
	_ = json.Unmarshal([]byte(live.GetAnnotations()[exemptAnnotation]), &before) // there may be none
	if len(before)+len(expressions) == 0 {
		return edited
	}
	edit := func(holder map[string]any, path ...string) {
		path = append(path, "objectSelector", "matchExpressions")
		list, _, _ := unstructured.NestedSlice(holder, path...)
		if start := len(list) - len(before); start >= 0 && reflect.DeepEqual(list[start:], before) {
			list = list[:start]
		}
		unstructured.RemoveNestedField(holder, path...)
		list = append(list, expressions...)
		if len(list) > 0 {
			_ = unstructured.SetNestedSlice(holder, list, path...)
		}
	}
	webhooks, _ := edited.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		edit(webhook.(map[string]any))
	}
	if strings.HasSuffix(live.GetKind(), "Binding") {
		edit(edited.Object, "spec", "matchResources")
	}
	unstructured.RemoveNestedField(edited.Object, "metadata", "annotations", exemptAnnotation)
	if len(expressions) > 0 {
		text, _ := json.Marshal(expressions)
		setMeta(edited, "annotations", exemptAnnotation, string(text))
	}
	return edited
}
