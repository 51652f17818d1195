// Package storetest is the one contract that every store keeps.
package storetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/manifest"
)

// Backend is a kind of store under test.
type Backend struct {
	// New makes an empty place, and returns a function that opens a store on it
	// as a new process would. The suite closes each store before it opens the
	// next, except in the tests for origins.
	New func(t *testing.T) (open func() store.Store)
	// Origin says that the store loses no concurrent write.
	Origin bool
	// Lag is how long the store may take to list a tag.
	Lag time.Duration
	// Simulated runs each test on the clock of package synctest.
	Simulated bool
}

// Run holds a backend to the contract.
func Run(t *testing.T, b Backend) {
	type contract struct {
		name   string
		origin bool
		test   func(*testing.T, place)
	}
	for _, c := range []contract{
		{"an empty place has nothing", false, testEmpty},
		{"blobs come back", false, testBlobs},
		{"wrong bytes are refused", false, testWrongBytes},
		{"names cannot leave the catalog", false, testNames},
		{"tags", false, testTags},
		{"copied heads", false, testSetHead},
		{"publishing", true, testPublishing},
		{"sixteen writers lose nothing", true, testConcurrentPushes},
		{"one of several rivals wins a version", true, testRivals},
	} {
		test := func(t *testing.T) { c.test(t, place{t, b.New(t), b.Lag}) }
		switch {
		case c.origin && !b.Origin:
		case b.Simulated:
			t.Run(c.name, func(t *testing.T) { synctest.Test(t, test) })
		default:
			t.Run(c.name, test)
		}
	}
}

type place struct {
	t    *testing.T
	open func() store.Store
	lag  time.Duration
}

// use runs do on a newly opened store, and closes it.
func (p place) use(do func(context.Context, store.Store)) {
	s := p.open()
	do(p.t.Context(), s)
	p.ok(s.Close(p.t.Context()))
}

