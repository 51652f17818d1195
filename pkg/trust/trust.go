// Package trust decides whom a reader believes and where it may fetch from. It
// holds the keys, the DSSE envelope that a channel's head travels in, the checks
// against rollback, freeze and swap, and the source policy.
//
// It does no network I/O and does not know what a head contains: callers decode
// the payload and hand over its [Claims]. Checking content against the digests
// that a head names is left to packages bundle and client.
package trust

import (
	"errors"
	"fmt"
)

var (
	// ErrUntrusted marks content that fails a signature, freshness or identity
	// check, and an address that policy refuses.
	ErrUntrusted = errors.New("not trusted")

	// ErrStale marks a head that is older than one seen before. Replicas lag, so
	// a poller keeps what it has and asks again. It wraps [ErrUntrusted].
	ErrStale = fmt.Errorf("%w: old head", ErrUntrusted)

	// ErrForked marks a head that lacks a change that an earlier one included,
	// as after a restore from a backup. It wraps [ErrUntrusted].
	ErrForked = fmt.Errorf("%w: forked history", ErrUntrusted)

	// ErrExpired marks a correctly signed head that is past its expiry. It wraps
	// [ErrUntrusted].
	ErrExpired = fmt.Errorf("%w: the head expired", ErrUntrusted)
)
