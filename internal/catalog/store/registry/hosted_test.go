package registry_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/internal/testenv/hosted"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// The tests in this file run on the clock of package synctest.

type habits = []hosted.Habit

func constant(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

func quay(pageSize int) habits {
	return habits{hosted.Pages(pageSize, hosted.Seeks, true), hosted.CachedPages(registry.MaxLag)}
}

// lagging holds the registries of which no fresh listing can be had.
var lagging = map[string]func() habits{
	"tags are listed two minutes late": func() habits { return habits{hosted.LateTags(constant(registry.MaxLag))} },
	"each tag has a lag of its own": func() habits {
		random := rand.New(rand.NewPCG(1, 2))
		lag := func() time.Duration { return time.Duration(random.Int64N(int64(registry.MaxLag))) }
		return habits{hosted.LateTags(lag), hosted.Pages(20, hosted.Seeks, true)}
	},
	"pages are cached apart": func() habits {
		return habits{hosted.Pages(12, hosted.Refuses, true), hosted.CachedPages(registry.MaxLag)}
	},
}

var prompt = map[string]func() habits{
	"go-containerregistry's own": func() habits { return nil },
	"Quay":                       func() habits { return quay(12) },
	"ECR": func() habits {
		return habits{hosted.Pages(12, hosted.Refuses, true), hosted.ManifestsPerSecond(10)}
	},
	"Google":                func() habits { return habits{hosted.DeletesTagsFirst()} },
	"Harbor":                func() habits { return habits{hosted.WithholdsImages()} },
	"GitLab":                func() habits { return habits{hosted.FewReferences()} },
	"distribution 3.0":      func() habits { return habits{hosted.Pages(12, hosted.SkipsOne, true)} },
	"full pages lack Links": func() habits { return habits{hosted.Pages(50, hosted.Seeks, false)} },
}

func connect(t *testing.T, r *hosted.Registry, opts registry.Options) *registry.Store {
	t.Helper()
	client, err := transport.New(transport.Options{Base: r})
	must(t, err)
	opts.Transport, opts.Keychain = client.Transport, authn.NewMultiKeychain()
	s, err := registry.Open("oci://"+r.Host+"/addons", opts)
	must(t, err)
	return s
}

func simulate(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestConformanceBehindEachHabit(t *testing.T) {
	for lag, services := range map[time.Duration]map[string]func() habits{0: prompt, registry.MaxLag: lagging} {
		for name, habits := range services {
			t.Run(name, func(t *testing.T) {
				storetest.Run(t, storetest.Backend{Origin: true, Lag: lag, Simulated: true, New: func(t *testing.T) func() store.Store {
					r := hosted.New(append(habits(), hosted.Latency(1, 20*time.Millisecond))...)
					return func() store.Store { return connect(t, r, registry.Options{}) }
				}})
			})
		}
	}
}

func versions(t *testing.T, s store.Store) (versions []string) {
	ch, err := client.FromSource(s, client.Options{}).Channel(t.Context(), "stable")
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		t.Error(err)
		return nil
	}
	for _, e := range ch.Entries("app") {
		versions = append(versions, e.Version)
	}
	return versions
}

// race starts eight writers at random times, every other one as release 0.1.
// Each write that ends well must be seen by the next reader, and at the end.
func race(t *testing.T, seed uint64, habits habits) {
	r := hosted.New(append(habits, hosted.Latency(seed, 3*time.Second))...)
	must(t, storetest.Push(t.Context(), connect(t, r, registry.Options{}), storetest.Bundle(t, "app", "0.1.0", "")))
	random, written := rand.New(rand.NewPCG(seed, 1)), make([]string, 8)
	var writers sync.WaitGroup
	for i := range written {
		s, b := connect(t, r, registry.Options{}), storetest.Bundle(t, "app", fmt.Sprintf("1.%d.0", i), "")
		if i%2 == 1 {
			s.ListPlainly()
		}
		delay := time.Duration(random.Int64N(int64(registry.MaxLag)))
		writers.Go(func() {
			time.Sleep(delay)
			if err := storetest.Push(t.Context(), s, b); err != nil {
				t.Errorf("writer %d: %v", i, err)
				return
			}
			written[i] = b.Config.Version
			if got := versions(t, connect(t, r, registry.Options{})); !slices.Contains(got, written[i]) {
				t.Errorf("the reader after the push of %s sees %v", written[i], got)
			}
		})
	}
	writers.Wait()
	if got := versions(t, connect(t, r, registry.Options{})); len(got) != len(written)+1 {
		t.Errorf("wrote %v, and the channel holds %v", written, got)
	}
}

func TestNoLagLosesAWrite(t *testing.T) {
	for seed := range uint64(4) {
		for name, habits := range lagging {
			simulate(t, fmt.Sprint(name, "/", seed), func(t *testing.T) { race(t, seed, habits()) })
		}
		simulate(t, fmt.Sprint("Quay/", seed), func(t *testing.T) { race(t, seed, quay(100)) })
		simulate(t, fmt.Sprint("Quay in pages/", seed), func(t *testing.T) { race(t, seed, quay(6)) })
	}
}

func TestAWriteToQuayWaitsForNoCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := hosted.New(quay(5)...), time.Now()
		for i := range 6 {
			b := storetest.Bundle(t, "app", fmt.Sprintf("1.%d.0", i), "")
			must(t, storetest.Push(t.Context(), connect(t, r, registry.Options{}), b))
			if got := versions(t, connect(t, r, registry.Options{})); len(got) != i+1 {
				t.Fatalf("after %d pushes a reader sees %v", i+1, got)
			}
		}
		if took := time.Since(start); took > 0 {
			t.Errorf("the writers waited for %s", took)
		}
	})
}

func TestALongerLagIsShownAndThenNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var notices []string
		r := hosted.New(hosted.LateTags(constant(10 * time.Minute)))
		s := connect(t, r, registry.Options{Notify: func(message string) { notices = append(notices, message) }})
		start := time.Now()
		err := storetest.Push(t.Context(), s, storetest.Bundle(t, "app", "1.0.0", ""))
		wantError(t, err, "listing of tags lags by more than 2m0s")
		if took := time.Since(start); took > 3*time.Minute || len(notices) < 5 || len(notices) > 12 {
			t.Errorf("gave up after %s, having said %q", took, notices)
		}
	})
}

func TestAKilledWritersClaimLapses(t *testing.T) {
	for _, rival := range []string{"0000000000000000", "ffffffffffffffff"} { // lower and higher than ours
		simulate(t, rival, func(t *testing.T) {
			s, start := connect(t, hosted.New(), registry.Options{}), time.Now()
			claim := "addon.app_" + digest.FromString("1.0.0").Encoded()[:16] + "_" + rival + "_deadbeef"
			must(t, s.WriteRecord(t.Context(), store.Record{Tag: claim}, nil))
			must(t, storetest.Push(t.Context(), s, storetest.Bundle(t, "app", "1.0.0", "")))
			if took := time.Since(start); took < 30*time.Second || took > 35*time.Second {
				t.Errorf("the claim was overridden after %s, want its lease of 30s", took)
			}
		})
	}
}

func TestEveryTagIsListedHoweverTheRegistryPages(t *testing.T) {
	for _, cursor := range []hosted.Cursor{hosted.Seeks, hosted.SkipsOne, hosted.Refuses, hosted.Restarts, hosted.Ends} {
		for _, link := range []bool{true, false} {
			for _, first := range []string{"000000000000.start", "000000000001.a"} {
				r, want := hosted.New(hosted.Pages(50, cursor, link)), []string{first}
				for i := range 99 {
					want = append(want, fmt.Sprintf("tag%02d", i))
				}
				s := connect(t, r, registry.Options{})
				for _, tag := range want {
					must(t, s.WriteRecord(t.Context(), store.Record{Tag: tag}, nil))
				}
				if got, err := s.Tags(t.Context(), layout.ChannelsRepo); !slices.Equal(got, want) {
					t.Errorf("cursor %d, link %v, first tag %s: got %d tags, %v", cursor, link, first, len(got), err)
				}
			}
		}
	}
}

