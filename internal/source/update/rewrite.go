package update

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"bundlectl.dev/internal/source/pack"
)

// edit gives one field of a spec a new value.
type edit struct {
	field func(*pack.Spec) *string
	value string
}

// rewrite makes edits in a file's own bytes, so that its comments, quotes, line
// ends and encoding all stay. Of the places that spell a field's old value, the
// right one is that whose replacement changes the field when the file is parsed.
func rewrite(path string, text []byte, edits []edit) ([]byte, error) {
	want, _, err := pack.ParseSpec(path, text)
	if err != nil {
		return nil, err
	}
	for _, e := range edits {
		*e.field(&want) = e.value
		if text, err = e.apply(path, text); err != nil {
			return nil, err
		}
	}
	got, _, err := pack.ParseSpec(path, text)
	if err == nil && !reflect.DeepEqual(got, want) {
		err = fmt.Errorf("%s shares a version with another field through a YAML anchor: write each one out", path)
	}
	return text, err
}

func (e edit) apply(path string, text []byte) ([]byte, error) {
	spec, _, err := pack.ParseSpec(path, text)
	if err != nil || *e.field(&spec) == e.value {
		return text, err
	}
	encoder := encodingOf(text).NewEncoder()
	old, err := encoder.Bytes([]byte(*e.field(&spec)))
	if err != nil {
		return nil, err
	}
	value, err := encoder.Bytes([]byte(e.value))
	if err != nil {
		return nil, err
	}
	for at := 0; ; at++ {
		i := bytes.Index(text[at:], old)
		if i < 0 {
			return nil, fmt.Errorf("%s: cannot change %q in place: write it on one line, without escapes", path, *e.field(&spec))
		}
		at += i
		edited := slices.Concat(text[:at], value, text[at+len(old):])
		got, _, err := pack.ParseSpec(path, edited)
		if err == nil && len(got.Sources) == len(spec.Sources) && *e.field(&got) == e.value {
			return edited, nil
		}
	}
}

func encodingOf(text []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(text, []byte{0xFF, 0xFE}):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(text, []byte{0xFE, 0xFF}):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return encoding.Nop
}
