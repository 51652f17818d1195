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
