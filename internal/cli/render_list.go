package cli

import (
	"context"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon/addonlist"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// listedBundles returns the add-ons of an AddonList, each as it is customised.
func (f *queryFlags) listedBundles(ctx context.Context, a *app, file, imageRegistry string) ([]*bundle.Bundle, error) {
	list, err := readList(a, file)
	if err != nil {
		return nil, err
	}
	source := listFlags{readFlags: f.readFlags, imageRegistry: imageRegistry}
	selection, err := source.resolveOffline(ctx, a, list, &f.cluster)
	if err != nil {
		return nil, err
	}
	bundles := make([]*bundle.Bundle, len(selection.Addons))
	for i, addon := range selection.Addons {
		for _, secret := range addon.Secrets {
			a.notef("%s: the values of Secret %s/%s are not rendered, since apply generates them in the cluster", addon.Name, secret.Namespace, secret.Name)
		}
		if bundles[i] = addon.Bundle; addon.Customised || addon.ImageRegistry != "" {
			if bundles[i], err = bundle.New(addon.Bundle.Config.Metadata, addon.Objects, bundle.Options{}); err != nil {
				return nil, fmt.Errorf("%s: %w", addon.Name, err)
			}
		}
	}
	return bundles, nil
}

// asConfigMaps returns ConfigMaps that hold what filter makes of each bundle.
func asConfigMaps(a *app, bundles []*bundle.Bundle, filter routes.Filter, namespace string) ([]byte, error) {
	var all []manifest.Object
	for _, b := range bundles {
		data, err := filter.Manifests(b)
		if err != nil {
			return nil, err
		}
		objects, err := manifest.ParseVerbatim(b.Config.Name, data)
		if err == nil && !slices.Equal(data, b.YAML) {
			b, err = bundle.New(b.Config.Metadata, objects, bundle.Options{})
		}
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			if o.Kind() == "Secret" && (o.Get("data") != nil || o.Get("stringData") != nil) {
				a.warn(fmt.Sprintf("%s: whoever may read the ConfigMaps can read %s", b.Config.Name, o))
			}
		}
		if objects, err = addonlist.ConfigMaps(b, namespace); err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return manifest.Encode(all), nil
}
