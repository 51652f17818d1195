package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cli"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// signedSite is a publisher with a key, and a catalog whose stable channel has
// app 1.0.0 at sequence 1 and 2.0.0 at sequence 2. Tests then play its host.
type signedSite struct {
	*testenv.Shell
	t         *testing.T
	firstHead string
}

func newSignedSite(t *testing.T) *signedSite {
	s := &signedSite{Shell: testenv.NewShell(t), t: t}
	s.Ctl("key", "generate", "--out", "release")
	s.push("1.0.0", "catalog", "--channel", "stable", "--channel", "alpha", "--key", "release.key", "--origin", "production")
	s.firstHead = s.read(layout.HeadPath("stable"))
	s.push("2.0.0", "catalog", "--channel", "stable", "--key", "release.key")
	return s
}

func (s *signedSite) push(version string, args ...string) {
	s.t.Helper()
	s.Ctl(append([]string{"push", s.Addon("app", version)}, args...)...)
}

func (s *signedSite) render(catalog string, args ...string) testenv.Result {
	s.t.Helper()
	return s.Run("bundlectl", append([]string{"render", "app", "--kubernetes", "1.31", "--catalog", catalog}, args...)...)
}

func (s *signedSite) read(path string) string { return testenv.ReadFile(s.t, s.Path("catalog", path)) }

// replace renames, so that a running server never reads half a file.
func (s *signedSite) replace(path, content string) {
	s.t.Helper()
	if err := os.Rename(s.Write("next", content), s.Path("catalog", path)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *signedSite) head() *channel.Head {
	s.t.Helper()
	head, err := channel.ParseHead([]byte(s.read(layout.HeadPath("stable"))))
	if err != nil {
		s.t.Fatal(err)
	}
	return head
}

// reseal replaces stable's head with an edited one, signed by these key files.
func (s *signedSite) reseal(edit func(*channel.Head), keyFiles ...string) {
	s.t.Helper()
	var keys []*trust.PrivateKey
	for _, file := range keyFiles {
		key, err := trust.LoadPrivateKey(s.Path(file))
		if err != nil {
			s.t.Fatal(err)
		}
		keys = append(keys, key)
	}
	head := s.head()
	edit(head)
	sealed, err := document.Marshal(head)
	if err == nil {
		sealed, err = trust.Seal(channel.HeadPayloadType, sealed, keys)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.replace(layout.HeadPath("stable"), string(sealed))
}

// forge has someone who can write the catalog, but lacks the key, publish 6.6.6.
func (s *signedSite) forge() {
	s.t.Helper()
	s.Ctl("key", "generate", "--out", "forger")
	for _, version := range []string{"6.6.4", "6.6.5", "6.6.6"} {
		s.push(version, "forged", "--channel", "stable", "--key", "forger.key", "--origin", "production")
	}
	blobs, _ := filepath.Glob(s.Path("forged", "blobs", "sha256", "*"))
	for _, blob := range blobs {
		s.replace("blobs/sha256/"+filepath.Base(blob), testenv.ReadFile(s.t, blob))
	}
	s.replace(layout.HeadPath("stable"), testenv.ReadFile(s.t, s.Path("forged", layout.HeadPath("stable"))))
}

func (s *signedSite) layerPath() string {
	s.t.Helper()
	tag, err := layout.ParseTag([]byte(s.read(layout.TagPath("app", "2.0.0"))))
	var m struct {
		Layers []struct{ Digest digest.Digest }
	}
	if err == nil {
		err = json.Unmarshal([]byte(s.read(layout.BlobPath(tag.Digest))), &m)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return layout.BlobPath(m.Layers[0].Digest)
}

func (s *signedSite) flipAByte(path string) {
	data := []byte(s.read(path))
	data[len(data)/2] ^= 1
	s.replace(path, string(data))
}

func refusedAsUntrusted(t *testing.T, r testenv.Result, cause string) {
	t.Helper()
	if r.Fails(4, cause); r.Stdout != "" {
		t.Errorf("something reached standard output: %v", r)
	}
}

func TestEachTrustPromise(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		tamper func(*signedSite)
		cause  string
	}{
		"a changed manifest": {func(s *signedSite) { s.flipAByte(s.layerPath()) }, "app@2.0.0: "},
		"a changed index":    {func(s *signedSite) { s.flipAByte(layout.BlobPath(s.head().Index.Digest)) }, "the index of channel stable"},
		"a changed head": {func(s *signedSite) {
			var genuine, older map[string]json.RawMessage
			_, _ = json.Unmarshal(s.head().Raw, &genuine), json.Unmarshal([]byte(s.firstHead), &older)
			genuine["payload"] = older["payload"]
			data, _ := json.Marshal(genuine)
			s.replace(layout.HeadPath("stable"), string(data))
		}, "changed after it was signed"},
		"an old head": {func(s *signedSite) { s.replace(layout.HeadPath("stable"), s.firstHead) }, "sequence 1 is below 2"},
		"an expired head": {func(s *signedSite) {
			s.reseal(func(h *channel.Head) { h.Expires = time.Now().Add(-time.Hour) }, "release.key")
		}, "expired at"},
		"another channel's head": {func(s *signedSite) { s.replace(layout.HeadPath("stable"), s.read(layout.HeadPath("alpha"))) }, `channel "alpha"`},
		"stripped signatures":    {func(s *signedSite) { s.reseal(func(h *channel.Head) { h.Signed = false }) }, "no signature"},
		"an unknown key":         {(*signedSite).forge, "unknown key"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSignedSite(t)
			s.render("catalog", "--trust", "release.pub").OK().Prints("app 2.0.0")
			c.tamper(s)
			// What was learnt from the directory holds for any other copy too.
			host := httptest.NewServer(http.FileServer(http.Dir(s.Path("catalog"))))
			defer host.Close()
			refusedAsUntrusted(t, s.render(host.URL, "--trust", "release.pub"), c.cause)
		})
	}
}

func TestAnEndlessResponseEnds(t *testing.T) {
	t.Parallel()
	s := newSignedSite(t)
	files := http.FileServer(http.Dir(s.Path("catalog")))
	for _, path := range []string{layout.HeadPath("stable"), layout.BlobPath(s.head().Index.Digest), s.layerPath()} {
		content := s.read(path)
		host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/"+path {
				files.ServeHTTP(w, r)
				return
			}
			_, err := w.Write([]byte(content))
			for spaces := bytes.Repeat([]byte(" "), 32<<10); err == nil; {
				_, err = w.Write(spaces)
			}
		}))
		refusedAsUntrusted(t, s.render(host.URL, "--trust", "release.pub"), "longer than")
		host.Close()
	}
}

