package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster/helm"
)

// TestWhatAClusterKeeps covers what an apply takes from the cluster: a Helm
// release, generated values, and where an add-on came from.
func TestWhatAClusterKeeps(t *testing.T) {
	t.Parallel()
	server := testenv.StartAPIServer(t, "1.34")
	for name, test := range map[string]func(*site){
		"helm": testMovingFromHelm, "twins": testAdoptionRefusesTwins, "generated": testGeneratedFromAChart,
		"origin": testApplyKeepsTheOrigin, "quoting": testAClustersTextIsQuoted,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, server))
		})
	}
}

// loginChart has a password and a certificate that it generates, pods that
// restart with them, and a field that only an install sets.
func (s *site) loginChart(version string) string {
	s.Write("login/Chart.yaml", "apiVersion: v2\nname: login\nkubeVersion: '>=1.34.0-0 <1.35.0-0'\nversion: "+version+"\n")
	s.Write("login/values.yaml", "level: info\napiToken: ''\nextra: false\nhost: login.example\n")
	s.Write("login/templates/secret.yaml", `
{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}-login},
 data: {password: {{ randAlphaNum 24 | b64enc }}, token: {{ .Values.apiToken | b64enc | quote }}}}`)
	s.Write("login/templates/app.yaml", `
{{- $ca := genCA "login-ca" 3650 }}
{{- $hook := printf "%s-hook.%s.svc" .Release.Name .Release.Namespace }}
{{- $cert := genSignedCert $hook nil (list $hook .Values.host) 365 $ca }}
{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}-tls}, type: kubernetes.io/tls,
 data: {tls.crt: {{ b64enc $cert.Cert }}, tls.key: {{ b64enc $cert.Key }}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: {{ .Release.Name }}-hook},
 webhooks: [{name: a.login.example, sideEffects: None, admissionReviewVersions: [v1],
   {{ if .Release.IsInstall }}failurePolicy: Ignore,{{ end }}
   clientConfig: {caBundle: {{ b64enc $ca.Cert }}, service: {name: {{ .Release.Name }}-hook,
  namespace: {{ .Release.Namespace }}}}}]}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: {{ .Release.Name }}-web,
  labels: {app.kubernetes.io/instance: {{ .Release.Name }}}},
 spec: {selector: {matchLabels: {app: web}}, template: {
   metadata: {labels: {app: web},
     annotations: {checksum/secret: {{ include (print $.Template.BasePath "/secret.yaml") . | sha256sum | quote }}}},
   spec: {volumes: [{name: login, secret: {secretName: {{ .Release.Name }}-login}}],
     containers: [{name: web, image: "registry.invalid/web:1", args: [--level={{ .Values.level }}]}]}}}}
{{- if .Values.extra }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-extra}}
{{- end }}`)
	return s.Path("login")
}

func (s *site) get(namespace, object, path string) string {
	s.Helper()
	return s.kubectl("get", "-n", namespace, object, "-o", "jsonpath={"+path+"}")
}

// loginState returns what must not change unasked in a release of loginChart.
func (s *site) loginState(release string) (password, certificate, ca, pods string) {
	s.Helper()
	return s.get(release, "secret/"+release+"-login", ".data"), s.get(release, "secret/"+release+"-tls", `.data.tls\.crt`),
		s.get(release, "validatingwebhookconfiguration/"+release+"-hook", ".webhooks[0].clientConfig.caBundle"),
		s.get(release, "deployment/"+release+"-web", ".spec.template")
}

func testMovingFromHelm(s *site) {
	const token = "t0ps3cret"
	s.Shell.Run("helm", "install", "shop", s.loginChart("1.0.0"), "-n", "shop", "--create-namespace",
		"--set", "level=debug,extra=true,apiToken="+token).OK()
	before := fmt.Sprint(s.loginState("shop"))

	s.ctl("import", "helm", "shop").Fails(1, `"default" has no Helm release "shop"`)
	var export helm.Export
	s.Ctl("import", "helm", "shop", "-n", "shop", "--out", "shop", "-o", "json").Notes("left out as secret").JSON(&export)
	values := testenv.ReadFile(s, s.Path("shop", "values.yaml"))
	if !slices.Equal(export.LeftOut, []string{"apiToken"}) || values != "extra: true\nlevel: debug\n" {
		s.Errorf("left out %s, and wrote %s", export.LeftOut, values)
	}
	s.ctl("import", "helm", "shop", "-n", "shop", "--out", "shop").Fails(1, "already exists", "--out")

	s.Write("shop/values.yaml", "level: debug\n")
	s.Ctl("push", "shop", s.catalog, "--channel", "stable")
	s.ctl("apply", "shop").Fails(1, "from Helm release shop", "--adopt")
	preview := s.Ctl("apply", "shop", "--adopt", "--dry-run").
		Prints(`orphaned    ConfigMap "shop/shop-extra"`, "objects, with no change but to labels")
	if strings.Contains(preview.Stdout, "Deployment") || strings.Contains(preview.Stdout, `shop-login"`) {
		s.Errorf("the dry run shows more than labels: %s", preview.Stdout)
	}
	s.Ctl("apply", "shop", "--adopt").Notes("kubectl delete secret -n shop -l owner=helm,name=shop")
	s.Ctl("apply", "shop").Prints("unchanged")
	if after := fmt.Sprint(s.loginState("shop")); after != before {
		s.Errorf("adoption changed\n%s\nto\n%s", before, after)
	}
	if catalog := s.Shell.Run("grep", "-r", token, s.catalog, "shop"); catalog.Code != 1 {
		s.Errorf("the token has leaked: %s", catalog)
	}
}

