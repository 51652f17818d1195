package helm

import (
	"bytes"
	"fmt"
	"strings"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// parse reads helm's output, in which a comment names each document's template.
func (h *Chart) parse(output []byte) (*rendering, error) {
	var result rendering
	for i, section := range bytes.Split(append([]byte("\n"), output...), []byte("\n---\n# Source: ")) {
		name := h.name
		if i > 0 {
			template, rest, _ := bytes.Cut(section, []byte("\n"))
			name, section = string(template), rest
		}
		objects, err := h.parseManifest(name, section)
		if err != nil {
			return nil, fmt.Errorf("%s, as rendered: %w", h.name, err)
		}
		for _, o := range objects {
			o.Line = 0 // lines of the output are not those of the template
			keep, note := keepHook(o)
			if keep {
				result.objects = append(result.objects, o)
			}
			if note != "" {
				result.notes = append(result.notes, note)
			}
		}
	}
	setNamespace(result.objects, h.namespace)
	var err error
	result.objects, err = manifest.Canonical(result.objects)
	return &result, err
}

// keepHook keeps the hooks that an install needs. The others have no moment at
// which to run: applied with the rest, a delete hook would undo the add-on.
func keepHook(o manifest.Object) (keep bool, note string) {
	hook, _ := o.Get("metadata", "annotations", "helm.sh/hook").(string)
	if strings.TrimSpace(hook) == "" {
		return true, ""
	}
	for event := range strings.SplitSeq(strings.ToLower(hook), ",") {
		if strings.HasSuffix(strings.TrimSpace(event), "-install") {
			return true, fmt.Sprintf("kept the %s hook %s as an ordinary object: it is applied with the rest", hook, o)
		}
	}
	return false, fmt.Sprintf("dropped the %s hook %s", hook, o)
}

// setNamespace writes down what `helm install` would leave to its own flag.
func setNamespace(objects []manifest.Object, namespace string) {
	clusterWide := map[manifest.ID]bool{}
	for _, o := range objects {
		group, _ := o.Get("spec", "group").(string)
		kind, _ := o.Get("spec", "names", "kind").(string)
		if o.IsCRD() && o.Get("spec", "scope") == "Cluster" {
			clusterWide[manifest.ID{Group: group, Kind: kind}] = true
		}
	}
	for _, o := range objects {
		// A custom kind of unknown scope gets one: the API server drops it where it has no place.
		resource, builtIn := kube.Resource(o.Group(), o.Kind())
		if o.Namespace() != "" || (builtIn && !resource.Namespaced) || clusterWide[manifest.ID{Group: o.Group(), Kind: o.Kind()}] {
			continue
		}
		if metadata, ok := o.Content["metadata"].(map[string]any); ok {
			metadata["namespace"] = namespace
		}
	}
}
