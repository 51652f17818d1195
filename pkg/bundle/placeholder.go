package bundle

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// The placeholders that a plan's values may hold.
const (
	// PlaceholderPrefix starts each of them, so a bundle with a plan may not use it otherwise.
	PlaceholderPrefix = "${bundlectl:"
	// Base64Placeholder starts a string whose rest is encoded once it is filled in.
	Base64Placeholder = PlaceholderPrefix + "base64}"
	// ChecksumPlaceholder stands for a hash of the bundle's ConfigMaps and Secrets.
	ChecksumPlaceholder = PlaceholderPrefix + "checksum}"
)

// TextPlaceholder stands for a parameter's value inside a string.
func TextPlaceholder(name string) string { return PlaceholderPrefix + "text:" + name + "}" }

// ValuePlaceholder is a string that stands for a parameter's integer or boolean.
func ValuePlaceholder(name string) string { return PlaceholderPrefix + "value:" + name + "}" }

var placeholder = regexp.MustCompile(`\$\{bundlectl:(text|value):([-\w]+)\}`)

// Fill returns a JSON value with the placeholders of these parameters filled in,
// in one pass, so that a value is never read as a placeholder. It shares all that it does not change.
func Fill(value any, values map[string]any) any {
	filled, _ := filler{values: values}.value(value)
	return filled
}

type filler struct {
	values map[string]any
	// final spells a parameter that has no value as ${name}, and does not keep its placeholder.
	final    bool
	checksum string
}

func (f filler) value(value any) (_ any, changed bool) {
	switch value := value.(type) {
	case string:
		if !strings.Contains(value, PlaceholderPrefix) {
			return value, false
		}
		m := placeholder.FindStringSubmatch(value)
		if m != nil && m[0] == value && m[1] == "value" && f.values[m[2]] != nil {
			return f.values[m[2]], true
		}
		return f.text(value), true
	case []any:
		list := value
		for i, item := range value {
			if filled, differs := f.value(item); differs {
				if !changed {
					list, changed = slices.Clone(value), true
				}
				list[i] = filled
			}
		}
		return list, changed
	case map[string]any:
		return f.fields(value)
	}
	return value, false
}

func (f filler) fields(value map[string]any) (fields map[string]any, changed bool) {
	fields = value
	var renamed []string
	for key, inner := range value {
		filled, differs := f.value(inner)
		if strings.Contains(key, PlaceholderPrefix) {
			renamed, differs = append(renamed, key), true
		}
		if differs {
			if !changed {
				fields, changed = maps.Clone(value), true
			}
			fields[key] = filled
		}
	}
	slices.Sort(renamed) // two keys may become one
	for _, key := range renamed {
		inner := fields[key]
		delete(fields, key)
		fields[f.text(key)] = inner
	}
	return fields, changed
}

func (f filler) text(text string) string {
	if text == ChecksumPlaceholder && f.checksum != "" {
		return f.checksum
	}
	text, encoded := strings.CutPrefix(text, Base64Placeholder)
	complete := true
	text = placeholder.ReplaceAllStringFunc(text, func(match string) string {
		name := placeholder.FindStringSubmatch(match)[2]
		if value, given := f.values[name]; given {
			return fmt.Sprint(value)
		} else if f.final {
			return "${" + name + "}"
		}
		complete = false
		return match
	})
	if encoded && complete {
		return base64.StdEncoding.EncodeToString([]byte(text))
	} else if encoded {
		return Base64Placeholder + text
	}
	return text
}

func (f filler) field(field manifest.Field) manifest.Field {
	field.Object.Name, field.Object.Namespace = f.text(field.Object.Name), f.text(field.Object.Namespace)
	field.Path = manifest.JoinPath("", mapped(manifest.SplitPath(field.Path), f.text)...)
	return field
}

func (f filler) secret(s Secret) Secret {
	s.Name, s.Namespace = f.text(s.Name), f.text(s.Namespace)
	s.Restarts = mapped(s.Restarts, f.field)
	s.Copies = mapped(s.Copies, func(c Copy) Copy {
		c.To = f.field(c.To)
		return c
	})
	if s.Certificate != nil {
		c := *s.Certificate
		c.Service, c.CommonName, c.Issuer = f.text(c.Service), f.text(c.CommonName), f.text(c.Issuer)
		c.DNSNames, c.IPAddresses = mapped(c.DNSNames, f.text), mapped(c.IPAddresses, f.text)
		s.Certificate = &c
	}
	return s
}

func mapped[T any](items []T, change func(T) T) []T {
	items = slices.Clone(items)
	for i, item := range items {
		items[i] = change(item)
	}
	return items
}