// plant writes only the tags of a number of writes to a channel, and returns its last head.
func plant(t *testing.T, s store.Store, name string, writes int) (head []byte) {
	for n := 1; n <= writes; n++ {
		head = fmt.Appendf(nil, `{"head":%d}`, n)
		id := digest.FromBytes(head).Encoded()[:16]
		must(t, s.WriteRecord(t.Context(), store.Record{Tag: fmt.Sprintf("%012d.%s.%s", n, name, id)}, head))
		must(t, s.WriteRecord(t.Context(), store.Record{Tag: registry.ChangeTag(name, uint64(n-1), id)}, nil))
	}
	return head
}

type counter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c counter) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}

func TestAPollDoesNotGrowWithTheCatalog(t *testing.T) {
	poll := func(cursor hosted.Cursor, stable, alpha int) int64 {
		var bytes atomic.Int64
		r := hosted.New(hosted.Pages(1000, cursor, true), func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(counter{w, &bytes}, r) })
		})
		s := connect(t, r, registry.Options{})
		must(t, s.UpdateCatalog(t.Context(), func(c *channel.Catalog) error {
			c.Role = channel.Origin
			return nil
		}))
		want := plant(t, s, "stable", stable)
		plant(t, s, "alpha", alpha)
		for range 2 {
			bytes.Store(0)
			_, err := s.Catalog(t.Context()) // as a server does
			must(t, err)
			if got, err := s.Head(t.Context(), "stable"); string(got) != string(want) {
				t.Errorf("got %s, %v", got, err)
			}
		}
		return bytes.Load()
	}
	for _, cursor := range []hosted.Cursor{hosted.Seeks, hosted.SkipsOne} {
		few, own, others := poll(cursor, 10, 0), poll(cursor, 2000, 0), poll(cursor, 10, 2000)
		if own > 2*few || others > 2*few {
			t.Errorf("a poll moves %d bytes after 10 writes, %d after 2,000, and %d after 2,000 to another channel", few, own, others)
		}
	}
}

func TestAPollSeesEveryNewHeadAndChannel(t *testing.T) {
	r := hosted.New(quay(100)...)
	writer, reader := connect(t, r, registry.Options{}), connect(t, r, registry.Options{})
	plant(t, writer, "alpha", 150)
	for _, step := range []store.Next{
		{Sequence: 1}, {Sequence: 2}, {Sequence: 10}, {Sequence: 19}, {Sequence: 100}, {Sequence: 50, Back: true}, {Sequence: 1100},
	} {
		step.Head = fmt.Appendf(nil, `{"head":%d}`, step.Sequence)
		must(t, writer.SetHead(t.Context(), "stable", &step))
		for range 2 {
			if got, err := reader.Head(t.Context(), "stable"); string(got) != string(step.Head) {
				t.Fatalf("got %s and %v, want %s", got, err, step.Head)
			}
		}
	}
	wantChannels := func(want ...string) {
		for range 2 {
			if c, err := reader.Catalog(t.Context()); err != nil || !slices.Equal(c.Channels, want) {
				t.Fatalf("got %+v and %v, want %v", c, err, want)
			}
		}
	}
	wantChannels("alpha", "stable")
	must(t, writer.SetHead(t.Context(), "copied", &store.Next{Sequence: 70, Head: []byte("{}")}))
	wantChannels("alpha", "copied", "stable")
	must(t, writer.DeleteChannels(t.Context(), []string{"copied"}))
	wantChannels("alpha", "stable")
}

