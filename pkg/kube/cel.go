package kube

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// celFields hold an expression that an API server compiles before it accepts their object.
var celFields = map[string]bool{
	"ApplyConfiguration.expression":    true,
	"AuditAnnotation.valueExpression":  true,
	"JSONPatch.expression":             true,
	"MatchCondition.expression":        true,
	"Validation.expression":            true,
	"Validation.messageExpression":     true,
	"ValidationRule.messageExpression": true,
	"ValidationRule.rule":              true,
	"Variable.expression":              true,
}

// celSyntax describes what the table dates beside functions.
var celSyntax = map[string]string{
	"<optional>":         "CEL's optional syntax",
	"<two-variables>":    "a CEL macro with two variables",
	"<mixed-comparison>": "a CEL comparison of an integer with a double",
	"<reserved-word>":    "a word that CEL reserves as a field's name",
}

func describeCEL(feature string) string {
	if syntax, ok := celSyntax[feature]; ok {
		return syntax
	}
	return "the CEL function " + feature
}

// celToken matches comments, strings (raw, then escaped), names, numbers and operators.
var celToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`//.*` +
		`|[bB]?[rR](?s:""".*?"""|'''.*?'''|"[^"]*"|'[^']*')` +
		`|[bB]?(?s:"""(?:\\.|.)*?"""|'''(?:\\.|.)*?'''|"(?:\\.|[^"])*"|'(?:\\.|[^'])*')` +
		`|[a-zA-Z_]\w*|0[xX]\w+|\d*\.?\d+(?:[eE][-+]?\d+)?[uU]?|[<>=!]=|\S`)
})

type celTokens []string

// at returns "" beyond either end.
func (t celTokens) at(i int) string {
	if i < 0 || i >= len(t) {
		return ""
	}
	return t[i]
}

// celFeatures returns the functions that an expression calls, and the syntax
// that it uses. Self is the schema that a CRD's rule is about, or nil.
func celFeatures(expression string, self map[string]any) (features []string) {
	t := celTokens(slices.DeleteFunc(celToken().FindAllString(expression, -1), func(token string) bool {
		return strings.HasPrefix(token, "//")
	}))
	for i, token := range t {
		switch before := t.at(i - 1); {
		case token == "?" && slices.Contains([]string{".", "[", "{", ","}, before):
			features = append(features, "<optional>")
		case t.at(i+1) == "(":
			features = append(features, token)
			if before == "." && t.at(i-3) != "." {
				features = append(features, t.at(i-2)+"."+token)
			}
			if slices.Contains([]string{"all", "exists", "exists_one"}, token) && t.at(i+3) == "," && t.at(i+5) == "," {
				features = append(features, "<two-variables>")
			}
		case before == "." && slices.Contains(celReserved, token) && hasProperty(self, token):
			features = append(features, "<reserved-word>")
		case slices.Contains([]string{"<", "<=", ">", ">="}, token):
			left, right := t.numberType(t.operandStart(i-1), self), t.numberType(i+1, self)
			if left != "" && right != "" && left != right {
				features = append(features, "<mixed-comparison>")
			}
		}
	}
	return features
}

var celReserved = strings.Fields("as break const continue else for function if import let loop namespace " +
	"package return var void while")

// hasProperty reports whether a schema, or one below it, has a property.
func hasProperty(schema map[string]any, name string) bool {
	if schema == nil {
		return false
	}
	properties, _ := schema["properties"].(map[string]any)
	below := append(slices.Collect(maps.Values(properties)), schema["items"], schema["additionalProperties"])
	return properties[name] != nil || slices.ContainsFunc(below, func(child any) bool {
		nested, _ := child.(map[string]any)
		return hasProperty(nested, name)
	})
}

// operandStart returns where the chain of selections that ends at i starts.
func (t celTokens) operandStart(i int) int {
	for t.at(i-1) == "." {
		i -= 2
	}
	return i
}

// numberType returns "integer" or "number" where the operand that starts at i
// is a literal or a field of self with such a type, and otherwise "".
func (t celTokens) numberType(i int, self map[string]any) string {
	if t.at(i) == "-" {
		i++
	}
	switch token := t.at(i); {
	case token == "self" || token == "oldSelf":
		for ; t.at(i+1) == "."; i += 2 {
			properties, _ := self["properties"].(map[string]any)
			self, _ = properties[t.at(i+2)].(map[string]any)
		}
		if kind, _ := self["type"].(string); kind == "integer" || kind == "number" {
			return kind
		}
	case token == "" || !strings.ContainsAny(token[:1], ".0123456789"):
	case strings.ContainsAny(token, ".eE") && !strings.ContainsAny(token, "xX"):
		return "number"
	default:
		return "integer"
	}
	return ""
}
