package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"bundlectl.dev/internal/base/document"
)

// The limits of one manifest.
const (
	MaxSize    = 128 << 20
	MaxObjects = 50_000
)

// Parser is [Parse] or [ParseVerbatim].
type Parser func(name string, data []byte) ([]Object, error)

// Parse reads the objects in YAML or JSON data, with Lists flattened and
// anchors expanded. Each value is what Kubernetes' own decoder would give.
// Errors start with name and a line. Data with no documents has no objects;
// data with documents of which none is meant as an object gives ErrNoObjects.
// What looks like an unrendered template is an error.
func Parse(name string, data []byte) ([]Object, error) { return parse(name, data, false) }

// ParseVerbatim is like [Parse], but keeps what looks like a template anywhere
// but in an object's type, name and labels, and a parameter's ${name} there too.
// It reads what was packed before.
func ParseVerbatim(name string, data []byte) ([]Object, error) { return parse(name, data, true) }

// ParseNode is like [Parse], for an object or a List inside a larger document.
func ParseNode(name string, node *yaml.Node) ([]Object, error) {
	p := parser{name: name, converter: document.NewConverter(name)}
	if err := p.document(node); err != nil {
		return nil, err
	}
	return p.objects, nil
}

func parse(name string, data []byte, verbatim bool) ([]Object, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s: larger than %d MiB, the limit for a bundle", name, MaxSize>>20)
	}
	p := parser{name: name, verbatim: verbatim, converter: document.NewConverter(name)}
	var stray *yaml.Node // the first document that is not an object
	for node, err := range document.Nodes(name, data) {
		if err != nil {
			return nil, err
		}
		if meantAsObject(node) {
			err = p.document(node)
		} else if node.Kind == yaml.ScalarNode && strings.Contains(node.Value, "apiVersion:") {
			err = fmt.Errorf("%s:%d: the object is read as one piece of text: "+
				"each key's colon needs a plain space after it", name, node.Line)
		} else if stray == nil && !isEmptyCollection(node) {
			stray = node
		}
		if err == nil && stray != nil && len(p.objects) > 0 {
			// Among objects, it is one that lost its head, perhaps to a stray ---.
			err = fmt.Errorf("%s:%d: this document is not a Kubernetes object: "+
				"it needs apiVersion, kind and metadata.name", name, stray.Line)
		}
		if err != nil {
			return nil, err
		}
	}
	if stray != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, stray.Line, ErrNoObjects)
	}
	return p.objects, nil
}

// meantAsObject tells a faulty object, which is an error, from other YAML. One
// sign is not enough: Chart.yaml has an apiVersion, and values files a kind.
func meantAsObject(node *yaml.Node) bool {
	if node.Kind == yaml.SequenceNode {
		return len(node.Content) > 0 && meantAsObject(node.Content[0])
	}
	has := func(key string) bool { return document.Field(node, key) != nil }
	signs := 0
	for _, sign := range []bool{
		has("apiVersion"), has("kind"), has("<<") && has("metadata"),
		document.Field(document.Field(node, "metadata"), "name") != nil,
		has("spec") || has("data") || has("stringData") || has("rules") || has("roleRef") || has("webhooks") ||
			has("items"),
	} {
		if sign {
			signs++
		}
	}
	if apiVersion := document.Field(node, "apiVersion"); apiVersion != nil && !has("metadata") && !has("spec") {
		if strings.HasPrefix(apiVersion.Value, "bundlectl.dev/") {
			return false // one of our own files
		}
	}
	return signs >= 2
}

func isEmptyCollection(node *yaml.Node) bool {
	return node.Kind != yaml.ScalarNode && len(node.Content) == 0
}

type parser struct {
	name      string
	verbatim  bool
	converter *document.Converter
	objects   []Object
}

func (p *parser) document(node *yaml.Node) error {
	value, err := p.converter.Value(node)
	if err != nil {
		return err
	}
	if items, isArray := value.([]any); isArray {
		return p.items(items, node, Object{Line: node.Line})
	}
	return p.object(value, node, Object{Line: node.Line})
}

// object adds one object, or a List's items. Its node serves for line numbers
// only, and is nil where a merge brought the object in.
func (p *parser) object(value any, node *yaml.Node, list Object) error {
	o := Object{File: p.name, Line: list.Line}
	if node != nil {
		o.Line = node.Line
	}
	var ok bool
	if o.Content, ok = value.(map[string]any); !ok {
		return fmt.Errorf("%s: this list item is not a Kubernetes object", o.Position())
	}
	if kind := strings.TrimSuffix(list.Kind(), "List"); kind != "" && o.Get("kind") == nil &&
		o.Get("apiVersion") == nil {
		// The API server leaves the type out of the items of a typed list.
		o.Content["apiVersion"], o.Content["kind"] = list.Get("apiVersion"), kind
	}
	if items, isList := listItems(o); isList {
		return p.items(items, document.Field(node, "items"), o)
	}
	f := check(o, p.verbatim)
	if f == nil && !p.verbatim {
		f = placeholderInContent(o)
	}
	if f != nil {
		o.Line = max(o.Line, lineAt(node, f.path))
		return fmt.Errorf("%s: %w", o.Position(), f.err)
	}
	if len(p.objects) == MaxObjects {
		return fmt.Errorf("%s: more than %d objects, the limit for a bundle", o.Position(), MaxObjects)
	}
	p.objects = append(p.objects, o)
	return nil
}

func (p *parser) items(items []any, node *yaml.Node, list Object) error {
	for i, item := range items {
		if item == nil {
			continue
		}
		var itemNode *yaml.Node
		if node != nil && i < len(node.Content) {
			itemNode = node.Content[i]
		}
		if err := p.object(item, itemNode, list); err != nil {
			return err
		}
	}
	return nil
}

// listItems tells a List from a custom resource whose kind only ends that way.
func listItems(o Object) ([]any, bool) {
	if !strings.HasSuffix(o.Kind(), "List") {
		return nil, false
	}
	value, present := o.Content["items"]
	items, isArray := value.([]any)
	if o.Kind() != "List" && o.Name() != "" && !slices.ContainsFunc(items, hasMetadata) {
		return nil, false // such as an AllowList, whose items are its own data
	}
	return items, isArray || (value == nil && (present || o.Kind() == "List"))
}

func hasMetadata(item any) bool {
	fields, _ := item.(map[string]any)
	return fields["metadata"] != nil
}

// lineAt follows a path of keys and indexes as far as it was written.
func lineAt(node *yaml.Node, path []any) int {
	line := 0
	for _, step := range path {
		switch step := step.(type) {
		case string:
			node = document.Field(node, step)
		case int:
			if node == nil || node.Kind != yaml.SequenceNode || step >= len(node.Content) {
				return line
			}
			node = node.Content[step]
		}
		if node == nil {
			break
		}
		line = node.Line
	}
	return line
}
