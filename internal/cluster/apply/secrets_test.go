package apply

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon"
)

func testGeneratedSecrets(f *fixture) {
	const (
		secret  = `{apiVersion: v1, kind: Secret, metadata: {name: serving, namespace: $}}`
		webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
			metadata: {name: $}, webhooks: [
			{name: a.example.org, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: hook,
				namespace: $}}}]}`
	)
	converted := strings.Replace(crd, "scope:", `conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
		clientConfig: {service: {name: hook, namespace: $}}}}, scope:`, 1)
	version := func(v string, keys ...addon.Random) *addon.Addon {
		chosen := f.addon("$", v, namespace, secret, webhook, converted) // the bundle has an empty Secret to fill
		chosen.Secrets = []addon.Secret{
			{Name: "serving", Namespace: f.name, Random: keys, Certificate: &addon.Certificate{Service: "hook"}},
		}
		return chosen
	}
	value := func(key string) []byte {
		data, _ := base64.StdEncoding.DecodeString(fmt.Sprint(f.field(secret, "data", key)))
		return data
	}
	v1 := version("1.0.0", addon.Random{Key: "token"})
	f.did(f.apply(Options{}, v1), "created Namespace $", "created Secret serving",
		"created ValidatingWebhookConfiguration $", "created CustomResourceDefinition widgets.$.example.org")
	f.did(f.apply(Options{DryRun: true}, v1))
	f.did(f.apply(Options{}, v1))

	pair, err := tls.X509KeyPair(value("tls.crt"), value("tls.key"))
	f.must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(value("ca.crt"))
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "hook.secrets.svc"})
	f.must(err)
	ca := f.field(secret, "data", "ca.crt").(string)
	if !strings.Contains(fmt.Sprint(f.field(webhook, "webhooks")), ca) ||
		!strings.Contains(fmt.Sprint(f.field(converted, "spec", "conversion")), ca) {
		f.Error("a webhook lacks the CA")
	}

	before := string(value("token")) + string(value("tls.key"))
	f.did(
		f.apply(Options{},
			version("2.0.0", addon.Random{Key: "token", Length: 99}, addon.Random{Key: "more", Length: 8})),
		"configured Secret serving",
	)
	if string(value("token"))+string(value("tls.key")) != before ||
		!regexp.MustCompile(`^[[:alnum:]]{40}$`).Match(append(value("token"), value("more")...)) {
		f.Errorf("after the upgrade the keys are %q and %q", value("token"), value("more"))
	}

	f.must(
		f.client.Delete(f.Context(), f.live(secret), client.PropagationPolicy("Background"))) // how a certificate is renewed
	f.apply(Options{}, v1)
	if strings.Contains(fmt.Sprint(f.field(webhook, "webhooks")), ca) {
		f.Error("the webhook has the old CA")
	}

	token, moved := f.field(secret, "data", "token"), version("3.0.0", addon.Random{Key: "token"})
	moved.Objects, moved.Secrets[0].Namespace = f.parse(namespace), "default"
	f.apply(Options{}, moved)
	if f.has(secret) || f.field(strings.Replace(secret, "$", "default", 1), "data", "token") != token {
		f.Error("the token did not move with the add-on")
	}
}

func testSecretsStayOutOfReports(f *fixture) {
	secret := func(fields string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $}, ` + fields + `}`
	}
	f.create("kubectl-client-side-apply", namespace, secret("stringData: {password: hunter2-old}"))
	f.patch(secret("type: Opaque"), "kubectl-client-side-apply",
		`{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{\"stringData\":{\"password\":\"hunter2-old\"}}"}}}`)
	var seen []string
	for _, fields := range []string{
		"stringData: {password: hunter2-new, extra: hunter2-extra}",
		"data: {password: hunter2-not-base64}",
		"stringData: {password: 918273645}",
		"stringData: [hunter2]",
		"type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: hunter2}",
	} {
		for _, dryRun := range []bool{true, false} {
			report, err := f.try(Options{Adopt: true, DryRun: dryRun}, f.addon("$", "1.0.0", secret(fields)))
			text, _ := json.Marshal(report)
			seen = append(seen, fmt.Sprint(string(text), err))
		}
	}
	inv, _ := f.Inventory(f.Context(), f.name)
	all := strings.Join(seen, "\n") + string(inv.stored) + fmt.Sprint(f.live(secret("type: Opaque")).GetAnnotations())
	for _, leak := range []string{"hunter2", base64.StdEncoding.EncodeToString([]byte("hunter")), "918273645"} {
		if strings.Contains(all, leak) {
			f.Errorf("%q shows in:\n%s", leak, all)
		}
	}
	if !strings.Contains(seen[0], "(before)") {
		f.Errorf("the diff does not say that the value changes: %s", seen[0])
	}
}
