package secrets

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"
)

// authority is a CA. The first of its certificates signs; any others are its
// predecessors, which stay trusted while pods still serve what they signed.
type authority struct {
	certPEM, keyPEM []byte
	certs           []*x509.Certificate
	// key is nil where only the certificate was kept, as Helm does with most.
	key       crypto.Signer
	sharesKey bool
}

func newAuthority(certPEM, keyPEM []byte) *authority {
	ca := &authority{certPEM: certPEM, keyPEM: keyPEM, certs: parseCertificates(certPEM)}
	if key := parseKey(keyPEM); len(ca.certs) > 0 && belongTogether(ca.certs[0], key) {
		ca.key = key
	}
	return ca
}

// recover looks among candidates for the CA of a leaf, if there is none yet.
func (ca *authority) recover(leaf *Secret, candidates []byte) {
	for _, candidate := range parseCertificates(candidates) {
		if len(ca.certs) == 0 && signs(candidate, leaf.certificate()) {
			ca.certs, ca.certPEM = []*x509.Certificate{candidate}, encodeCertificate(candidate.Raw)
		}
	}
}

func signs(ca, leaf *x509.Certificate) bool { return leaf != nil && leaf.CheckSignatureFrom(ca) == nil }

// sign issues the leaves that need it, after renewing or replacing the CA that home declares.
func (ca *authority) sign(home *Secret, leaves []*Secret, now time.Time) error {
	leaves = slices.DeleteFunc(slices.Clone(leaves), func(leaf *Secret) bool { return leaf.Foreign })
	due := slices.DeleteFunc(slices.Clone(leaves), func(leaf *Secret) bool {
		trusted := slices.ContainsFunc(ca.certs, func(c *x509.Certificate) bool { return signs(c, leaf.certificate()) })
		return trusted && !leaf.isDue(now)
	})
	switch cannotSign := ca.key == nil && len(due) > 0; {
	case home.Foreign && cannotSign:
		return errors.New("somebody else has put a CA there without its key, so it can sign nothing")
	case home.Foreign:
	case cannotSign, len(ca.certs) == 0, expiresSoon(ca.certs[0], now):
		if ca.key == nil {
			due = leaves
		}
		if err := ca.renew(home, now); err != nil {
			return err
		}
	}
	for _, leaf := range due {
		if err := leaf.issue(ca, now); err != nil {
			return err
		}
	}
	for _, leaf := range leaves {
		_, _, caKey := leaf.Certificate.Keys()
		leaf.Data[caKey] = ca.certPEM
	}
	return nil
}

// renew gives the CA a new certificate. With its key and name unchanged, all that it has signed stays valid.
func (ca *authority) renew(home *Secret, now time.Time) error {
	template, err := home.template(now)
	if err != nil {
		return err
	}
	template.IsCA, template.KeyUsage = true, template.KeyUsage|x509.KeyUsageCertSign
	if ca.sharesKey {
		template.Subject = pkix.Name{CommonName: fmt.Sprintf("%.61s-ca", template.Subject.CommonName)}
		template.DNSNames, template.IPAddresses = nil, nil
	}
	predecessors := ca.certs
	if ca.key != nil {
		template.RawSubject, template.SubjectKeyId = ca.certs[0].RawSubject, ca.certs[0].SubjectKeyId
		predecessors = ca.certs[1:]
	} else if !ca.sharesKey {
		if ca.keyPEM, err = newKey(); err != nil {
			return err
		}
	}
	key := parseKey(ca.keyPEM)
	if ca.certPEM, err = createCertificate(template, template, key, key); err != nil {
		return err
	}
	for _, old := range predecessors {
		if now.Before(old.NotAfter) {
			ca.certPEM = append(ca.certPEM, encodeCertificate(old.Raw)...)
		}
	}
	ca.certs, ca.key = parseCertificates(ca.certPEM), key
	return nil
}
