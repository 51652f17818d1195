package transport

import "testing"

func TestRedact(t *testing.T) {
	for address, want := range map[string]string{
		"https://host/a.yaml":             "https://host/a.yaml",
		"https://token@host/a.yaml?sig=x": "https://host/a.yaml",
		"https://user:p@ss@host/a.yaml":   "https://host/a.yaml",
		"https://user:pa/ss@host/a.yaml":  "https://host/a.yaml",
		"https://user:pa?ss@host/a.yaml":  "https://host/a.yaml",
		"https://me:p@ss@host/a@b":        "https://host/a@b",
		"https://host?sig=x@y":            "https://host",
		"oci://host/addon@sha256:ab":      "oci://host/addon@sha256:ab",
		"github.com/org/repo?token=x":     "github.com/org/repo",
		"https://token@host":              "https://host",
		"me@work/catalog":                 "me@work/catalog",
	} {
		if got := Redact(address); got != want {
			t.Errorf("Redact(%q) = %q, want %q", address, got, want)
		}
	}
}
