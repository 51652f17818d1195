package apply

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/base/document"
)

// AddonRanges returns, by add-on, the range of versions that its Addon asks for.
// It returns none where there are no Addons, or the caller may not list them.
func (c *Cluster) AddonRanges(ctx context.Context) (map[string]string, error) {
	var addons unstructured.UnstructuredList
	addons.SetAPIVersion(document.APIVersion)
	addons.SetKind("AddonList")
	err := c.client.List(ctx, &addons)
	if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("list Addons: %w", err)
	}
	ranges := map[string]string{}
	for _, addon := range addons.Items {
		ranges[addon.GetName()], _, _ = unstructured.NestedString(addon.Object, "spec", "version")
	}
	return ranges, nil
}
