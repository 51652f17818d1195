package pack_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func secret(name, body string) string {
	return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "}\n" + body + "\n"
}

func place(kind, name, path string) manifest.Field {
	return manifest.Field{Object: manifest.Ref{Kind: kind, Namespace: "default", Name: name}, Path: path}
}

func requireSecrets(t *testing.T, got, want []bundle.Secret) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(manifest.Ref{}, "Group")); diff != "" {
		t.Error(diff)
	}
}

func TestRandomValuesBecomeGeneratedSecrets(t *testing.T) {
	dir := only(t, "~1.30-0", files{
		"templates/secrets.yaml": "{{ $password := randAlphaNum 24 }}\n" + secret("login", `data:
  user: {{ b64enc "admin" }}
  password: {{ b64enc $password }}
  pin: {{ randNumeric 12 | b64enc }}
  word: {{ randAlpha 20 | lower | b64enc }}
  id: {{ uuidv4 | b64enc }}
  hex: {{ randAlphaNum 9 | sha256sum | b64enc }}
  bytes: {{ randBytes 32 | b64enc }}`) + secret("other", "stringData: {again: {{ quote $password }} }"),
		"templates/app.yaml": deployment + `  template:
    metadata: {annotations: {checksum: {{ include (print $.Template.BasePath "/secrets.yaml") . | sha256sum | quote }} }}
    spec: {containers: [{name: app, image: app, envFrom: [{secretRef: {name: login}}]}]}
`}).write(t)
	result := mustPack(t, dir, pack.Options{})
	checksum := place("Deployment", "app", "/spec/template/metadata/annotations/checksum")
	rendered := render(t, result, bundle.Inputs{Installer: true})
	requireSecrets(t, rendered.Secrets, []bundle.Secret{{
		Name: "login", Namespace: "default", Restarts: []manifest.Field{checksum},
		Random: []bundle.Random{
			{Key: "bytes", Length: 32, Format: "base64"}, {Key: "hex", Length: 64, Alphabet: "0123456789abcdef"},
			{Key: "id", Format: "uuid"}, {Key: "password", Length: 24}, {Key: "pin", Length: 12, Alphabet: "0123456789"},
			{Key: "word", Length: 20, Alphabet: "abcdefghijklmnopqrstuvwxyz"},
		},
		Copies: []bundle.Copy{{Key: "password", To: place("Secret", "other", "/stringData/again")}},
	}})
	if got := fmt.Sprint(rendered.Objects[0].Get("data"), rendered.Objects[1].Get("stringData")); got != "map[user:YWRtaW4=] map[]" {
		t.Errorf("the Secrets hold %s", got)
	}
	if again := mustPack(t, dir, pack.Options{}); again.Bundle.Manifest.Digest != result.Bundle.Manifest.Digest {
		t.Error("packing again gives another digest")
	}

	inject := func(objects []manifest.Object, password string) []manifest.Object {
		return bundle.InjectSecrets(objects, rendered.Secrets, func(bundle.Secret) map[string][]byte {
			return map[string][]byte{"password": []byte(password)}
		})
	}
	first := inject(rendered.Objects, "one")
	if first[1].Get("stringData", "again") != "one" || !inject(first, "one")[2].Equal(first[2]) || inject(first, "two")[2].Equal(first[2]) {
		t.Errorf("the copy and the checksum do not follow the value:\n%s", manifest.Encode(first))
	}
}

