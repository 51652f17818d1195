package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/addon/customize"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// resolve takes an Addon along the path that `bundlectl apply` takes a list.
func (r *reconciler) resolve(ctx context.Context, res *resolution) error {
	a := res.addon
	list, err := a.list()
	if err != nil {
		return fmt.Errorf("%w: %w", errInvalid, err)
	}
	release, err := r.acquire(ctx, a)
	if err != nil {
		return err
	}
	defer release()
	res.cluster.Elsewhere, err = r.otherAddons(ctx, a)
	if err != nil {
		return err
	}
	source := &source{reconciler: r, addon: a, memory: &res.positions, known: res.blobs}
	defer source.close(ctx)
	sources := choose.Sources{Open: source.open}
	sources.Loaded = func(ch *channel.Channel) { res.channel = cmp.Or(res.channel, ch) }
	sources.Network, err = source.network(ctx)
	if err != nil {
		return err
	}
	request := addon.Request{List: list, SharedParameters: res.parameters}
	res.selection, err = choose.Objects(ctx, request, res.cluster, sources)
	res.blobs = source.used
	if err != nil {
		return withHint(err)
	}
	res.objects, err = compact(res.selection)
	return err
}

// withHint names the field of the spec that mends an error.
func withHint(err error) error {
	switch {
	case errors.Is(err, choose.ErrNoCatalog):
		return fmt.Errorf("%w: %w: give one of catalog, url, git, oci and configMap", errInvalid, err)
	case errors.Is(err, bundle.ErrMissingParameter):
		return fmt.Errorf("%w: %w; set it in spec.parameters or through spec.parametersFrom", errInvalid, err)
	case errors.As(err, new(*bundle.ParameterError)):
		return fmt.Errorf("%w: %w", errInvalid, err)
	case errors.Is(err, registry.ErrPlainHTTP):
		return fmt.Errorf("%w; to allow that, set spec.plainHTTP", err)
	case errors.Is(err, registry.ErrUnknownCA):
		return fmt.Errorf("%w; give its CA as ca.crt in spec.credentialsSecret", err)
	}
	return err
}

// list returns the list whose one item is the Addon.
func (a *Addon) list() (*addon.List, error) {
	spec, err := a.Spec.listSpec()
	if err != nil {
		return nil, err
	}
	list, err := addon.Remote(a.Name, spec)
	if err != nil {
		return nil, err
	}
	if a.Spec.Trust != nil && list.Addons[0].Direct() {
		return nil, errors.New(
			"trust applies to a catalog, since only channels are signed; pin a direct reference by its digest")
	}
	return list, customize.Check(list)
}

// acquire waits for the Addon's turn among those of the same source and credentials.
func (r *reconciler) acquire(ctx context.Context, a *Addon) (release func(), err error) {
	key := fmt.Sprint([]any{a.Spec.Catalog, a.Spec.URL, a.Spec.OCI, a.Spec.Git, a.Spec.CredentialsSecret})
	stored, _ := r.turns.LoadOrStore(key, semaphore.NewWeighted(resolutionsPerSource))
	turns := stored.(*semaphore.Weighted)
	if err := turns.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("the source has not answered other Addons: %w", err)
	}
	return func() { turns.Release(1) }, nil
}

// otherAddons names the add-ons that another Addon decides: its own, and a shared
// dependency if its name sorts first. Two that applied one add-on would undo each other.
func (r *reconciler) otherAddons(ctx context.Context, a *Addon) (names []string, err error) {
	var all AddonList
	if err := r.watcher.cache.List(ctx, &all); err != nil {
		return nil, err
	}
	for _, other := range all.Items {
		if other.Name != a.Name {
			names = append(names, other.Name)
		}
		if other.Name < a.Name {
			names = append(names, other.Status.Dependencies...)
		}
	}
	return names, nil
}

// sharedParameters reads the ConfigMaps of parametersFrom. A later one wins.
func (r *reconciler) sharedParameters(ctx context.Context, a *Addon) (map[string]string, error) {
	values := map[string]string{}
	for _, from := range a.Spec.ParametersFrom {
		var cm corev1.ConfigMap
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: from.Name}, &cm); err != nil {
			return nil, fmt.Errorf("parametersFrom: in namespace %s: %w", r.Namespace, err)
		}
		maps.Copy(values, cm.Data)
	}
	return values, nil
}
