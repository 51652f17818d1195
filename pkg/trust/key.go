package trust

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
)

// Algorithm names a signature scheme.
type Algorithm string

// The signature schemes that keys may use.
const (
	Ed25519   Algorithm = "ed25519"
	ECDSAP256 Algorithm = "ecdsa-p256"
)

// PublicKey checks signatures. The zero value accepts none.
type PublicKey struct {
	key crypto.PublicKey
	der []byte
}

func newPublicKey(key crypto.PublicKey) (PublicKey, error) {
	switch k := key.(type) {
	case ed25519.PublicKey:
	case *ecdsa.PublicKey:
		if k.Curve != elliptic.P256() {
			return PublicKey{}, fmt.Errorf("an ECDSA key on curve %s: use P-256 or Ed25519", k.Curve.Params().Name)
		}
	default:
		return PublicKey{}, errOtherAlgorithm
	}
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return PublicKey{}, fmt.Errorf("encode public key: %w", err)
	}
	return PublicKey{key: key, der: der}, nil
}

var errOtherAlgorithm = errors.New("neither an Ed25519 nor an ECDSA P-256 key: " +
	"make one with \"bundlectl key generate\"")

// ID names the key in envelopes and messages: the first 16 hex digits of the
// SHA-256 of its DER form. It is a label; only a signature proves anything.
func (k PublicKey) ID() string {
	sum := sha256.Sum256(k.der)
	return hex.EncodeToString(sum[:8])
}

// PEM encodes the key as a "PUBLIC KEY" block.
func (k PublicKey) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: publicBlock, Bytes: k.der})
}

func (k PublicKey) verify(message, signature []byte) bool {
	switch key := k.key.(type) {
	case ed25519.PublicKey:
		return ed25519.Verify(key, message, signature)
	case *ecdsa.PublicKey:
		sum := sha256.Sum256(message)
		return ecdsa.VerifyASN1(key, sum[:], signature)
	}
	return false
}

// PrivateKey makes signatures.
type PrivateKey struct {
	signer crypto.Signer
	public PublicKey
}

// GenerateKey makes a new key.
func GenerateKey(algorithm Algorithm) (*PrivateKey, error) {
	var key any
	var err error
	switch algorithm {
	case Ed25519:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case ECDSAP256:
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	default:
		return nil, fmt.Errorf("unknown algorithm %q: use %s or %s", algorithm, Ed25519, ECDSAP256)
	}
	if err != nil {
		return nil, fmt.Errorf("generate %s key: %w", algorithm, err)
	}
	return newPrivateKey(key)
}

func newPrivateKey(key any) (*PrivateKey, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errOtherAlgorithm
	}
	public, err := newPublicKey(signer.Public())
	if err != nil {
		return nil, err
	}
	return &PrivateKey{signer: signer, public: public}, nil
}

// Public returns the key that checks k's signatures.
func (k *PrivateKey) Public() PublicKey { return k.public }

// PEM encodes the key as an unencrypted PKCS #8 "PRIVATE KEY" block.
func (k *PrivateKey) PEM() ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(k.signer)
	if err != nil {
		return nil, fmt.Errorf("encode private key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: privateBlock, Bytes: der}), nil
}

// String names the key by its ID, so that printing one gives no secret away.
func (k *PrivateKey) String() string { return "private key " + k.public.ID() }

// GoString does for %#v what String does for %v.
func (k *PrivateKey) GoString() string { return k.String() }

func (k *PrivateKey) sign(message []byte) ([]byte, error) {
	if _, ok := k.signer.(ed25519.PrivateKey); ok {
		return k.signer.Sign(rand.Reader, message, crypto.Hash(0))
	}
	sum := sha256.Sum256(message)
	return k.signer.Sign(rand.Reader, sum[:], crypto.SHA256)
}
