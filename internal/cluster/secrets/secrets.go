// Package secrets makes the random values and certificates of generated Secrets. It needs no cluster.
package secrets

import (
	"fmt"
	"slices"
	"time"

	"bundlectl.dev/pkg/bundle"
)

// Secret is a generated Secret with the values that it has.
type Secret struct {
	bundle.Secret
	// Data holds the decoded values.
	Data map[string][]byte
	// Foreign marks a certificate that somebody else has put there, and renews.
	Foreign bool
	// KnownCAs holds PEM from the places where an earlier installer put the CA.
	KnownCAs []byte
}

// Complete gives the Secrets the values that they lack. It changes no value that
// they have, but for a certificate whose names have changed or whose expiry is near.
func Complete(all []*Secret, now time.Time) error {
	for _, s := range all {
		for _, r := range s.Random {
			if len(s.Data[r.Key]) == 0 {
				s.Data[r.Key] = r.Generate()
			}
		}
		if err := s.completeCertificate(all, now); err != nil {
			return fmt.Errorf("generate %s: %w", s, err)
		}
	}
	return nil
}

func (s *Secret) completeCertificate(all []*Secret, now time.Time) error {
	switch c := s.Certificate; {
	case c == nil:
		return nil
	case c.IsCA:
		return s.completeCA(all, now)
	case c.Issuer != "":
		if !slices.ContainsFunc(all, func(ca *Secret) bool { return ca.issues(s) }) {
			return fmt.Errorf("its issuer %q is no generated Secret with isCA", c.Issuer)
		}
		return nil
	case c.SelfSigned:
		if !s.isDue(now) {
			return nil
		}
		return s.issue(nil, now)
	}
	return s.completeWithOwnCA(now)
}

func (s *Secret) issues(leaf *Secret) bool {
	return s.Certificate != nil && s.Certificate.IsCA && leaf.Certificate != nil && leaf.Certificate.Issuer == s.Name
}

// completeCA completes a CA and the certificates that it signs.
func (s *Secret) completeCA(all []*Secret, now time.Time) error {
	leaves := slices.DeleteFunc(slices.Clone(all), func(leaf *Secret) bool { return !s.issues(leaf) })
	certKey, keyKey, _ := s.Certificate.Keys()
	ca := newAuthority(s.Data[certKey], s.Data[keyKey])
	for _, leaf := range leaves {
		ca.recover(leaf, slices.Concat(s.KnownCAs, leaf.KnownCAs))
	}
	if err := ca.sign(s, leaves, now); err != nil {
		return err
	}
	s.Data[certKey], s.Data[keyKey] = ca.certPEM, ca.keyPEM
	return nil
}

// completeWithOwnCA completes a certificate whose CA signs nothing else. The two
// share a key, so that the CA can sign again although no Secret is added for it.
func (s *Secret) completeWithOwnCA(now time.Time) error {
	_, keyKey, caKey := s.Certificate.Keys()
	if s.Foreign {
		return nil
	}
	if parseKey(s.Data[keyKey]) == nil {
		key, err := newKey()
		if err != nil {
			return err
		}
		s.Data[keyKey] = key
	}
	ca := newAuthority(s.Data[caKey], s.Data[keyKey])
	ca.sharesKey = true
	ca.recover(s, s.KnownCAs)
	return ca.sign(s, []*Secret{s}, now)
}
