package trust

import (
	"fmt"
	"iter"
	"slices"
)

const (
	// maxHeadsWalked bounds the history that is read to look for a fork.
	maxHeadsWalked = 256
	// changesKept is enough, since a restore loses the latest changes first.
	changesKept = 8
)

// Position is where a head stands in its channel's history.
type Position struct {
	// Sequence counts the changes that the head includes.
	Sequence uint64 `json:"sequence"`
	// Changes are the most recent of them, oldest first.
	Changes []Change `json:"changes,omitempty"`
	// Recovery marks a head with which the publisher ended a fork. It replaces
	// every head with a lower sequence, on either side of that fork.
	Recovery bool `json:"-"`
}

// Change identifies one write to a channel.
type Change struct {
	ID string `json:"id"`
	// Until is the highest sequence at which a head that includes the change still lists it.
	Until uint64 `json:"until"`
}

// Advance returns what a [Memory] that holds p should hold once it has seen next,
// and whether that is new.
func (p Position) Advance(next Position) (Position, bool) {
	fuller := next.Sequence == p.Sequence && len(p.Changes) == 0 && len(next.Changes) > 0
	if next.Sequence <= p.Sequence && !fuller {
		return p, false
	}
	latest := next.Changes[max(0, len(next.Changes)-changesKept):]
	return Position{Sequence: next.Sequence, Changes: slices.Clone(latest)}, true
}

// Follows checks that a reader that holds one head may move to the head at p.
// It returns [ErrStale] for a lower sequence, and [ErrForked] for a head that
// lacks a change that the held one includes. No clock has a say.
//
// Writers that race in a registry make sibling heads, but of two siblings the
// one with the higher or equal sequence has all of the other's changes.
//
// Where p is too far ahead to list the held changes, history is read for a head
// that does. It yields p and then the heads before it, and may be nil.
func (p Position) Follows(held Position, history iter.Seq2[Position, error]) error {
	if p.Sequence < held.Sequence {
		return fmt.Errorf("%w: sequence %d is below %d, which was seen before; the copy lags, or was restored "+
			`from a backup and needs "bundlectl channel recover"`, ErrStale, p.Sequence, held.Sequence)
	}
	witness, err := p.witness(held, history)
	if err != nil {
		return err
	}
	for _, c := range held.Changes {
		if witness.Sequence <= c.Until && !slices.Contains(witness.Changes, c) {
			return fmt.Errorf("%w: the head at sequence %d lacks change %s, "+
				"which sequence %d included when it was seen; "+
				`if the origin was restored from a backup, its publisher must run "bundlectl channel recover"`,
				ErrForked, p.Sequence, c.ID, held.Sequence)
		}
	}
	return nil
}

// witness returns the newest head, from p backwards, that is close enough to
// held to list its latest change. If there is none, the result lists nothing that held does.
func (p Position) witness(held Position, history iter.Seq2[Position, error]) (Position, error) {
	var until uint64
	for _, c := range held.Changes {
		until = max(until, c.Until)
	}
	if history == nil || until == 0 || p.Sequence <= until {
		return p, nil
	}
	walked := 0
	for earlier, err := range history {
		walked++
		switch {
		case err != nil:
			return p, err
		case earlier.Sequence < held.Sequence, earlier.Recovery, walked > maxHeadsWalked:
			return p, nil
		case earlier.Sequence <= until:
			return earlier, nil
		}
	}
	return p, nil
}