func TestReadersLimitsOnAgeAndVersions(t *testing.T) {
	t.Parallel()
	s := newSignedSite(t)
	s.push("3.0.0", "catalog") // in the catalog, but in no signed index
	refusedAsUntrusted(t, s.Run("bundlectl", "pull", "app@3.0.0", "--catalog", "catalog", "--trust", "release.pub"), "not in the signed index")
	refusedAsUntrusted(t, s.render("catalog", "--trust", "release.pub", "--min-sequence", "3"), "minimum of 3")

	s.reseal(func(h *channel.Head) { h.Expires = time.Now().AddDate(0, 0, -100) }, "release.key")
	refusedAsUntrusted(t, s.render("catalog", "--trust", "release.pub", "--allow-expired-for", "90d"), "90d allowed")
	s.render("catalog", "--trust", "release.pub", "--allow-expired-for", "180d").OK()
}

func TestAPolicyBindsKeysOriginsAndHosts(t *testing.T) {
	t.Parallel()
	s := newSignedSite(t)
	s.push("9.0.0", "staging", "--channel", "stable", "--key", "release.key", "--origin", "staging")
	elsewhere := httptest.NewServer(http.FileServer(http.Dir(s.Path("catalog"))))
	defer elsewhere.Close()
	redirector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusFound)
	}))
	defer redirector.Close()
	s.render(redirector.URL).OK()

	s.Env = append(s.Env, "BUNDLECTL_POLICY="+s.Write("policy.yaml", fmt.Sprintf(`apiVersion: bundlectl.dev/v1
kind: Policy
allow: {schemes: [file, http], hosts: [%q]}
catalogs:
- {catalog: ., keys: [release.pub], origin: production}
`, redirector.Listener.Addr())))
	s.render("catalog").OK().Prints("app 2.0.0")
	refusedAsUntrusted(t, s.render("staging"), `origin "staging"`)
	refusedAsUntrusted(t, s.render(redirector.URL), "not in allow.hosts")
	refusedAsUntrusted(t, s.render("oci://"+redirector.Listener.Addr().String()+"/addons"), "oci is not in allow.schemes")
	refusedAsUntrusted(t, s.Run("bundlectl", "inspect", "https://"+redirector.Listener.Addr().String()+"/x.yaml", "--name", "x", "--version", "1.0.0"), "https is not in allow.schemes")
	s.forge()
	refusedAsUntrusted(t, s.render("catalog", "--trust", "forger.pub"), "unknown key")
}

