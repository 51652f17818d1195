package helm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"

	"go.yaml.in/yaml/v3"

	"bundlectl.dev/internal/base/document"
)

// indexEntry is one version of a chart in a repository's index.yaml.
type indexEntry struct {
	Version string   `json:"version" yaml:"version"`
	URLs    []string `json:"urls" yaml:"urls"`
}

type index struct {
	Entries map[string][]indexEntry `json:"entries" yaml:"entries"`
}

// chartEntries returns one chart's entries. Indexes reach 50 MB, and parsed YAML
// takes twenty times its size, so the entries are cut out and parsed one by one
// wherever the index is laid out as `helm repo index` does it.
func chartEntries(name string, data []byte, chart string) ([]indexEntry, error) {
	var whole index
	if json.Unmarshal(data, &whole) == nil {
		return whole.Entries[chart], nil
	}
	if entries, ok := cutEntries(data, chart); ok {
		return entries, nil
	}
	text, err := document.Text(name, data)
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(text, &whole); err != nil {
		return nil, fmt.Errorf("%s is not the index of a chart repository: %w", name, err)
	}
	return whole.Entries[chart], nil
}

// cutEntries reports false if the index cannot be read in pieces, as in flow
// style or where one entry has an alias to another.
func cutEntries(data []byte, chart string) (entries []indexEntry, ok bool) {
	charts, found := blockUnder(data, "entries")
	if !found {
		return nil, false
	}
	list, found := blockUnder(charts, chart)
	if !found {
		return nil, !bytes.Contains(charts, []byte(chart))
	}
	for item := range outermost(list, func(line []byte) bool { return line[0] == '-' }) {
		var one []indexEntry
		if yaml.Unmarshal(item, &one) != nil {
			return nil, false
		}
		entries = append(entries, one...)
	}
	return entries, true
}

// blockUnder returns the lines below an outermost key that stands alone on its line.
func blockUnder(text []byte, key string) ([]byte, bool) {
	for block := range outermost(text, func(line []byte) bool { return line[0] != '-' }) {
		first, rest, _ := bytes.Cut(block, []byte("\n"))
		if string(bytes.TrimSpace(first)) == key+":" {
			return rest, true
		}
	}
	return nil, false
}

// outermost cuts text before each line that is indented like the first, and of
// which starts, given the line without its indentation, says that it begins a block.
func outermost(text []byte, starts func(line []byte) bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		depth, start, offset := -1, 0, 0
		for line := range bytes.Lines(text) {
			content := bytes.TrimLeft(line, " ")
			indent := len(line) - len(content)
			isText := len(bytes.TrimSpace(content)) > 0 && content[0] != '#'
			if isText && depth < 0 {
				depth = indent
			}
			if isText && indent == depth && starts(content) {
				if offset > start && !yield(text[start:offset]) {
					return
				}
				start = offset
			}
			offset += len(line)
		}
		yield(text[start:])
	}
}
