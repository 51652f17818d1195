package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"bundlectl.dev/internal/base/plural"
)

type outputFormat string

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(s string) error {
	if strings.ContainsAny(s, "./") {
		return errors.New("want text or json; the commands that write a file take its name as --out")
	}
	if s != "text" && s != "json" {
		return errors.New("want text or json")
	}
	*f = outputFormat(s)
	return nil
}

// report prints a result: doc under -o json, else what text writes.
func (a *app) report(doc any, text func(p *printer)) error {
	if a.output == "json" {
		enc := json.NewEncoder(a.stdout)
		enc.SetEscapeHTML(false)
		enc.SetIndent("", "  ")
		return enc.Encode(doc)
	}
	_, err := io.WriteString(a.stdout, printed(text))
	return err
}

// printed returns what text writes, with its tables lined up.
func printed(text func(p *printer)) string {
	var buf bytes.Buffer
	p := &printer{tabwriter.NewWriter(&buf, 0, 0, 2, ' ', 0)}
	text(p)
	_ = p.w.Flush() // a buffer takes everything
	var out strings.Builder
	for line := range strings.Lines(buf.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}

// printer writes text for people. Consecutive rows line up as a table.
type printer struct{ w *tabwriter.Writer }

func (p *printer) linef(format string, args ...any) {
	_, _ = fmt.Fprintln(p.w, printable(fmt.Sprintf(format, args...)))
}

func (p *printer) row(cells ...string) {
	clean := make([]string, len(cells))
	for i, cell := range cells {
		clean[i] = printable(oneLine.Replace(cell))
	}
	_, _ = fmt.Fprintln(p.w, strings.Join(clean, "\t"))
}

var oneLine = strings.NewReplacer("\n", " ", "\t", " ")

// notef writes a note on standard error.
func (a *app) notef(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stderr, "note:", printable(fmt.Sprintf(format, args...)))
}

// warnNoReport tells whoever asked a command that prints manifests for JSON
// which command has it.
func (a *app) warnNoReport(instead string) {
	if a.output == "json" {
		a.warn(fmt.Sprintf("manifests are always YAML: for a report in JSON, use %q", "bundlectl "+instead))
	}
}

// warn writes each warning on standard error.
func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		_, _ = fmt.Fprintln(a.stderr, "warning:", printable(warning))
	}
}

// printable spells out control characters, so that a description or a server's
// error cannot drive the user's terminal.
func printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func count(n int, thing string) string { return plural.Count(n, thing) }
