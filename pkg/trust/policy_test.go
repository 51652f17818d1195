package trust

import (
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func writePolicy(t testing.TB, dir, body string) string {
	t.Helper()
	return testenv.WriteFile(t, filepath.Join(dir, "policy.yaml"), "apiVersion: bundlectl.dev/v1\nkind: Policy\n"+body)
}

func mustPolicy(t testing.TB, dir, body string) *Policy {
	t.Helper()
	p, err := LoadPolicy(writePolicy(t, dir, body))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const examplePolicy = `
allow:
  schemes: [oci, s3, git+ssh, git+file, http]
  hosts: ["*.corp.example", "registry.example:5000", "secure.example:443", bucket, "[::1]"]
deny:
  schemes: [file]
  hosts: [old.corp.example]
`

func TestPolicyAllow(t *testing.T) {
	p := mustPolicy(t, t.TempDir(), examplePolicy)
	for address, want := range map[string]string{
		"oci://a.corp.example/addons":                    "",
		"OCI://A.B.Corp.Example.:8443/addons":            "",
		"oci://registry.example:5000/x":                  "",
		"oci://secure.example/x":                         "",
		"oci://[0:0::1]:5000/x":                          "",
		"git@git.corp.example:team/addons.git":           "",
		"s3://bucket/p?endpoint=https://s3.corp.example": "",
		"s3://bucket/p?endpoint=https://s3.example":      "s3.example is not in allow.hosts",
		"oci://registry.example/x":                       "not in allow.hosts",
		"oci://corp.example/x":                           "not in allow.hosts",
		"oci://evilcorp.example/x":                       "not in allow.hosts",
		"oci://a.corp.example:secret@evil.example/x":     "evil.example is not in allow.hosts",
		"oci://OLD.corp.example.:443/x":                  "in deny.hosts",
		"oci:///x":                                       "not in allow.hosts",
		"https://a.corp.example/x.yaml?token=secret":     "https is not in allow.schemes",
		"./addons":               "file is in deny.schemes",
		`C:\addons`:              "file is in deny.schemes",
		"git+file:///srv/addons": "file is in deny.schemes",
		"oci://user:secret@a.corp.example:port/addons": "not a valid URL",
	} {
		err := p.Allow(address)
		if want == "" && err == nil {
			continue
		}
		if !errors.Is(err, ErrUntrusted) || want == "" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
	if err := (*Policy)(nil).Allow("ftp://anywhere"); err != nil {
		t.Error(err)
	}
}

func TestAllowingRegistriesAllowsWhatCarriesThem(t *testing.T) {
	p := mustPolicy(t, t.TempDir(), "allow: {schemes: [oci]}")
	for address, want := range map[string]bool{"https://r.example/v2/": true, "http://127.0.0.1:5000/v2/": true, "http://r.example/v2/": false} {
		u, _ := url.Parse(address)
		if err := p.AllowRequest(u); (err == nil) != want {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestBindingHoldsHoweverTheCatalogIsSpelled(t *testing.T) {
	dir := t.TempDir()
	key := newKey(t).Public()
	testenv.WriteFile(t, filepath.Join(dir, "keys", "a.pub"), string(key.PEM()))
	p := mustPolicy(t, dir, `catalogs:
- {catalog: "oci://r.example/addons/prod", keys: [keys/a.pub], origin: production}
- {catalog: "oci://r.example", keys: [keys/a.pub], origin: wide}
- {catalog: "https://web.example/", keys: [keys/a.pub], origin: web}
- {catalog: "s3://bucket/p", keys: [keys/a.pub], origin: bucket}
- {catalog: site, keys: [keys/a.pub], origin: disk}
`)
	for address, want := range map[string]string{
		"oci://R.example:443/addons//prod/":      "production",
		"oci://r.example/addons/production":      "wide",
		"oci://r.example.org/addons":             "",
		"http://user:pw@web.example":             "web",
		"s3://bucket/p?region=x":                 "bucket",
		filepath.Join(dir, "keys", "..", "site"): "disk",
		"file://" + filepath.Join(dir, "site"):   "disk",
		filepath.Join(dir, "site2"):              "",
	} {
		keys, origin := p.Binding(address)
		if origin != want || (len(keys) == 1 && keys[0].ID() == key.ID()) != (want != "") {
			t.Errorf("%s: got %d keys and origin %q, want %q", address, len(keys), origin, want)
		}
	}
}

func TestBadPolicies(t *testing.T) {
	for body, want := range map[string]string{
		"alow: {}":                 "allow",
		"allow: {schemes: [htps]}": `unknown scheme "htps"`,
		"allow: {hosts: []}":       "allow.hosts is empty",
		"allow: {schemes: }":       "allow.schemes is empty",
		"allow:":                   "allow is empty",
		"deny: {hosts: ['']}":      "deny.hosts[0] is empty",
		"catalogs: []":             "catalogs is empty",
		"catalogs: [{catalog: a, keys: [k], origin: }]": "origin is empty",
		"deny: {hosts: ['https://a.example']}":          "not a host",
		"deny: {hosts: ['a.*.example']}":                "not a host",
		"catalogs: [{catalog: 'oci://a', keys: []}]":    "keys",
		"catalogs: [{catalog: 'oci://*.a', keys: [k]}]": "wildcard",
		"catalogs: [{catalog: a, keys: [gone.pub]}]":    "gone.pub",
	} {
		_, err := LoadPolicy(writePolicy(t, t.TempDir(), body))
		wantError(t, err, "policy.yaml:3", want)
	}
}

func TestAllowReference(t *testing.T) {
	for _, c := range []struct {
		from, to string
		allowed  bool
	}{
		{"./local", "http://a.example", true},
		{"./local", "../base", true},
		{"http://a.example", "http://b.example", true},
		{"https://a.example", "git@b.example:x", true},
		{"https://a.example", "HTTP://a.example", false},
		{"oci://a.example/x", "git+http://a.example/x", false},
		{"https://a.example", "git::http://a.example/x", false},
		{"https://a.example", "git://a.example/x", false},
		{"https://a.example", "s3://b?endpoint=http://a.example", false},
		{"https://a.example", "/etc/passwd", false},
		{"http://a.example", "file:///etc/passwd", false},
		{"git+ssh://a.example/x", "git+file:///srv/x", false},
	} {
		if err := AllowReference(c.from, c.to); (err == nil) != c.allowed || err != nil && !errors.Is(err, ErrUntrusted) {
			t.Errorf("%s to %s: got %v", c.from, c.to, err)
		}
	}
}

// FuzzAddress checks that policy sees the host that net/http would dial.
func FuzzAddress(f *testing.F) {
	p := mustPolicy(f, f.TempDir(), "allow: {schemes: [https], hosts: [good.example]}")
	for _, seed := range []string{"https://good.example/x", "https://good.example@bad.example", `https://bad.example\@good.example`, "https://bad.example#good.example", "git@good.example:x", "s3://b?endpoint=%zz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		p.Binding(s)
		if p.Allow(s) != nil {
			return
		}
		u, err := url.Parse(strings.TrimPrefix(s, "git::"))
		if err != nil || u.Scheme != "https" || strings.TrimSuffix(strings.ToLower(u.Hostname()), ".") != "good.example" {
			t.Fatalf("allowed %q", s)
		}
	})
}

func TestABindingThatWasNotLoadedRefusesAll(t *testing.T) {
	p := &Policy{Catalogs: []CatalogBinding{{Catalog: "https://addons.example", Keys: []string{"addons.pub"}}}}
	if err := p.Allow("https://addons.example"); !errors.Is(err, ErrUntrusted) {
		t.Errorf("got %v", err)
	}
}
