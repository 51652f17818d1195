package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxEmbeddedBytes is the most that a ConfigMap holds.
const maxEmbeddedBytes = 1 << 20

// embeddedParts passes the images that YAML or JSON text gives in parts through
// s.to. It returns an edit for each part, changed or not, so that the rest of the
// text keeps its layout and comments, and no part is taken for a whole image.
func (s scanner) embeddedParts(text string, at place) map[int]edit {
	if at.hint == prose || len(text) > maxEmbeddedBytes || !mayHoldParts(text) {
		return nil
	}
	e := embedded{scanner: s, text: text, lines: []int{0}, edits: map[int]edit{}}
	for offset, char := range text {
		e.chars = append(e.chars, offset)
		if char == '\n' {
			e.lines = append(e.lines, len(e.chars))
		}
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if decoder.Decode(&doc) != nil { // the end, or text that is not YAML
			return e.edits
		}
		e.walk(&doc, place{wary: true})
	}
}

// mayHoldParts spares most text, dashboards above all, from being parsed.
func mayHoldParts(text string) bool {
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(text, key) })
	}
	return has("epository:", `epository":`, "hub:", `hub":`) ||
		(has("mage:", `mage":`, "mages:", `mages":`) && has("tag:", `tag":`, "Tag:", `Tag":`, "digest:", `digest":`,
			"mageVersion", "mage:\n", `mage": {`, `mage":{`, "registry"))
}

type embedded struct {
	scanner
	text string
	// The parser counts in characters. chars holds the offset of each, and
	// lines the index in chars at which each line starts.
	chars, lines []int
	edits        map[int]edit
}

// walk follows no alias: what it names is visited where it is written.
func (e embedded) walk(node *yaml.Node, at place) {
	if node.Kind != yaml.MappingNode {
		for _, item := range node.Content {
			e.walk(item, at)
		}
		return
	}
	fields, nodes := map[string]any{}, map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0].Value, pair[1]
		fields[key], nodes[key] = e.scalar(value), value
	}
	for _, key := range e.eachField(fields, at, func(key string, at place) { e.walk(nodes[key], at) }) {
		if value := nodes[key]; key != "" && value != nil {
			if start, ok := e.offset(value); ok {
				e.edits[start] = edit{start + len(value.Value), text(fields, key)}
			}
		}
	}
}

// scalar returns nil for a collection. For a value that cannot be rewritten in
// its place, such as an alias or a block, it returns what no image can hold.
func (e embedded) scalar(node *yaml.Node) any {
	switch _, inPlace := e.offset(node); {
	case len(node.Content) > 0 || node.Tag == "!!null":
		return nil
	case node.Tag == "!!bool":
		return strings.EqualFold(node.Value, "true")
	case !inPlace:
		return "?"
	}
	return node.Value
}

// offset returns where a scalar's value is spelled out, inside any quotes.
func (e embedded) offset(node *yaml.Node) (start int, ok bool) {
	if node.Line < 1 || node.Line > len(e.lines) {
		return 0, false
	}
	char := e.lines[node.Line-1] + node.Column - 1
	if node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		char++
	}
	if char >= len(e.chars) {
		return 0, false
	}
	return e.chars[char], strings.HasPrefix(e.text[e.chars[char]:], node.Value)
}