func testAdoptionRefusesTwins(s *site) {
	s.Write("twin/Chart.yaml", "apiVersion: v2\nname: twin\nversion: 1.0.0\nkubeVersion: '>=1.34.0-0 <1.35.0-0'\n")
	s.Write("twin/templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-settings}}")
	s.Shell.Run("helm", "install", "prod", "./twin").OK()
	s.Ctl("push", "twin", s.catalog, "--channel", "stable")
	s.ctl("apply", "twin", "--adopt").Fails(1,
		`ConfigMap "default/twin-settings" beside ConfigMap "default/prod-settings"`,
		"bundlectl import helm prod -n default")
	s.Ctl("apply", "twin").Prints("installed") // a second copy, for whoever wants one
}

func testGeneratedFromAChart(s *site) {
	push := func(version string) {
		s.loginChart(version)
		s.Ctl("push", s.Write("bundlectl.yaml", `{apiVersion: bundlectl.dev/v1, kind: Bundle, name: mint,
  sources: [{chart: login, release: mint, namespace: mint, createNamespace: true}],
  parameters: [{name: host, default: login.example, chartValue: host}]}`), s.catalog, "--channel", "stable")
	}
	const hook = "validatingwebhookconfiguration/mint-hook"
	push("1.0.0")
	s.Ctl("apply", "mint")
	password, certificate, ca, pods := s.loginState("mint")
	verify := func(host string) {
		s.Helper()
		_, certificate, ca, _ := s.loginState("mint")
		for name, encoded := range map[string]string{"ca.pem": ca, "tls.pem": certificate} {
			decoded, _ := base64.StdEncoding.DecodeString(encoded)
			s.Write(name, string(decoded))
		}
		s.Shell.Run("openssl", "verify", "-CAfile", "ca.pem", "-purpose", "sslserver", "-verify_hostname", host,
			"tls.pem").OK()
	}
	verify("mint-hook.mint.svc")

	push("2.0.0")
	s.Ctl("apply", "mint")
	if got, want := fmt.Sprint(s.loginState("mint")), fmt.Sprint(password, certificate, ca, pods); got != want {
		s.Errorf("an upgrade changed\n%s\nto\n%s", want, got)
	}
	if policy := s.get("mint", hook, ".webhooks[0].failurePolicy"); policy != "Ignore" {
		s.Errorf("an upgrade changed what only an install sets to %s", policy)
	}

	s.kubectl("patch", hook, "--type=json", "-p", `[{"op": "replace", "path": "/webhooks/0/failurePolicy",
		"value": "Fail"}]`)
	s.Ctl("apply", "mint", "--set", "host=eu.example")
	verify("eu.example")
	if _, _, caNow, _ := s.loginState("mint"); caNow != ca || s.get("mint", hook, ".webhooks[0].failurePolicy") != "Fail" {
		s.Error("a new name changed the CA, or a controller's failure policy")
	}

	s.kubectl("delete", "-n", "mint", "secret/mint-login")
	s.Ctl("apply", "mint")
	if passwordNow, _, _, podsNow := s.loginState("mint"); passwordNow == password || podsNow == pods {
		s.Error("a new password did not restart the pods that have its checksum")
	}
}

func testApplyKeepsTheOrigin(s *site) {
	s.Ctl("key", "generate", "--out", "release")
	push := func(version, channel string) {
		s.Ctl("push", s.webAddon("slow", version, nil), s.catalog, "--channel", channel, "--key", "release.key",
			"--origin", "ours")
	}
	push("1.0.0", "lts")
	push("2.0.0", "stable")
	s.Ctl("apply", "slow", "--channel", "lts", "--trust", "release.pub")
	s.ctl("apply", "slow").Fails(4, "--trust")
	s.Ctl("apply", "slow", "--trust", "release.pub").Prints("slow 1.0.0: unchanged")

	s.makeReady("slow")
	s.Ctl("channel", "yank", "lts", "slow@1.0.0", "--reason", "eats disks", "--key", "release.key")
	s.Ctl("status", "slow").Prints("yanked: eats disks")
	s.Ctl("status", "slow", "-o", "json").Prints(`"yanked": {`)
	s.Shell.Run("mv", s.catalog, "moved").OK()
	s.Ctl("status", "slow").Notes("cannot tell whether")
	s.Ctl("status", "slow", "--catalog", "moved").Prints("yanked: eats disks")
}

func testAClustersTextIsQuoted(s *site) {
	s.kubectlApply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: odd,
  annotations: {meta.helm.sh/release-name: "a; echo $HOME", meta.helm.sh/release-namespace: "it's"}}}`)
	s.Ctl("push", s.Write("odd.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: odd}}"), s.catalog,
		"--name", "odd", "--version", "1.0.0", "--channel", "stable")
	s.Ctl("apply", "odd", "--adopt").Notes(`kubectl delete secret -n 'it'\''s' -l 'owner=helm,name=a; echo $HOME'`)
}
