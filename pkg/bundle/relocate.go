package bundle

import (
	"errors"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// Relocate rewrites the bundle's image references in objects to where a mirror
// at registry keeps them.
func (m Metadata) Relocate(objects []manifest.Object, registry string) {
	if registry != "" {
		m.RewriteImages(objects, func(ref string) string { return RelocateImage(ref, registry) })
	}
}

// RelocateImage is [Metadata.Relocate] for one image. One that is under registry already stays.
func RelocateImage(ref, registry string) string {
	base := strings.TrimRight(strings.TrimSuffix(registry, manifest.FlatLayout), "/")
	if strings.HasPrefix(ref, base+"/") {
		return ref
	}
	return manifest.Relocate(ref, registry)
}

// CheckRegistry reports why images cannot be relocated to a registry. It goes
// into manifests as it is, so it must be the start of an image's name and no more.
func CheckRegistry(registry string) error {
	host, _, _ := strings.Cut(strings.TrimSuffix(registry, manifest.FlatLayout), "/")
	image, err := manifest.ParseImage(manifest.Relocate("image", registry))
	if registry != "" && (err != nil || image.Host != host) {
		return errors.New("an image registry must be HOST or HOST/PATH in lower case, " +
			"such as registry.internal/addons, with no scheme and no user; it may end in " + manifest.FlatLayout)
	}
	return nil
}
