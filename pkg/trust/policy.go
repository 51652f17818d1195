package trust

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Policy says where content may come from, and whose signature each catalog must
// carry. Get one from [LoadPolicy]. A nil Policy allows everything.
type Policy struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Allowed lists the only schemes and hosts that may be used. A list that is
	// left out allows all.
	Allowed Sources `json:"allow,omitzero" empty:"error"`
	// Denied lists schemes and hosts that may not be used, even if allowed.
	Denied Sources `json:"deny,omitzero" empty:"error"`
	// Catalogs binds keys to catalogs.
	Catalogs []CatalogBinding `json:"catalogs,omitempty" empty:"error"`

	file string
}

// Sources is a set of schemes and hosts.
type Sources struct {
	// Schemes are any of file, http, https, oci, s3, gs, git+https, git+http,
	// git+ssh, git+file and configmap.
	Schemes []string `json:"schemes,omitempty" empty:"error"`
	// Hosts are names, addresses or bucket names, with an optional port.
	// "*.example.com" stands for every name under example.com.
	Hosts []string `json:"hosts,omitempty" empty:"error"`
}

// CatalogBinding requires signatures of one catalog.
type CatalogBinding struct {
	// Catalog is the catalog's address. The binding also covers catalogs below it.
	Catalog string `json:"catalog"`
	// Keys are the trusted public keys: PEM, or paths from the policy file.
	Keys []string `json:"keys"`
	// Origin, if set, is the only origin that this catalog's heads may name.
	Origin string `json:"origin,omitempty" empty:"error"`

	identity string
	keys     []PublicKey
}

// Allow checks the address of a source or catalog: a URL or a local path. A
// refusal wraps [ErrUntrusted].
func (p *Policy) Allow(address string) error {
	if p == nil {
		return nil
	}
	// Its keys are not loaded, so such a binding would quietly require nothing.
	if slices.ContainsFunc(p.Catalogs, func(b CatalogBinding) bool { return len(b.keys) == 0 }) {
		return fmt.Errorf("%w: a policy that binds keys to catalogs must come from LoadPolicy", ErrUntrusted)
	}
	a, err := parseAddress(address)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	if err := p.check(a, a.scheme); err != nil || a.endpoint == nil {
		return err
	}
	return p.checkRequest(*a.endpoint)
}

// AllowRequest checks one HTTP request made for an address that passed
// [Policy.Allow], such as a redirect or a registry's sign-in. It differs in that
// allowing registries or buckets allows the HTTPS that carries them.
func (p *Policy) AllowRequest(u *url.URL) error {
	if p == nil {
		return nil
	}
	return p.checkRequest(addressOf(u))
}

func (p *Policy) checkRequest(a address) error {
	if a.scheme == "https" || a.scheme == "http" && a.isLoopback() {
		return p.check(a, a.scheme, "oci", "s3", "gs")
	}
	return p.check(a, a.scheme)
}

// check refuses a unless its host passes and one of schemes is allowed.
func (p *Policy) check(a address, schemes ...string) error {
	var reason string
	remote := a.host != "" && a.scheme != "configmap"
	switch {
	case slices.Contains(p.Denied.Schemes, a.scheme):
		reason = "scheme " + a.scheme + " is in deny.schemes"
	case slices.Contains(p.Denied.Schemes, a.carrier()):
		reason = "scheme " + a.carrier() + " is in deny.schemes"
	case len(p.Allowed.Schemes) > 0 &&
		!slices.ContainsFunc(schemes, func(s string) bool { return slices.Contains(p.Allowed.Schemes, s) }):
		reason = "scheme " + a.scheme + " is not in allow.schemes"
	case remote && slices.ContainsFunc(p.Denied.Hosts, a.matchesHost):
		reason = "host " + a.hostPort() + " is in deny.hosts"
	case !a.isLocal() && a.scheme != "configmap" && len(p.Allowed.Hosts) > 0 &&
		!slices.ContainsFunc(p.Allowed.Hosts, a.matchesHost):
		reason = "host " + a.hostPort() + " is not in allow.hosts"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s refuses %s: %s", ErrUntrusted, strings.TrimSpace("policy "+p.file), a, reason)
}

func (a address) matchesHost(pattern string) bool {
	u := url.URL{Host: pattern}
	if port := u.Port(); port != "" && port != a.port && (a.port != "" || port != defaultPorts[a.carrier()]) {
		return false
	}
	host := canonicalHost(u.Hostname())
	if suffix, wild := strings.CutPrefix(host, "*"); wild {
		return strings.HasSuffix(a.host, suffix)
	}
	return a.host == host
}

// Binding returns the keys and origin that the policy requires of a catalog, or
// nothing. Where several bindings cover it, the most specific one counts.
func (p *Policy) Binding(catalog string) (keys []PublicKey, origin string) {
	if p == nil {
		return nil, ""
	}
	a, err := parseAddress(catalog)
	if err != nil {
		return nil, "" // Allow refuses it
	}
	identity := a.identity()
	var best CatalogBinding
	for _, b := range p.Catalogs {
		if strings.HasPrefix(identity, b.identity) && len(b.identity) > len(best.identity) {
			best = b
		}
	}
	return slices.Clone(best.keys), best.Origin
}