func TestAHeadThatKeepsManyBlobsFitsGitLab(t *testing.T) {
	next := &store.Next{Sequence: 1, Head: []byte(strings.Repeat(" ", 40<<10) + "{}")}
	for i := range 400 {
		next.Documents = append(next.Documents, fmt.Append(nil, i))
	}
	must(t, connect(t, hosted.New(hosted.FewReferences()), registry.Options{}).SetHead(t.Context(), "stable", next))
}

func TestStandardTypesAreValidImagesThroughout(t *testing.T) {
	standard := func(version string) *bundle.Bundle {
		b := storetest.Bundle(t, "app", version, "")
		objects, err := b.Objects()
		must(t, err)
		b, err = bundle.New(b.Config.Metadata, objects, bundle.Options{StandardConfigType: true})
		must(t, err)
		return b
	}
	for _, asked := range []bool{true, false} {
		var refused int
		r := hosted.New(hosted.OnlyImages(), func(next http.Handler) http.Handler {
			var mu sync.Mutex
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				next.ServeHTTP(w, r)
				if r.Method == http.MethodPut && w.Header().Get("Docker-Content-Digest") == "" {
					refused++
				}
			})
		})
		must(t, storetest.Push(t.Context(), connect(t, r, registry.Options{StandardTypes: asked}), standard("1.0.0")))
		if (refused == 0) != asked {
			t.Errorf("with StandardTypes %v, %d manifests were refused", asked, refused)
		}
		refused = 0
		must(t, storetest.Push(t.Context(), connect(t, r, registry.Options{}), standard("2.0.0")))
		if _, err := pull(t, connect(t, r, registry.Options{}), "2.0.0"); err != nil || refused > 0 {
			t.Errorf("the next writer had %d manifests refused, and its reader got %v", refused, err)
		}
	}
}

func TestDeletes(t *testing.T) {
	for name, c := range map[string]struct {
		habits habits
		want   error
	}{
		"a manifest leaves its tags behind": {},
		"tags go first":                     {habits: habits{hosted.DeletesTagsFirst()}},
		"nothing can be deleted":            {habits{hosted.NoDeletes()}, store.ErrCannotDelete},
	} {
		s, b := connect(t, hosted.New(c.habits...), registry.Options{}), storetest.Bundle(t, "app", "1.0.0", "")
		must(t, storetest.Push(t.Context(), s, b))
		must(t, s.SetTag(t.Context(), "app", "second", b.Manifest))
		for _, tag := range []string{"1.0.0", "second"} {
			if err := s.DeleteTag(t.Context(), "app", tag, b.Manifest.Digest); !errors.Is(err, c.want) {
				t.Errorf("%s: %s: got %v, want %v", name, tag, err, c.want)
			}
		}
		tags, err := s.Tags(t.Context(), "app")
		must(t, err)
		exists, err := s.Exists(t.Context(), "app", b.Manifest.Descriptor)
		if kept := c.want != nil; err != nil || exists != kept || (len(tags) == 2) != kept {
			t.Errorf("%s: the tags are %v, and that the manifest exists is %v, %v", name, tags, exists, err)
		}
	}
}

func TestALongRunKeepsToECRsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var bundles []*bundle.Bundle
		for i := range 150 {
			bundles = append(bundles, storetest.Bundle(t, fmt.Sprint("app", i), "1.0.0", ""))
		}
		r := hosted.New(hosted.ManifestsPerSecond(10), hosted.Latency(1, 20*time.Millisecond))
		var mu sync.Mutex
		refused, start := 0, time.Now()
		ctx := transport.OnRateLimit(t.Context(), func() {
			mu.Lock()
			defer mu.Unlock()
			refused++
		})
		must(t, storetest.Push(ctx, connect(t, r, registry.Options{}), bundles...))
		// A claim and a tag for each bundle take 30 s at that rate.
		if took := time.Since(start); took > time.Minute || refused > len(bundles) {
			t.Errorf("took %s, with %d requests refused", took, refused)
		}
	})
}
