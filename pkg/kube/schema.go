package kube

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// SchemaError is a value that every API server refuses.
type SchemaError struct {
	// Path holds the keys and the list indices that lead to the value.
	Path []string
	// Reason completes a sentence that starts with the field.
	Reason string
}

// Field returns the path as text: spec.ports[1].port.
func (e SchemaError) Field() string {
	var path fieldPath
	for _, key := range e.Path {
		if i, err := strconv.ParseUint(key, 10, 31); err == nil {
			path.pushIndex(int(i))
		} else {
			path.pushKey(nil, key)
		}
	}
	return path.String()
}

func (e SchemaError) Error() string { return strings.TrimSpace(e.Field() + " " + e.Reason) }

// CheckSchema returns the values of the wrong type in an object of a built-in
// kind, and the list items that repeat a key, which server-side apply refuses.
// Of a custom resource it checks only the metadata.
func CheckSchema(o manifest.Object) []SchemaError {
	c := schemaChecker{table: lifecycle()}
	if kind, ok := c.table.kind(o); ok {
		c.check(o.Content, &shape{object: c.table.types[kind.typeName]})
	} else if !c.table.groups[o.Group()] {
		c.path.pushKey(o.Content, "metadata")
		c.check(o.Get("metadata"), &shape{object: c.table.types["meta/v1.ObjectMeta"]})
	}
	return c.errors
}

type schemaChecker struct {
	table  *table
	path   fieldPath
	errors []SchemaError
}

func (c *schemaChecker) fail(format string, args ...any) {
	var path []string
	for _, s := range c.path {
		if s.index >= 0 {
			s.key = strconv.Itoa(s.index)
		}
		path = append(path, s.key)
	}
	c.errors = append(c.errors, SchemaError{path, fmt.Sprintf(format, args...)})
}

func (c *schemaChecker) check(value any, s *shape) {
	if value == nil || s == nil || s.unchecked {
		return
	}
	items, isList := value.([]any)
	fields, isObject := value.(map[string]any)
	switch {
	case s.scalar != "":
		if want := scalarFault(value, s.scalar); want != "" {
			c.fail("must be %s, and is %s", want, describeValue(value))
		}
	case s.isList && !isList:
		c.fail("must be a list, and is %s", describeValue(value))
	case s.isList:
		c.checkList(items, s)
	case !isObject:
		c.fail("must be a map, and is %s", describeValue(value))
	default:
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			c.path.pushKey(fields, key)
			if s.object == nil {
				c.check(fields[key], s.element)
			} else {
				c.check(fields[key], c.table.fields(s.object)[key].shape)
			}
			c.path.pop()
		}
	}
}

func (c *schemaChecker) checkList(items []any, s *shape) {
	seen := map[string]int{}
	for i, item := range items {
		c.path.pushIndex(i)
		c.check(item, s.element)
		if key := listKey(item, s.keys); key != "" {
			if first, repeated := seen[key]; repeated {
				c.fail("repeats %s of item %d, which server-side apply refuses", key, first)
			} else {
				seen[key] = i
			}
		}
		c.path.pop()
	}
}

// listKey returns what must set an item apart from the others of its list, or "".
func listKey(item any, keys []string) string {
	fields, _ := item.(map[string]any)
	var parts []string
	for _, key := range keys {
		switch value := fields[key]; {
		case key == wholeItem:
			return fmt.Sprintf("the value %#v", item)
		case value == nil && key == "protocol":
			parts = append(parts, `protocol "TCP"`)
		case value == nil:
			return ""
		default:
			parts = append(parts, fmt.Sprintf("%s %#v", key, value))
		}
	}
	return strings.Join(parts, " and ")
}

// scalarFault returns what a value should be, or "" if it is that.
func scalarFault(value any, scalar string) (want string) {
	text, isText := value.(string)
	_, isBool := value.(bool)
	_, isInt := value.(int64)
	float, isFloat := value.(float64)
	isInt = isInt || isFloat && float == math.Trunc(float)
	var ok bool
	switch scalar {
	case "string":
		ok, want = isText, "a string, in quotes"
	case "bool":
		ok, want = isBool, "true or false, without quotes"
	case "int":
		ok, want = isInt, "a whole number, without quotes"
	case "number":
		ok, want = isInt || isFloat, "a number, without quotes"
	case "intstr":
		ok, want = isInt || isText, "a whole number or a string"
	case "quantity":
		ok = isInt || isFloat || isText && isQuantity(strings.TrimSpace(text), nil)
		want = "a quantity such as 500m or 1Gi"
	case "bytes":
		_, err := base64.StdEncoding.DecodeString(text)
		ok, want = isText && err == nil, "base64 text"
	}
	// A parameter's placeholder may come to be any text.
	if ok || strings.Contains(text, "${") && (scalar == "quantity" || scalar == "bytes") {
		return ""
	}
	return want
}

var isQuantity = matches(`^[-+]?\d*\.?\d*([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$`)

// describeValue gives a value's type and never the value, which may be a secret.
func describeValue(value any) string {
	switch value.(type) {
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return "a number"
}
