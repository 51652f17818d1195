package diff

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"strings"

	linediff "github.com/rogpeppe/go-internal/diff"

	"bundlectl.dev/pkg/manifest"
)

// Hunk is a run of changed lines with a few around them.
type Hunk struct {
	// Path leads to the first changed line, with list items by name where they
	// have one: spec.template.spec.containers[speaker].args.
	Path string `json:"path"`
	// Lines each start with "+", "-" or a space.
	Lines []string `json:"lines"`
}

// hunks takes the zero Object for a side that lacks it.
func hunks(old, next manifest.Object) []Hunk {
	old, next = hideSecrets(old, next, "old"), hideSecrets(next, old, "new")
	oldText, nextText := yamlOf(old), yamlOf(next)
	sides := map[byte]*outline{'-': {text: oldText}, '+': {text: nextText}}

	all := []Hunk{}
	var at map[byte]int // the number of the next line on each side
	for line := range strings.Lines(Unified(oldText, nextText)) {
		line = strings.TrimSuffix(line, "\n")
		if strings.HasPrefix(line, "@@") {
			var oldLine, nextLine, length int
			_, _ = fmt.Sscanf(line, "@@ -%d,%d +%d", &oldLine, &length, &nextLine) // the library's own format
			all, at = append(all, Hunk{}), map[byte]int{'-': oldLine, '+': nextLine}
			continue
		}
		h := &all[len(all)-1]
		h.Lines = append(h.Lines, line)
		if at == nil {
			continue
		}
		if side := sides[line[0]]; side != nil {
			h.Path, at = side.pathTo(at[line[0]]), nil
		} else {
			at['-']++
			at['+']++
		}
	}
	return all
}

func yamlOf(o manifest.Object) []byte {
	if o.Content == nil {
		return nil
	}
	return bytes.TrimPrefix(manifest.Encode([]manifest.Object{o}), []byte("---\n"))
}

// hideSecrets replaces a Secret's values, since a diff ends up in build logs.
// Those that differ from the other side's still differ.
func hideSecrets(o, other manifest.Object, age string) manifest.Object {
	if o.APIVersion() != "v1" || o.Kind() != "Secret" {
		return o
	}
	mask := func(path ...string) string {
		if reflect.DeepEqual(o.Get(path...), other.Get(path...)) {
			return "(hidden)"
		}
		return "(hidden, " + age + ")"
	}
	hidden := manifest.Object{Content: maps.Clone(o.Content)}
	for _, field := range []string{"data", "stringData"} {
		values, ok := o.Content[field].(map[string]any)
		if !ok {
			continue
		}
		masks := map[string]any{}
		for key := range values {
			masks[key] = mask(field, key)
		}
		hidden.Content[field] = masks
	}
	// A Secret that was exported from a cluster has its values here too.
	const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	metadata, _ := o.Content["metadata"].(map[string]any)
	if annotations, _ := metadata["annotations"].(map[string]any); annotations[lastApplied] != nil {
		metadata, annotations = maps.Clone(metadata), maps.Clone(annotations)
		annotations[lastApplied] = mask("metadata", "annotations", lastApplied)
		metadata["annotations"], hidden.Content["metadata"] = annotations, metadata
	}
	return hidden
}

// outline finds the path of a line from the indentation of canonical YAML. It
// is asked about rising line numbers, and reads each line once.
type outline struct {
	text  []byte
	lines []string
	read  int
	open  []level
}

// level is a key, or a list item, that later lines may lie below.
type level struct {
	indent, line int
	key          string
	// name is an item's, once it has been looked for.
	name *string
}

func (o *outline) pathTo(line int) string {
	if o.lines == nil {
		o.lines = strings.Split(string(o.text), "\n")
	}
	for ; o.read < line; o.read++ {
		o.enter(o.read)
	}
	var path strings.Builder
	for i := range o.open {
		switch l := &o.open[i]; {
		case l.key == "":
			path.WriteString("[" + o.itemName(l) + "]")
		case l.line < line-1:
			path.WriteString("." + l.key)
		}
	}
	return strings.TrimSuffix(strings.TrimPrefix(path.String(), "."), "[]")
}

func (o *outline) enter(line int) {
	text := strings.TrimLeft(o.lines[line], " ")
	indent := len(o.lines[line]) - len(text)
	if last := len(o.open) - 1; text == "" || last >= 0 && indent > o.open[last].indent && o.startsText(o.open[last]) {
		return
	}
	for {
		// A list's dashes stand in its key's column, so they close only items there.
		rest, isItem := strings.CutPrefix(text, "- ")
		for len(o.open) > 0 {
			last := o.open[len(o.open)-1]
			if last.indent < indent || last.indent == indent && isItem && last.key != "" {
				break
			}
			o.open = o.open[:len(o.open)-1]
		}
		if !isItem {
			break
		}
		o.open = append(o.open, level{indent: indent, line: line})
		text, indent = rest, indent+2
	}
	if key, _, isKey := strings.Cut(text+" ", ": "); isKey && key != "" {
		o.open = append(o.open, level{indent: indent, line: line, key: key})
	}
}

// startsText reports whether the lines below a level are a string's own.
func (o *outline) startsText(l level) bool {
	line := strings.TrimRight(o.lines[l.line], "+-0123456789")
	return strings.HasSuffix(line, ": |") || strings.HasSuffix(line, "- |")
}

func (o *outline) itemName(l *level) string {
	if l.name == nil {
		l.name = new(string)
		for i, line := range o.lines[l.line:] {
			if len(line) < l.indent+2 {
				continue
			}
			if i > 0 && strings.TrimSpace(line[:l.indent+2]) != "" {
				break
			}
			if name, found := strings.CutPrefix(line[l.indent+2:], "name: "); found {
				*l.name = name
				break
			}
		}
	}
	return *l.name
}

// Unified returns the hunks of a unified diff between two texts.
func Unified(old, next []byte) string {
	_, hunks, found := strings.Cut(string(linediff.Diff("a", old, "b", next)), "\n@@")
	if !found {
		return ""
	}
	return "@@" + hunks
}
