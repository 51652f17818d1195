package trust

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
)

var (
	knownSchemes = []string{
		"file", "http", "https", "oci", "s3", "gs", "git+https", "git+http", "git+ssh", "git+file", "configmap",
	}
	hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[\w-]+(\.[\w-]+)*\.?|\[[0-9A-Fa-f:.]+\])(:[1-9][0-9]{0,4})?$`)
)

// LoadPolicy reads a Policy file and the keys that it names.
func LoadPolicy(path string) (*Policy, error) {
	p := &Policy{}
	source, err := document.ReadFile(path, "Policy", p)
	if err != nil {
		return nil, err
	}
	p.file = path
	if err := p.Allowed.validate(source, "allow"); err != nil {
		return nil, err
	}
	if err := p.Denied.validate(source, "deny"); err != nil {
		return nil, err
	}
	for i := range p.Catalogs {
		b, field := &p.Catalogs[i], fmt.Sprintf("catalogs[%d]", i)
		if err := b.load(source, field, filepath.Dir(path)); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(p.Catalogs[:i], func(o CatalogBinding) bool { return o.identity == b.identity }) {
			return nil, source.Errorf(field+".catalog", "this catalog is bound twice: list all of its keys in one item")
		}
	}
	return p, nil
}

func (s Sources) validate(source *document.Source, field string) error {
	for i, scheme := range s.Schemes {
		if !slices.Contains(knownSchemes, scheme) {
			return source.Errorf(fmt.Sprintf("%s.schemes[%d]", field, i), "unknown scheme %q: use %s",
				scheme, strings.Join(knownSchemes, ", "))
		}
	}
	for i, host := range s.Hosts {
		if !hostPattern.MatchString(host) {
			return source.Errorf(fmt.Sprintf("%s.hosts[%d]", field, i), `not a host: `+
				`write it with no scheme or path, like example.com, example.com:5000, "*.example.com" or "[::1]"`)
		}
	}
	return nil
}

func (b *CatalogBinding) load(source *document.Source, field, dir string) error {
	a, err := parseAddress(b.Catalog)
	switch {
	case b.Catalog == "":
		return source.Errorf(field, "no catalog: give the address that the keys are bound to")
	case err != nil:
		return source.Errorf(field+".catalog", "%v", err)
	case !slices.Contains(knownSchemes, a.scheme):
		return source.Errorf(field+".catalog", "unknown scheme %q: this binding would match no catalog", a.scheme)
	case strings.Contains(a.host+a.path, "*"):
		return source.Errorf(field+".catalog",
			"a catalog takes no wildcard: a binding covers every catalog below its address")
	case len(b.Keys) == 0:
		return source.Errorf(field, "no keys: list the public keys that %s is signed with", a)
	}
	if a.isLocal() {
		a.path = fromDir(dir, a.path)
	}
	b.identity = a.identity()
	for i, key := range b.Keys {
		if !isPEM(key) && !mayBeSecret(key) && key != "" {
			key = fromDir(dir, key)
		}
		keys, err := LoadPublicKeys(key)
		if err != nil {
			return source.Errorf(fmt.Sprintf("%s.keys[%d]", field, i), "%v", err)
		}
		b.keys = append(b.keys, keys...)
	}
	return nil
}

func fromDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
