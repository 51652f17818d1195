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

	"bundlectl.dev/internal/cluster/fields"
	"bundlectl.dev/internal/cluster/hooks"
	"bundlectl.dev/internal/cluster/secrets"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func (rel *release) generates(ref Ref) bool {
	return slices.ContainsFunc(rel.addon.Secrets, func(s bundle.Secret) bool { return secretRef(s) == ref })
}

// addGeneratedSecrets gives each generated Secret an object. One that the bundle
// has as a hook is an ordinary object here, since its values are made only once.
func (rel *release) addGeneratedSecrets() {
	for i, secret := range rel.addon.Secrets {
		ref := secretRef(secret)
		o := rel.byID[ref.ID()]
		if o == nil {
			o = objectFor(ref.stub())
			o.declaredOnly = true
			for _, hook := range filter(rel.addon.Hooks, func(hook manifest.Object) bool { return hook.Name() == ref.Name }) {
				if built, err := rel.newObject(hook); err == nil && built.Ref == ref {
					o = built
				}
			}
			rel.byID[ref.ID()], rel.objects = o, append(rel.objects, o)
		}
		o.generate = &rel.addon.Secrets[i]
	}
}

// generateSecrets puts the values of generated Secrets, old or new, in their
// manifests and wherever else they go. It writes nothing.
func (rel *release) generateSecrets(ctx context.Context) error {
	var all []*secrets.Secret
	for _, spec := range rel.addon.Secrets {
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
	keys := s.Keys()
	if s.Foreign {
		keys = bundle.Secret{Random: s.Random}.Keys()
	}
	for _, key := range keys {
		o.generated = o.generated || !bytes.Equal(s.Data[key], live.Data[key])
		value := base64.StdEncoding.EncodeToString(s.Data[key])
		o.want.Object = o.content().With(manifest.JoinPath("/data", key), value).Content
	}
	switch {
	case o.want.Object["type"] != nil:
	case o.live != nil:
		o.want.Object["type"] = string(live.Type)
	case o.declaredOnly && slices.Contains(keys, corev1.TLSCertKey) && slices.Contains(keys, corev1.TLSPrivateKeyKey):
		o.want.Object["type"] = string(corev1.SecretTypeTLS)
	}
}

// copySecretValues makes the copies that the install plan asks for, and changes the checksums that follow the values.
func (rel *release) copySecretValues(all []*secrets.Secret) error {
	data := func(spec bundle.Secret) map[string][]byte {
		return all[slices.IndexFunc(all, func(s *secrets.Secret) bool { return secretRef(s.Secret) == secretRef(spec) })].Data
	}
	injected := bundle.InjectSecrets(slices.Concat(rel.manifests(), rel.hooks), rel.addon.Secrets, data)
	for _, o := range injected {
		if err := foldStringData(o); err != nil {
			return err
		}
	}
	for i, o := range rel.objects {
		o.want.Object = injected[i].Content
	}
	rel.hooks = injected[len(rel.objects):]
	_, stashes := hooks.Keep(rel.hooks)
	for _, stash := range stashes {
		if data := stash.Get("data"); data != nil {
			rel.byID[stash.ID()].want.Object["data"] = data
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
