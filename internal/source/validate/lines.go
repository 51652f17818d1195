package validate

import (
	"os"
	"strconv"

	"go.yaml.in/yaml/v3"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/manifest"
)

// lineFinder holds the documents of each file that has a mistake. Objects keep
// only their first line, so the file is read again for that of a field.
type lineFinder map[string][]*yaml.Node

// find returns the line of a field, or of as much of its path as the file has.
// For what a chart or a URL gave, that is the object's own line.
func (f lineFinder) find(o manifest.Object, path []string) int {
	if _, read := f[o.File]; !read {
		f[o.File] = readDocuments(o.File)
	}
	for _, root := range f[o.File] {
		node := objectAt(root, o)
		if node == nil {
			continue
		}
		line := node.Line
		for _, key := range path {
			var keyLine int
			node, keyLine = child(node, key)
			if node == nil {
				break
			}
			line = keyLine
		}
		return line
	}
	return o.Line
}

func readDocuments(path string) (roots []*yaml.Node) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, err := document.ReadLimited(path, "manifest")
	if err != nil {
		return nil
	}
	for root, err := range document.Nodes(path, data) {
		if err != nil {
			break
		}
		roots = append(roots, root)
	}
	return roots
}

// objectAt returns the node of an object, if a document or its list of items has that.
func objectAt(root *yaml.Node, o manifest.Object) *yaml.Node {
	if kind, _ := child(root, "kind"); kind != nil && kind.Value == o.Kind() && root.Line == o.Line {
		return root
	}
	if items, _ := child(root, "items"); items != nil {
		for _, item := range items.Content {
			if node := objectAt(item, o); node != nil {
				return node
			}
		}
	}
	return nil
}

// child returns the value under a key or an index, and the line on which that entry starts.
func child(node *yaml.Node, key string) (value *yaml.Node, line int) {
	if i, err := strconv.Atoi(key); node.Kind == yaml.SequenceNode && err == nil && i < len(node.Content) {
		return node.Content[i], node.Content[i].Line
	}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return node.Content[i+1], node.Content[i].Line
		}
	}
	return nil, 0
}