func TestCertificatesBecomeGeneratedSecrets(t *testing.T) {
	pair := func(variable string) string {
		return fmt.Sprintf("tls.crt: {{ b64enc $%s.Cert }}, tls.key: {{ b64enc $%[1]s.Key }}", variable)
	}
	dir := only(t, "~1.30-0", files{
		"bundlectl.yaml": chartSpec + "parameters: [{name: host, chartValue: host}]\n",
		"templates/tls.yaml": `{{ $ca := genCA "shared" 365 }}{{ $own := genCA "own" 365 }}
{{ $server := genSignedCert "server" (list "10.0.0.1") (list (print "*." .Values.host)) 30 $ca }}
{{ $client := genSignedCert "client" nil nil 30 $ca }}
{{ $hook := genSignedCert "hook" nil (list "hook.default.svc") 90 $own }}
{{ $self := genSelfSignedCert "self" nil nil 7 }}
` + secret("server", "data: {ca.crt: {{ b64enc $ca.Cert }}, "+pair("server")+" }") + secret("client", "data: {"+pair("client")+" }") +
			secret("hook", "data: {cert: {{ b64enc $hook.Cert }}, key: {{ b64enc $hook.Key }} }") + secret("self", "data: {"+pair("self")+" }") +
			"---\n" + configMap("trust") + "data: {ca.pem: {{ quote $ca.Cert }} }\n" +
			"---\n{apiVersion: hooks.example/v1, kind: Hook, metadata: {name: h}, webhooks: [{name: a, caBundle: {{ b64enc $own.Cert }} }]}\n",
	}).write(t)
	result := mustPack(t, dir, pack.Options{})
	requireSecrets(t, render(t, result, bundle.Inputs{Installer: true, Values: map[string]string{"host": "eu.example"}}).Secrets, []bundle.Secret{
		{
			Name: "server-ca", Namespace: "default", Certificate: &bundle.Certificate{CommonName: "shared", ValidFor: "365d", IsCA: true},
			Copies: []bundle.Copy{{Key: "tls.crt", To: place("ConfigMap", "trust", "/data/ca.pem")}},
		},
		{Name: "server", Namespace: "default", Certificate: &bundle.Certificate{
			CommonName: "server", DNSNames: []string{"*.eu.example"}, IPAddresses: []string{"10.0.0.1"}, ValidFor: "30d", Issuer: "server-ca",
		}},
		{Name: "client", Namespace: "default", Certificate: &bundle.Certificate{CommonName: "client", ValidFor: "30d", Issuer: "server-ca"}},
		{
			Name: "hook", Namespace: "default",
			Certificate: &bundle.Certificate{CommonName: "hook", DNSNames: []string{"hook.default.svc"}, ValidFor: "90d", CertKey: "cert", KeyKey: "key"},
			Copies:      []bundle.Copy{{Key: "ca.crt", To: place("Hook", "h", "/webhooks/name=a/caBundle"), Base64: true}},
		},
		{Name: "self", Namespace: "default", Certificate: &bundle.Certificate{CommonName: "self", ValidFor: "7d", SelfSigned: true}},
	})
	for _, stored := range [][]byte{result.Bundle.YAML, result.Bundle.ConfigBlob.Data} {
		if bytes.Contains(stored, []byte("BEGIN")) || bytes.Contains(stored, []byte("LS0tLS1CRUdJTi")) {
			t.Errorf("a key or certificate is stored:\n%s", stored)
		}
	}
}

func TestRandomnessThatIsNoSecretIsRefused(t *testing.T) {
	for template, want := range map[string]string{
		configMap("c") + "data: {app.ini: 'key={{ .Values.key | default (randAlphaNum 16) }}'}":                                                     `/data/app.ini of ConfigMap "default/c" (demo/templates/x.yaml) changes. Only a whole value in a Secret can be generated in the cluster: set key in`,
		secret("s", "stringData: {url: 'db://u:{{ randAlphaNum 16 }}@host'}"):                                                                       "/stringData/url of Secret",
		secret("s", "stringData: {auth: {{ htpasswd `u` `p` | quote }} }"):                                                                          "/stringData/auth of Secret",
		"{{ $p := randAlphaNum 16 }}\n" + secret("s", "stringData: {p: {{ quote $p }} }") + "---\n" + configMap("c") + "data: {p: {{ quote $p }} }": "/data/p of ConfigMap",
		configMap("c") + "data: {at: {{ now | unixEpoch | quote }} }":                                                                               "/data/at of ConfigMap",
		configMap("c") + "data: {at: {{ now | date `15h` | quote }} }":                                                                              "/data/at of ConfigMap",
	} {
		_ = mustFail(t, only(t, "~1.30-0", files{"templates/x.yaml": template}).write(t), pack.Options{}, "renders differently each time", want)
	}
}

func TestRandomNamesAndRestartAnnotationsGiveOneDigest(t *testing.T) {
	dir := only(t, "~1.30-0", files{"templates/x.yaml": deployment + "  template: {metadata: {annotations: {rollme: {{ randAlphaNum 5 | quote }} }}}\n" +
		"---\n{apiVersion: batch/v1, kind: Job, metadata: {name: 'run-{{ randAlpha 8 | lower }}'}}\n" +
		"---\n{apiVersion: batch/v1, kind: Job, metadata: {name: 'hook-{{ randAlpha 8 | lower }}', annotations: {helm.sh/hook: post-upgrade}}}\n",
	}).write(t)
	result := mustPack(t, dir, pack.Options{})
	requireNotes(t, result, "rollme")
	if again := mustPack(t, dir, pack.Options{}); again.Bundle.Manifest.Digest != result.Bundle.Manifest.Digest || result.Hooks[0].Name() != "hook" {
		t.Errorf("another digest, or the hook is %s", result.Hooks[0])
	}
}

