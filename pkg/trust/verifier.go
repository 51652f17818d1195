package trust

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"
)

// Claims is what a head says about itself.
type Claims struct {
	Origin   string
	Channel  string
	Sequence uint64
	// Expires is zero for a head that never expires.
	Expires time.Time
}

// Verifier accepts a head only if it is signed, meant for this reader, and no
// older than the last one accepted. It is safe for concurrent use, and must not
// be changed or copied once used.
type Verifier struct {
	// Keys are the trusted keys; one signature by any of them is enough. With
	// none, every head is refused.
	Keys []PublicKey
	// Origin, if set, is the only origin accepted.
	Origin string
	// MinSequence is the lowest sequence accepted, for a reader with no memory yet.
	MinSequence uint64
	// AllowExpiredFor is how long past its expiry a head is still accepted.
	AllowExpiredFor time.Duration
	// Memory keeps the highest sequences seen. Nil keeps them in this Verifier.
	Memory Memory
	// Now is the clock. Nil is time.Now.
	Now func() time.Time

	own processMemory
}

// Check verifies the head that was fetched for channel, given the claims decoded
// from its payload, and remembers its sequence. A refusal wraps [ErrUntrusted],
// and [ErrStale] too where the head's only fault is a low sequence.
func (v *Verifier) Check(e *Envelope, channel string, c Claims) error {
	if err := e.Verify(v.Keys); err != nil {
		return err
	}
	if c.Channel != channel {
		return fmt.Errorf("%w: this is the head of channel %q, served in place of %q", ErrUntrusted, c.Channel, channel)
	}
	if v.Origin != "" && c.Origin != v.Origin {
		return fmt.Errorf("%w: the head comes from origin %q, and only %q is accepted", ErrUntrusted, c.Origin, v.Origin)
	}
	if err := v.CheckExpiry(c.Expires); err != nil {
		return err
	}
	if c.Sequence < v.MinSequence {
		return fmt.Errorf("%w: sequence %d is below the minimum of %d; the copy lags or was rolled back", ErrStale, c.Sequence, v.MinSequence)
	}
	memory := v.Memory
	if memory == nil {
		memory = &v.own
	}
	highest, err := memory.Advance(v.memoryKey(c), c.Sequence)
	if err != nil {
		return fmt.Errorf("remember sequence %d of channel %s: %w", c.Sequence, channel, err)
	}
	return Position{Sequence: c.Sequence}.Follows(Position{Sequence: highest}, nil)
}

// CheckExpiry returns [ErrExpired] once a head that expires then is no longer accepted.
func (v *Verifier) CheckExpiry(expires time.Time) error {
	now := time.Now
	if v.Now != nil {
		now = v.Now
	}
	if expires.IsZero() || now().Before(expires.Add(v.AllowExpiredFor)) {
		return nil
	}
	at := expires.UTC().Format(time.RFC3339)
	if v.AllowExpiredFor > 0 {
		return fmt.Errorf("%w at %s, longer ago than the %s allowed; fetch a newer one",
			ErrExpired, at, formatDuration(v.AllowExpiredFor))
	}
	return fmt.Errorf(`%w at %s; have the publisher run "bundlectl channel sign"`, ErrExpired, at)
}

// memoryKey includes the keys so that dropping a stolen one also drops whatever
// sequence the thief had run it up to. It leaves out the address, so that every
// mirror of an origin shares one record.
func (v *Verifier) memoryKey(c Claims) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", c.Origin, c.Channel, keyIDs(v.Keys)))
	return hex.EncodeToString(sum[:16])
}
