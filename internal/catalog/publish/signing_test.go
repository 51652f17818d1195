package publish_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	inmemory "github.com/google/go-containerregistry/pkg/registry"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

func newKey(t *testing.T) *trust.PrivateKey { return must(trust.GenerateKey(trust.Ed25519))(t) }

func signedBy(keys ...*trust.PrivateKey) publish.Options { return publish.Options{Keys: keys} }

func untrusted(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, trust.ErrUntrusted) {
		t.Errorf("%v is no trust failure", err)
	}
}

func TestAWriterBuildsOnlyOnAHeadThatItCanVerify(t *testing.T) {
	key, other := newKey(t), newKey(t)
	o := newOrigin(t)
	o.push("stable", "app@1.0.0")
	signer := o.with(signedBy(key))
	untrusted(t, refuses(signer.tryPush("stable", "app@2.0.0"))(t, "channel sign stable"))
	untrusted(t, refuses(signer.writer().Promote(t.Context(), "stable", "lts", refs("app"), nil))(t, "no signature"))
	strict := o.with(publish.Options{Keys: signer.opts.Keys, Trusted: []trust.PublicKey{key.Public()}})
	untrusted(t, refuses(strict.writer().Sign(t.Context(), "stable", publish.SignOptions{}))(t, "stable"))

	must(signer.writer().Sign(t.Context(), "stable", publish.SignOptions{}))(t)
	signer.push("stable", "app@2.0.0")
	untrusted(t, refuses(o.tryPush("stable", "app@3.0.0"))(t, "unsigned write is refused"))
	untrusted(t, refuses(o.with(signedBy(other)).tryPush("stable", "app@3.0.0"))(t, "own or trusted keys"))
	if tags := must(o.store.Tags(t.Context(), "app"))(t); len(tags) != 2 {
		t.Errorf("refused pushes left %v", tags)
	}

	stripped := must(trust.Seal(channel.HeadPayloadType, o.channel("stable").Head.Envelope.Payload, nil))(t)
	if err := o.store.SetHead(t.Context(), "stable", &store.Next{Head: stripped}); err != nil {
		t.Fatal(err)
	}
	untrusted(t, refuses(signer.writer().Sign(t.Context(), "stable", publish.SignOptions{}))(t, "stable"))
}

func TestAWriterThatIsShownAnOldHeadDoesNotSignOnTopOfIt(t *testing.T) {
	o := newOrigin(t).with(publish.Options{Keys: []*trust.PrivateKey{newKey(t)}, Memory: trust.FileMemory(t.TempDir())})
	o.push("stable", "app@1.0.0")
	beforeTheYank := o.channel("stable").Head.Raw
	must(o.edit("stable", "app@1.0.0", yank))(t)
	if err := o.store.SetHead(t.Context(), "stable", &store.Next{Head: beforeTheYank}); err != nil {
		t.Fatal(err)
	}
	untrusted(t, refuses(o.tryPush("stable", "other@1.0.0"))(t, "at sequence 1", "has signed 2"))
	untrusted(t, refuses(o.writer().Promote(t.Context(), "stable", "lts", refs("app"), nil))(t, "has signed 2"))
	o.opts.Force = true
	o.push("stable", "other@1.0.0")
}

func TestRotationAndRenewal(t *testing.T) {
	old, next := newKey(t), newKey(t)
	o := newOrigin(t)
	o.with(signedBy(old)).push("stable", "app@1.0.0")
	must(o.with(signedBy(old, next)).writer().Sign(t.Context(), "stable", publish.SignOptions{ValidFor: new(time.Hour)}))(t)
	for _, key := range []*trust.PrivateKey{old, next} {
		if err := o.channel("stable").Head.Envelope.Verify([]trust.PublicKey{key.Public()}); err != nil {
			t.Error(err)
		}
	}
	r := o.with(signedBy(next)).push("stable", "app@2.0.0")
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], old.Public().ID()) {
		t.Errorf("got warnings %q, want one for the dropped key", r.Warnings)
	}
	if h := o.channel("stable").Head; h.Expires.Sub(h.Time) != time.Hour {
		t.Errorf("a later write expires at %v", h.Expires)
	}
	must(o.with(signedBy(next)).writer().Sign(t.Context(), "stable", publish.SignOptions{ValidFor: new(time.Duration)}))(t)
	if expires := o.channel("stable").Head.Expires; !expires.IsZero() {
		t.Errorf("the head still expires at %v", expires)
	}
}

