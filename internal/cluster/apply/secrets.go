package apply

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

// secretManager writes what no apply may take away again.
const secretManager = "bundlectl-once"

// generateSecrets gives each declared Secret the keys that it lacks, and never
// changes a key that it has. Then it hands out the CAs.
func (rel *release) generateSecrets(ctx context.Context, now appliedCache) error {
	for _, o := range rel.objects {
		if o.generate == nil {
			continue
		}
		data, err := rel.generateSecret(ctx, o)
		if err != nil {
			return err
		}
		ca, _ := data["ca.crt"].(string)
		if o.generate.Certificate == nil || ca == "" {
			continue
		}
		// CRDs were applied before there was a namespace to keep the CA in.
		crds := slices.DeleteFunc(rel.injectCA(o.generate, ca), func(o *object) bool { return !o.isCRD() })
		if !rel.DryRun {
			if err := rel.applyAll(ctx, crds, now); err != nil {
				return err
			}
		}
	}
	return nil
}

// generateSecret returns the Secret's data as it is afterwards.
func (rel *release) generateSecret(ctx context.Context, o *object) (map[string]any, error) {
	data := map[string]any{}
	if o.live != nil {
		live, _ := o.live.Object["data"].(map[string]any)
		maps.Copy(data, live)
	} else if err := rel.inherit(ctx, o, data); err != nil {
		return nil, err
	}
	missing, err := missingKeys(o, data)
	if err != nil {
		return nil, fmt.Errorf("generate %s: %w", o, err)
	}
	maps.Copy(data, missing)
	if o.live != nil {
		return data, rel.patchMetadata(ctx, o, missing)
	}
	if !rel.DryRun {
		secret := o.want.DeepCopy()
		secret.Object["data"] = data
		if secret.Object["type"] == nil && o.generate.Certificate != nil {
			secret.Object["type"] = "kubernetes.io/tls"
		}
		if err := rel.put(ctx, secret, "", secretManager); err != nil {
			return nil, fmt.Errorf("create %s: %w", o, err)
		}
	}
	rel.result.add(o.Ref, Created)
	return data, nil
}

// inherit copies the random values of the Secret that o replaces, when an
// add-on moves to another namespace. A certificate names the old one, and is not copied.
func (rel *release) inherit(ctx context.Context, o *object, data map[string]any) error {
	for _, e := range rel.inv.Objects {
		if !e.Generated || e.Name != o.Name || rel.wanted[e.ID()] != "" {
			continue
		}
		old, err := rel.get(ctx, e.Ref)
		if err != nil {
			return err
		} else if old == nil || old.GetLabels()[AddonLabel] != rel.addon.Name {
			continue
		}
		for _, r := range o.generate.Random {
			if value := (manifest.Object{Content: old.Object}).Get("data", r.Key); value != nil {
				data[r.Key] = value
			}
		}
	}
	return nil
}

// missingKeys returns values, in base64, for the keys that have none.
func missingKeys(o *object, has map[string]any) (map[string]any, error) {
	lacks := func(key string) bool { return has[key] == nil || has[key] == "" }
	missing := map[string]any{}
	shipped, _ := o.want.Object["data"].(map[string]any)
	for key, value := range shipped {
		if has[key] == nil {
			missing[key] = value
		}
	}
	set := func(key string, value []byte) { missing[key] = base64.StdEncoding.EncodeToString(value) }
	for _, r := range o.generate.Random {
		if lacks(r.Key) {
			set(r.Key, randomText(r.Length))
		}
	}
	if o.generate.Certificate != nil && (lacks("tls.crt") || lacks("tls.key")) {
		ca, cert, key, err := newCertificate(o.generate)
		if err != nil {
			return nil, err
		}
		set("ca.crt", ca)
		set("tls.crt", cert)
		set("tls.key", key)
	}
	return missing, nil
}

func randomText(length int) []byte {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	if length == 0 {
		length = 32
	}
	text := make([]byte, length)
	for i := range text {
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // the system's source cannot fail
		text[i] = alphabet[n.Int64()]
	}
	return text
}

func dnsNames(secret *addon.Secret) []string {
	var names []string
	if service := secret.Certificate.Service; service != "" {
		host := service + "." + secret.Namespace
		names = []string{host + ".svc", host + ".svc.cluster.local", host, service}
	}
	return append(names, secret.Certificate.DNSNames...)
}

// newCertificate returns PEM for a CA, a certificate that it signed, and that
// certificate's key. The CA's key is thrown away, so it can sign nothing else.
func newCertificate(secret *addon.Secret) (ca, cert, key []byte, err error) {
	lifetime := 10 * 365 * 24 * time.Hour
	if text := secret.Certificate.ValidFor; text != "" {
		lifetime, err = trust.ParseDuration(text)
		if err != nil {
			return nil, nil, nil, err
		}
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(lifetime) // clocks differ
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: fmt.Sprintf("%.61s-ca", secret.Name)}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: fmt.Sprintf("%.63s", secret.Name)}, NotBefore: from, NotAfter: until,
		DNSNames: dnsNames(secret), KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	var keys [2]*ecdsa.PrivateKey
	for i := range keys {
		keys[i], err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, nil, nil, err
		}
	}
	ca, err = x509.CreateCertificate(rand.Reader, authority, authority, keys[0].Public(), keys[0])
	if err != nil {
		return nil, nil, nil, err
	}
	authority, err = x509.ParseCertificate(ca)
	if err != nil { // now with its key id, for the leaf to name
		return nil, nil, nil, err
	}
	cert, err = x509.CreateCertificate(rand.Reader, leaf, authority, keys[1].Public(), keys[0])
	if err != nil {
		return nil, nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(keys[1])
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return encode("CERTIFICATE", ca), encode("CERTIFICATE", cert), encode("PRIVATE KEY", key), err
}

// injectCA gives the CA to whatever has the API server call a Service that the
// certificate is for, and returns the objects that this changed.
func (rel *release) injectCA(secret *addon.Secret, ca string) (changed []*object) {
	names := dnsNames(secret)
	for _, o := range rel.objects {
		var configs []any
		switch {
		case o.isAPIService():
			configs = []any{o.content().Get("spec")}
		case o.isCRD():
			configs = []any{o.content().Get("spec", "conversion", "webhook", "clientConfig")}
		case o.stage() == manifest.StageAdmission:
			webhooks, _ := o.want.Object["webhooks"].([]any)
			for _, webhook := range webhooks {
				fields, _ := webhook.(map[string]any)
				configs = append(configs, fields["clientConfig"])
			}
		}
		for _, config := range configs {
			fields, _ := config.(map[string]any)
			service := manifest.Object{Content: fields}
			host := fmt.Sprintf("%v.%v.svc", service.Get("service", "name"), service.Get("service", "namespace"))
			if fields["caBundle"] != ca && slices.Contains(names, host) {
				fields["caBundle"] = ca
				delete(fields, "insecureSkipTLSVerify") // the server refuses it beside a CA
				changed = append(changed, o)
			}
		}
	}
	return changed
}

// injectKnownCAs hands out the CAs that exist already, before anything is applied without them.
func (rel *release) injectKnownCAs() {
	for _, o := range rel.objects {
		if o.generate != nil && o.generate.Certificate != nil && o.live != nil {
			if ca, _ := (manifest.Object{Content: o.live.Object}).Get("data", "ca.crt").(string); ca != "" {
				rel.injectCA(o.generate, ca)
			}
		}
	}
}
