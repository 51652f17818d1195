package trust

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"time"
)

// Claims is what a head says about itself.
type Claims struct {
	Origin   string
	Channel  string
	Sequence uint64
	// Expires is zero for a head that never expires.
	Expires time.Time
	// Changes and History are as for [Position.Follows]. Both may be nil.
	Changes []Change
	History iter.Seq2[Position, error]
}

// Verifier accepts a head only if it is signed, meant for this reader, and follows
// the last one accepted. It is safe for concurrent use, and must not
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
	// Memory keeps the furthest positions seen. Nil keeps them in this Verifier.
	Memory Memory
	// Now is the clock. Nil is time.Now.
	Now func() time.Time

	own processMemory
}

// Check verifies the head that was fetched for channel, given the claims decoded
// from its payload, and remembers its position. A refusal wraps [ErrUntrusted],
// and [ErrExpired], [ErrStale] or [ErrForked] too where that is the head's only fault.
func (v *Verifier) Check(e *Envelope, channel string, c Claims) error {
	if err := e.Verify(v.Keys); err != nil {
		return err
	}
	if c.Channel != channel {
		return fmt.Errorf("%w: this is the head of channel %q, served in place of %q", ErrUntrusted, c.Channel, channel)
	}
	if v.Origin != "" && c.Origin != v.Origin {
		return fmt.Errorf("%w: the head comes from origin %q, and only %q is accepted",
			ErrUntrusted, c.Origin, v.Origin)
	}
	if err := v.CheckExpiry(c.Expires); err != nil {
		return err
	}
	if c.Sequence < v.MinSequence {
		return fmt.Errorf("%w: sequence %d is below the minimum of %d; the copy lags or was rolled back",
			ErrStale, c.Sequence, v.MinSequence)
	}
	memory := v.Memory
	if memory == nil {
		memory = &v.own
	}
	key, position := v.memoryKey(c), Position{Sequence: c.Sequence, Changes: c.Changes}
	// The head is compared before it is recorded, and then with whatever another reader recorded meanwhile.
	held, err := memory.Advance(key, Position{})
	if err == nil {
		if err := position.Follows(held, c.History); err != nil {
			return err
		}
		held, err = memory.Advance(key, position)
	}
	if err != nil {
		return fmt.Errorf("remember sequence %d of channel %s: %w", c.Sequence, channel, err)
	}
	return position.Follows(held, nil)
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
