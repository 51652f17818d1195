package transport

import (
	"context"
	"net/http"
	"sync"
	"time"

	"bundlectl.dev/internal/base/retry"
)

// Once a host has answered 429, every request to it takes its turn. The time
// between turns grows with each further 429 and shrinks with each other answer,
// so a long run settles near the rate that the host allows.
const (
	firstInterval = 10 * time.Millisecond
	maxInterval   = time.Second
	// Below minInterval, requests no longer take turns.
	minInterval = 500 * time.Microsecond
)

// limiters holds a *limiter for each host that has answered 429. The host counts
// the requests of all of this process's clients together.
var limiters sync.Map

type rateLimitKey struct{}

// OnRateLimit returns a context whose requests call hook at each 429 that they
// get, also if a retry then succeeds.
func OnRateLimit(ctx context.Context, hook func()) context.Context {
	outer, _ := ctx.Value(rateLimitKey{}).(func())
	return context.WithValue(ctx, rateLimitKey{}, func() {
		hook()
		if outer != nil {
			outer()
		}
	})
}

// throttle paces the requests to hosts that limit their rate.
type throttle struct {
	next   http.RoundTripper
	notify func(string)
}

func (t *throttle) RoundTrip(req *http.Request) (*http.Response, error) {
	host := req.URL.Host
	if l, ok := limiters.Load(host); ok {
		if err := l.(*limiter).wait(req.Context()); err != nil {
			if req.Body != nil {
				_ = req.Body.Close()
			}
			return nil, err
		}
	}
	sent := time.Now()
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusTooManyRequests {
		if l, ok := limiters.Load(host); ok {
			l.(*limiter).speedUp()
		}
		return resp, nil
	}
	l, known := limiters.LoadOrStore(host, &limiter{turn: make(chan struct{}, 1)})
	l.(*limiter).slowDown(sent, retryAfter(resp))
	if !known && t.notify != nil {
		t.notify(host + " limits the rate of requests; slowing down")
	}
	if hook, ok := req.Context().Value(rateLimitKey{}).(func()); ok {
		hook()
	}
	return resp, nil
}

// limiter is one host's pace.
type limiter struct {
	// turn is held by the request that goes next.
	turn chan struct{}

	mu       sync.Mutex
	interval time.Duration
	// next is when the next request may go, and slowed when interval last grew.
	next, slowed time.Time
}

func (l *limiter) wait(ctx context.Context) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for wait := l.take(); wait > 0; wait = l.take() {
		if err := retry.Sleep(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

// take uses the next turn if it has come, and else returns the time until it does.
func (l *limiter) take() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait := time.Until(l.next)
	if wait <= 0 {
		l.next = time.Now().Add(l.interval)
	}
	return wait
}

// slowDown counts the requests that were under way together as one.
func (l *limiter) slowDown(sent time.Time, pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if sent.After(l.slowed) {
		l.interval = min(max(l.interval*3/2, firstInterval), maxInterval)
		l.slowed = time.Now()
	}
	if until := time.Now().Add(pause); pause <= maxRetryAfter && until.After(l.next) {
		l.next = until
	}
}

func (l *limiter) speedUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.interval -= l.interval / 32
	if l.interval < minInterval {
		l.interval = 0
	}
}
