package secrets

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"bundlectl.dev/pkg/trust"
)

const (
	day = 24 * time.Hour
	// backdating allows for clocks that differ.
	backdating = time.Hour
)

// DNSNames returns all the names that the Secret's certificate is for.
func (s *Secret) DNSNames() []string {
	var names []string
	if service := s.Certificate.Service; service != "" {
		host := service + "." + s.Namespace
		names = []string{host + ".svc", host + ".svc.cluster.local", host, service}
	}
	return append(names, s.Certificate.DNSNames...)
}

func (s *Secret) template(now time.Time) (*x509.Certificate, error) {
	lifetime, err := trust.ParseDuration(cmp.Or(s.Certificate.ValidFor, "3650d"))
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: cmp.Or(s.Certificate.CommonName, fmt.Sprintf("%.63s", s.Name))},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(lifetime),
		DNSNames: s.DNSNames(), BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, address := range s.Certificate.IPAddresses {
		ip := net.ParseIP(address)
		if ip == nil {
			return nil, fmt.Errorf("%q is no IP address", address)
		}
		template.IPAddresses = append(template.IPAddresses, ip)
	}
	return template, nil
}

// certificate returns nil unless the Secret has a certificate and its key.
func (s *Secret) certificate() *x509.Certificate {
	certKey, keyKey, _ := s.Certificate.Keys()
	if certs := parseCertificates(s.Data[certKey]); len(certs) > 0 && belongTogether(certs[0], parseKey(s.Data[keyKey])) {
		return certs[0]
	}
	return nil
}

// isDue reports whether the certificate is missing, is for other names, or expires soon.
func (s *Secret) isDue(now time.Time) bool {
	if s.Foreign {
		return false
	}
	has := s.certificate()
	want, err := s.template(now)
	if has == nil || err != nil {
		return true
	}
	renamed := s.Certificate.CommonName != "" && has.Subject.CommonName != want.Subject.CommonName
	return renamed || !slices.Equal(namesOf(has), namesOf(want)) || expiresSoon(has, now)
}

func namesOf(c *x509.Certificate) []string {
	names := slices.Clone(c.DNSNames)
	for _, ip := range c.IPAddresses {
		names = append(names, ip.String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// expiresSoon holds in the last third of a certificate's life, or its last 90 days if that is less.
func expiresSoon(c *x509.Certificate, now time.Time) bool {
	lifetime := max(c.NotAfter.Sub(c.NotBefore)-backdating, 0)
	return c.NotAfter.Sub(now) < min(lifetime/3, 90*day)
}

// issue makes the Secret's certificate, signed by ca or else by itself.
func (s *Secret) issue(ca *authority, now time.Time) error {
	template, err := s.template(now)
	if err != nil {
		return err
	}
	certKey, keyKey, _ := s.Certificate.Keys()
	if ca == nil || !ca.sharesKey {
		if s.Data[keyKey], err = newKey(); err != nil {
			return err
		}
	}
	key := parseKey(s.Data[keyKey])
	parent, signer := template, key
	if ca != nil {
		parent, signer = ca.certs[0], ca.key
	}
	s.Data[certKey], err = createCertificate(template, parent, key, signer)
	return err
}

func createCertificate(template, parent *x509.Certificate, key, signer crypto.Signer) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	return encodeCertificate(der), err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}

// newKey returns the kind of key that Helm makes, which is what charts are tested with.
func newKey() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	return keyutil.MarshalPrivateKeyToPEM(key)
}

func parseCertificates(data []byte) []*x509.Certificate {
	certs, _ := cert.ParseCertsPEM(data) // what cannot be read is replaced
	return certs
}

func parseKey(data []byte) crypto.Signer {
	key, _ := keyutil.ParsePrivateKeyPEM(data)
	signer, _ := key.(crypto.Signer)
	return signer
}

func belongTogether(c *x509.Certificate, key crypto.Signer) bool {
	public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key != nil && public.Equal(key.Public())
}
