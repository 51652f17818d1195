package routes

import (
	"fmt"
	"slices"
	"strings"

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
	if f.ImageRegistry != "" {
		b.Config.RewriteImages(objects, func(ref string) string { return manifest.Relocate(ref, f.ImageRegistry) })
	}
	if f.OnlyCRDs {
		objects = slices.DeleteFunc(objects, func(o manifest.Object) bool { return !o.IsCRD() })
	}
	return manifest.Encode(objects), nil
}

// Check reports why the options cannot be used. ImageRegistry goes into
// manifests as it is, so it must be the start of an image's name and no more.
func (o Options) Check() error {
	if o.ImageRegistry == "" {
		return nil
	}
	host, _, _ := strings.Cut(o.ImageRegistry, "/")
	if image, err := manifest.ParseImage(manifest.Relocate("image", o.ImageRegistry)); err != nil || image.Host != host {
		return fmt.Errorf("image registry %q must be HOST or HOST/PATH, such as registry.internal/addons", o.ImageRegistry)
	}
	return nil
}
