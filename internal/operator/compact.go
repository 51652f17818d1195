package operator

import (
	"encoding/json"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// compactObjects holds each add-on's objects as JSON. Between two applies that
// takes a fraction of the memory of their maps.
type compactObjects map[string][][]byte

// compact takes the objects, and the manifests that they came from, out of a selection.
func compact(selection *addon.Selection) (compactObjects, error) {
	all := compactObjects{}
	for _, chosen := range selection.Addons {
		for _, o := range chosen.Objects {
			data, err := json.Marshal(o.Content)
			if err != nil {
				return nil, err
			}
			all[chosen.Name] = append(all[chosen.Name], data)
		}
		chosen.Objects = nil
		if chosen.Bundle != nil {
			chosen.Bundle = &bundle.Bundle{Config: chosen.Bundle.Config}
		}
	}
	return all, nil
}

// expand returns a copy of an add-on that has its objects again.
func (all compactObjects) expand(chosen *addon.Addon) (*addon.Addon, error) {
	whole := *chosen
	whole.Objects = make([]manifest.Object, len(all[chosen.Name]))
	for i, data := range all[chosen.Name] {
		if err := utiljson.Unmarshal(data, &whole.Objects[i].Content); err != nil { // which keeps integers as integers
			return nil, err
		}
	}
	return &whole, nil
}
