package document

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxTypedSize is the size of the largest file that Read takes.
const MaxTypedSize = 8 << 20

// Source remembers where each value of a document stood, so that a fault found
// after decoding can still be reported with its line.
type Source struct {
	name  string
	lines map[string]int
}

// ReadFile reads the file at path as Read does.
func ReadFile(path, kind string, into any) (*Source, error) {
	data, err := ReadLimited(path, kind)
	if err != nil {
		return nil, err
	}
	return Read(path, data, kind, into)
}

// Read decodes one YAML or JSON document that a person typed into a pointer to
// a struct, by its json tags. An unknown field is an error, a scalar reaches a
// string as it was typed (1.10 is not 1.1), and absent fields keep their values.
func Read(name string, data []byte, kind string, into any) (*Source, error) {
	if len(data) > MaxTypedSize {
		return nil, tooLarge(name, kind)
	}
	var root *yaml.Node
	for node, err := range Nodes(name, data) {
		if err != nil {
			return nil, err
		}
		if root != nil {
			return nil, errorAt(name, node.Line, "a second document starts here, but the file holds one %s", kind)
		}
		root = node
	}
	if root == nil || root.Kind != yaml.MappingNode {
		return nil, errorAt(name, 1, "no %s here: one starts with \"apiVersion: %s\" and \"kind: %s\"", kind,
			APIVersion, kind)
	}
	// The header comes first: a newer document's fields are not typing errors.
	apiVersion, gotKind := Field(root, "apiVersion"), Field(root, "kind")
	headerErr := checkHeader(textOf(apiVersion), textOf(gotKind), kind)
	if headerErr != nil && apiVersion != nil && gotKind != nil {
		if apiVersion.Value == APIVersion {
			return nil, errorAt(name, gotKind.Line, "%w", headerErr)
		}
		return nil, errorAt(name, apiVersion.Line, "%w", headerErr)
	}
	source, err := decode(name, root, into, true)
	if err == nil && headerErr != nil {
		return nil, errorAt(name, root.Line, "%w", headerErr)
	}
	return source, err
}

// Decode reads a document in another project's format as Read does, but checks
// no header and passes over the fields that into lacks.
func Decode(name string, node *yaml.Node, into any) (*Source, error) {
	return decode(name, node, into, false)
}

func decode(name string, node *yaml.Node, into any, strict bool) (*Source, error) {
	d := decoder{Source: &Source{name: name, lines: map[string]int{"": node.Line}}, strict: strict}
	if err := d.value("", node, reflect.ValueOf(into).Elem()); err != nil {
		return nil, err
	}
	return d.Source, nil
}

func textOf(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	return node.Value
}

// Errorf returns an error that starts with the file and line of the value at a
// path such as "addons[2].version", or of its nearest parent that was written.
// On a nil Source, the error has no position.
func (s *Source) Errorf(path, format string, args ...any) error {
	if s == nil {
		return fmt.Errorf(format, args...)
	}
	return errorAt(s.name, s.Line(path), format, args...)
}

// Line returns the line that Errorf would name.
func (s *Source) Line(path string) int {
	for path != "" && !s.Has(path) {
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
	return s.lines[path]
}

// Has reports whether the document gave the value at path.
func (s *Source) Has(path string) bool {
	_, written := s.lines[path]
	return written
}
