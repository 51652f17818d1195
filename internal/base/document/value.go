package document

import (
	"errors"
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// ErrDuplicateKey marks a mapping that has a key twice.
var ErrDuplicateKey = errors.New("duplicate key")

// Converter turns the nodes of one file into the JSON values that Kubernetes'
// own decoder gives: YAML 1.1 scalars, and its order of precedence for merges.
// Unlike that decoder, it refuses a key that is written twice.
type Converter struct {
	name string
	// texts holds each distinct string once. CRDs repeat theirs many times.
	texts map[string]any
}

// NewConverter returns a Converter whose errors name the given file.
func NewConverter(name string) *Converter {
	return &Converter{name: name, texts: map[string]any{}}
}

// Value converts a node that Nodes yielded, or one inside it. No map or slice
// in the result is shared, whatever aliases there were.
func (c *Converter) Value(node *yaml.Node) (any, error) {
	switch node = target(node); node.Kind {
	case yaml.MappingNode:
		fields := make(map[string]any, len(node.Content)/2)
		return fields, eachField(c.name, node, c.key, func(key string, _, value *yaml.Node) (err error) {
			fields[key], err = c.Value(value)
			return err
		})
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = c.Value(item); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	value, typed, err := scalar(node)
	if err != nil {
		return nil, errorAt(c.name, node.Line, "%w", err)
	}
	if !typed {
		return c.shared(node.Value), nil
	}
	if number, ok := value.(float64); ok {
		if value, ok = jsonNumber(number); !ok {
			return nil, errorAt(c.name, node.Line, "%s is a number that JSON cannot hold: quote it", node.Value)
		}
	}
	return value, nil
}

func (c *Converter) shared(text string) any {
	value, seen := c.texts[text]
	if !seen {
		value = text
		c.texts[text] = value
	}
	return value
}

func (c *Converter) key(node *yaml.Node) (string, error) {
	value, typed, err := scalar(node)
	if err != nil {
		return "", errorAt(c.name, node.Line, "%w", err)
	}
	if !typed {
		value = c.shared(node.Value)
	}
	switch value := value.(type) {
	case string:
		return value, nil
	case nil:
		return "", errorAt(c.name, node.Line, "the key %q means null, which cannot be a key: quote it", node.Value)
	case float64:
		if _, ok := jsonNumber(value); !ok {
			return "", errorAt(c.name, node.Line, "the key %s is a number that JSON cannot hold: quote it", node.Value)
		}
		return strconv.FormatFloat(value, 'g', -1, 32), nil
	}
	return fmt.Sprint(value), nil
}

// Field returns the value of a mapping's own key, or nil.
func Field(node *yaml.Node, key string) *yaml.Node {
	if node == nil || target(node).Kind != yaml.MappingNode {
		return nil
	}
	content := target(node).Content
	for i := 0; i < len(content); i += 2 {
		if content[i].Kind == yaml.ScalarNode && content[i].Value == key {
			return target(content[i+1])
		}
	}
	return nil
}

// eachField visits a mapping's fields and those that it merges, so that the
// last visit to a key holds its value. As in Kubernetes, a merge overrides the
// keys that are written before it.
func eachField(
	name string, node *yaml.Node, spell func(*yaml.Node) (string, error),
	visit func(key string, keyNode, value *yaml.Node) error,
) error {
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		keyNode, value := target(node.Content[i]), node.Content[i+1]
		if keyNode.Kind == yaml.MappingNode && node.Style&keyNode.Style&yaml.FlowStyle != 0 {
			return templateError(name, keyNode.Line) // {{ .Value }} parses as a mapping inside a key
		}
		if keyNode.Kind != yaml.ScalarNode {
			return errorAt(name, keyNode.Line, "a key must be a plain value, not a list or mapping")
		}
		if keyNode.Tag == "!!merge" {
			if err := merge(name, value, spell, visit); err != nil {
				return err
			}
			continue
		}
		key, err := spell(keyNode)
		if err != nil {
			return err
		}
		if first, seen := lines[key]; seen {
			return errorAt(name, keyNode.Line, "%w %q, first given on line %d: keep one", ErrDuplicateKey, key, first)
		}
		lines[key] = keyNode.Line
		if err := visit(key, keyNode, value); err != nil {
			return err
		}
	}
	return nil
}

func merge(
	name string, value *yaml.Node, spell func(*yaml.Node) (string, error),
	visit func(key string, keyNode, value *yaml.Node) error,
) error {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for i := len(sources) - 1; i >= 0; i-- { // earlier sources win
		source := target(sources[i])
		if source.Kind != yaml.MappingNode {
			return errorAt(name, sources[i].Line, "<< merges a mapping or a list of mappings, and this is neither")
		}
		if err := eachField(name, source, spell, visit); err != nil {
			return err
		}
	}
	return nil
}

func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