func TestPrivateSecretsAreNotPublished(t *testing.T) {
	for body, private := range map[string]bool{
		"stringData: {password: hunter2}": true, "data: {API_TOKEN: aHVudGVyMg==}": true, "stringData: {db-pass: hunter2}": true,
		"stringData: {clientSecret: hunter2}": true, "stringData: {credentials.json: hunter2}": true, "stringData: {.dockerconfigjson: hunter2}": true,
		"stringData: {config: 'x -----BEGIN EC PRIVATE KEY----- hunter2'}": true, "stringData: {password: 1234}": true,
		"stringData: {password: '', token: null}": false, "stringData: {username: a, token-file: /t, bypass: x, public-key: k}": false,
		"stringData: {ca.key: '-----BEGIN PUBLIC KEY-----'}": false,
	} {
		source := files{"a.yaml": secret("s", body), "bundlectl.yaml": spec}
		_, err := pack.Source(t.Context(), source.write(t), pack.Options{})
		if errors.Is(err, pack.ErrPrivateSecret) != private || (err != nil && strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v", body, err)
		}
	}
	source := files{"a.yaml": secret("s", "stringData: {user: a, password: hunter2}"), "bundlectl.yaml": spec}
	_ = mustFail(t, source.write(t), pack.Options{}, `a.yaml:2: Secret "s" holds a value under password`, "secrets in bundlectl.yaml", "publicSecrets: [s]")
	for _, opts := range []pack.Options{{PublicSecrets: []string{"s"}}, {Unpublished: true}, {Draft: true}} {
		mustPack(t, source.write(t), opts)
	}
	source["bundlectl.yaml"] = spec + "publicSecrets: [s]\n"
	mustPack(t, source.write(t), pack.Options{})
	source["bundlectl.yaml"] = spec + "secrets: [{name: s, random: [{key: password}]}]\n"
	if b := mustPack(t, source.write(t), pack.Options{}).Bundle; bytes.Contains(b.YAML, []byte("hunter2")) || len(b.Config.NeedsInstaller()) != 1 {
		t.Errorf("got %s", b.YAML)
	}
	source["bundlectl.yaml"] = spec + "secrets: [{name: s}]\n"
	_ = mustFail(t, source.write(t), pack.Options{}, `bundlectl.yaml:5: secret "s" needs random or certificate`)

	hidden := only(t, "~1.30-0", files{"templates/x.yaml": configMap("c") +
		"{{ if .Capabilities.APIVersions.Has `a.example/v1` }}\n" + secret("s", "stringData: {token: hunter2}") + "{{ end }}"})
	_ = mustFail(t, hidden.write(t), pack.Options{}, "holds a value under token")
}

func TestPrivateKeysInConfigMapsAreNotPublished(t *testing.T) {
	key := "-----BEGIN EC PRIVATE KEY-----\n" + strings.Repeat("A", 64)
	for _, body := range []string{
		fmt.Sprintf("data: {k: %q}", key),
		fmt.Sprintf(`data: {k: '{"key": %q}'}`, key),
		"binaryData: {k: " + base64.StdEncoding.EncodeToString([]byte(key)) + "}",
	} {
		source := files{"a.yaml": configMap("c") + body, "bundlectl.yaml": spec}
		_ = mustFail(t, source.write(t), pack.Options{}, "holds a private key under k", "publicSecrets: [c]")
		mustPack(t, source.write(t), pack.Options{PublicSecrets: []string{"c"}})
	}
	harmless := configMap("c") + "data: {token: x, run.sh: 'grep -e -----BEGIN EC PRIVATE KEY----- file'}"
	mustPack(t, files{"a.yaml": harmless, "bundlectl.yaml": spec}.write(t), pack.Options{})
}

func TestAnUpgradeKeepsWhatOnlyAnInstallGenerates(t *testing.T) {
	old := "(lookup `v1` `Secret` .Release.Namespace `s` | dig `data` `password` ``)"
	dir := only(t, "~1.30-0", files{
		"templates/x.yaml": secret("s", "data: {password: {{ .Release.IsInstall | ternary (randAlphaNum 16 | b64enc) "+old+" | quote }} }"),
	}).write(t)
	rendered := render(t, mustPack(t, dir, pack.Options{}), bundle.Inputs{Installer: true, Upgrade: true})
	if len(rendered.Secrets) != 1 || rendered.Objects[0].Get("data", "password") != nil {
		t.Errorf("an upgrade generates %v, and applies\n%s", rendered.Secrets, manifest.Encode(rendered.Objects))
	}
}
