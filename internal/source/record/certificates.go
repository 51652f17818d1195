package record

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	"bundlectl.dev/pkg/bundle"
)

// keyPair is a certificate whose private key is in the same Secret.
type keyPair struct {
	cert, key varying
	// parsed holds the certificate of each render.
	parsed [2]*x509.Certificate
	// signer is the CA's certificate, wherever the chart puts it. It is nil for one that signs itself.
	signer *varying
}

func parseCertificates(v varying) (parsed [2]*x509.Certificate, ok bool) {
	for i, text := range v.values {
		block, rest := pem.Decode([]byte(text))
		if block == nil || len(bytes.TrimSpace(rest)) > 0 {
			return parsed, false
		}
		var err error
		if parsed[i], err = x509.ParseCertificate(block.Bytes); err != nil {
			return parsed, false
		}
	}
	return parsed, true
}

// keyPairs returns each generated certificate that has its key beside it, CAs first.
func keyPairs(all []varying) (pairs []keyPair) {
	for _, cert := range all {
		parsed, ok := parseCertificates(cert)
		known := slices.ContainsFunc(pairs, func(p keyPair) bool { return p.cert.id() == cert.id() })
		if !ok || cert.key == "" || known {
			continue
		}
		key := slices.IndexFunc(all, func(key varying) bool {
			if key.object != cert.object || key.key == "" || key.key == cert.key {
				return false
			}
			_, err := tls.X509KeyPair([]byte(cert.values[0]), []byte(key.values[0]))
			return err == nil
		})
		if key < 0 {
			continue
		}
		pair := keyPair{cert: cert, key: all[key], parsed: parsed}
		for _, other := range all {
			ca, ok := parseCertificates(other)
			if ok && other.id() != cert.id() && parsed[0].CheckSignatureFrom(ca[0]) == nil {
				if pair.signer == nil || (other.object == cert.object && pair.signer.object != cert.object) {
					pair.signer = &other
				}
			}
		}
		if parsed[0].IsCA {
			pairs = slices.Insert(pairs, 0, pair)
		} else {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// findCertificates declares a Secret for each key pair, and for each CA that
// signs several and has no Secret of its own.
func (f *secretFinder) findCertificates(all []varying) (_ difference, ok bool) {
	pairs := keyPairs(all)
	count := func(test func(keyPair) bool) int {
		return len(slices.DeleteFunc(slices.Clone(pairs), func(p keyPair) bool { return !test(p) }))
	}
	for _, pair := range pairs {
		c, ok := f.certificate(pair.parsed)
		if !ok {
			return pair.cert.difference, false
		}
		o := f.objects[pair.cert.object]
		name := o.Name()
		if c.IsCA && count(func(p keyPair) bool { return p.cert.object == pair.cert.object }) > 1 {
			name += "-ca" // a Secret has one certificate of its own
		}
		if signer := pair.signer; signer != nil {
			from, known := f.sources[signer.id()]
			if !known && count(func(p keyPair) bool { return p.signer != nil && p.signer.id() == signer.id() }) > 1 {
				parsed, _ := parseCertificates(*signer)
				from, known = source{secret: f.secret(name+"-ca", o.Namespace()), key: "tls.crt", public: true}, true
				if from.secret.Certificate, ok = f.certificate(parsed); !ok {
					return signer.difference, false
				}
				f.sources[signer.id()] = from
			}
			if known {
				c.Issuer = from.secret.Name
			}
			if signer.object == pair.cert.object && signer.key != "ca.crt" {
				c.CAKey = signer.key
			}
		}
		s := f.secret(name, o.Namespace())
		if s.Certificate != nil {
			return pair.cert.difference, false
		}
		if pair.cert.key != "tls.crt" || pair.key.key != "tls.key" {
			c.CertKey, c.KeyKey = pair.cert.key, pair.key.key
		}
		s.Certificate = c
		f.sources[pair.cert.id()] = source{secret: s, key: pair.cert.key, public: true}
		f.sources[pair.key.id()] = source{secret: s, key: pair.key.key}
		if _, _, caKey := c.Keys(); pair.signer != nil && c.Issuer == "" {
			f.sources[pair.signer.id()] = source{secret: s, key: caKey, public: true}
		}
	}
	return difference{}, true
}

// certificate describes the certificates of two renders, with placeholders in their names.
func (f *secretFinder) certificate(parsed [2]*x509.Certificate) (_ *bundle.Certificate, ok bool) {
	var names [2][]string
	for i, cert := range parsed {
		names[i] = append([]string{cert.Subject.CommonName}, cert.DNSNames...)
		for _, ip := range cert.IPAddresses {
			names[i] = append(names[i], ip.String())
		}
	}
	if len(names[0]) != len(names[1]) {
		return nil, false
	}
	for i := range names[0] {
		if names[0][i], ok = f.text(names[0][i], names[1][i]); !ok {
			return nil, false
		}
	}
	cert, dns := parsed[0], 1+len(parsed[0].DNSNames)
	signsItself := cert.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
	const day = 24 * time.Hour
	return &bundle.Certificate{
		CommonName: names[0][0], DNSNames: names[0][1:dns], IPAddresses: names[0][dns:],
		ValidFor:   fmt.Sprintf("%dd", max(1, cert.NotAfter.Sub(cert.NotBefore).Round(day)/day)),
		IsCA:       cert.IsCA,
		SelfSigned: signsItself && !cert.IsCA,
	}, true
}
