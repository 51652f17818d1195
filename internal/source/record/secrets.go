package record

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// secretFinder tells from two renders how a chart's random values are made, and where they go.
type secretFinder struct {
	*merged
	recorder *recorder
	secrets  []*bundle.Secret
	// sources says where each value of the first render is generated.
	sources map[string]source
}

type source struct {
	secret *bundle.Secret
	key    string
	// public is set for a certificate, which may be copied out of Secrets.
	public bool
}

// varying is a difference, with its values decoded.
type varying struct {
	difference
	values [2]string
	base64 bool
	// key is set if the place is one of a Secret's keys.
	key string
}

func (f *secretFinder) decode(d difference) varying {
	v := varying{difference: d, values: [2]string{d.first, d.second}}
	o, steps := f.objects[d.object], manifest.SplitPath(d.path)
	if o.Group() == "" && o.Kind() == "Secret" && len(steps) == 2 && (steps[0] == "data" || steps[0] == "stringData") {
		v.key = steps[1]
	}
	first, err1 := base64.StdEncoding.DecodeString(d.first)
	second, err2 := base64.StdEncoding.DecodeString(d.second)
	isData := v.key != "" && steps[0] == "data"
	isPEM := v.key == "" && bytes.HasPrefix(first, []byte("-----BEGIN"))
	if err1 == nil && err2 == nil && (isData || isPEM) {
		v.values, v.base64 = [2]string{string(first), string(second)}, true
	}
	return v
}

// id is the same for each copy of a value.
func (v varying) id() string { return strings.TrimSpace(v.values[0]) }

// find takes the generated values out of the objects. If one cannot be generated, it returns that.
func (f *secretFinder) find(differences []difference) (_ difference, ok bool) {
	var all []varying
	for _, d := range differences {
		if d.first == "" || d.inList {
			return d, false
		}
		all = append(all, f.decode(d))
	}
	if d, ok := f.findCertificates(all); !ok {
		return d, false
	}
	for _, v := range all {
		if _, known := f.sources[v.id()]; known || v.key == "" {
			continue
		}
		random, ok := f.recorder.randomLike(v.values)
		if declared := f.declared(v); declared != nil {
			s := f.secretOf(v)
			s.Random = append(s.Random, *declared)
			f.sources[v.id()] = source{secret: s, key: v.key}
		} else if ok {
			random.Key = v.key
			s := f.secretOf(v)
			s.Random = append(s.Random, random)
			f.sources[v.id()] = source{secret: s, key: v.key}
		}
	}
	for _, v := range all {
		from, known := f.sources[v.id()]
		if !known || (v.key == "" && !from.public) {
			return v.difference, false
		}
		o := f.objects[v.object]
		if !f.generates(o, v.key) {
			from.secret.Copies = append(from.secret.Copies,
				bundle.Copy{Key: from.key, To: f.field(v.difference), Base64: v.base64})
		}
		f.objects[v.object] = o.Without(v.path)
	}
	return difference{}, true
}

// generates reports whether an object is a Secret that gets a key of its own, and needs no copy.
func (f *secretFinder) generates(o manifest.Object, key string) bool {
	return slices.ContainsFunc(f.secrets, func(s *bundle.Secret) bool {
		return s.Name == o.Name() && s.Namespace == o.Namespace() && slices.Contains(s.Keys(), key)
	})
}

// declared returns the declaration in bundlectl.yaml that says how a key is generated.
func (f *secretFinder) declared(v varying) *bundle.Random {
	o := f.objects[v.object]
	for _, s := range f.recorder.Secrets {
		for _, random := range s.Random {
			if s.Name == o.Name() && cmp.Or(s.Namespace, o.Namespace()) == o.Namespace() && random.Key == v.key {
				return &random
			}
		}
	}
	return nil
}

func (f *secretFinder) secretOf(v varying) *bundle.Secret {
	return f.secret(f.objects[v.object].Name(), f.objects[v.object].Namespace())
}

func (f *secretFinder) secret(name, namespace string) *bundle.Secret {
	for _, s := range f.secrets {
		if s.Name == name && s.Namespace == namespace {
			return s
		}
	}
	f.secrets = append(f.secrets, &bundle.Secret{Name: name, Namespace: namespace})
	return f.secrets[len(f.secrets)-1]
}

// withoutDeclaredKeys drops the values that a Secret ships under keys which are declared to be generated.
func (r *recorder) withoutDeclaredKeys(objects []manifest.Object) []manifest.Object {
	for _, s := range r.Secrets {
		for i, o := range objects {
			if o.ID() == (manifest.ID{Kind: "Secret", Namespace: cmp.Or(s.Namespace, o.Namespace()), Name: s.Name}) {
				objects[i] = withoutKeys(o, s.Keys())
			}
		}
	}
	return objects
}

func withoutKeys(secret manifest.Object, keys []string) manifest.Object {
	for _, key := range keys {
		secret = secret.Without(manifest.JoinPath("/data", key)).Without(manifest.JoinPath("/stringData", key))
	}
	return secret
}
