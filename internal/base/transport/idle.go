package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// ErrIdle marks a request that was given up because no byte moved.
var ErrIdle = errors.New("idle timeout")

// watchdog cancels a request whose peer has stopped reading or writing. A limit
// on the whole request would be too short for a large image or too long for a
// dead peer.
type watchdog struct {
	next    http.RoundTripper
	timeout time.Duration
}

func (w *watchdog) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	clock := &idleClock{timeout: w.timeout, timer: time.AfterFunc(w.timeout, func() {
		cancel(fmt.Errorf("%w: %s%s made no progress for %s", ErrIdle, req.URL.Host, req.URL.EscapedPath(), w.timeout))
	})}
	out := req.WithContext(ctx)
	if req.Body != nil && req.Body != http.NoBody {
		out.Body = &upload{req.Body, clock}
		out.GetBody = nil // or net/http could resend a body that nothing watches
	}
	resp, err := w.next.RoundTrip(out)
	clock.endUpload()
	if err != nil {
		err = idleCause(ctx, err)
		cancel(nil)
		return nil, err
	}
	cause := func(err error) error { return idleCause(ctx, err) }
	resp.Body = &download{ReadCloser: resp.Body, clock: clock, cause: cause, cancel: cancel}
	return resp, nil
}

func idleCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, ErrIdle) {
		return cause
	}
	return err
}

// idleClock runs only while we wait for the peer, and not while our own side is
// slow to supply or take bytes.
type idleClock struct {
	timeout time.Duration
	timer   *time.Timer

	mu       sync.Mutex
	answered bool
}

func (c *idleClock) duringUpload(run bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.answered: // a peer may answer before it has read everything
	case run:
		c.timer.Reset(c.timeout)
	default:
		c.timer.Stop()
	}
}

func (c *idleClock) endUpload() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered = true
	c.timer.Stop()
}

type upload struct {
	io.ReadCloser
	clock *idleClock
}

func (u *upload) Read(p []byte) (int, error) {
	u.clock.duringUpload(false)
	defer u.clock.duringUpload(true)
	return u.ReadCloser.Read(p)
}

type download struct {
	io.ReadCloser
	clock  *idleClock
	cause  func(error) error
	cancel context.CancelCauseFunc
}

func (d *download) Read(p []byte) (int, error) {
	d.clock.timer.Reset(d.clock.timeout)
	n, err := d.ReadCloser.Read(p)
	d.clock.timer.Stop()
	if err != nil && err != io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		err = d.cause(err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.ReadCloser.Close()
}
