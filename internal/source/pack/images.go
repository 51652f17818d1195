package pack

import (
	"fmt"
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// imageNotes says where the list of images needs the publisher's help.
func imageNotes(meta bundle.Metadata, objects []manifest.Object) (notes []string) {
	seen := map[string]bool{}
	for _, o := range objects {
		for _, stem := range manifest.ImageStems(o, meta.ExtraImages) {
			if !seen[stem] && !slices.Contains(meta.NotImages, stem) {
				notes = append(notes, fmt.Sprintf("%s: %s gives only the start of an image's name, %s: "+
					"to have it mirrored and relocated, list the whole under images in %s",
					o.Position(), o, stem, SpecFile))
			}
			seen[stem] = true
		}
	}
	if len(meta.NotImages) == 0 {
		return notes
	}
	found := manifest.Images(objects)
	for _, ref := range meta.NotImages {
		if !seen[ref] && !slices.Contains(found, ref) {
			notes = append(notes, fmt.Sprintf("notImages %q matches nothing: "+
				"spell it as \"bundlectl inspect\" lists it", ref))
		}
	}
	return notes
}
