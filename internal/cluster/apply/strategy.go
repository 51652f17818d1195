package apply

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/pkg/manifest"
)

// strategyManager holds a strategy only until the next apply takes it over.
var strategyManager = ssa.FieldManager{
	Name:          "bundlectl-strategy",
	ExactMatch:    true,
	OperationType: metav1.ManagedFieldsOperationUpdate,
}

// leavesRollingUpdates returns the field of the spec in which a workload goes
// from rolling updates to another strategy, and that strategy's type. No apply
// can do so: the server filled in rollingUpdate, which is nobody's to remove,
// and refuses it beside any other type.
func (o *object) leavesRollingUpdates() (field, to string) {
	switch {
	case o.live == nil:
		return "", ""
	case o.is("apps", "Deployment"):
		field, to = "strategy", "Recreate"
	case o.is("apps", "StatefulSet"):
		field, to = "updateStrategy", "OnDelete"
	default:
		return "", ""
	}
	want, live := o.content(), manifest.Object{Content: o.live.Object}
	if want.Get("spec", field, "type") != to || want.Get("spec", field, "rollingUpdate") != nil ||
		live.Get("spec", field, "rollingUpdate") == nil {
		return "", ""
	}
	return field, to
}

// switchStrategy makes that change with a patch, which restarts nothing.
func (rel *release) switchStrategy(ctx context.Context, o *object) error {
	field, to := o.leavesRollingUpdates()
	if field == "" {
		return nil
	}
	body, err := json.Marshal(
		map[string]any{"spec": map[string]any{field: map[string]any{"type": to, "rollingUpdate": nil}}})
	if err == nil {
		err = rel.client.Patch(ctx, o.live, client.RawPatch(types.MergePatchType, body),
			client.FieldOwner(strategyManager.Name))
	}
	if err != nil {
		return fmt.Errorf("change the strategy of %s: %w", o, err)
	}
	return nil
}
