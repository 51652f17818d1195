// Package publish writes origins: it stores bundles and edits channels. Every
// operation checks all that it can before its first write, and makes at most
// one head for each channel. Where the bytes go is left to the store.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// Options says who writes, and how carefully.
type Options struct {
	// Keys sign every head. A head that one of them signed may be built on.
	Keys []*trust.PrivateKey
	// Trusted are further keys whose heads may be built on.
	Trusted []trust.PublicKey
	// Memory, if set, keeps the sequences that Keys have signed.
	Memory trust.Memory
	// Origin names a new catalog, and must match an existing one's name.
	Origin string
	// Address is hashed for the name of a new catalog that is given none.
	// Empty is the store's own address.
	Address string
	// Message says why, in the history of each channel that is changed.
	Message string
	// DryRun works everything out and writes nothing.
	DryRun bool
	// Force makes a change even though it leaves a requirement unmet, or
	// builds on an older head than Memory has.
	Force bool
	// MaxIndexBytes is the limit that the channel's readers have.
	MaxIndexBytes int64
}

// Writer writes one origin. It is not for concurrent use; open several.
type Writer struct {
	store  store.Store
	client *client.Client
	opts   Options
	// catalog is nil until the first write of a new catalog.
	catalog *channel.Catalog
	// known holds the latest *channel.Channel read under each name, and tags the
	// channel.Pick under each ADDON@VERSION that a push has looked up.
	known, tags *sync.Map
}

var originPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,127}$`)

// Open checks that s is an origin, or can become one.
func Open(ctx context.Context, s store.Store, opts Options) (*Writer, error) {
	if opts.Origin != "" && !originPattern.MatchString(opts.Origin) {
		return nil, fmt.Errorf("origin %q must be a name of at most 128 letters, digits and . _ / -", opts.Origin)
	}
	opts.MaxIndexBytes = cmp.Or(opts.MaxIndexBytes, client.DefaultMaxIndexBytes)
	w := &Writer{store: s, client: client.FromSource(s, client.Options{MaxIndexBytes: opts.MaxIndexBytes}), opts: opts}
	w.known, w.tags = new(sync.Map), new(sync.Map)
	catalog, err := s.Catalog(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return w, nil
	} else if err != nil {
		return nil, err
	}
	w.catalog = catalog
	return w, w.checkCatalog(catalog)
}

func (w *Writer) checkCatalog(c *channel.Catalog) error {
	if c.Role == channel.Mirror {
		return fmt.Errorf("%s is a mirror, which only \"bundlectl mirror\" writes: publish to its origin", w.store)
	}
	return w.checkOrigin(c.Origin)
}

func (w *Writer) checkOrigin(origin string) error {
	if w.opts.Origin != "" && origin != "" && origin != w.opts.Origin {
		return fmt.Errorf("the origin of %s is %q, not %q; it is fixed at the first write",
			w.store, origin, w.opts.Origin)
	}
	return nil
}

// origin is the name that a new channel's head carries.
func (w *Writer) origin() string {
	if w.catalog != nil && w.catalog.Origin != "" {
		return w.catalog.Origin
	}
	return cmp.Or(w.opts.Origin, digest.FromString(cmp.Or(w.opts.Address, w.store.String())).Encoded()[:16])
}

// create describes a new catalog, unless another writer just has.
func (w *Writer) create(ctx context.Context) error {
	if w.catalog != nil {
		return nil
	}
	var created *channel.Catalog
	err := w.store.UpdateCatalog(ctx, func(c *channel.Catalog) error {
		if c.Role == "" {
			c.Role, c.Origin = channel.Origin, w.origin()
		}
		created = c
		return w.checkCatalog(c)
	})
	if err == nil {
		w.catalog = created
	}
	return err
}

// verifyingKeys are the keys whose signatures this writer builds on.
func (w *Writer) verifyingKeys() []trust.PublicKey {
	keys := slices.Clone(w.opts.Trusted)
	for _, key := range w.opts.Keys {
		keys = append(keys, key.Public())
	}
	return keys
}

// purpose is why a head is read.
type purpose int

const (
	// toRead copies entries from the channel.
	toRead purpose = iota
	toEdit
	// toSign may be the first signature that the channel gets.
	toSign
	// toRecover builds on a head that is behind the last one signed here.
	toRecover
)

// verify reads a head, and refuses one that this writer must not build on:
// signing on top of a forgery would make it real. An expired head is fine,
// since a write is what renews it.
func (w *Writer) verify(name string, raw []byte, why purpose) (*channel.Head, error) {
	head, err := channel.ParseHead(raw)
	if err == nil {
		err = w.checkHead(name, head, why)
	}
	if err != nil {
		return nil, fmt.Errorf("channel %s in %s: %w", name, w.store, err)
	}
	return head, nil
}

func (w *Writer) checkHead(name string, head *channel.Head, why purpose) error {
	signed, keys := head.Signed || head.Envelope.Signed(), w.verifyingKeys()
	switch {
	case signed && len(w.opts.Keys) == 0 && why != toRead:
		return fmt.Errorf("%w: the channel is signed, so %w", trust.ErrUntrusted, ErrNoKey)
	case !signed && why == toSign && len(w.opts.Trusted) == 0, len(keys) == 0:
	case !signed && len(w.opts.Trusted) == 0:
		return fmt.Errorf("%w: its head has no signature, so nothing vouches for what you would sign; "+
			"if it was never signed, review it and run \"bundlectl channel sign %s\" first", trust.ErrUntrusted, name)
	default:
		if err := head.Envelope.Verify(keys); err != nil {
			return fmt.Errorf("%w (%w)", err, ErrOtherKey)
		}
	}
	if head.Channel != name {
		return fmt.Errorf("%w: this is the head of channel %q", trust.ErrUntrusted, head.Channel)
	}
	if w.catalog != nil && w.catalog.Origin != "" && head.Origin != w.catalog.Origin {
		return fmt.Errorf("%w: its head comes from origin %q, and this catalog is %q",
			trust.ErrUntrusted, head.Origin, w.catalog.Origin)
	}
	if why == toRead {
		return nil
	}
	return errors.Join(w.checkOrigin(head.Origin),
		document.CheckRewritable(head.Envelope.Payload, "head", new(channel.Head)))
}

// load returns a channel with the entries of these add-ons, or an empty one
// where it has no head yet.
func (w *Writer) load(ctx context.Context, name string, why purpose, addons ...string) (*channel.Channel, error) {
	if err := channel.CheckName(name); err != nil {
		return nil, err
	}
	signed, _ := w.remember(name, trust.Position{}) // where memory fails, the write's report says so
	raw, err := w.store.Head(ctx, name)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	cached, _ := w.known.Load(name)
	known, _ := cached.(*channel.Channel)
	ch, err := w.at(ctx, name, raw, why, known)
	if err == nil && why != toRecover {
		err = w.checkLatest(ctx, ch.Head, signed)
	}
	if err == nil {
		ch, err = w.client.LoadLists(ctx, ch, addons)
	}
	if err != nil {
		return nil, err
	}
	w.known.Store(name, ch)
	return ch, nil
}

// existing is load for a channel that must be there.
func (w *Writer) existing(ctx context.Context, name string, why purpose, addons ...string) (*channel.Channel, error) {
	ch, err := w.load(ctx, name, why, addons...)
	if err == nil && ch.Head.Sequence == 0 {
		_, err = w.client.Head(ctx, name) // for its account of what is there instead
		return nil, cmp.Or(err, fmt.Errorf("channel %s has only just appeared; try again", name))
	}
	return ch, err
}

// at returns the channel under a stored head, which is nil for a new channel.
func (w *Writer) at(
	ctx context.Context, name string, raw []byte, why purpose, known *channel.Channel,
) (*channel.Channel, error) {
	if raw == nil {
		return channel.Empty(name), nil
	}
	head, err := w.verify(name, raw, why)
	if err != nil {
		return nil, err
	}
	return w.client.Load(ctx, head, known)
}
