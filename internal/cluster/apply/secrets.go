package apply

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/cluster/fields"
	"bundlectl.dev/internal/cluster/secrets"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// generateSecrets puts the values of generated Secrets, old or new, in their
// manifests and wherever else they go. It writes nothing.
func (rel *release) generateSecrets(ctx context.Context) error {
	var all []*secrets.Secret
	for _, spec := range rel.secrets {
		s, err := rel.storedSecret(ctx, rel.byID[secretRef(spec).ID()])
		if err != nil {
			return err
		}
		all = append(all, s)
	}
	if len(all) == 0 {
		return nil
	}
	if err := secrets.Complete(all, time.Now()); err != nil {
		return err
	}
	for _, s := range all {
		rel.byID[secretRef(s.Secret).ID()].fill(s)
		rel.injectCA(s)
	}
	return rel.copySecretValues(all)
}

func secretRef(s bundle.Secret) Ref { return Ref{"v1", "Secret", s.Namespace, s.Name} }

// storedSecret returns what the cluster has of a generated Secret.
func (rel *release) storedSecret(ctx context.Context, o *object) (*secrets.Secret, error) {
	s := &secrets.Secret{Secret: *o.generate, Data: map[string][]byte{}}
	for _, c := range s.Copies {
		s.KnownCAs = append(s.KnownCAs, rel.adoptedValue(c)...)
	}
	if o.live == nil {
		return s, rel.inherit(ctx, s)
	}
	maps.Copy(s.Data, decode[corev1.Secret](o.live).Data)
	if s.Certificate != nil {
		certKey, _, caKey := s.Certificate.Keys()
		if o.adopt {
			s.KnownCAs = append(s.KnownCAs, s.Data[caKey]...)
		}
		for _, f := range fields.Compare(o.want, o.live).Find(manifest.JoinPath("/data", certKey)) {
			ours := f.Manager(func(manager string) bool { return isOurManager(manager) || manager == helmManager })
			s.Foreign = len(s.Data[certKey]) > 0 && ours == "" && f.Manager(isOtherManager) != ""
		}
	}
	return s, nil
}

// adoptedValue returns what an earlier installer has put in the place of a copy.
func (rel *release) adoptedValue(c bundle.Copy) []byte {
	i := c.To.Index(rel.manifests())
	if i < 0 || !rel.objects[i].adopt {
		return nil
	}
	value, _ := view(rel.objects[i].live).Lookup(c.To.Path)
	text, _ := value.(string)
	if decoded, err := base64.StdEncoding.DecodeString(text); c.Base64 && err == nil {
		return append(decoded, '\n')
	}
	return []byte(text + "\n")
}

func (rel *release) manifests() []manifest.Object {
	all := make([]manifest.Object, len(rel.objects))
	for i, o := range rel.objects {
		all[i] = o.content()
	}
	return all
}

// inherit copies the values of the Secret that s replaces, when an add-on moves to another namespace.
func (rel *release) inherit(ctx context.Context, s *secrets.Secret) error {
	for _, e := range rel.inv.Objects {
		if !e.Generated || e.Name != s.Name || rel.wanted[e.ID()] != "" {
			continue
		}
		old, err := rel.get(ctx, e.Ref)
		if err != nil {
			return err
		}
		if old != nil && old.GetLabels()[AddonLabel] == rel.addon.Name {
			maps.Copy(s.Data, decode[corev1.Secret](old).Data)
		}
	}
	return nil
}

// fill puts the generated values in a Secret's manifest.
func (o *object) fill(s *secrets.Secret) {
	live := &corev1.Secret{}
	if o.live != nil {
		live = decode[corev1.Secret](o.live)
	}
	for _, key := range s.Keys() {
		value, has := s.Data[key]
		o.generated = o.generated || !bytes.Equal(value, live.Data[key])
		if certKey := s.Certificate != nil && !slices.ContainsFunc(s.Random, hasKey(key)); has && !(certKey && s.Foreign) {
			o.want.Object = o.content().With(manifest.JoinPath("/data", key), base64.StdEncoding.EncodeToString(value)).Content
		}
	}
	switch {
	case o.want.Object["type"] != nil:
	case o.live != nil:
		o.want.Object["type"] = string(live.Type)
	case s.Data[corev1.TLSCertKey] != nil && slices.Contains(s.Keys(), corev1.TLSPrivateKeyKey) && o.declaredOnly:
		o.want.Object["type"] = string(corev1.SecretTypeTLS)
	}
}

func hasKey(key string) func(bundle.Random) bool {
	return func(r bundle.Random) bool { return r.Key == key }
}

// copySecretValues makes the copies that the install plan asks for, and changes the checksums that follow the values.
func (rel *release) copySecretValues(all []*secrets.Secret) error {
	data := func(spec bundle.Secret) map[string][]byte {
		return all[slices.IndexFunc(all, func(s *secrets.Secret) bool { return secretRef(s.Secret) == secretRef(spec) })].Data
	}
	for i, injected := range bundle.InjectSecrets(rel.manifests(), rel.secrets, data) {
		o := rel.objects[i]
		o.want = &unstructured.Unstructured{Object: injected.Content}
		if o.isSecret() {
			if err := foldStringData(o); err != nil {
				return err
			}
		}
	}
	return nil
}

// injectCA gives a CA to whatever has the API server call a Service that the certificate is for.
func (rel *release) injectCA(s *secrets.Secret) {
	if s.Certificate == nil {
		return
	}
	certKey, _, caKey := s.Certificate.Keys()
	ca, names := s.Data[cmp.Or(caKey, certKey)], s.DNSNames()
	for _, o := range rel.objects {
		for _, config := range clientConfigs(o) {
			service := manifest.Object{Content: config}
			host := fmt.Sprintf("%v.%v.svc", service.Get("service", "name"), service.Get("service", "namespace"))
			if len(ca) > 0 && slices.Contains(names, host) {
				config["caBundle"] = base64.StdEncoding.EncodeToString(ca)
				delete(config, "insecureSkipTLSVerify") // the server refuses it beside a CA
			}
		}
	}
}

// clientConfigs returns the parts of a manifest that tell the API server how to call a Service.
func clientConfigs(o *object) (configs []map[string]any) {
	add := func(value any) {
		if config, ok := value.(map[string]any); ok {
			configs = append(configs, config)
		}
	}
	switch {
	case o.isAPIService():
		add(o.content().Get("spec"))
	case o.isCRD():
		add(o.content().Get("spec", "conversion", "webhook", "clientConfig"))
	case o.stage() == manifest.StageAdmission:
		webhooks, _ := o.want.Object["webhooks"].([]any)
		for _, webhook := range webhooks {
			values, _ := webhook.(map[string]any)
			add(values["clientConfig"])
		}
	}
	return configs
}
