package record

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// merged is two renders of one scenario, as one.
type merged struct {
	// objects are those of the first render, with placeholders where the parameters' values were.
	objects []manifest.Object
	// differences are what the parameters do not account for.
	differences []difference

	values [2]map[string]any
	// names lists the parameters whose values differ, longest value first.
	names []string
}

// difference is a place at which two renders differ.
type difference struct {
	// object is an index into the merged objects.
	object int
	path   string
	// first and second are the two values, or empty if they are not both strings.
	first, second string
	// inList says that the place is a list's item.
	inList bool
}

// sameValue reports whether two differences from one render are about the same value in it.
func (d difference) sameValue(o difference) bool { return d.object == o.object && d.first == o.first }

func merge(first, second []manifest.Object, values [2]map[string]any) *merged {
	m := &merged{objects: slices.Clone(first), values: values}
	for _, name := range slices.Sorted(maps.Keys(values[0])) {
		if values[0][name] != values[1][name] {
			m.names = append(m.names, name)
		}
	}
	slices.SortStableFunc(m.names, func(a, b string) int {
		return len(fmt.Sprint(values[0][b])) - len(fmt.Sprint(values[0][a]))
	})
	if len(first) != len(second) {
		m.objects = append(m.objects, second...)
		m.differences = []difference{{object: oddOneOut(first, second)}}
		return m
	}
	for i := range first {
		if first[i].Equal(second[i]) {
			continue
		}
		content, found := m.value(first[i].Content, second[i].Content)
		m.objects[i].Content, _ = content.(map[string]any)
		for _, d := range found {
			d.object = i
			m.differences = append(m.differences, d)
		}
	}
	return m
}

// oddOneOut returns an object that only one render has, by its index in the two together.
func oddOneOut(first, second []manifest.Object) int {
	i := 0
	for i < min(len(first), len(second)) && first[i].File == second[i].File && first[i].Kind() == second[i].Kind() {
		i++
	}
	if len(first) > len(second) {
		return i
	}
	return len(first) + i
}

func (m *merged) field(d difference) manifest.Field {
	return manifest.Field{Object: m.objects[d.object].Ref(), Path: d.path}
}

// describe names a difference's field and template.
func (m *merged) describe(d difference) string {
	return fmt.Sprintf("%s (%s)", m.field(d), m.objects[d.object].File)
}

func (m *merged) value(first, second any) (any, []difference) {
	if reflect.DeepEqual(first, second) {
		return first, nil
	}
	switch first := first.(type) {
	case map[string]any:
		if second, ok := second.(map[string]any); ok {
			return m.fields(first, second)
		}
	case []any:
		if second, ok := second.([]any); ok && len(first) == len(second) {
			return m.items(first, second)
		}
	case string:
		if second, ok := second.(string); ok {
			if text, ok := m.text(first, second); ok {
				return text, nil
			}
			return first, []difference{{first: first, second: second}}
		}
	case int64:
		for _, name := range m.names {
			if m.values[0][name] == first && m.values[1][name] == second {
				return bundle.ValuePlaceholder(name), nil
			}
			// A string of digits, which the template writes without quotes.
			if m.values[0][name] == fmt.Sprint(first) && m.values[1][name] == fmt.Sprint(second) {
				return bundle.TextPlaceholder(name), nil
			}
		}
	}
	return first, []difference{{}}
}

func (m *merged) fields(first, second map[string]any) (any, []difference) {
	fields := make(map[string]any, len(first))
	var all []difference
	unpaired := maps.Clone(second)
	for _, key := range slices.Sorted(maps.Keys(first)) {
		template, other := key, key
		if _, inBoth := second[key]; !inBoth {
			template = m.template(key)
			other = fmt.Sprint(bundle.Fill(template, m.values[1]))
		}
		value, found := m.value(first[key], second[other])
		fields[template] = value
		all = append(all, below(template, found)...)
		delete(unpaired, other)
	}
	for _, key := range slices.Sorted(maps.Keys(unpaired)) {
		all = append(all, difference{path: manifest.JoinPath("", key)})
	}
	return fields, all
}

func (m *merged) items(first, second []any) (any, []difference) {
	list := make([]any, len(first))
	found := make([][]difference, len(first))
	for i := range first {
		list[i], found[i] = m.value(first[i], second[i])
	}
	var all []difference
	for i, step := range manifest.ItemSteps(list) {
		for j := range found[i] {
			found[i][j].inList = found[i][j].inList || found[i][j].path == ""
		}
		all = append(all, below(step, found[i])...)
	}
	return list, all
}

func below(step string, differences []difference) []difference {
	for i := range differences {
		differences[i].path = manifest.JoinPath("", step) + differences[i].path
	}
	return differences
}

// text returns the text with placeholders that gives both strings, if there is one.
func (m *merged) text(first, second string) (string, bool) {
	if first == second {
		return first, true
	}
	if template, ok := m.align(first, second); ok {
		return template, true
	}
	plainFirst, err1 := base64.StdEncoding.DecodeString(first)
	plainSecond, err2 := base64.StdEncoding.DecodeString(second)
	if err1 != nil || err2 != nil || !utf8.Valid(plainFirst) {
		return "", false
	}
	template, ok := m.align(string(plainFirst), string(plainSecond))
	return bundle.Base64Placeholder + template, ok
}

// align reads two strings side by side, so that text which only happens to
// equal a sample is not taken for it.
func (m *merged) align(first, second string) (string, bool) {
	var template strings.Builder
next:
	for first != "" && second != "" {
		for _, name := range m.names {
			a, inFirst := strings.CutPrefix(first, fmt.Sprint(m.values[0][name]))
			b, inSecond := strings.CutPrefix(second, fmt.Sprint(m.values[1][name]))
			if inFirst && inSecond {
				template.WriteString(bundle.TextPlaceholder(name))
				first, second = a, b
				continue next
			}
		}
		if first[0] != second[0] {
			return "", false
		}
		template.WriteByte(first[0])
		first, second = first[1:], second[1:]
	}
	return template.String(), first == second
}

// template puts placeholders in the place of the first render's values.
func (m *merged) template(text string) string {
	var pairs []string
	for _, name := range m.names {
		pairs = append(pairs, fmt.Sprint(m.values[0][name]), bundle.TextPlaceholder(name))
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
