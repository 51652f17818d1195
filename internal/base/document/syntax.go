package document

import (
	"bytes"
	"errors"
	"regexp"
	"sort"
	"strconv"
	"strings"
)

// ErrTemplate marks input that still holds the actions of a template engine.
var ErrTemplate = errors.New("unrendered template")

var (
	parserMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	// templateAction matches an action where YAML expects a key or a value.
	templateAction = regexp.MustCompile(`(?m)^[ \t]*(?:- +)?(?:[^\s#]+:[ \t]+)?(\{\{.*|\{%.*|<%.*)$`)
	pastedSpace    = regexp.MustCompile(`(?m)^ *(-|(- +)?[\w./-]+:)?\x{a0}`)
	slashComment   = regexp.MustCompile(`(?m)^[ \t]*//`)
	mergeConflict  = regexp.MustCompile(`(?m)^<{7} `)
)

// maxSearchedBytes bounds the documents that are parsed again to place a fault.
const maxSearchedBytes = 1 << 20

// explain turns the parser's error into one that names the line and the likely cause.
func (p piece) explain(name string, cause error) error {
	line, problem := 1, cause.Error()
	if match := parserMessage.FindStringSubmatch(problem); match != nil {
		problem = match[2]
		if n, err := strconv.Atoi(match[1]); err == nil {
			line = n
		}
	}
	ends := lineEnds(p.text)
	if len(p.text) <= maxSearchedBytes {
		// The parser names the line where the enclosing block began, or none.
		// The shortest text that fails in the same way ends at the fault.
		line = 1 + sort.Search(len(ends)-1, func(i int) bool {
			_, err := parseYAML(p.text[:ends[i]])
			return err != nil && err.Error() == cause.Error()
		})
	}
	line = min(line, len(ends))
	read := p.text[:ends[line-1]]
	faulty := read[bytes.LastIndexByte(bytes.TrimSuffix(read, []byte("\n")), '\n')+1:]
	at := func(line int) int { return p.line + line - 1 }

	if match := mergeConflict.FindIndex(p.text); match != nil {
		return errorAt(name, at(lineOf(p.text, match[0])), "a merge conflict is left in the file: resolve it")
	}
	if match := templateAction.FindSubmatchIndex(read); match != nil {
		return templateError(name, at(lineOf(read, match[2])))
	}
	// These two spoil a line without failing on it.
	if match := pastedSpace.FindIndex(read); match != nil {
		return errorAt(name, at(lineOf(read, match[0])), "broken YAML: the line holds a no-break space (U+00A0), as "+
			"text copied from a web page does: use plain spaces")
	}
	if match := slashComment.FindIndex(read); match != nil && !bytes.Contains(read[:match[0]], []byte(": |")) {
		return errorAt(name, at(lineOf(read, match[0])), "broken YAML: JSON has no comments, and YAML's start with #")
	}
	switch {
	case bytes.HasPrefix(faulty, []byte("```")):
		problem = "the line is a Markdown code fence: remove it"
	case bytes.Contains(faulty, []byte("{{")):
		return templateError(name, at(line))
	case bytes.Contains(faulty[:len(faulty)-len(bytes.TrimLeft(faulty, " \t"))], []byte("\t")):
		problem = "the line is indented with a tab: use spaces"
	case bytes.Contains(faulty, []byte(": >")) && strings.Contains(problem, "expected comment or line break"):
		problem = `a value that starts with > needs quotes, as in ">=1.25"`
	case strings.Contains(problem, "unexpected end of stream"):
		problem = "a quote opens here and never closes"
	case strings.Contains(problem, "expected key"), strings.Contains(problem, "'-' indicator"):
		problem += ": check the indentation"
	case strings.Contains(problem, "mapping values are not allowed"):
		problem += `: check the indentation, and quote values that hold ": "`
	}
	return errorAt(name, at(line), "broken YAML: %s", problem)
}

func templateError(name string, line int) error {
	return errorAt(name, line, "%w: render it first, with the tool that it was written for", ErrTemplate)
}

func lineEnds(text []byte) []int {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return ends
}
