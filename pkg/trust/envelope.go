package trust

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
)

// maxSignatures bounds the work that a forged envelope can ask of a reader.
const maxSignatures = 32

// Seal wraps payload in a DSSE envelope with one signature for each key. With no
// keys the envelope is unsigned.
func Seal(payloadType string, payload []byte, keys []*PrivateKey) ([]byte, error) {
	envelope := dsse.Envelope{
		PayloadType: payloadType,
		Payload:     base64.StdEncoding.EncodeToString(payload),
		Signatures:  []dsse.Signature{},
	}
	message := dsse.PAE(payloadType, payload)
	for _, key := range keys {
		id := key.public.ID()
		if slices.ContainsFunc(envelope.Signatures, func(s dsse.Signature) bool { return s.KeyID == id }) {
			continue
		}
		signature, err := key.sign(message)
		if err != nil {
			return nil, fmt.Errorf("sign with key %s: %w", id, err)
		}
		envelope.Signatures = append(envelope.Signatures,
			dsse.Signature{KeyID: id, Sig: base64.StdEncoding.EncodeToString(signature)})
	}
	if len(envelope.Signatures) > maxSignatures {
		return nil, fmt.Errorf("%d signing keys: readers take at most %d signatures",
			len(envelope.Signatures), maxSignatures)
	}
	data, err := json.Marshal(envelope)
	if err != nil {
		return nil, fmt.Errorf("encode envelope: %w", err)
	}
	return append(data, '\n'), nil
}

// Envelope is a decoded DSSE envelope.
type Envelope struct {
	// Payload is not to be believed until Verify has passed.
	Payload []byte

	payloadType string
	signatures  []dsse.Signature
}

// Open decodes an envelope of the given payload type. It checks no signature.
func Open(data []byte, payloadType string) (*Envelope, error) {
	var envelope dsse.Envelope
	if err := json.Unmarshal(data, &envelope); err != nil {
		return nil, fmt.Errorf("%w: not a DSSE envelope: %w", ErrUntrusted, err)
	}
	if envelope.PayloadType != payloadType {
		return nil, fmt.Errorf("%w: the envelope's payload type is %.100q, want %q",
			ErrUntrusted, envelope.PayloadType, payloadType)
	}
	if len(envelope.Signatures) > maxSignatures {
		return nil, fmt.Errorf("%w: the envelope has %d signatures, and the limit is %d",
			ErrUntrusted, len(envelope.Signatures), maxSignatures)
	}
	payload, err := envelope.DecodeB64Payload()
	if err != nil {
		return nil, fmt.Errorf("%w: the envelope's payload is not base64", ErrUntrusted)
	}
	return &Envelope{Payload: payload, payloadType: payloadType, signatures: envelope.Signatures}, nil
}

// Signed reports whether the envelope carries any signature, valid or not.
func (e *Envelope) Signed() bool { return len(e.signatures) > 0 }

// KeyIDs lists the keys that the envelope claims to be signed by. No signature
// covers these labels, so any that is not shaped like ours comes back quoted.
func (e *Envelope) KeyIDs() []string {
	ids := make([]string, len(e.signatures))
	for i, s := range e.signatures {
		ids[i] = s.KeyID
		if len(s.KeyID) != 16 || strings.Trim(s.KeyID, "0123456789abcdef") != "" {
			ids[i] = strconv.QuoteToASCII(s.KeyID[:min(len(s.KeyID), 64)])
		}
	}
	return ids
}

// Verify succeeds if any of keys made one of the signatures.
//
// Every key is tried on every signature. dsse.EnvelopeVerifier pairs them by key
// ID and stops at the first malformed signature, which would refuse a good head
// that another tool had signed under its own name for the same key.
func (e *Envelope) Verify(keys []PublicKey) error {
	if len(keys) == 0 {
		return fmt.Errorf("%w: there is no trusted key to check the signature with", ErrUntrusted)
	}
	trusted := keyIDs(keys)
	if !e.Signed() {
		return fmt.Errorf("%w: it has no signature, and one by key %s is required",
			ErrUntrusted, strings.Join(trusted, " or "))
	}
	if slices.ContainsFunc(keys, e.SignedBy) {
		return nil
	}
	claimed := e.KeyIDs()
	for _, id := range claimed {
		if slices.Contains(trusted, id) {
			return fmt.Errorf("%w: the signature by key %s does not match: the content was changed after it was signed",
				ErrUntrusted, id)
		}
	}
	return fmt.Errorf("%w: it is signed by unknown key %s, and only %s is trusted",
		ErrUntrusted, strings.Join(claimed, ", "), strings.Join(trusted, " or "))
}

// SignedBy reports whether key made one of the signatures.
func (e *Envelope) SignedBy(key PublicKey) bool {
	message := dsse.PAE(e.payloadType, e.Payload)
	return slices.ContainsFunc(e.signatures, func(s dsse.Signature) bool {
		signature, err := (&dsse.Envelope{Payload: s.Sig}).DecodeB64Payload() // either base64 alphabet, as DSSE asks
		return err == nil && key.verify(message, signature)
	})
}

// keyIDs is sorted and without repeats, so it also identifies the set.
func keyIDs(keys []PublicKey) []string {
	ids := make([]string, len(keys))
	for i, k := range keys {
		ids[i] = k.ID()
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
