package trust

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"bundlectl.dev/internal/base/testenv"
)

func newKey(t testing.TB) *PrivateKey {
	t.Helper()
	key, err := GenerateKey(Ed25519)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func privatePEM(t testing.TB, key *PrivateKey) string {
	t.Helper()
	data, err := key.PEM()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func openssl(t *testing.T, dir, args string) {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, "openssl"), strings.Fields(args)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("openssl %s: %v\n%s", args, err, out)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("error %q lacks %q", err, phrase)
		}
	}
}

func TestOpenSSLKeysSignAndOpenSSLVerifies(t *testing.T) {
	const verifyECDSA = "dgst -sha256 -verify k.pub -signature sig message"
	for name, c := range map[string]struct{ generate, verify string }{
		"ed25519":    {"genpkey -algorithm ed25519 -out k.key", "pkeyutl -verify -pubin -inkey k.pub -rawin -in message -sigfile sig"},
		"p256 pkcs8": {"genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out k.key", verifyECDSA},
		"p256 sec1":  {"ecparam -name prime256v1 -genkey -out k.key", verifyECDSA},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			openssl(t, dir, c.generate)
			openssl(t, dir, "pkey -in k.key -pubout -out k.pub")
			key, err := LoadPrivateKey(filepath.Join(dir, "k.key"))
			if err != nil {
				t.Fatal(err)
			}
			public, err := LoadPublicKeys(filepath.Join(dir, "k.pub"))
			if err != nil {
				t.Fatal(err)
			}
			if err := sealed(t, "x", key).Verify(public); err != nil {
				t.Error(err)
			}
			signature, err := key.sign([]byte("hello"))
			if err != nil {
				t.Fatal(err)
			}
			testenv.WriteFile(t, filepath.Join(dir, "message"), "hello")
			testenv.WriteFile(t, filepath.Join(dir, "sig"), string(signature))
			openssl(t, dir, c.verify)
		})
	}
}

func TestUnusableKeysSayWhy(t *testing.T) {
	for generate, want := range map[string]string{
		"genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:1024": "neither an Ed25519",
		"genpkey -algorithm X25519":                            "neither an Ed25519",
		"ecparam -name secp384r1 -genkey":                      "P-384",
		"genpkey -algorithm ed25519 -aes128 -pass pass:secret": "encrypted",
	} {
		dir := t.TempDir()
		openssl(t, dir, generate+" -out k.key")
		_, err := LoadPrivateKey(filepath.Join(dir, "k.key"))
		wantError(t, err, "k.key: line ", want)
	}

	key := newKey(t)
	private, public := privatePEM(t, key), string(key.Public().PEM())
	_, err := LoadPrivateKey(public)
	wantError(t, err, "this is a public key")
	_, err = LoadPrivateKey(private + private)
	wantError(t, err, "line 4", "second private key")
	_, err = LoadPublicKeys(private)
	wantError(t, err, "this is a private key")
	_, err = LoadPublicKeys(public + public[:60])
	wantError(t, err, "line 4", "cut short")
	_, err = LoadPublicKeys(testenv.WriteFile(t, filepath.Join(t.TempDir(), "empty.pub"), ""))
	wantError(t, err, "empty.pub", "no PEM key")
	_, err = LoadPublicKeys("")
	wantError(t, err, "empty")
	_, err = LoadPublicKeys("missing.pub")
	wantError(t, err, "read key missing.pub")
}

func TestKeysSurviveEditorsAndPipelines(t *testing.T) {
	key := newKey(t)
	clean := privatePEM(t, key)
	wide := []byte{0xff, 0xfe}
	for _, u := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(u), byte(u>>8))
	}
	for name, text := range map[string]string{
		"crlf":     strings.ReplaceAll(clean, "\n", "\r\n"),
		"bom":      "\ufeff" + clean,
		"utf-16":   string(wide),
		"indented": "  " + strings.ReplaceAll(clean, "\n", "\n  "),
		"one line": strings.ReplaceAll(clean, "\n", " "),
		"escaped":  strings.ReplaceAll(clean, "\n", `\n`),
		"comment":  "# release key\n" + clean,
	} {
		got, err := LoadPrivateKey(testenv.WriteFile(t, filepath.Join(t.TempDir(), "k"), text))
		if err != nil || got.Public().ID() != key.Public().ID() {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestSecretsStayOutOfMessages(t *testing.T) {
	key := newKey(t)
	text := privatePEM(t, key)
	secret := strings.Split(text, "\n")[1]
	for _, mangled := range []string{secret, text[5:], text[:len(text)-10], strings.Replace(text, secret, secret+"!", 1)} {
		_, err := LoadPrivateKey(mangled)
		if err == nil || strings.Contains(err.Error(), secret[30:]) {
			t.Errorf("got %v", err)
		}
	}
	if got, want := fmt.Sprintf("%v|%#v", key, key), key.String()+"|"+key.String(); got != want {
		t.Errorf("printed %q", got)
	}
}

func FuzzKeys(f *testing.F) {
	key := newKey(f)
	f.Add(key.Public().PEM())
	f.Add([]byte(privatePEM(f, key)))
	f.Add([]byte("-----BEGIN PUBLIC KEY----------END PUBLIC KEY-----"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if key, err := parsePrivateKey(data); (key == nil) == (err == nil) {
			t.Fatalf("got %v and %v", key, err)
		}
		keys, err := ParsePublicKeys(data)
		if err != nil {
			return
		}
		if again, err := ParsePublicKeys(keys[0].PEM()); err != nil || again[0].ID() != keys[0].ID() {
			t.Fatalf("the key does not survive encoding: %v", err)
		}
	})
}
