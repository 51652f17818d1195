package server

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"bundlectl.dev/pkg/bundle"
)

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestCacheKeepsItsLimitAndItsPins(t *testing.T) {
	const limit = 100_000
	c, random := newCache(t.Context(), limit), rand.New(rand.NewPCG(1, 2))
	var pinned []any
	for range 5000 {
		n := random.IntN(60)
		key, data := fmt.Sprint(n), bytes.Repeat([]byte{byte(n)}, n*n*30)
		switch random.IntN(6) {
		case 0:
			if c.pin(key, data) {
				pinned = append(pinned, key)
			}
		case 1:
			if len(pinned) > 0 {
				c.unpin(pinned[0])
				pinned = pinned[1:]
			}
		case 2:
			_, _ = c.reload(t.Context(), key, func(context.Context) ([]byte, error) { return data, nil })
		default:
			got, err := load(t.Context(), c, key, func(context.Context) ([]byte, error) { return data, nil })
			if err != nil || !bytes.Equal(got, data) {
				t.Fatalf("%s: got %d bytes, %v", key, len(got), err)
			}
		}
		var reachable int64
		for _, e := range c.entries {
			reachable += int64(len(e.value.([]byte)))
		}
		if reachable > c.used() || c.used() > limit || c.pinned > limit/2 {
			t.Fatalf("%d bytes reachable, %d counted, %d pinned", reachable, c.used(), c.pinned)
		}
		for _, key := range pinned {
			if c.get(key) == nil {
				t.Fatalf("%s was evicted while pinned", key)
			}
		}
	}
}

func TestALoadOutlivesItsFirstAskerAndKeepsNoError(t *testing.T) {
	c := newCache(t.Context(), 1<<20)
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	release := make(chan struct{})
	_, err := load(gone, c, "k", func(ctx context.Context) ([]byte, error) {
		<-release
		return []byte("first"), ctx.Err()
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(release)
	second := func(context.Context) ([]byte, error) { return []byte("second"), nil }
	if got, err := load(t.Context(), c, "k", second); string(got) != "first" {
		t.Errorf("got %q, %v", got, err)
	}

	if _, err := load(t.Context(), c, "p", func(context.Context) ([]byte, error) { panic("bug") }); err == nil {
		t.Error("a panic gave no error")
	}
	if got, err := load(t.Context(), c, "p", second); string(got) != "second" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestACatalogLargerThanTheCacheIsStillServed(t *testing.T) {
	o := newOrigin(t)
	var bundles []*bundle.Bundle
	for i, size := range []int{100, 100, 100, 100, 100, 100, 700} {
		bundles = append(bundles, paddedAddon(t, fmt.Sprintf("app%d@1.0.0", i), "", hex.EncodeToString(noise(byte(i), size<<10))))
	}
	o.push("stable", bundles...)
	s := newTestServer(t, o.dir, func(cfg *Config) { cfg.CacheSize = 1 << 20 })
	s.warmUp()
	for range 2 {
		for _, b := range bundles {
			s.do(strings.Replace(appYAML, "app", b.Config.Name, 1)).is(b.YAML)
			if used := s.metric("cache_bytes"); used > 1<<20 {
				t.Fatalf("the cache holds %v bytes", used)
			}
		}
	}
	if !s.pinned.isFull() {
		t.Error("every bundle was pinned")
	}
}
