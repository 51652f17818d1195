package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads one or more JSON values as nodes, and reports false for
// anything else. The YAML parser alone will not do: it refuses surrogate pairs,
// some tabs, and values that follow each other as jq prints them.
func parseJSON(text []byte) ([]*yaml.Node, bool) {
	if start := bytes.TrimLeft(text, " \t\n"); len(start) == 0 || (start[0] != '{' && start[0] != '[') {
		return nil, false
	}
	p := jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.decoder.UseNumber()
	var roots []*yaml.Node
	for p.decoder.More() {
		root, ok := p.value(0)
		if !ok {
			return nil, false
		}
		roots = append(roots, root)
	}
	_, err := p.decoder.Token()
	return roots, errors.Is(err, io.EOF)
}

type jsonParser struct {
	decoder *json.Decoder
	text    []byte
	offset  int64
	line    int
}

func (p *jsonParser) value(depth int) (*yaml.Node, bool) {
	token, err := p.decoder.Token()
	if err != nil || depth > maxDepth+1 {
		return nil, false
	}
	end := p.decoder.InputOffset()
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.decoder.More() {
			child, ok := p.value(depth + 1)
			if !ok {
				return nil, false
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.decoder.Token()
	}
	return node, err == nil
}
