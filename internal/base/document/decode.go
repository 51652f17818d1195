package document

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// decoder fills Go values from nodes. Going through JSON instead would lose
// both the lines and the spelling of scalars.
type decoder struct {
	*Source
	strict bool
}

func (d decoder) value(path string, node *yaml.Node, out reflect.Value) error {
	node = target(node)
	if out.Type() == reflect.TypeFor[*yaml.Node]() {
		out.Set(reflect.ValueOf(node))
		return nil
	}
	if isNull(node) {
		return nil
	}
	if out.Kind() == reflect.Pointer {
		if out.IsNil() {
			out.Set(reflect.New(out.Type().Elem()))
		}
		return d.value(path, node, out.Elem())
	}
	if done, err := d.custom(path, node, out); done {
		return err
	}
	switch out.Kind() {
	case reflect.Struct, reflect.Map:
		return d.mapping(path, node, out)
	case reflect.Slice:
		if node.Kind != yaml.SequenceNode {
			return d.mismatch(path, node, "a list")
		}
		out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			d.lines[itemPath] = item.Line
			if err := d.value(itemPath, item, out.Index(i)); err != nil {
				return err
			}
		}
		return nil
	}
	return d.scalar(path, node, out)
}

// custom decodes into types that read themselves, and into untyped values.
func (d decoder) custom(path string, node *yaml.Node, out reflect.Value) (done bool, err error) {
	pointer := out.Addr().Interface()
	fromText, readsText := pointer.(encoding.TextUnmarshaler)
	_, readsJSON := pointer.(json.Unmarshaler)
	duration, isDuration := pointer.(*time.Duration)
	switch {
	case readsText && node.Kind == yaml.ScalarNode:
		err = fromText.UnmarshalText([]byte(node.Value))
	case readsJSON || out.Kind() == reflect.Interface:
		value, convertErr := NewConverter(d.name).Value(node)
		if convertErr != nil {
			return true, convertErr
		}
		if !readsJSON {
			out.Set(reflect.ValueOf(value))
			return true, nil
		}
		var data []byte
		if data, err = json.Marshal(value); err == nil {
			err = json.Unmarshal(data, pointer)
		}
	case readsText:
		return true, d.mismatch(path, node, "a single value")
	case isDuration:
		if *duration, err = time.ParseDuration(node.Value); err != nil {
			return true, d.mismatch(path, node, "a duration such as 30s")
		}
	default:
		return false, nil
	}
	if err != nil {
		return true, errorAt(d.name, node.Line, "%s: %w", path, err)
	}
	return true, nil
}

func (d decoder) mapping(path string, node *yaml.Node, out reflect.Value) error {
	if node.Kind != yaml.MappingNode {
		return d.mismatch(path, node, "a mapping of keys to values")
	}
	var fields map[string][]int
	if out.Kind() == reflect.Struct {
		fields = jsonFields(out.Type())
	} else if out.IsNil() {
		out.Set(reflect.MakeMap(out.Type()))
	}
	asTyped := func(key *yaml.Node) (string, error) { return key.Value, nil }
	return eachField(d.name, node, asTyped, func(key string, keyNode, value *yaml.Node) error {
		inner := strings.TrimPrefix(path+"."+key, ".")
		d.lines[inner] = keyNode.Line
		if out.Kind() == reflect.Map {
			element := reflect.New(out.Type().Elem()).Elem()
			err := d.value(inner, value, element)
			out.SetMapIndex(reflect.ValueOf(key).Convert(out.Type().Key()), element)
			return err
		}
		if index, known := fields[key]; known {
			if d.strict {
				if err := d.checkFilled(inner, keyNode, value, out.Type().FieldByIndex(index).Tag); err != nil {
					return err
				}
			}
			return d.value(inner, value, out.FieldByIndex(index))
		}
		if !d.strict {
			return nil
		}
		return errorAt(d.name, keyNode.Line, "unknown field %.80q: %s", inner,
			suggest(key, slices.Sorted(maps.Keys(fields))))
	})
}

func (d decoder) scalar(path string, node *yaml.Node, out reflect.Value) error {
	if node.Kind != yaml.ScalarNode {
		if node.Kind == yaml.MappingNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode {
			return templateError(d.name, node.Line)
		}
		return d.mismatch(path, node, "a single value")
	}
	switch {
	case out.Kind() == reflect.String:
		if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
			return errorAt(d.name, node.Line, "%s starts with !, which YAML takes for a tag: put the value in quotes",
				path)
		}
		out.SetString(node.Value)
	case out.Kind() == reflect.Bool:
		value, _ := plainScalar(node.Value)
		truth, ok := value.(bool)
		if !ok {
			return d.mismatch(path, node, "true or false")
		}
		out.SetBool(truth)
	case out.CanInt():
		number, err := strconv.ParseInt(node.Value, 10, out.Type().Bits())
		if err != nil {
			return d.mismatch(path, node, "a whole number")
		}
		out.SetInt(number)
	case out.CanUint():
		number, err := strconv.ParseUint(node.Value, 10, out.Type().Bits())
		if err != nil {
			return d.mismatch(path, node, "a whole number, 0 or more")
		}
		out.SetUint(number)
	case out.CanFloat():
		number, err := strconv.ParseFloat(node.Value, out.Type().Bits())
		if err != nil {
			return d.mismatch(path, node, "a number")
		}
		out.SetFloat(number)
	default:
		return errorAt(d.name, node.Line, "%s: cannot decode into a %s", path, out.Type())
	}
	return nil
}

// mismatch never quotes the value, which may be a secret.
func (d decoder) mismatch(path string, node *yaml.Node, want string) error {
	if path == "" {
		path = "the document"
	}
	switch node.Kind {
	case yaml.MappingNode:
		want += ", not a mapping"
	case yaml.SequenceNode:
		want += ", not a list"
	}
	return errorAt(d.name, node.Line, "%s must be %s", path, want)
}

// jsonFields maps a struct's JSON names to field indexes, through embedded structs.
func jsonFields(t reflect.Type) map[string][]int {
	fields := map[string][]int{}
	for i := range t.NumField() {
		field := t.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct:
			for inner, index := range jsonFields(field.Type) {
				if _, shadowed := fields[inner]; !shadowed {
					fields[inner] = append([]int{i}, index...)
				}
			}
		case !field.IsExported() || name == "-":
		case name == "":
			fields[field.Name] = []int{i}
		default:
			fields[name] = []int{i}
		}
	}
	return fields
}
