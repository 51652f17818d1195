package server

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
)

func writeConfig(t *testing.T, body string) string {
	t.Helper()
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), "server.yaml"), "apiVersion: bundlectl.dev/v1\nkind: ServerConfig\n"+body)
}

func TestFlagsWinOverTheFileAndTheFileOverTheEnvironment(t *testing.T) {
	file := writeConfig(t, `catalog: site
listen: ":9000"
channels: [stable, alpha]
cacheSize: 1.5Gi
trust: {keys: [release.pub], allowExpiredFor: 1d}
`)
	t.Setenv("BUNDLECTL_CATALOG", "elsewhere")
	t.Setenv("BUNDLECTL_POLICY", "policy.yaml")
	got := must(parseArgs([]string{"--listen", ":9001", "--config", file, "--channel", "canary"}, io.Discard))(t)

	want := DefaultConfig()
	want.APIVersion, want.Kind = "bundlectl.dev/v1", "ServerConfig"
	want.Catalog, want.Listen, want.Channels = filepath.Join(filepath.Dir(file), "site"), ":9001", []string{"canary"}
	want.CacheSize, want.Policy = 3<<29, "policy.yaml"
	want.Trust = Trust{Keys: []string{filepath.Join(filepath.Dir(file), "release.pub")}, AllowExpiredFor: 24 * 3600e9}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadSettingsEndTheServerAtOnce(t *testing.T) {
	config := func(body string) string { return "--config " + writeConfig(t, body) }
	policy := testenv.WriteFile(t, filepath.Join(t.TempDir(), "policy.yaml"), "apiVersion: bundlectl.dev/v1\nkind: Policy\ndeny: {schemes: [file]}\n")
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"--catalog=", 2, "no catalog"},
		{"./catalog", 2, "only flags"},
		{"--listen 8080", 2, "HOST:PORT"},
		{"--cache-size 256", 2, "too small"},
		{"--cache-size lots", 2, "like 256MiB"},
		{"--refresh 10", 2, "like 30d"},
		{"--image-registry https://r.example", 2, "HOST/PATH"},
		{"--tls-client-ca ca.crt", 2, "--tls-cert"},
		{"--refresh=1s --refresh=2s", 2, "--refresh is given twice"},
		{"--channel=", 2, "is empty"},
		{"--image-registry=", 2, "is empty"},
		{"--credentials=", 2, "is empty"},
		{config("lisen: ':80'"), 2, `server.yaml:3: `},
		{config("logLevel: loud"), 2, `server.yaml:3: unknown log level`},
		{config("trust:\n  keys: []"), 2, "server.yaml:4: trust.keys is empty"},
		{config("trust:"), 2, "server.yaml:3: trust is empty"},
		{config("channels: []"), 2, "server.yaml:3: channels is empty"},
		{config("imageRegistry: ''"), 2, "server.yaml:3: imageRegistry is empty"},
		{config("credentials:"), 2, "server.yaml:3: credentials is empty"},
		{"--trust=", 1, "key is empty"},
		{"--trust missing.pub", 1, "missing.pub"},
		{"--min-sequence 3", 1, "pass --trust too"},
		{"--tls-cert missing.crt", 1, "missing.crt"},
		{"--catalog ftp://127.0.0.1/x", 1, "cannot be at ftp"},
		{"--policy " + policy, 4, "deny.schemes"},
	} {
		var stderr strings.Builder
		// Were a setting let through, this address would still end the run.
		args := strings.Fields(c.args)
		for flag, value := range map[string]string{"--catalog": t.TempDir(), "--listen": "127.0.0.1:99999"} {
			if !strings.Contains(c.args, flag) {
				args = append(args, flag, value)
			}
		}
		if status := Main(args, io.Discard, &stderr); status != c.status || !strings.Contains(stderr.String(), c.want) {
			t.Errorf("%s: got status %d and %q, want %d and %q", c.args, status, stderr.String(), c.status, c.want)
		}
	}
}

func FuzzSize(f *testing.F) {
	for _, seed := range []string{"256MiB", "1.5 GB", "512Mi", "1048576", "-1", "NaN", "1e99g", "b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size, again Size
		if size.Set(text) == nil && (size < 0 || again.Set(size.String()) != nil || again != size) {
			t.Fatalf("%q is %d, and then %d", text, size, again)
		}
	})
}