func TestAKeyIsRotatedWithNoGap(t *testing.T) {
	t.Parallel()
	s := newSignedSite(t)
	var key cli.KeyReport
	s.Ctl("key", "generate", "--out", "keys/next", "--algorithm", "ecdsa-p256", "-o", "json").JSON(&key)
	private := testenv.ReadFile(t, s.Path(key.PrivateKey))
	if info, _ := os.Stat(s.Path(key.PrivateKey)); info.Mode().Perm() != 0o600 {
		t.Errorf("the private key has the mode %v", info.Mode())
	}
	s.Run("bundlectl", "key", "generate", "--out", "keys/next").Fails(1, "never replaced")
	s.Run("bundlectl", "push", s.Addon("app", "3.0.0"), "catalog", "--channel", "stable").Fails(4, "--key")

	s.Ctl("channel", "sign", "stable", "--catalog", "catalog", "--key", "release.key", "--key", key.PrivateKey)
	s.render("catalog", "--trust", "release.pub").OK()
	s.render("catalog", "--trust", key.PublicKey).OK()

	s.Env = append(s.Env, "BUNDLECTL_KEY="+private)
	s.push("3.0.0", "catalog", "--channel", "stable")
	s.render("catalog", "--trust", key.PublicKey).OK().Prints("app 3.0.0")
	refusedAsUntrusted(t, s.render("catalog", "--trust", "release.pub"), "unknown key "+key.ID)
}

func TestAServerKeepsTheLastGoodHeadWhenOneIsForged(t *testing.T) {
	t.Parallel()
	s := newSignedSite(t)
	url, server := s.Serve("catalog", "--trust", "release.pub", "--refresh", "50ms")
	genuine := string(s.head().Raw)
	s.forge()
	waitForText(t, url+"/metrics", `bundle_server_channel_failing{channel="stable",reason="untrusted"} 1`)
	waitForText(t, url+"/metrics", `bundle_server_head_sequence{channel="stable"} 2`)
	if _, body := testenv.Get(t, url+"/channels/stable/1.31/app.yaml"); !strings.Contains(body, "app 2.0.0") {
		t.Errorf("the server gives %s", body)
	}
	s.render(url, "--trust", "release.pub").OK().Prints("app 2.0.0")
	if log := server.Log(); !strings.Contains(log, "keeping the last good head") || !strings.Contains(log, "unknown key") {
		t.Errorf("the log says %s", log)
	}

	s.replace(layout.HeadPath("stable"), genuine)
	s.push("3.0.0", "catalog", "--channel", "stable", "--key", "release.key")
	waitForText(t, url+"/channels/stable/1.31/app.yaml", "app 3.0.0")
}

func TestDamageBehindAServerIsStillAnIntegrityFailure(t *testing.T) {
	t.Parallel()
	s := newSignedSite(t)
	s.flipAByte(s.layerPath())
	url, _ := s.Serve("catalog")
	refusedAsUntrusted(t, s.render(url, "--trust", "release.pub"), "does not match its digest")
}
