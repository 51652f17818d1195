package verify

import (
	"slices"

	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/pkg/bundle"
)

// holdsImages reports whether a mirror is meant to have the images of its bundles.
func (c *checker) holdsImages() bool {
	rec := c.receipt
	if rec == nil || !rec.Finished || rec.IsDelta() {
		return false
	}
	choice := mirror.ImageChoice(rec.Options.Images)
	return choice == mirror.AllImages || choice == mirror.HeldImages && rec.Counts.Images > 0
}

// checkImages reports the images that a bundle names and the mirror lacks. Its
// clusters would be offered a version that they cannot pull.
func (c *checker) checkImages(subject string, config *bundle.Config) {
	for _, ref := range slices.Concat(config.Images, config.ExtraImages) {
		name := receipt.ImageName(ref)
		if _, held := c.items[name]; !held && !slices.Contains(c.receipt.Missing, name) {
			c.problemf(subject, "it names the image %s, which the mirror lacks", name)
			c.count(&c.report.MissingImages)
		}
	}
}
