package kube

import (
	"slices"
	"testing"
)

// Whatever comes before it, a call on a line of its own is found, unless a quote may have swallowed it.
func FuzzCEL(f *testing.F) {
	f.Add("self.all(k, v, k.size() < 1.5) && self.?x.orValue(1) > 2u")
	f.Fuzz(func(t *testing.T, expression string) {
		schema := map[string]any{"type": "object", "properties": map[string]any{"x": map[string]any{"type": "integer"}}}
		features := celFeatures(expression+"\n && isURL(self)", schema)
		quoted := slices.ContainsFunc([]rune(expression), func(r rune) bool { return r == '"' || r == '\'' })
		if !quoted && !slices.Contains(features, "isURL") {
			t.Errorf("got %q", features)
		}
	})
}
