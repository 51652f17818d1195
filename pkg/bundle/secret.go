package bundle

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/big"
	"slices"

	"bundlectl.dev/pkg/manifest"
)

// Secret is a Secret whose values are generated in each cluster, once.
type Secret struct {
	// Name is the Secret's name.
	Name string `json:"name"`
	// Namespace is that of the add-on's workloads unless given.
	Namespace string `json:"namespace,omitempty"`
	// Random lists keys that get random values.
	Random []Random `json:"random,omitempty"`
	// Certificate fills ca.crt, tls.crt and tls.key.
	Certificate *Certificate `json:"certificate,omitempty"`
	// Copies lists the other places where a key's value goes, such as a webhook's caBundle.
	Copies []Copy `json:"copies,omitempty"`
	// Restarts lists the checksum annotations that change with the Secret's values.
	Restarts []manifest.Field `json:"restarts,omitempty"`
}

func (s Secret) String() string {
	return manifest.ID{Kind: "Secret", Namespace: s.Namespace, Name: s.Name}.String()
}

func (s Secret) sameName(o Secret) bool { return s.Name == o.Name && s.Namespace == o.Namespace }

// Keys returns the keys that are generated.
func (s Secret) Keys() (keys []string) {
	if s.Certificate != nil {
		cert, key, ca := s.Certificate.Keys()
		keys = slices.DeleteFunc([]string{cert, key, ca}, func(key string) bool { return key == "" })
	}
	for _, r := range s.Random {
		keys = append(keys, r.Key)
	}
	return keys
}

// Random is one random value.
type Random struct {
	// Key is the value's key in the Secret.
	Key string `json:"key"`
	// Length is the number of characters: 32 unless given.
	Length int `json:"length,omitempty"`
	// Alphabet holds the characters to choose from: letters and digits unless given.
	Alphabet string `json:"alphabet,omitempty"`
	// Format is base64, which encodes the characters, or uuid, which gives a UUID in their place.
	Format string `json:"format,omitempty"`
}

// Generate returns a new value.
func (r Random) Generate() []byte {
	if r.Format == "uuid" {
		var id [16]byte
		_, _ = rand.Read(id[:]) // the system's source cannot fail
		id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
		return fmt.Appendf(nil, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	}
	alphabet := []rune(cmp.Or(r.Alphabet, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"))
	var text []byte
	for range min(cmp.Or(r.Length, 32), 1<<20) { // a Secret holds no more
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet))))
		text = append(text, string(alphabet[n.Int64()])...)
	}
	if r.Format == "base64" {
		return base64.StdEncoding.AppendEncode(nil, text)
	}
	return text
}

// Certificate is a certificate and its key. Unless it has an Issuer or is
// self-signed, it is signed by a CA that is made for it.
type Certificate struct {
	// Service is a Service in the Secret's namespace. The certificate gets its
	// names, and webhooks and APIServices that call it get the CA.
	Service string `json:"service,omitempty"`
	// CommonName is the subject's name: the Secret's unless given.
	CommonName string `json:"commonName,omitempty"`
	// DNSNames are further names.
	DNSNames []string `json:"dnsNames,omitempty"`
	// IPAddresses are the addresses that it is valid for.
	IPAddresses []string `json:"ipAddresses,omitempty"`
	// ValidFor is a duration such as 365d. The default is ten years.
	ValidFor string `json:"validFor,omitempty"`
	// IsCA makes it a self-signed CA, which other Secrets may name as their issuer.
	IsCA bool `json:"isCA,omitempty"`
	// SelfSigned makes it sign itself.
	SelfSigned bool `json:"selfSigned,omitempty"`
	// Issuer names the generated Secret, listed before this one, whose CA signs it.
	Issuer string `json:"issuer,omitempty"`
	// CertKey is the Secret's key for the certificate: tls.crt unless given.
	CertKey string `json:"certKey,omitempty"`
	// KeyKey is the Secret's key for the private key: tls.key unless given.
	KeyKey string `json:"keyKey,omitempty"`
	// CAKey is the Secret's key for the CA's certificate: ca.crt unless given. What signs itself has none.
	CAKey string `json:"caKey,omitempty"`
}

// Keys returns the Secret's keys for the certificate, the private key and the CA.
// The last is empty for a certificate that signs itself.
func (c Certificate) Keys() (cert, key, ca string) {
	if !c.IsCA && !c.SelfSigned {
		ca = cmp.Or(c.CAKey, "ca.crt")
	}
	return cmp.Or(c.CertKey, "tls.crt"), cmp.Or(c.KeyKey, "tls.key"), ca
}

// Copy is another place for one of a generated Secret's values.
type Copy struct {
	// Key is the value's key in the Secret.
	Key string `json:"key"`
	// To is the place.
	To manifest.Field `json:"to"`
	// Base64 says that the place holds the value in base64.
	Base64 bool `json:"base64,omitempty"`
}

// InjectSecrets returns the objects with the Secrets' Copies made and the
// checksums under their Restarts changed, and leaves the originals as they are.
// data gives a Secret's decoded values, or nil. It can be called again on its result.
func InjectSecrets(objects []manifest.Object, secrets []Secret, data func(Secret) map[string][]byte) []manifest.Object {
	objects = slices.Clone(objects)
	sums := map[manifest.Field][sha256.Size]byte{}
	for _, s := range secrets {
		values := data(s)
		for _, c := range s.Copies {
			i, value := c.To.Index(objects), string(values[c.Key])
			if c.Base64 {
				value = base64.StdEncoding.EncodeToString(values[c.Key])
			}
			if i >= 0 && value != "" {
				objects[i] = objects[i].With(c.To.Path, value)
			}
		}
		var generated [][]byte
		for _, r := range s.Random {
			generated = append(generated, values[r.Key])
		}
		if s.Certificate != nil {
			cert, _, _ := s.Certificate.Keys()
			generated = append(generated, values[cert])
		}
		for _, field := range s.Restarts {
			sums[field] = sha256.Sum256(fmt.Appendf(nil, "%x %x", sums[field], generated))
		}
	}
	for field, sum := range sums {
		if i := field.Index(objects); i >= 0 {
			// The first half follows the bundle's configuration, and the second the generated values.
			old, _ := objects[i].Lookup(field.Path)
			if text, ok := old.(string); ok {
				objects[i] = objects[i].With(field.Path, fmt.Sprintf("%.32s%.16x", text, sum))
			}
		}
	}
	return objects
}