func newRegistry(t *testing.T) (*origin, *registry.Store) {
	server := httptest.NewServer(inmemory.New(inmemory.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	s := must(registry.Open("oci://"+server.Listener.Addr().String()+"/addons", registry.Options{}))(t)
	return &origin{t: t, store: s}, s
}

// stalling lets a writer push its change, and runs meanwhile before it makes a head.
type stalling struct {
	store.Store
	meanwhile func() error
}

func (s *stalling) Advance(ctx context.Context, name string, own store.Change, fold store.Fold) error {
	return s.Store.Advance(ctx, name, own, func(ctx context.Context, head []byte, pending []store.Change) (*store.Next, error) {
		if err := s.meanwhile(); err != nil {
			return nil, err
		}
		return fold(ctx, head, pending)
	})
}

func TestAKilledWritersChangeIsFoldedOnceByTheNext(t *testing.T) {
	o, s := newRegistry(t)
	o = o.with(signedBy(newKey(t)))
	o.push("stable", "app@1.0.0", "app@2.0.0")
	killed := &origin{t, &stalling{s, func() error { return errors.New("killed") }}, o.opts}
	_ = refuses(killed.edit("stable", "app@2.0.0", yank))(t, "killed")
	o.offers("stable", "app", 30, "2.0.0")
	o.push("stable", "other@1.0.0")
	o.offers("stable", "app", 30, "1.0.0")

	// Its tag stays, and must not be folded again, inside the window or past it.
	must(o.edit("stable", "app@2.0.0", channel.Edit{Op: channel.OpUnyank}))(t)
	for i := range 70 {
		must(o.edit("stable", "other@1.0.0", channel.Edit{Op: channel.OpRollout, Percent: i}))(t)
	}
	o.offers("stable", "app", 30, "2.0.0")
	if got := o.channel("stable").Head.Sequence; got != 74 {
		t.Errorf("sequence %d after 74 changes", got)
	}
}

// TestNoScheduleLosesAWrite lets whole pushes overtake others at random, between
// a writer's snapshot and its head.
func TestNoScheduleLosesAWrite(t *testing.T) {
	for seed := range uint64(10) {
		o, s := newRegistry(t)
		random, pushed := rand.New(rand.NewPCG(seed, 0)), 0
		reader := client.FromSource(s, client.Options{})
		var push func()
		push = func() {
			pushed++
			line := fmt.Sprintf("app%d@1.%d.0", pushed%3, pushed)
			(&origin{t: t, store: &stalling{s, func() error {
				for pushed < 8 && random.IntN(3) > 0 {
					push()
				}
				return nil
			}}}).push("stable", line)
			if ref := refs(line)[0]; must(reader.Channel(t.Context(), "stable"))(t).Entry(ref.Addon, ref.Version) == nil {
				t.Fatalf("seed %d: %s is missing after its push ended well", seed, line)
			}
		}
		for pushed < 8 {
			push()
		}
		if ch := o.channel("stable"); ch.Head.Sequence != 8 || len(ch.Entries("app0"))+len(ch.Entries("app1"))+len(ch.Entries("app2")) != 8 {
			t.Errorf("seed %d: writes were lost by sequence %d", seed, ch.Head.Sequence)
		}
	}
}

func TestPlantedAndReplayedChanges(t *testing.T) {
	key := newKey(t)
	removal := func(o *origin, keys ...*trust.PrivateKey) (tag string, data []byte) {
		payload := must(document.Marshal(publish.Change{
			APIVersion: document.APIVersion, Kind: "ChannelChange", Origin: o.channel("stable").Head.Origin, Channel: "stable", Base: 1,
			Edits: []channel.Edit{{Op: channel.OpRemove, Addon: "app", Version: "1.0.0"}},
		}))(t)
		return "change.stable.1." + channel.RefTo(payload).Digest.Encoded()[:16], must(trust.Seal("application/vnd.bundlectl.change.v1+json", payload, keys))(t)
	}
	existing := func(o *origin, name string) (store.Change, []byte) {
		change := must(o.store.Pending(t.Context(), name))(t)[0]
		return change, must(change.Read(t.Context()))(t)
	}
	for name, plant := range map[string]func(*origin) (tag string, data []byte){
		"unsigned":    func(o *origin) (string, []byte) { return removal(o) },
		"another key": func(o *origin) (string, []byte) { return removal(o, newKey(t)) },
		"garbage":     func(*origin) (string, []byte) { return "change.stable.1.0123456789abcdef", []byte("hello") },
		"replayed on a later base": func(o *origin) (string, []byte) {
			change, data := existing(o, "stable")
			return "change.stable.1." + change.ID, data
		},
		"replayed in a respelt envelope": func(o *origin) (string, []byte) {
			_, data := existing(o, "stable")
			data = append(bytes.TrimSpace(data), "  "...)
			return "change.stable.0." + channel.RefTo(data).Digest.Encoded()[:16], data
		},
		"replayed from another channel": func(o *origin) (string, []byte) {
			change, data := existing(o, "alpha")
			return "change.stable.0." + change.ID, data
		},
	} {
		t.Run(name, func(t *testing.T) {
			o, s := newRegistry(t)
			o = o.with(signedBy(key))
			o.push("stable", "app@1.0.0")
			o.push("alpha", "app@2.0.0")
			tag, data := plant(o)
			if err := s.WriteRecord(t.Context(), store.Record{Tag: tag}, data); err != nil {
				t.Fatal(err)
			}
			before := must(s.Tags(t.Context(), layout.ChannelsRepo))(t)
			untrusted(t, refuses(o.tryPush("stable", "other@1.0.0"))(t, "pending change", tag))
			if after := must(s.Tags(t.Context(), layout.ChannelsRepo))(t); len(after) != len(before) {
				t.Errorf("the refused push left tags: %v", after)
			}

			must(o.writer().Sign(t.Context(), "stable", publish.SignOptions{DropPending: true}))(t)
			o.push("stable", "other@1.0.0")
			o.offers("stable", "app", 30, "1.0.0")
		})
	}
}
