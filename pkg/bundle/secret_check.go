package bundle

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/trust"
)

// The bounds on the length of a declared random value.
const minRandom, maxRandom = 8, 4096

var secretKey = regexp.MustCompile(`^[-._a-zA-Z0-9]{1,253}$`)

// Check reports what is wrong with a Secret that a person declared after some others.
func (s Secret) Check(earlier []Secret) error {
	switch {
	case !dnsName.MatchString(s.Name) || len(s.Name) > 253:
		return fmt.Errorf("secret name %.80q is not a lower-case DNS name", s.Name)
	case s.Namespace != "" && (!dnsName.MatchString(s.Namespace) || strings.Contains(s.Namespace, ".")):
		return fmt.Errorf("%.80q is not a namespace: use a-z, 0-9 and '-'", s.Namespace)
	case len(s.Random) == 0 && s.Certificate == nil:
		return fmt.Errorf("secret %q needs random or certificate", s.Name)
	case slices.ContainsFunc(earlier, s.sameName):
		return fmt.Errorf("secret %q is declared twice: keep one", s.Name)
	}
	keys := s.Keys()
	for i, key := range keys {
		if !secretKey.MatchString(key) {
			return fmt.Errorf("secret %q: %.80q is not a key: use letters, digits, '-', '_' and '.'", s.Name, key)
		} else if slices.Contains(keys[:i], key) {
			return fmt.Errorf("secret %q would get the key %q twice", s.Name, key)
		}
	}
	for _, r := range s.Random {
		switch {
		case r.Length != 0 && (r.Length < minRandom || r.Length > maxRandom):
			return fmt.Errorf("the length of %q must be from %d to %d", r.Key, minRandom, maxRandom)
		case r.Format != "" && r.Format != "base64" && r.Format != "uuid":
			return fmt.Errorf("the format of %q must be base64 or uuid", r.Key)
		case len(r.Alphabet) == 1:
			return fmt.Errorf("the alphabet of %q must hold the characters to choose from, and more than one", r.Key)
		}
	}
	for _, c := range s.Copies {
		if !slices.Contains(keys, c.Key) || !strings.HasPrefix(c.To.Path, "/") {
			return fmt.Errorf("secret %q: a copy needs one of the keys %s, and a path",
				s.Name, strings.Join(keys, ", "))
		}
	}
	if s.Certificate == nil {
		return nil
	}
	if err := s.Certificate.check(earlier); err != nil {
		return fmt.Errorf("secret %q: %w", s.Name, err)
	}
	return nil
}

func (c Certificate) check(earlier []Secret) error {
	isIssuer := func(s Secret) bool { return s.Name == c.Issuer && s.Certificate != nil && s.Certificate.IsCA }
	switch {
	case c.Service == "" && c.CommonName == "" && len(c.DNSNames)+len(c.IPAddresses) == 0 && !c.IsCA:
		return errors.New("a certificate needs a service, dnsNames, ipAddresses or a commonName")
	case c.Service != "" && !dnsName.MatchString(c.Service):
		return fmt.Errorf("%.80q is not the name of a Service", c.Service)
	case c.Issuer != "" && !slices.ContainsFunc(earlier, isIssuer):
		return fmt.Errorf("issuer %q is not a secret with isCA that is listed before it", c.Issuer)
	}
	for _, name := range c.DNSNames {
		if !dnsName.MatchString(strings.ToLower(strings.TrimPrefix(name, "*."))) {
			return fmt.Errorf("%.80q is not a DNS name", name)
		}
	}
	for _, address := range c.IPAddresses {
		if _, err := netip.ParseAddr(address); err != nil {
			return fmt.Errorf("%.80q is not an IP address", address)
		}
	}
	if c.ValidFor != "" {
		if _, err := trust.ParseDuration(c.ValidFor); err != nil {
			return fmt.Errorf("validFor: %w", err)
		}
	}
	return nil
}
