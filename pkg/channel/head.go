package channel

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/trust"
)

const (
	// HeadPayloadType is the DSSE payload type of a head.
	HeadPayloadType = "application/vnd.bundlectl.head.v1+json"
	// MaxHeadBytes is the most that is read of a head's envelope.
	MaxHeadBytes = 1 << 20
	// FoldWindow is how many other changes may overtake one before it lapses and
	// its writer must propose it again. A head lists only the changes inside the
	// window, which keeps it small, and nothing older can ever be replayed.
	FoldWindow = 64
)

// Head is the one mutable document of a channel. It is stored in a DSSE
// envelope, which has no signatures where the channel is unsigned.
type Head struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Origin names the catalog in which the channel is written. It is not a location.
	Origin  string `json:"origin"`
	Channel string `json:"channel"`
	// Sequence counts the changes made to the channel.
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	// Expires is when readers that verify stop accepting this head.
	Expires time.Time `json:"expires,omitzero"`
	// ValidSeconds is how far each write puts Expires ahead.
	ValidSeconds int64 `json:"validSeconds,omitempty"`
	// Signed records that the writer signed this head.
	Signed bool `json:"signed,omitempty"`
	Index  Ref  `json:"index"`
	// Previous is the envelope of the head on which this one was built.
	Previous *Ref `json:"previous,omitempty"`
	// Changes says what differs from the previous head.
	Changes []Event `json:"changes,omitempty"`
	// MoreChanges counts the events that were left out to keep the head small.
	MoreChanges int `json:"moreChanges,omitempty"`
	// Folded lists the recent changes that this head includes, so that none is
	// applied twice.
	Folded []Folded `json:"folded,omitempty"`

	// Raw is the envelope as it is stored.
	Raw []byte `json:"-"`
	// Envelope holds the signatures.
	Envelope *trust.Envelope `json:"-"`
}

// Event is one line of a channel's history.
type Event struct {
	// Op is add, remove, yank, unyank, rollout, range, purge, refresh, rollback, recover or sign.
	Op      string `json:"op"`
	Addon   string `json:"addon,omitempty"`
	Version string `json:"version,omitempty"`
	// Detail is the reason, share or range, in words.
	Detail string `json:"detail,omitempty"`
	// Keys are the ids of the keys that signed the change; see [Head.Events].
	Keys []string `json:"keys,omitempty"`
	// Message is what its writer had to say.
	Message string `json:"message,omitempty"`
}

// OpRecover is the [Event] of a head that ends a fork.
const OpRecover = "recover"

// Events returns Changes, each with its keys. One that names none was written
// before changes did, and gets those of the head.
func (h *Head) Events() []Event {
	events := append([]Event{}, h.Changes...)
	for i := range events {
		if events[i].Keys == nil && h.Envelope != nil && h.Envelope.Signed() {
			events[i].Keys = h.Envelope.KeyIDs()
		}
	}
	return events
}

// String spells the event as "yank dns@1.2.0 (the reason): the message".
func (e Event) String() string {
	s := e.Op
	if e.Addon != "" {
		s += " " + e.Addon + "@" + e.Version
	}
	if e.Detail != "" {
		s += " (" + e.Detail + ")"
	}
	if e.Message != "" {
		s += ": " + e.Message
	}
	return s
}

// Folded is the record of one change that a head includes.
type Folded struct {
	// ID is the start of the SHA-256 of the change.
	ID string `json:"id"`
	// Base is the sequence that the change's writer had seen.
	Base uint64 `json:"base"`
	// Rejected says why the change had no effect.
	Rejected string `json:"rejected,omitempty"`
}

// ParseHead reads a head's envelope. It verifies no signature.
func ParseHead(data []byte) (*Head, error) {
	envelope, err := trust.Open(data, HeadPayloadType)
	if err != nil {
		return nil, fmt.Errorf("%w: not a channel head: %w", bundle.ErrIntegrity, err)
	}
	h := &Head{Raw: data, Envelope: envelope}
	if err := decode(envelope.Payload, "ChannelHead", h); err != nil {
		return nil, err
	}
	return h, nil
}

// Follows checks that a reader may move to h from the head that it holds, which
// may be nil. A refusal wraps [trust.ErrStale] or [trust.ErrForked]. Heads of
// different origins or channels are not compared. History yields h and the heads
// before it; it may be nil, and is read only if h is far ahead.
func (h *Head) Follows(held *Head, history iter.Seq2[*Head, error]) error {
	if held == nil || held.Origin != h.Origin || held.Channel != h.Channel {
		return nil
	}
	return h.Position().Follows(held.Position(), positions(history))
}

// Position returns the head's place in its channel's history.
func (h *Head) Position() trust.Position {
	p := trust.Position{Sequence: h.Sequence}
	for _, f := range h.Folded {
		p.Changes = append(p.Changes, trust.Change{ID: f.ID, Until: f.Base + FoldWindow})
	}
	p.Recovery = slices.ContainsFunc(h.Changes, func(e Event) bool { return e.Op == OpRecover })
	return p
}

func positions(history iter.Seq2[*Head, error]) iter.Seq2[trust.Position, error] {
	if history == nil {
		return nil
	}
	return func(yield func(trust.Position, error) bool) {
		for h, err := range history {
			if err != nil {
				yield(trust.Position{}, err)
				return
			}
			if !yield(h.Position(), nil) {
				return
			}
		}
	}
}

// Claims returns what a [trust.Verifier] checks. History is as for [Head.Follows].
func (h *Head) Claims(history iter.Seq2[*Head, error]) trust.Claims {
	return trust.Claims{
		Origin: h.Origin, Channel: h.Channel, Sequence: h.Sequence, Expires: h.Expires,
		Changes: h.Position().Changes, History: positions(history),
	}
}

func (h *Head) check() error {
	if h.Origin == "" || h.Sequence == 0 {
		return errors.New("it has no origin or no sequence")
	}
	if h.Previous != nil {
		if err := h.Previous.check(); err != nil {
			return err
		}
	}
	return errors.Join(CheckName(h.Channel), h.Index.check())
}
