package trust

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// ErrNoKeys marks [Settings] that apply to signed channels, where no key is trusted.
var ErrNoKeys = errors.New("an origin, a minimum sequence and a time past expiry apply only to signed channels")

// Settings are what a reader asks of one catalog's heads. The fields mean what
// those of [Verifier] do.
type Settings struct {
	// Keys loads the trusted keys. It may be nil, and is not called where the
	// policy binds keys to the catalog.
	Keys            func() ([]PublicKey, error)
	Origin          string
	MinSequence     uint64
	AllowExpiredFor time.Duration
	Memory          Memory
	Now             func() time.Time
}

// NewVerifier combines a reader's settings with what a policy, which may be nil,
// binds to a catalog. Settings never widen the policy: its keys replace theirs,
// and an origin other than its own is refused. The result is nil if no key is trusted.
func NewVerifier(policy *Policy, catalog string, s Settings) (*Verifier, error) {
	keys, origin := policy.Binding(catalog)
	if origin != "" && s.Origin != "" && s.Origin != origin {
		return nil, fmt.Errorf("%w: the origin is set to %q, but the policy binds this catalog to %q",
			ErrUntrusted, s.Origin, origin)
	}
	if len(keys) == 0 && s.Keys != nil {
		var err error
		keys, err = s.Keys()
		if err != nil {
			return nil, err
		}
	}
	if len(keys) == 0 {
		if s.Origin != "" || s.MinSequence > 0 || s.AllowExpiredFor > 0 {
			return nil, ErrNoKeys
		}
		return nil, nil
	}
	return &Verifier{
		Keys: keys, Origin: cmp.Or(origin, s.Origin),
		MinSequence: s.MinSequence, AllowExpiredFor: s.AllowExpiredFor, Memory: s.Memory, Now: s.Now,
	}, nil
}

// KeyFiles is [LoadPublicKeys] for [Settings].
func KeyFiles(pathOrPEM ...string) func() ([]PublicKey, error) {
	return func() ([]PublicKey, error) { return LoadPublicKeys(pathOrPEM...) }
}
