package server

import (
	"bytes"
	"container/list"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// entryOverhead is about what an entry and its key cost beside the value.
	entryOverhead = 512
	// loadTimeout ends a load, which outlives the request that started it.
	loadTimeout = 5 * time.Minute
)

// cache holds blobs, rendered bodies and their headers, within a limit on their
// total size. A value is a []byte or a *response. It evicts by second chance
// rather than by exact recency, so that a hit needs only a read lock.
type cache struct {
	ctx   context.Context // the server's life
	limit int64

	mu      sync.RWMutex
	entries map[any]*entry
	loading map[any]*pendingLoad
	queue   list.List // of the entries that are not pinned, oldest first
	size    int64
	pinned  int64 // the part of size that cannot be evicted
}

type entry struct {
	key, value any
	size       int64
	used       atomic.Bool
	pins       int
	queued     *list.Element
}

// pendingLoad is shared by all who ask for a key while it is being loaded.
type pendingLoad struct {
	done  chan struct{}
	value any
	err   error
}

// loader reads or renders bytes that are not in the cache.
type loader func(context.Context) ([]byte, error)

func newCache(ctx context.Context, limit int64) *cache {
	return &cache{ctx: ctx, limit: limit, entries: map[any]*entry{}, loading: map[any]*pendingLoad{}}
}

// get returns the value under key, or nil.
func (c *cache) get(key any) any {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[key].use()
}

func (e *entry) use() any {
	if e == nil {
		return nil
	}
	if !e.used.Load() { // a store on every hit would bounce the line between cores
		e.used.Store(true)
	}
	return e.value
}

// load returns the value under key, and calls produce if it is not there. A burst
// shares one call, which carries on if the first to ask hangs up. Errors are not kept.
func load[V any](ctx context.Context, c *cache, key any, produce func(context.Context) (V, error)) (V, error) {
	c.mu.Lock()
	if value, ok := c.entries[key].use().(V); ok {
		c.mu.Unlock()
		return value, nil
	}
	return produceAndUnlock(ctx, c, key, produce)
}

// reload is load for bytes that can change: it always calls produce.
func (c *cache) reload(ctx context.Context, key any, produce loader) ([]byte, error) {
	c.mu.Lock()
	return produceAndUnlock(ctx, c, key, produce)
}

func produceAndUnlock[V any](
	ctx context.Context, c *cache, key any, produce func(context.Context) (V, error),
) (V, error) {
	p := c.loading[key]
	if p == nil {
		p = &pendingLoad{done: make(chan struct{})}
		c.loading[key] = p
		go c.run(p, key, func(ctx context.Context) (any, error) { return produce(ctx) })
	}
	c.mu.Unlock()
	select {
	case <-p.done:
		value, _ := p.value.(V)
		return value, p.err
	case <-ctx.Done():
		return *new(V), context.Cause(ctx)
	}
}

func (c *cache) run(p *pendingLoad, key any, produce func(context.Context) (any, error)) {
	ctx, cancel := context.WithTimeout(c.ctx, loadTimeout)
	defer cancel()
	defer func() {
		// net/http contains a handler's panic, but this is not its goroutine.
		if cause := recover(); cause != nil {
			p.err = fmt.Errorf("panic while loading %v: %v", key, cause)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.loading, key)
		if p.err == nil {
			c.add(key, p.value)
		}
		close(p.done)
	}()
	p.value, p.err = produce(ctx)
	if data, ok := p.value.([]byte); ok && cap(data) > len(data)+len(data)/8 {
		p.value = bytes.Clone(data)
	}
}

// add returns nil for a value that does not fit.
func (c *cache) add(key, value any) *entry {
	if old := c.entries[key]; old != nil && old.pins > 0 {
		return old
	} else if old != nil {
		c.evict(old)
	}
	e := &entry{key: key, value: value, size: entryOverhead}
	switch value := value.(type) {
	case []byte:
		e.size += int64(cap(value))
	case *response:
		e.size += responseOverhead
	}
	if e.size > c.limit-c.pinned {
		return nil
	}
	for chances := c.queue.Len(); c.size+e.size > c.limit; chances-- {
		if oldest := c.queue.Front().Value.(*entry); oldest.used.Swap(false) && chances > 0 {
			c.queue.MoveToBack(oldest.queued)
		} else {
			c.evict(oldest)
		}
	}
	c.size += e.size
	c.entries[key] = e
	e.queued = c.queue.PushBack(e)
	return e
}

func (c *cache) evict(e *entry) {
	c.queue.Remove(e.queued)
	delete(c.entries, e.key)
	c.size -= e.size
}

// evictIf evicts the entries whose keys match, unless they are pinned.
func (c *cache) evictIf(matches func(key any) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, e := range c.entries {
		if e.pins == 0 && matches(key) {
			c.evict(e)
		}
	}
}

// pin keeps data until unpin is called as often. It reports false if that would
// take more than half of the cache.
func (c *cache) pin(key any, data []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		e = c.add(key, data)
	}
	if e == nil || e.pins == 0 && c.pinned+e.size > c.limit/2 {
		return false
	}
	if e.pins == 0 {
		c.queue.Remove(e.queued)
		c.pinned += e.size
	}
	e.pins++
	return true
}

func (c *cache) unpin(keys ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		e := c.entries[key]
		e.pins--
		if e.pins == 0 {
			e.queued = c.queue.PushBack(e)
			c.pinned -= e.size
		}
	}
}

func (c *cache) isPinned(key any) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	e := c.entries[key]
	return e != nil && e.pins > 0
}

// fits reports whether a value of this size is kept, however much is pinned.
func (c *cache) fits(size int) bool { return int64(size+size/8+entryOverhead) <= c.limit/2 }

func (c *cache) used() int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.size
}
