package pack_test

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

const spec = "apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: demo\nversion: 1.0.0\n"

var named = pack.Options{Name: "demo", Version: "1.0.0"}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

// files maps paths to contents. A content of "-> TARGET" makes a symbolic link.
type files map[string]string

func (f files) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range f {
		path := testenv.WriteFile(t, filepath.Join(dir, name), content)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			if err := errors.Join(os.Remove(path), os.Symlink(target, path)); err != nil {
				t.Skip(err)
			}
		}
	}
	return dir
}

func mustPack(t testing.TB, source string, opts pack.Options) *pack.Result {
	t.Helper()
	result, err := pack.Source(t.Context(), source, opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func objectsOf(t testing.TB, result *pack.Result) []manifest.Object {
	t.Helper()
	objects, err := result.Bundle.Objects()
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func names(t testing.TB, result *pack.Result) string {
	t.Helper()
	var each []string
	for _, o := range objectsOf(t, result) {
		each = append(each, o.Name())
	}
	return strings.Join(each, " ")
}

// mustFail requires an error with each phrase in it, and returns it.
func mustFail(t testing.TB, source string, opts pack.Options, phrases ...string) error {
	t.Helper()
	_, err := pack.Source(t.Context(), source, opts)
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(filepath.ToSlash(err.Error()), phrase) {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
	return err
}

func requireNotes(t testing.TB, result *pack.Result, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(filepath.ToSlash(strings.Join(result.Notes, "\n")), phrase) {
			t.Errorf("want a note with %q, got %q", phrase, result.Notes)
		}
	}
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func powerShell(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + crlf(text))) {
		out = binary.LittleEndian.AppendUint16(out, unit)
	}
	return string(out)
}

// savedForms are the ways in which the same text reaches a disk.
var savedForms = map[string]func(string) string{
	"CRLF": crlf, "UTF-16": powerShell,
	"BOM":              func(text string) string { return "\uFEFF" + text },
	"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
}

func (f files) savedAs(form func(string) string) files {
	saved := files{}
	for name, content := range f {
		saved[name] = form(content)
	}
	return saved
}

func denyLoopback(t testing.TB) *trust.Policy {
	t.Helper()
	policy, err := trust.LoadPolicy(testenv.WriteFile(t, filepath.Join(t.TempDir(), "policy.yaml"), "apiVersion: bundlectl.dev/v1\nkind: Policy\ndeny: {hosts: [127.0.0.1]}\n"))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}
