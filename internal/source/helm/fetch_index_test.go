package helm

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func entriesIn(data []byte, chart string) ([]indexEntry, error) {
	return chartEntries("index.yaml", bytes.NewReader(data), chart, func() ([]byte, error) { return data, nil })
}

func TestAnIndexReadsTheSameInEveryLayout(t *testing.T) {
	const plain = `apiVersion: v1
entries:
  other:
  - description: |
      demo:
      - version: 9.0.0
    version: 5.0.0
    urls: [other.tgz]
  demo:
  # newest first
  - version: 1.10
    dependencies:
    - version: 7.0.0
    urls:
    - b.tgz

  - {version: 1.0.0, urls: [a.tgz]}
generated: now
`
	for name, text := range map[string]string{
		"as helm writes it": plain,
		"CRLF and BOM":      "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"a quoted name":     strings.Replace(plain, "\n  demo:", "\n  'demo':", 1),
		"indented lists":    "entries:\n    demo:\n        -   version: '1.10'\n            urls: [b.tgz]\n        - version: 1.0.0\n          urls: [a.tgz]\n",
		"aliases":           "entries:\n  demo:\n  - {version: 1.10, urls: [b.tgz], x: &a [a.tgz]}\n  - {version: 1.0.0, urls: *a}\n",
		"flow style":        "{entries: {demo: [{version: 1.10, urls: [b.tgz]}, {version: 1.0.0, urls: [a.tgz]}]}}",
		"JSON":              `{"entries":{"demo":[{"version":"1.10","urls":["b.tgz"]},{"version":"1.0.0","urls":["a.tgz"]}]}}`,
	} {
		entries, err := entriesIn([]byte(text), "demo")
		if got := fmt.Sprint(entries); err != nil || got != "[{1.10 [b.tgz]} {1.0.0 [a.tgz]}]" {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
		if entries, err := entriesIn([]byte(text), "absent"); err != nil || len(entries) > 0 {
			t.Errorf("%s: an absent chart gives %v, %v", name, entries, err)
		}
	}
}

func TestOtherChartsInAnIndexAreNotParsed(t *testing.T) {
	others := strings.Repeat("  - version: 1.0.0\n    keywords: [a, b, c]\n", 50_000)
	data := []byte("entries:\n  other:\n" + others + "  demo:\n  - {version: 2.0.0, urls: [a.tgz]}\n")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	entries, err := entriesIn(data, "demo")
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated > uint64(len(data)) {
		t.Errorf("reading %d bytes allocated %d: %v", len(data), allocated, err)
	}
	if !slices.Equal(versionsOf(entries), []string{"2.0.0"}) {
		t.Errorf("got %v", entries)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add("entries:\n  demo:\n  - version: 1.0.0\n    urls: [a.tgz]\n")
	f.Fuzz(func(t *testing.T, text string) {
		if entries, err := entriesIn([]byte(text), "demo"); err != nil && len(entries) > 0 {
			t.Errorf("both entries and %v", err)
		}
	})
}
