package server

import (
	"encoding/base64"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

const testToken = "0123456789abcdef"

func basic(pair string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(pair))
}

func TestCredentialsGuardAllButTheProbes(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", ""))
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "credentials"), "\ufeff# fleet\r\n"+testToken+"\r\n\r\nalice:open:sesame\r\n")
	s := newTestServer(t, o.dir, func(cfg *Config) { cfg.Credentials = file })
	bearer := "Authorization: Bearer " + testToken

	for _, good := range []string{bearer, basic("alice:open:sesame"), basic("anyone:" + testToken)} {
		s.do(appYAML, good).want(200).has("Cache-Control: private, max-age=30, stale-if-error=86400")
	}
	for _, path := range []string{appYAML, "/", "/metrics", "/catalog.json", "/v2/", "/nowhere", "/healthz/../metrics"} {
		for _, bad := range []string{"X: none", bearer + "x", "Authorization: Bearer ", "Authorization: Bearer alice:open:sesame", basic("bob:open:sesame"), basic("bob:alice:open:sesame"), basic(":")} {
			s.do(path, bad).want(401).has(`WWW-Authenticate: Basic realm="bundle-server"`)
		}
	}
	s.do("/v2/").want(401, "UNAUTHORIZED")
	s.do("/healthz").want(200)
	s.do("/readyz").want(200)

	for _, step := range []struct {
		content string
		status  int
	}{{"half a line", 200}, {"", 401}, {testToken, 200}, {"alice:x", 401}} {
		testenv.WriteFile(t, file, step.content)
		s.access.reload(s.log)
		s.do(appYAML, bearer).want(step.status)
	}
}

func TestBadCredentialsFilesNameTheLineAndNotTheSecret(t *testing.T) {
	for _, line := range []string{"s3cret", "token = s3cret0123456789", "alice: s3cret", `"alice:s3cret"`, "s3cret:", ":s3cret", "alice:$2y$05$s3cret", "alice:{SHA}s3cret"} {
		_, err := parseCredentials("users", []byte("# comment\n"+line+"\n"))
		if err == nil || !strings.HasPrefix(err.Error(), "users:2: ") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v", line, err)
		}
	}
	empty := testenv.WriteFile(t, filepath.Join(t.TempDir(), "users"), "# nobody\n")
	if _, err := newAccess(&Config{Credentials: empty}); err == nil {
		t.Error("a server started that nobody can use")
	}
}

func FuzzCredentials(f *testing.F) {
	f.Add([]byte(testToken + "\nalice:x\n# c"))
	f.Add([]byte("\xff\xfe:\x00\n\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseCredentials("f", data)
		if err != nil {
			return
		}
		for _, header := range []string{"", "Bearer", "Bearer ", "Basic Og=="} {
			if c.admit(&http.Request{Header: http.Header{"Authorization": {header}}}) {
				t.Fatalf("%q admits %q", data, header)
			}
		}
	})
}

func TestRequestsInFlightAreLimited(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", ""))
	s := newTestServer(t, o.url, func(cfg *Config) { cfg.MaxInFlight = 2 })
	release := make(chan struct{})
	o.before.Store(new(func(*http.Request) { <-release }))
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() { s.do(appYAML).want(200) })
	}
	testenv.Eventually(t, "two requests", func() bool { return s.inFlight.Load() == 2 })
	s.do("/catalog.json").want(503, "limit of 2").has("Retry-After: 1")
	s.do("/healthz").want(200)
	close(release)
	wg.Wait()
	s.do("/catalog.json").want(200)
}
