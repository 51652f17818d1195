package receipt

import "bundlectl.dev/pkg/manifest"

// ParseImage spells out the tag that a runtime would assume. As a string, the
// result is the name of the image's [Item].
func ParseImage(ref string) (manifest.Image, error) {
	image, err := manifest.ParseImage(ref)
	if err == nil && image.Tag == "" && image.Digest == "" {
		image.Tag = "latest"
	}
	return image, err
}

// ImageName returns the name of an image's item. Text that is no reference stays as it is.
func ImageName(ref string) string {
	if image, err := ParseImage(ref); err == nil {
		return image.String()
	}
	return ref
}
