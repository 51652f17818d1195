package helm

import "testing"

func TestOnlyTheArgumentsOfHasAreRewritten(t *testing.T) {
	for template, want := range map[string]string{
		`a {{- if .APIVersions.Has "x/v1" -}} b`:              `a {{- if .APIVersions.Has (print "served." "x/v1") -}} b`,
		`{{ or ($.C.APIVersions.Has $a.b) true }}`:            `{{ or ($.C.APIVersions.Has (print "served." $a.b)) true }}`,
		`{{ .APIVersions.Has (printf "%s)}}" (a)) | not }}`:   `{{ .APIVersions.Has (print "served." (printf "%s)}}" (a))) | not }}`,
		`{{ .APIVersions.Has (first $l).api }}`:               `{{ .APIVersions.Has (print "served." (first $l).api) }}`,
		`{{ "x/v1" | .APIVersions.Has }}`:                     "",
		`.APIVersions.Has "x" {{/* .APIVersions.Has "x" */}}`: "",
		"{{ `{{ .APIVersions.Has $a }}` }} {{ open":           "",
	} {
		if want == "" {
			want = template
		}
		if got := string(askOnlyServed([]byte(template))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
