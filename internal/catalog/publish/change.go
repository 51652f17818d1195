package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

const changePayloadType = "application/vnd.bundlectl.change.v1+json"

// Change is one command's edits to one channel. In a registry it is stored, in
// a DSSE envelope, for whichever writer next makes a head.
type Change struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Origin     string `json:"origin"`
	Channel    string `json:"channel"`
	// Base is the sequence that the writer had seen.
	Base uint64 `json:"base"`
	// Nonce tells apart two changes that are otherwise the same.
	Nonce string         `json:"nonce"`
	Edits []channel.Edit `json:"edits,omitempty"`
	// Event is recorded in the head whether or not the edits make a difference.
	Event *channel.Event `json:"event,omitempty"`
	// NewestKubernetes is the newest minor for which the edits' ranges were worked out.
	NewestKubernetes string `json:"newestKubernetes,omitempty"`
	// Refresh says that every range in the channel was.
	Refresh bool `json:"refresh,omitempty"`
	// ValidSeconds sets how long heads are valid. Zero is for ever.
	ValidSeconds *int64 `json:"validSeconds,omitempty"`
	// Message goes into the history with each of the change's events.
	Message string `json:"message,omitempty"`
	// Force lets the change leave a requirement unmet.
	Force bool `json:"force,omitempty"`
	// Skip is how many sequences a recovery leaves out.
	Skip uint64 `json:"skip,omitempty"`

	// keys are the ids of the keys whose signatures on the change were verified.
	keys []string
}

// changeID hashes the payload, since an envelope can be respelt by anyone.
func changeID(payload []byte) string { return digest.FromBytes(payload).Encoded()[:16] }

func (w *Writer) seal(c *Change) (store.Change, error) {
	payload, err := document.Marshal(c)
	if err != nil {
		return store.Change{}, err
	}
	data, err := trust.Seal(changePayloadType, payload, w.opts.Keys)
	read := func(context.Context) ([]byte, error) { return data, nil }
	return store.Change{Base: c.Base, ID: changeID(payload), Where: "this command's change", Read: read}, err
}

// unfolded returns the changes that head lacks and may still take, in an order
// on which every writer agrees.
func unfolded(head *channel.Head, pending []store.Change) []store.Change {
	pending = slices.DeleteFunc(slices.Clone(pending), func(c store.Change) bool {
		return lapsed(c.Base, head.Sequence) || foldedIn(head, c) != nil
	})
	slices.SortFunc(pending, func(a, b store.Change) int {
		return cmp.Or(cmp.Compare(a.Base, b.Base), cmp.Compare(a.ID, b.ID))
	})
	return pending
}

func lapsed(base, sequence uint64) bool { return base+channel.FoldWindow < sequence }

func foldedIn(head *channel.Head, c store.Change) *channel.Folded {
	for i, f := range head.Folded {
		if f.ID == c.ID && f.Base == c.Base {
			return &head.Folded[i]
		}
	}
	return nil
}

// readChange returns a pending change that may be folded on top of head.
func (w *Writer) readChange(
	ctx context.Context, head *channel.Head, pending store.Change, why purpose,
) (*Change, error) {
	data, err := pending.Read(ctx)
	if err != nil && !errors.Is(err, bundle.ErrIntegrity) {
		return nil, fmt.Errorf("%s: %w", pending.Where, err)
	}
	var c *Change
	if err == nil {
		c, err = w.openChange(data, head, pending, why)
	}
	switch {
	case err == nil:
		return c, nil
	case errors.Is(err, document.ErrNewer):
		return nil, fmt.Errorf("%s: %w", pending.Where, err)
	case !errors.Is(err, trust.ErrUntrusted):
		err = fmt.Errorf("%w: %w", trust.ErrUntrusted, err)
	}
	return nil, fmt.Errorf("%w %s: %w\nFind out who wrote it; then delete that tag", ErrBadChange, pending.Where, err)
}

func (w *Writer) openChange(data []byte, head *channel.Head, pending store.Change, why purpose) (*Change, error) {
	envelope, err := trust.Open(data, changePayloadType)
	if err != nil {
		return nil, err
	}
	// The first signature vouches for a channel as it stands, with what is pending.
	adopting := why == toSign && !head.Signed && len(w.opts.Trusted) == 0
	switch {
	case len(w.opts.Keys) == 0 && envelope.Signed():
		return nil, errors.New("it is signed, so the channel is being signed and an unsigned write is refused")
	case len(w.opts.Keys) > 0 && !adopting:
		if err := envelope.Verify(w.verifyingKeys()); err != nil {
			return nil, err
		}
	}
	var c Change
	if err := document.Unmarshal(envelope.Payload, "ChannelChange", &c); err != nil {
		return nil, err
	}
	switch origin := cmp.Or(head.Origin, w.origin()); {
	case c.Channel != head.Channel || c.Origin != origin:
		return nil, fmt.Errorf("it is a replay: it was made for channel %q of origin %q, not %q of %q",
			c.Channel, c.Origin, head.Channel, origin)
	case c.Base != pending.Base || changeID(envelope.Payload) != pending.ID:
		return nil, fmt.Errorf("it is a replay: it was made as change %s on sequence %d, "+
			"which is not what its tag says", changeID(envelope.Payload), c.Base)
	case c.Base > head.Sequence:
		return nil, fmt.Errorf("it builds on sequence %d and the highest head is %d, so heads have been deleted",
			c.Base, head.Sequence)
	}
	for _, key := range w.verifyingKeys() {
		if !slices.Contains(c.keys, key.ID()) && envelope.SignedBy(key) {
			c.keys = append(c.keys, key.ID())
		}
	}
	return &c, document.CheckRewritable(envelope.Payload, "change", new(Change))
}
