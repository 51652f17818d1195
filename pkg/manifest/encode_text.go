package manifest

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// text writes a string value, as a literal block if it has lines that one can hold.
func (e *emitter) text(s string, indent int) {
	if !strings.Contains(s, "\n") || !fitsBlock(s) {
		e.inline(s)
		return
	}
	body, terminated := strings.CutSuffix(s, "\n")
	if terminated {
		e.write("|")
	} else {
		e.write("|-")
	}
	for line := range strings.SplitSeq(body, "\n") {
		if line == "" {
			e.newLine(0)
			continue
		}
		e.newLine(indent)
		e.write(line)
	}
}

// fitsBlock leaves out the strings that need a block's indentation or keep
// indicators. Those would make a document's meaning depend on what follows it.
func fitsBlock(s string) bool {
	if strings.ContainsAny(s[:1], " \t\n") || strings.HasSuffix(s, "\n\n") {
		return false
	}
	if last := strings.TrimSuffix(s, "\n"); strings.HasSuffix(last, " ") || strings.HasSuffix(last, "\t") {
		return false
	}
	for _, r := range s {
		if !printable(r) && r != '\n' && r != '\t' {
			return false
		}
	}
	return true
}

// inline writes a string on one line, in quotes unless every YAML 1.1 and 1.2
// reader takes it for that string without them.
func (e *emitter) inline(s string) {
	if fitsPlain(s) {
		e.write(s)
		return
	}
	e.write(`"`)
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			e.out = append(e.out, '\\', byte(r))
		case r == '\n':
			e.write(`\n`)
		case r == '\t':
			e.write(`\t`)
		case printable(r):
			e.out = utf8.AppendRune(e.out, r)
		default:
			e.out = fmt.Appendf(e.out, `\u%04X`, r)
		}
	}
	e.write(`"`)
}

func fitsPlain(s string) bool {
	if s == "" || !startsPlain(s) || s[len(s)-1] == ' ' || s[len(s)-1] == ':' || strings.Contains(s, ": ") ||
		strings.Contains(s, " #") {
		return false
	}
	if len(s) <= len("false") {
		switch strings.ToLower(s) {
		case "y", "yes", "n", "no", "true", "false", "on", "off", "null":
			return false
		}
	}
	for _, r := range s {
		if !printable(r) {
			return false
		}
	}
	return true
}

// startsPlain admits words, paths and flags. Whatever starts with a digit is
// quoted, as readers disagree on which of those are numbers, dates or times.
func startsPlain(s string) bool {
	if flag, dashed := strings.CutPrefix(s, "-"); dashed {
		flag = strings.TrimPrefix(flag, "-")
		return flag != "" && isLetter(flag[0])
	}
	return isLetter(s[0]) || s[0] == '/' || s[0] == '$'
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

// printable goes by fixed ranges, since Go's Unicode tables grow with each
// release. It leaves out the characters that YAML 1.1 takes for line breaks.
func printable(r rune) bool {
	if r < utf8.RuneSelf {
		return r >= ' ' && r != 0x7F
	}
	return r > 0xA0 && r != 0x2028 && r != 0x2029 && r != 0xFEFF && (r < utf8.RuneError || r > 0xFFFF)
}
