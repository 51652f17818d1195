package bucket

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/base/transport"
)

// keyInterval is the least time between two writes of one key in Cloudflare R2
// and Google Cloud Storage.
const keyInterval = time.Second

// keyPacer keeps writes of one key apart. Stores with no such limit would only
// get slower, so it is on for those two, and for any other after its first 429.
type keyPacer struct {
	on atomic.Bool

	mu sync.Mutex
	// recent and older hold when keys were written, since and before rotated.
	recent, older map[string]time.Time
	rotated       time.Time
}

// do runs a write of key, once enough time has passed since the last one.
func (p *keyPacer) do(ctx context.Context, key string, write func(context.Context) error) error {
	if p.on.Load() {
		if err := retry.Sleep(ctx, keyInterval-time.Since(p.written(key))); err != nil {
			return err
		}
	}
	defer p.record(key)
	return write(transport.OnRateLimit(ctx, func() { p.on.Store(true) }))
}

func (p *keyPacer) written(key string) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at, ok := p.recent[key]; ok {
		return at
	}
	return p.older[key]
}

func (p *keyPacer) record(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.rotated) > keyInterval {
		p.recent, p.older, p.rotated = map[string]time.Time{}, p.recent, time.Now()
	}
	p.recent[key] = time.Now()
}
