package document

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type item struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
}

type sample struct {
	header
	Kubernetes string            `json:"kubernetes,omitempty"`
	Prune      *bool             `json:"prune,omitempty"`
	Count      int               `json:"count,omitempty"`
	Every      time.Duration     `json:"every,omitempty"`
	Address    *netip.Addr       `json:"address,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Addons     []item            `json:"addons,omitempty"`
	Extra      any               `json:"extra,omitempty"`
}

const head = "apiVersion: bundlectl.dev/v1\nkind: Sample\n"

func wide(text string, order binary.AppendByteOrder, width int) string {
	var out []byte
	if width == 4 {
		for _, r := range text {
			out = order.AppendUint32(out, uint32(r))
		}
		return string(out)
	}
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestReadGivesOneResultHoweverTheFileIsSaved(t *testing.T) {
	const clean = head + "kubernetes: 1.30\nprune: no\ncount: 3\nevery: 90s\naddress: 127.0.0.1\nlabels: {on: 🙂}\n" +
		"addons:\n- &first {name: a, version: 1.10}\n- {<<: *first, name: b}\nextra: [1, x]\n"
	want := sample{
		header: header{APIVersion, "Sample"}, Kubernetes: "1.30", Prune: new(false), Count: 3, Every: 90 * time.Second,
		Address: new(netip.MustParseAddr("127.0.0.1")), Labels: map[string]string{"on": "🙂"},
		Addons: []item{{"a", "1.10"}, {"b", "1.10"}}, Extra: []any{int64(1), "x"},
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for form, text := range map[string]string{
		"clean":           clean,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"CR CR LF":        strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"BOM":             "\uFEFF" + clean,
		"UTF-16 LE":       wide("\uFEFF"+crlf, binary.LittleEndian, 2),
		"UTF-16 BE":       wide("\uFEFF"+clean, binary.BigEndian, 2),
		"empty documents": "%YAML 1.2\n--- # first\n# nothing\n---\n" + clean + "...\n---\n",
		"JSON": `{"apiVersion": "bundlectl.dev\/v1", "kind": "Sample",` + "\n\t" + `"kubernetes": 1.30, "prune": false, "count": 3, "every": "90s",
			"address": "127.0.0.1", "labels": {"on": "\ud83d\ude42"}, "extra": [1, "x"],
			"addons": [{"name": "a", "version": 1.10}, {"name": "b", "version": "1.10"}]}`,
	} {
		var got sample
		if _, err := Read("f.yaml", []byte(text), "Sample", &got); err != nil {
			t.Errorf("%s: %v", form, err)
		} else if diff := cmp.Diff(want, got, cmp.AllowUnexported(sample{}), cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); diff != "" {
			t.Errorf("%s: %s", form, diff)
		}
	}
}

func TestReadNamesLineAndCause(t *testing.T) {
	bomb := head + "extra:\n- &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("- &a%d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for _, c := range []struct{ text, want string }{
		{head + "kubernets: x\n", `f.yaml:3: unknown field "kubernets": did you mean "kubernetes"?`},
		{head + "addons:\n- name: a\n  vrsion: 1\n", `f.yaml:5: unknown field "addons[0].vrsion": did you mean "version"?`},
		{head + "addons:\n- zzzzzzz: a\n", `of name, version`},
		{"apiversion: bundlectl.dev/v1\nkind: Sample\n", `f.yaml:1: unknown field "apiversion": did you mean "apiVersion"?`},
		{head + "count: 1\ncount: 2\n", `f.yaml:4: duplicate key "count", first given on line 3`},
		{"{\"kind\": \"Sample\",\n\"kind\": \"Sample\"}", `f.yaml:2: duplicate key "kind"`},
		{head + "count:\u00a01\nprune: no\n", "f.yaml:3: broken YAML: the line holds a no-break space"},
		{"```yaml\n" + head + "```\n", "f.yaml:1: broken YAML: the line is a Markdown code fence"},
		{"// exported\n{\"kind\": \"Sample\"}", "f.yaml:1: broken YAML: JSON has no comments"},
		{head + "count: many\n", "f.yaml:3: count must be a whole number"},
		{head + "prune: maybe\n", "f.yaml:3: prune must be true or false"},
		{head + "every: 5\n", "f.yaml:3: every must be a duration"},
		{head + "addons: a\n", "f.yaml:3: addons must be a list"},
		{head + "kubernetes: [a]\n", "f.yaml:3: kubernetes must be a single value, not a list"},
		{head + "address: nowhere\n", "f.yaml:3: address: "},
		{head + "kubernetes: >=1.25\n", `f.yaml:3: broken YAML: a value that starts with > needs quotes`},
		{head + "kubernetes: !=1.25\n", `f.yaml:3: kubernetes starts with !`},
		{head + "kubernetes: {{ .Range }}\n", "f.yaml:3: unrendered template"},
		{head + "labels:\n  a: b\n  c: d\n e: f\n", "f.yaml:6: broken YAML"},
		{head + "labels:\n\ta: b\n", "f.yaml:4: broken YAML: the line is indented with a tab"},
		{head + "kubernetes: \"open\ncount: 1\n", "f.yaml:3: broken YAML: a quote opens here"},
		{head + "count: 1\nkubernetes: *missing\n", "f.yaml:4: broken YAML: unknown anchor"},
		{head + "<<<<<<< HEAD\ncount: 1\n=======\n", "f.yaml:3: a merge conflict"},
		{head + "kubernetes: caf\xe9\n", "f.yaml:3: byte 0xE9 is not UTF-8"},
		{wide(head, binary.BigEndian, 2), "f.yaml:1: the file holds a NUL byte, as UTF-32 and UTF-16 without"},
		{wide("\uFEFF"+head, binary.LittleEndian, 4), "f.yaml:1: the file holds a NUL byte, as UTF-32"},
		{head + "---\n" + head, "f.yaml:4: a second document"},
		{"# nothing\n", "f.yaml:1: no Sample here"},
		{"kind: Sample\n", "f.yaml:1: no apiVersion"},
		{"apiVersion: bundlectl.dev/v1\nkind: Other\nother: 1\n", `f.yaml:2: kind is "Other"`},
		{head + "extra: &a [*a]\n", "f.yaml:3: alias *a is inside its own anchor"},
		{head + "extra: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "f.yaml:3: values are nested deeper than the limit"},
		{bomb, "aliases expand to more than 8 MiB"},
		{head + strings.Repeat("#", MaxTypedSize), "larger than 8 MiB"},
	} {
		if _, err := Read("f.yaml", []byte(c.text), "Sample", new(sample)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.120q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestNewerDocumentIsRefusedByNameNotByField(t *testing.T) {
	_, err := Read("f.yaml", []byte("novel: 1\napiVersion: bundlectl.dev/v2\nkind: Sample\n"), "Sample", new(sample))
	if !errors.Is(err, ErrNewer) || !strings.HasPrefix(err.Error(), `f.yaml:2: apiVersion "bundlectl.dev/v2"`) {
		t.Fatal(err)
	}
}

func TestSourcePlacesLaterErrors(t *testing.T) {
	source, err := Read("f.yaml", []byte(head+"addons:\n- name: a\n\n- name: b\n  version: 1\n"), "Sample", new(sample))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{"addons[1].version": "f.yaml:7: x", "addons[0].version": "f.yaml:4: x", "addons[5]": "f.yaml:3: x", "count": "f.yaml:1: x"} {
		if got := source.Errorf(path, "x").Error(); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(head + "addons: [&a {name: a}, {<<: *a}]\nextra: {a: !!binary aGk=}\n"))
	f.Add([]byte("\xff\xfea\x00:\x00"))
	f.Add([]byte(`{"apiVersion":"bundlectl.dev/v1","kind":"Sample","extra":[{}]} {}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Read("f.yaml", data, "Sample", new(sample)); err != nil && !strings.HasPrefix(err.Error(), "f.yaml:") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
