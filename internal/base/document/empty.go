package document

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// checkFilled keeps a key that a template left empty from passing for one that was
// left out, where that would trust, serve or choose more. A field asks for it with
// a tag: `empty:"error"` refuses null, "", [] and {}, also as an item of a list, and
// `empty:"null"` refuses only null, also as a value of a mapping.
func (d decoder) checkFilled(path string, key, value *yaml.Node, tag reflect.StructTag) error {
	rule, value := tag.Get("empty"), target(value)
	isEmpty := func(node *yaml.Node) bool {
		node = target(node)
		return isNull(node) || rule == "error" && len(node.Content) == 0 && strings.TrimSpace(node.Value) == ""
	}
	refuse := func(path string, line int) error {
		return errorAt(d.name, line, "%s is empty: fill it in, or leave it out", path)
	}
	switch {
	case rule == "":
		return nil
	case isEmpty(value):
		return refuse(path, key.Line)
	}
	for i, inner := range value.Content {
		switch {
		case !isEmpty(inner):
		case value.Kind == yaml.SequenceNode:
			return refuse(fmt.Sprintf("%s[%d]", path, i), inner.Line)
		case rule == "null" && i%2 == 1:
			return refuse(path+"."+value.Content[i-1].Value, value.Content[i-1].Line)
		}
	}
	return nil
}
