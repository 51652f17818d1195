// Package validate finds the mistakes in a bundle's objects that no cluster
// accepts. What only some Kubernetes versions refuse is left to package kube.
package validate

import (
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// maxMistakes keeps one slip that is made everywhere from filling the screen.
const maxMistakes = 20

// Objects returns an error for each value of the wrong type, each list item that
// repeats a key, and each custom resource that a CRD among the objects rejects.
// An object may be there in several forms.
func Objects(objects []manifest.Object) error {
	crds := indexCRDs(objects)
	lines := lineFinder{}
	var found []error
	seen := map[string]bool{}
	for _, o := range objects {
		for _, mistake := range slices.Concat(kube.CheckSchema(o), crds.check(o)) {
			text := fmt.Sprintf("%s: %v", o, mistake)
			if seen[text] {
				continue
			}
			seen[text] = true
			if len(found) < maxMistakes {
				o.Line = lines.find(o, mistake.Path)
				found = append(found, at(o.Position(), text))
			}
		}
	}
	if more := len(seen) - len(found); more > 0 {
		found = append(found, fmt.Errorf("and %d more such mistakes", more))
	}
	return errors.Join(found...)
}

func at(position, text string) error {
	if position == "" {
		return errors.New(text)
	}
	return errors.New(position + ": " + text)
}
