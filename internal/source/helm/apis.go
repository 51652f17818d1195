package helm

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/kube"
)

var (
	hasCall = regexp.MustCompile("APIVersions\\.Has\\s+[\"`]([^\"`]+)")
	apiName = regexp.MustCompile(`[a-z0-9][-a-z0-9.]*/v\d+((alpha|beta)\d+)?(/[A-Z]\w+)?\b`)
	// kindName matches a kind in an object, or at the end of a name that is put together.
	kindName = regexp.MustCompile(`(?:kind: *"?|%[sv]/|"/)([A-Z]\w+)`)
)

// apis returns the APIs that the chart asks about by name and, if it asks in
// another way too, all others that it mentions.
func (s *scanner) apis() (named, possible []string) {
	var kinds []string
	computed := false
	for f, action := range s.with(".APIVersions") {
		calls := hasCall.FindAllStringSubmatch(action, -1)
		for _, call := range calls {
			named = append(named, call[1])
		}
		if len(calls) < strings.Count(action, ".APIVersions") {
			computed = true
			for _, kind := range kindName.FindAllStringSubmatch(f.text, -1) {
				if strings.Contains(action, "print") { // the name is put together here
					kinds = append(kinds, kind[1])
				}
			}
		}
	}
	for _, f := range s.files {
		if computed {
			possible = append(possible, findAPIs(f.text)...)
		}
	}
	for _, api := range sortedSet(possible) {
		for _, kind := range sortedSet(kinds) {
			if strings.Count(api, "/") == 1 {
				possible = append(possible, api+"/"+kind)
			}
		}
	}
	// No cluster serves a name of another shape, and a comma would make two of it.
	named = slices.DeleteFunc(named, func(api string) bool { return !isBuiltIn(api) && !IsAPI(api) })
	possible = slices.DeleteFunc(possible, func(api string) bool {
		return slices.Contains(named, api) || (!isBuiltIn(api) && !IsAPI(api))
	})
	return sortedSet(named), sortedSet(possible)
}

func findAPIs(text string) (apis []string) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, "/v") {
			apis = append(apis, apiName.FindAllString(line, -1)...)
		}
	}
	return apis
}

var customAPI = regexp.MustCompile(`^[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+/[a-z][-a-z0-9]*(/[A-Z]\w*)?$`)

// IsAPI reports whether a name is GROUP/VERSION or GROUP/VERSION/KIND, with a dot in the group.
func IsAPI(name string) bool { return customAPI.MatchString(name) }

func isBuiltIn(api string) bool {
	group, _, _ := strings.Cut(api, "/")
	return group == "v1" || kube.IsBuiltInGroup(group)
}

// servedPrefix marks the APIs that the cluster really serves.
const servedPrefix = "served."

// token matches what decides how the text after it is read.
var token = regexp.MustCompile(`(?s)^(/\*.*?\*/|"(\\.|[^"\\])*"|'(\\.|[^'\\])+'|` + "`[^`]*`" + `|[$.\w]+|\s+|\}\}|.)`)

// askOnlyServed makes a template ask about APIs under names of our own. `helm
// template` claims every built-in version that there ever was, and `helm install` does not.
func askOnlyServed(template []byte) []byte {
	if !bytes.Contains(template, []byte("APIVersions.Has")) {
		return template
	}
	var out []byte
	for {
		text, rest, found := bytes.Cut(template, []byte("{{"))
		if !found {
			return append(out, text...)
		}
		var tokens []string
		for len(rest) > 0 && !slices.Contains(tokens[max(0, len(tokens)-1):], "}}") {
			next := token.Find(rest)
			tokens, rest = append(tokens, string(next)), rest[len(next):]
		}
		prefixArguments(tokens)
		out, template = fmt.Appendf(out, "%s{{%s", text, strings.Join(tokens, "")), rest
	}
}

// prefixArguments wraps the argument of each call of Has among an action's tokens.
func prefixArguments(tokens []string) {
	for i := 0; i+2 < len(tokens); i++ {
		first := i + 2 // past a space
		if !strings.HasSuffix(tokens[i], "APIVersions.Has") || !strings.ContainsAny(tokens[first][:1], "\"`$.(") {
			continue
		}
		for last, depth := first, 0; last < len(tokens); last++ {
			switch tokens[last] {
			case "(":
				depth++
			case ")":
				depth--
			}
			if depth == 0 && (last+1 == len(tokens) || tokens[last+1][0] != '.') { // as in (x).name
				tokens[first] = `(print "` + servedPrefix + `" ` + tokens[first]
				tokens[last] += ")"
				break
			}
		}
	}
}
