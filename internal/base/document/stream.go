package document

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"go.yaml.in/yaml/v3"
)

// Nodes yields the root of each document in YAML or JSON data, in any encoding
// that Text takes, and passes over empty ones. Lines count from the start of
// data, and the documents' depth and aliases are within limits. An error is the
// last thing yielded.
func Nodes(name string, data []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		text, err := Text(name, data)
		if err != nil {
			yield(nil, err)
			return
		}
		limits := newLimiter(name, len(text))
		for piece := range split(text) {
			roots, err := piece.parse(name)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, root := range roots {
				if err := limits.admit(root, piece.line-1); err != nil {
					yield(nil, err)
					return
				}
				if !isNull(root) && !yield(root, nil) {
					return
				}
			}
		}
	}
}

// piece is the text between two separators.
type piece struct {
	text []byte
	line int
}

// split cuts text at --- and ... lines, as kubectl does before it parses. That
// keeps anchors within their document, and lets YAML and JSON share a file.
func split(text []byte) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		start, startLine, offset, number := 0, 1, 0, 0
		content := false
		for line := range bytes.Lines(text) {
			number++
			// YAML lets each document start with a byte order mark, as in files joined by cat.
			marker, alone := separator(bytes.TrimPrefix(line, []byte("\uFEFF")))
			switch {
			case marker:
				if content && !yield(piece{text[start:offset], startLine}) {
					return
				}
				start, startLine, content = offset+len(line), number+1, !alone
				if !alone {
					start, startLine = offset, number
				}
			case !content:
				content = !isBlank(line) && !bytes.HasPrefix(line, []byte("%YAML")) &&
					!bytes.HasPrefix(line, []byte("%TAG"))
				start, startLine = offset, number
			}
			offset += len(line)
		}
		if content {
			yield(piece{text[start:], startLine})
		}
	}
}

// separator reports whether line opens or ends a document, and whether it does nothing else.
func separator(line []byte) (marker, alone bool) {
	opens := bytes.HasPrefix(line, []byte("---"))
	if !opens && !bytes.HasPrefix(line, []byte("...")) {
		return false, false
	}
	if isBlank(line[3:]) {
		return true, true
	}
	return opens && (line[3] == ' ' || line[3] == '\t'), false
}

func isBlank(line []byte) bool {
	line = bytes.TrimLeft(line, " \t\n")
	return len(line) == 0 || (line[0] == '#' && !bytes.Contains(line, []byte("\r"))) // to YAML, CR ends a comment
}

func (p piece) parse(name string) ([]*yaml.Node, error) {
	if roots, ok := parseJSON(p.text); ok {
		return roots, nil
	}
	roots, err := parseYAML(p.text)
	if err != nil {
		return nil, p.explain(name, err)
	}
	return roots, nil
}

func parseYAML(text []byte) ([]*yaml.Node, error) {
	var input io.Reader = bytes.NewReader(text)
	if !bytes.HasSuffix(text, []byte("\n")) {
		// kubectl ends the last line too, which a block scalar there can see.
		input = io.MultiReader(input, bytes.NewReader([]byte("\n")))
	}
	decoder := yaml.NewDecoder(input)
	var roots []*yaml.Node
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, doc.Content...)
	}
}
