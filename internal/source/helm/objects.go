package helm

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// parse reads helm's output, in which a comment names each document's template.
// Most pieces are the same in every render, and are parsed once.
func (c *Chart) parse(output []byte) (*Output, error) {
	var all []manifest.Object
	result := &Output{}
	for piece := range bytes.SplitSeq(bytes.TrimPrefix(output, []byte(sourceMark[1:])), []byte(sourceMark)) {
		parse, _ := c.parsed.LoadOrStore(sha256.Sum256(piece), sync.OnceValues(func() ([]manifest.Object, error) {
			template, text, _ := bytes.Cut(piece, []byte("\n"))
			objects, err := parseTemplate(string(template), text)
			if err == nil && c.Rewrite != nil {
				err = c.Rewrite(objects)
			}
			return objects, err
		}))
		objects, err := parse.(func() ([]manifest.Object, error))()
		if err != nil {
			return nil, fmt.Errorf("%s, as rendered: %w", c, err)
		}
		all = append(all, objects...)
	}
	result.Sum = sha256.Sum256(output)
	for _, o := range withNamespace(all, c.source.Namespace) {
		if hook, isHook := o.Hook(); isHook && !hook.RunsOn(releaseEvents...) {
			result.Tests = append(result.Tests, o)
		} else {
			result.Objects = append(result.Objects, o)
		}
	}
	return result, nil
}

const sourceMark = "\n---\n# Source: "

var releaseEvents = []string{
	"pre-install", "post-install", "pre-upgrade", "post-upgrade",
	"pre-rollback", "post-rollback", "pre-delete", "post-delete",
}

// parseTemplate takes the last of two keys of one name, as Helm does. Many
// charts write a label twice, and their users cannot mend that.
func parseTemplate(name string, text []byte) ([]manifest.Object, error) {
	if bytes.Contains(text, []byte(bundle.PlaceholderPrefix)) {
		return nil, fmt.Errorf("%s holds %q, which install plans keep for themselves", name, bundle.PlaceholderPrefix)
	}
	objects, err := manifest.ParseVerbatim(name, text)
	if errors.Is(err, document.ErrDuplicateKey) {
		objects, err = parseLastKeys(name, text)
	}
	for i := range objects {
		objects[i].Line = 0 // lines of the output are not those of the template
	}
	return objects, err
}

func parseLastKeys(name string, text []byte) ([]manifest.Object, error) {
	var plain []byte
	for node, err := range document.Nodes(name, text) {
		if err != nil {
			return nil, err
		}
		keepLastKeys(node)
		data, err := asJSON(name, node)
		if err != nil {
			return nil, err
		}
		plain = append(plain, data...)
	}
	return manifest.ParseVerbatim(name, plain)
}

func keepLastKeys(node *yaml.Node) {
	seen := map[string]bool{}
	for i := len(node.Content) - 2; node.Kind == yaml.MappingNode && i >= 0; i -= 2 {
		key := node.Content[i]
		if seen[key.Value] && key.Tag != "!!merge" {
			node.Content = slices.Delete(node.Content, i, i+2)
		}
		seen[key.Value] = true
	}
	for _, child := range node.Content {
		keepLastKeys(child)
	}
}

// withNamespace writes down what `helm install` would leave to its own flag.
func withNamespace(objects []manifest.Object, namespace string) []manifest.Object {
	clusterWide := map[manifest.ID]bool{}
	for _, o := range objects {
		group, _ := o.Get("spec", "group").(string)
		kind, _ := o.Get("spec", "names", "kind").(string)
		if o.IsCRD() && o.Get("spec", "scope") == "Cluster" {
			clusterWide[manifest.ID{Group: group, Kind: kind}] = true
		}
	}
	for i, o := range objects {
		// A custom kind of unknown scope gets one: the API server drops it where it has no place.
		resource, builtIn := kube.Resource(o.Group(), o.Kind())
		if o.Namespace() == "" && (!builtIn || resource.Namespaced) &&
			!clusterWide[manifest.ID{Group: o.Group(), Kind: o.Kind()}] {
			objects[i] = o.With("/metadata/namespace", namespace)
		}
	}
	return objects
}
