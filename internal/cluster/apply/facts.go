package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
)

// Serves reports whether the cluster serves GROUP/VERSION or GROUP/VERSION/KIND.
// An aggregated API that is down counts as served, so that no object goes with it.
func (c *Cluster) Serves(ctx context.Context, api string) (bool, error) {
	client, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return false, err
	}
	group, rest, _ := strings.Cut(api, "/")
	version, kind, _ := strings.Cut(rest, "/")
	if group == "" || version == "" {
		return false, nil
	}
	var list metav1.APIResourceList
	err = client.RESTClient().Get().AbsPath("/apis", group, version).Do(ctx).Into(&list)
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case apierrors.IsServiceUnavailable(err):
		return true, nil
	case err != nil:
		return false, fmt.Errorf("ask whether the cluster serves %s: %w", api, err)
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool {
		return kind == "" || r.Kind == kind
	}), nil
}
