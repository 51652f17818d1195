package helm

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/manifest"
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
// takes twenty times its size, so one that is laid out as `helm repo index` does
// it is read as a stream. Any other is downloaded whole.
func chartEntries(name string, stream io.Reader, chart string, download func() ([]byte, error)) ([]indexEntry, error) {
	if entries, ok := scanEntries(stream, chart); ok {
		return entries, nil
	}
	data, err := download()
	if err != nil {
		return nil, err
	}
	var whole index
	if json.Unmarshal(data, &whole) == nil {
		return whole.Entries[chart], nil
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

// scanEntries parses a chart's entries one by one. It reports false if the index
// cannot be read so, as in flow style or where an entry has an alias to another.
func scanEntries(stream io.Reader, chart string) (entries []indexEntry, ok bool) {
	limited := &io.LimitedReader{R: stream, N: manifest.MaxSize}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, 1<<20)
	var entry []byte
	parseEntry := func() bool {
		var one []indexEntry
		err := yaml.Unmarshal(entry, &one)
		entries, entry = append(entries, one...), entry[:0]
		return err == nil
	}
	inEntries, inChart := false, false
	chartIndent, entryIndent := -1, -1
	for lines.Scan() {
		line := lines.Bytes()
		text := bytes.TrimSpace(line)
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		switch {
		case len(text) == 0 || text[0] == '#':
			continue
		case !inEntries:
			inEntries = indent == 0 && string(text) == "entries:"
			continue
		case chartIndent < 0:
			chartIndent = indent
		}
		isKey := indent <= chartIndent && text[0] != '-'
		switch {
		case indent == 0, isKey && inChart:
			ok = parseEntry()
			return entries, ok
		case isKey:
			inChart = string(text) == chart+":"
			name, _, _ := bytes.Cut(text, []byte(":"))
			if !inChart && string(bytes.Trim(name, `"' `)) == chart {
				return nil, false
			}
		case inChart:
			if entryIndent < 0 {
				entryIndent = indent
			}
			if indent == entryIndent && text[0] == '-' && !parseEntry() {
				return nil, false
			}
			entry = append(append(entry, line...), '\n')
		}
	}
	ok = inEntries && lines.Err() == nil && limited.N > 0 && parseEntry()
	return entries, ok
}
