package routes

import (
	"fmt"
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// Filter turns verified bundles into the YAML that a cluster gets.
type Filter struct {
	Options
	// OnlyCRDs leaves out all but CustomResourceDefinitions.
	OnlyCRDs bool
}

// Manifests returns the bundles' objects, one bundle after another.
func (f Filter) Manifests(bundles ...*bundle.Bundle) ([]byte, error) {
	parts := make([][]byte, len(bundles))
	for i, b := range bundles {
		var err error
		if parts[i], err = f.manifest(b); err != nil {
			return nil, fmt.Errorf("%s@%s: %w", b.Config.Name, b.Config.Version, err)
		}
	}
	if len(parts) == 1 {
		return parts[0], nil
	}
	return slices.Concat(parts...), nil
}

func (f Filter) manifest(b *bundle.Bundle) ([]byte, error) {
	switch {
	case f.OnlyCRDs && len(b.Config.Provides) == 0:
		return nil, nil
	case !f.OnlyCRDs && f.ImageRegistry == "":
		return b.YAML, nil
	}
	objects, err := b.Objects()
	if err != nil {
		return nil, err
	}
	b.Config.Relocate(objects, f.ImageRegistry)
	if f.OnlyCRDs {
		objects = slices.DeleteFunc(objects, func(o manifest.Object) bool { return !o.IsCRD() })
	}
	return manifest.Encode(objects), nil
}

// Check reports why the options cannot be used.
func (o Options) Check() error { return bundle.CheckRegistry(o.ImageRegistry) }
