package fetch

import (
	"errors"
	"strings"
)

// Proxies maps the start of an address to what is fetched in its place.
type Proxies map[string]string

// ParseProxies reads OLD=NEW pairs. An OLD without a scheme stands for any.
func ParseProxies(pairs []string) (Proxies, error) {
	proxies := Proxies{}
	for _, pair := range pairs {
		old, replacement, _ := strings.Cut(pair, "=")
		old = strings.TrimSuffix(old, "/")
		if old == "" || (!IsURL(replacement) && !strings.HasPrefix(replacement, "oci://")) {
			return nil, errors.New("want OLD=NEW, where NEW starts with https:// or oci://")
		}
		if _, again := proxies[old]; again {
			return nil, errors.New(Name(old) + " is given twice")
		}
		proxies[old] = strings.TrimSuffix(replacement, "/")
	}
	return proxies, nil
}

// Rewrite replaces the longest start of address that ends with a whole host or folder.
func (p Proxies) Rewrite(address string) string {
	_, bare, _ := strings.Cut(address, "://")
	rewritten, shortest := address, len(address)
	for old, replacement := range p {
		for _, spelling := range []string{address, bare} {
			rest, found := strings.CutPrefix(spelling, old)
			if found && len(rest) < shortest && (rest == "" || rest[0] == '/' || rest[0] == '?') {
				rewritten, shortest = replacement+rest, len(rest)
			}
		}
	}
	return rewritten
}
