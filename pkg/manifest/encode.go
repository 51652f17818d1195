package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Encode writes objects as YAML with sorted keys. Every document starts with
// "---", so manifests can be joined end to end. The bytes are what yamlDigest
// covers: they never change between releases, which is why no library writes them.
func Encode(objects []Object) []byte {
	var e emitter
	for _, o := range objects {
		e.document(o)
	}
	return e.out
}

// EncodeWithin is Encode for objects of unknown size. It measures them first,
// so that it refuses a manifest past MaxSize without building it, and takes no
// more memory than the result.
func EncodeWithin(objects []Object) ([]byte, error) {
	e := emitter{measuring: true}
	for _, o := range objects {
		e.document(o)
		if e.size+len(e.out) > MaxSize {
			return nil, fmt.Errorf("%s: with %s the manifest passes %d MiB, the limit for a bundle",
				o.Position(), o, MaxSize>>20)
		}
	}
	e = emitter{out: make([]byte, 0, e.size+len(e.out))}
	for _, o := range objects {
		e.document(o)
	}
	return e.out, nil
}

type emitter struct {
	out []byte
	// keys is a stack of the sorted keys of the mappings being written.
	keys []string
	// When measuring, out holds only the current line, and size counts the others.
	measuring bool
	size      int
}

func (e *emitter) write(s string) { e.out = append(e.out, s...) }

func (e *emitter) newLine(indent int) {
	if e.measuring {
		e.size, e.out = e.size+len(e.out), e.out[:0]
	}
	e.out = append(e.out, '\n')
	for range indent {
		e.out = append(e.out, ' ')
	}
}

func (e *emitter) document(o Object) {
	e.write("---\n")
	e.value(o.Content, 0)
	e.write("\n")
}

// value writes from the current position; further lines start at indent.
func (e *emitter) value(value any, indent int) {
	switch value := value.(type) {
	case map[string]any:
		e.mapping(value, indent)
	case []any:
		e.sequence(value, indent)
	case string:
		e.text(value, indent)
	case nil:
		e.write("null")
	case bool:
		e.out = strconv.AppendBool(e.out, value)
	case int64:
		e.out = strconv.AppendInt(e.out, value, 10)
	case float64:
		e.write(formatFloat(value))
	default:
		e.value(asJSONValue(value), indent)
	}
}

// maxSimpleKey stays below the 1024 characters within which YAML looks for a key's colon.
const maxSimpleKey = 1000

func (e *emitter) mapping(fields map[string]any, indent int) {
	if len(fields) == 0 {
		e.write("{}")
		return
	}
	base := len(e.keys)
	for key := range fields {
		e.keys = append(e.keys, key)
	}
	slices.Sort(e.keys[base:])
	for i := range len(fields) {
		if i > 0 {
			e.newLine(indent)
		}
		key, start := e.keys[base+i], len(e.out)
		e.inline(key)
		if len(e.out)-start > maxSimpleKey {
			e.out = slices.Insert(e.out, start, '?', ' ')
			e.newLine(indent)
		}
		e.write(":")
		e.field(fields[key], indent)
	}
	e.keys = e.keys[:base]
}

func (e *emitter) field(value any, indent int) {
	switch typed := value.(type) {
	case map[string]any:
		if len(typed) > 0 {
			e.newLine(indent + 2)
			e.mapping(typed, indent+2)
			return
		}
	case []any:
		if len(typed) > 0 {
			e.newLine(indent)
			e.sequence(typed, indent)
			return
		}
	case string, nil, bool, int64, float64:
	default:
		e.field(asJSONValue(value), indent)
		return
	}
	e.write(" ")
	e.value(value, indent+2)
}

func (e *emitter) sequence(items []any, indent int) {
	if len(items) == 0 {
		e.write("[]")
	}
	for i, item := range items {
		if i > 0 {
			e.newLine(indent)
		}
		e.write("- ")
		e.value(item, indent+2)
	}
}

func formatFloat(number float64) string {
	s := strconv.FormatFloat(number, 'f', -1, 64)
	if _, err := strconv.ParseInt(s, 10, 64); err == nil && number != 0 {
		return s
	} else if number == 0 {
		return "0"
	}
	s = strconv.FormatFloat(number, 'g', -1, 64)
	if !strings.Contains(s, ".") {
		s = strings.Replace(s, "e", ".0e", 1) // YAML 1.1 has no float without a dot
	}
	return s
}

// asJSONValue converts what a program may have put in an object, such as an int
// or a []string. A value that JSON cannot hold is a fault in that program.
func asJSONValue(value any) any {
	if number, ok := value.(json.Number); ok {
		if whole, err := number.Int64(); err == nil {
			return whole
		}
		fraction, _ := number.Float64()
		return fraction
	}
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("manifest: an object holds a %T, which is no JSON value: %v", value, err))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var plain any
	_ = decoder.Decode(&plain) // it reads what Marshal just wrote
	return plain
}
