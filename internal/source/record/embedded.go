package record

import (
	"encoding/json"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// guarded returns a parameter as the plan declares it. Values are filled in as they are, so
// one that a chart writes into JSON or YAML text may hold nothing that needs an escape there.
func (m *model) guarded(p Parameter) bundle.Parameter {
	if p.ChartValue == "" || !p.isString() || !m.embeds(bundle.TextPlaceholder(p.Name)) {
		return p.Parameter
	}
	barred := []rune{'"', '\'', '\\', 0x7f}
	for c := range rune(' ') {
		barred = append(barred, c)
	}
	// The samples were shaped like the example, and the chart copied them.
	barred = slices.DeleteFunc(barred, func(c rune) bool { return strings.ContainsRune(p.Example, c) })
	slices.Sort(barred)
	pattern := patternWithout(p.Pattern, barred)
	if pattern == p.Pattern {
		return p.Parameter
	}
	for _, value := range m.specialValues(p) { // the chart's own output is recorded for these
		if strings.ContainsAny(value, string(barred)) {
			pattern += "|^" + regexp.QuoteMeta(value) + "$"
		}
	}
	m.notef("parameter %s is written into configuration text, where nothing escapes it, "+
		"so its pattern now refuses quotes, backslashes and control characters", p.Name)
	p.Pattern = pattern
	return p.Parameter
}

// embeds reports whether a placeholder stands in JSON or YAML text, under any condition.
func (m *model) embeds(placeholder string) bool {
	for _, change := range m.plan.Changes {
		for _, e := range change.Edits {
			var value any
			if json.Unmarshal(e.Value, &value) == nil && embeddedIn(value, e.Path, placeholder) {
				return true
			}
		}
	}
	return slices.ContainsFunc(m.objects, func(o manifest.Object) bool {
		return embeddedIn(o.Content, "", placeholder)
	})
}

// These match a field's path, or what precedes a placeholder on its line.
var (
	argumentPath = regexp.MustCompile(`/(args|command)(/|$)`)
	dataPath     = regexp.MustCompile(`^/(data|stringData)/`)
	inJSON       = regexp.MustCompile(`\["|"\s*:`)
	inQuotes     = regexp.MustCompile(`^(\\.|[^"\\])*("(\\.|[^"\\])*"(\\.|[^"\\])*)*"(\\.|[^"\\])*$`)
	inYAML       = regexp.MustCompile(`^\s*(-|\S+:) `)
)

func embeddedIn(value any, path, placeholder string) bool {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if embeddedIn(inner, manifest.JoinPath(path, key), placeholder) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return embeddedIn(item, path+"/-", placeholder) })
	case string:
		pieces := strings.Split(strings.TrimPrefix(value, bundle.Base64Placeholder), placeholder)
		isFile := strings.Contains(value, "\n") || dataPath.MatchString(path)
		line := ""
		for _, piece := range pieces[:len(pieces)-1] {
			line += piece
			line = line[strings.LastIndex(line, "\n")+1:]
			embedded := inQuotes.MatchString(line) || (isFile && inYAML.MatchString(line))
			if embedded && (!argumentPath.MatchString(path) || inJSON.MatchString(line)) {
				return true
			}
		}
	}
	return false
}

// patternWithout returns a pattern for those of another's values that hold none of some sorted characters.
// The name of its group tells the reader of an error what it is for.
func patternWithout(pattern string, barred []rune) string {
	const form = `^(?P<no_quotes_backslashes_or_control_characters>%s)$`
	others := &syntax.Regexp{Op: syntax.OpAnyChar}
	bar(others, barred)
	if pattern == "" {
		return fmt.Sprintf(form, others.String()+"*")
	}
	parsed, _ := syntax.Parse(pattern, syntax.Perl) // it was checked
	if changed := bar(parsed, barred); !changed && isAnchored(parsed) {
		return pattern
	}
	return fmt.Sprintf(form, fmt.Sprintf("%s*(?:%s)%[1]s*", others, parsed))
}

func isAnchored(re *syntax.Regexp) bool {
	return re.Op == syntax.OpConcat &&
		re.Sub[0].Op == syntax.OpBeginText && re.Sub[len(re.Sub)-1].Op == syntax.OpEndText
}

// bar changes an expression so that no part of it matches one of some sorted characters.
func bar(re *syntax.Regexp, barred []rune) (changed bool) {
	switch re.Op {
	case syntax.OpLiteral:
		if changed = strings.ContainsAny(string(re.Rune), string(barred)); changed {
			re.Op = syntax.OpNoMatch
		}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		re.Op, re.Rune = syntax.OpCharClass, []rune{0, unicode.MaxRune}
		fallthrough
	case syntax.OpCharClass:
		var ranges []rune
		for pair := range slices.Chunk(re.Rune, 2) {
			low, high := pair[0], pair[1]
			for _, c := range barred {
				if c < low || c > high {
					continue
				} else if c > low {
					ranges = append(ranges, low, c-1)
				}
				low, changed = c+1, true
			}
			if low <= high {
				ranges = append(ranges, low, high)
			}
		}
		re.Rune = ranges
	default:
		for _, sub := range re.Sub {
			changed = bar(sub, barred) || changed
		}
	}
	return changed
}
