package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"net/url"
	"strings"
	"sync"
	"time"

	"bundlectl.dev/internal/base/plural"
)

var (
	//go:embed templates
	templateFiles embed.FS
	//go:embed assets/style.css
	styleFile string
	//go:embed assets/page.js
	scriptFile string
)

// A browser hashes an inline style or script after making its line ends "\n".
func style() string  { return strings.ReplaceAll(styleFile, "\r\n", "\n") }
func script() string { return strings.ReplaceAll(scriptFile, "\r\n", "\n") }

// policy lets a page run its own style and script and nothing else, so that
// markup which slipped through from a catalog could still do nothing.
var policy = sync.OnceValue(func() string {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return "default-src 'none'; style-src " + hash(style()) + "; script-src " + hash(script()) +
		"; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
})

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style":      func() template.CSS { return template.CSS(style()) },
		"script":     func() template.JS { return template.JS(script()) },
		"policy":     policy,
		"breakable":  breakable,
		"healthTone": healthTone,
		"count":      plural.Count,
		"join":       strings.Join,
		"date":       func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04 UTC") },
		"stamp":      func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"side":       func(line string) string { return map[byte]string{'+': "plus", '-': "minus"}[line[0]] },
	}).ParseFS(templateFiles, "templates/*.html"))
})

func render(name string, f *frame) ([]byte, error) {
	var page bytes.Buffer
	err := templates().ExecuteTemplate(&page, name+".html", f)
	return page.Bytes(), err
}

// queryOf takes names and values in turn, and leaves out empty values.
func queryOf(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}

func withQuery(address string, pairs ...string) string {
	return strings.TrimSuffix(address+"?"+queryOf(pairs...).Encode(), "?")
}

// breakable cuts a version after each dot and before its suffixes, where a narrow bar may wrap it.
func breakable(version string) []string {
	marked := strings.NewReplacer(".", ".\n", "+", "\n+", "-", "\n-").Replace(version)
	return strings.Split(marked, "\n")
}