func (p place) ok(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p place) is(what string, err, want error) {
	p.t.Helper()
	if !errors.Is(err, want) {
		p.t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// Bundle returns a small bundle whose objects differ with content.
func Bundle(t testing.TB, name, version, content string) *bundle.Bundle {
	t.Helper()
	objects, err := manifest.Parse("test.yaml",
		fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {content: %q}}", name, content))
	if err != nil {
		t.Fatal(err)
	}
	b, err := bundle.New(bundle.Metadata{Name: name, Version: version}, objects, bundle.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// Push publishes bundles in the stable channel.
func Push(ctx context.Context, s store.Store, bundles ...*bundle.Bundle) error {
	w, err := publish.Open(ctx, s, publish.Options{})
	if err != nil {
		return err
	}
	items := make([]publish.Item, len(bundles))
	for i, b := range bundles {
		items[i] = publish.Item{Bundle: b, Channels: []string{channel.Default}}
	}
	_, err = w.Push(ctx, items, publish.PushOptions{})
	return err
}

func mirrorRole(c *channel.Catalog) error {
	c.Role = channel.Mirror
	return nil
}

func testEmpty(_ *testing.T, p place) {
	check := func(ctx context.Context, s store.Store) {
		absent := bundle.NewBlob("text/plain", []byte("absent"))
		_, err := s.Head(ctx, "stable")
		p.is("Head", err, store.ErrNotFound)
		_, err = s.Tag(ctx, "app", "1.0.0")
		p.is("Tag", err, store.ErrNotFound)
		_, err = s.Stat(ctx, "app", absent.Digest)
		p.is("Stat", err, store.ErrNotFound)
		_, err = store.Read(ctx, s, "app", absent.Descriptor, 100)
		p.is("Blob", err, store.ErrNotFound)
		addons, err := s.Addons(ctx)
		p.ok(err)
		tags, err := s.Tags(ctx, "app")
		p.ok(err)
		if len(addons)+len(tags) > 0 {
			p.t.Errorf("found add-ons %v and tags %v", addons, tags)
		}
	}
	p.use(func(ctx context.Context, s store.Store) {
		_, err := s.Catalog(ctx)
		p.is("Catalog", err, store.ErrNotFound)
		check(ctx, s)
		p.ok(s.UpdateCatalog(ctx, mirrorRole))
	})
	p.use(check)
}

func testBlobs(t *testing.T, p place) {
	blobs := []bundle.Blob{
		bundle.NewBlob("text/plain", []byte("line\r\nends\nstay\x00")),
		bundle.NewBlob("text/plain", bytes.Repeat([]byte("0123456789abcdef"), 1<<16)),
	}
	for range 2 {
		p.use(func(ctx context.Context, s store.Store) { p.ok(store.PutAll(ctx, s, "app", blobs...)) })
	}
	p.use(func(ctx context.Context, s store.Store) {
		for _, b := range blobs {
			_, err := store.Read(ctx, s, "app", b.Descriptor, b.Size) // verifies the bytes
			p.ok(err)
			if d, err := s.Stat(ctx, "app", b.Digest); err != nil || d.Size != b.Size {
				t.Errorf("Stat: got %d bytes and %v, want %d", d.Size, err, b.Size)
			}
		}
	})
}

func testWrongBytes(_ *testing.T, p place) {
	blob := bundle.NewBlob("text/plain", []byte("right"))
	p.use(func(ctx context.Context, s store.Store) {
		p.ok(s.UpdateCatalog(ctx, mirrorRole))
		for _, wrong := range []string{"wrong", "righ", "right and more"} {
			p.is(wrong, s.Put(ctx, "app", blob.Descriptor, store.Bytes([]byte(wrong))), bundle.ErrIntegrity)
		}
	})
	p.use(func(ctx context.Context, s store.Store) {
		_, err := s.Stat(ctx, "app", blob.Digest)
		p.is("Stat after refused writes", err, store.ErrNotFound)
	})
}

func testNames(t *testing.T, p place) {
	p.use(func(ctx context.Context, s store.Store) {
		b := Bundle(t, "app", "1.0.0", "")
		escape := b.Layer.Descriptor
		escape.Digest = "sha256:../../../outside"
		for what, err := range map[string]error{
			"digest":     s.Put(ctx, "app", escape, store.Bytes(b.Layer.Data)),
			"repository": s.SetTag(ctx, "../outside", "1.0.0", b.Manifest),
			"tag":        s.SetTag(ctx, "app", "../../outside", b.Manifest),
			"channel":    s.SetHead(ctx, "../outside", &store.Next{Sequence: 1, Head: []byte("{}")}),
		} {
			if err == nil {
				t.Errorf("a %s with .. in it was taken", what)
			}
		}
	})
}

func testTags(t *testing.T, p place) {
	const image = layout.ImagesPrefix + "quay.example/team/tool"
	old, now := Bundle(t, "app", "8.7.3+unicode", "old"), Bundle(t, "app", "8.7.3+unicode", "now")
	index, err := json.Marshal(ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex, Manifests: []ocispec.Descriptor{old.Manifest.Descriptor}})
	p.ok(err)
	want := map[[2]string]bundle.Blob{{"app", "8.7.3_unicode"}: now.Manifest,
		{image, "v1"}: bundle.NewBlob(ocispec.MediaTypeImageIndex, index)}
	p.use(func(ctx context.Context, s store.Store) {
		p.ok(store.PutAll(ctx, s, "app", old.ConfigBlob, old.Layer, now.ConfigBlob, now.Layer))
		p.ok(s.SetTag(ctx, "app", "8.7.3_unicode", old.Manifest))
		p.ok(store.PutAll(ctx, s, image, old.ConfigBlob, old.Layer))
		p.ok(store.PutAll(ctx, s, image, old.Manifest))
		for ref, m := range want {
			p.ok(s.SetTag(ctx, ref[0], ref[1], m))
		}
	})
	time.Sleep(p.lag)
	p.use(func(ctx context.Context, s store.Store) {
		for ref, m := range want {
			d, err := s.Tag(ctx, ref[0], ref[1])
			p.ok(err)
			if d.Digest != m.Digest || d.MediaType != m.MediaType {
				t.Errorf("%v names %v, want %v", ref, d, m.Descriptor)
			}
			_, err = store.Read(ctx, s, ref[0], d, m.Size)
			p.ok(err)
			_, err = s.Stat(ctx, ref[0], d.Digest)
			p.ok(err)
			if tags, err := s.Tags(ctx, ref[0]); err != nil || !slices.Equal(tags, ref[1:]) {
				t.Errorf("%s has tags %v (%v), want %v", ref[0], tags, err, ref[1:])
			}
		}
		if addons, err := s.Addons(ctx); err != nil || !slices.Equal(addons, []string{"app"}) {
			t.Errorf("add-ons are %v (%v), want app alone", addons, err)
		}
	})
}

func testSetHead(t *testing.T, p place) {
	for _, step := range []store.Next{{Sequence: 9}, {Sequence: 10}, {Sequence: 3, Back: true}} {
		step.Head = fmt.Appendf(nil, `{"head":%d}`, step.Sequence)
		step.Documents = [][]byte{fmt.Appendf(nil, `{"index":%d}`, step.Sequence)}
		p.use(func(ctx context.Context, s store.Store) {
			p.ok(s.UpdateCatalog(ctx, mirrorRole))
			p.ok(s.SetHead(ctx, "stable", &step))
		})
		p.use(func(ctx context.Context, s store.Store) {
			if head, err := s.Head(ctx, "stable"); err != nil || !bytes.Equal(head, step.Head) {
				t.Errorf("head is %s (%v), want %s", head, err, step.Head)
			}
			for _, b := range step.Blobs() {
				_, err := store.Read(ctx, s, layout.ChannelsRepo, b.Descriptor, b.Size)
				p.ok(err)
			}
			c, err := s.Catalog(ctx)
			p.ok(err)
			if c.Role != channel.Mirror || !slices.Equal(c.Channels, []string{"stable"}) {
				t.Errorf("catalog is %s", c.Raw)
			}
			if _, err := publish.Open(ctx, s, publish.Options{}); err == nil {
				t.Error("a mirror was opened for publishing")
			}
		})
	}
}

// holds returns the versions in the stable channel, having fetched each.
func (p place) holds() (refs []string, sequence uint64) {
	p.use(func(ctx context.Context, s store.Store) {
		c := client.FromSource(s, client.Options{})
		ch, err := c.Channel(ctx, channel.Default)
		p.ok(err)
		for _, name := range ch.Names() {
			for _, e := range ch.Entries(name) {
				b, err := c.Bundle(ctx, e.Pick(name))
				p.ok(err)
				tagged, err := c.Pushed(ctx, name, e.Version)
				p.ok(err)
				if tagged.Digest != b.Manifest.Digest {
					p.t.Errorf("the tag of %s and its entry disagree", tagged)
				}
				refs = append(refs, tagged.String())
			}
		}
		sequence = ch.Head.Sequence
	})
	return refs, sequence
}

func testPublishing(t *testing.T, p place) {
	a, b := Bundle(t, "a", "1.0.0", ""), Bundle(t, "b", "8.7.3+unicode", "")
	p.use(func(ctx context.Context, s store.Store) {
		p.ok(Push(ctx, s, a, b))
		p.ok(Push(ctx, s, a))
		p.is("other objects",
			Push(ctx, s, Bundle(t, "c", "1.0.0", ""), Bundle(t, "a", "1.0.0", "other")), publish.ErrImmutable)
		_, err := s.Tag(ctx, "c", "1.0.0")
		p.is("a bundle that came with a refused one", err, store.ErrNotFound)
	})
	if refs, sequence := p.holds(); !slices.Equal(refs, []string{"a@1.0.0", "b@8.7.3+unicode"}) || sequence != 1 {
		t.Errorf("the channel holds %v at sequence %d, want a and b at 1", refs, sequence)
	}
}

// race pushes each bundle from a store of its own, all at once.
func (p place) race(bundles []*bundle.Bundle) []error {
	errs, start := make([]error, len(bundles)), make(chan struct{})
	var writers sync.WaitGroup
	for i, b := range bundles {
		s := p.open()
		writers.Go(func() {
			<-start
			errs[i] = errors.Join(Push(p.t.Context(), s, b), s.Close(p.t.Context()))
		})
	}
	close(start)
	writers.Wait()
	return errs
}

func testConcurrentPushes(t *testing.T, p place) {
	var bundles []*bundle.Bundle
	for i := range 16 { // some share an entry list
		bundles = append(bundles, Bundle(t, fmt.Sprint("app", i%12), fmt.Sprintf("1.%d.0", i), ""))
	}
	p.ok(errors.Join(p.race(bundles)...))
	if refs, sequence := p.holds(); len(refs) != 16 || sequence != 16 {
		t.Errorf("the channel holds %v at sequence %d, want all 16", refs, sequence)
	}
}

func testRivals(t *testing.T, p place) {
	for round := range 4 {
		var bundles []*bundle.Bundle
		for i := range 2 + round {
			bundles = append(bundles, Bundle(t, "app", fmt.Sprintf("1.%d.0", round), fmt.Sprint(i)))
		}
		var winners []*bundle.Bundle
		for i, err := range p.race(bundles) {
			if err == nil {
				winners = append(winners, bundles[i])
			} else {
				p.is("a loser", err, publish.ErrImmutable)
			}
		}
		if len(winners) != 1 {
			t.Fatalf("%d of %d rivals succeeded", len(winners), len(bundles))
		}
		p.use(func(ctx context.Context, s store.Store) {
			if d, err := s.Tag(ctx, "app", winners[0].Config.Version); err != nil ||
				d.Digest != winners[0].Manifest.Digest {
				t.Errorf("the version is %s (%v), which is not the winner's", d.Digest, err)
			}
		})
	}
	if refs, _ := p.holds(); len(refs) != 4 {
		t.Errorf("the channel holds %v, want four versions", refs)
	}
}
