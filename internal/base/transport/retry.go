package transport

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// maxRetryAfter is the longest that a server may make us wait. Past it, its
	// own answer says more than a command that seems to hang.
	maxRetryAfter = 2 * time.Minute
)

// retrier sends a request again after a failure that may pass.
type retrier struct {
	next    http.RoundTripper
	retries int
	sleep   func(context.Context, time.Duration) error
}

func (r *retrier) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.send(req)
	if err == nil && r.retries > 0 && resumable(req, resp) {
		resp.Body = newResumer(r, req, resp)
	}
	return resp, err
}

func (r *retrier) send(req *http.Request) (*http.Response, error) {
	replayable := req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
	out := req
	for attempt := 0; ; attempt++ {
		resp, err := r.next.RoundTrip(out)
		if !replayable || req.Context().Err() != nil || attempt >= r.allowance(resp, err) {
			return resp, err
		}
		wait := backoff(attempt)
		if resp != nil {
			asked := retryAfter(resp.Header.Get("Retry-After"))
			if asked > maxRetryAfter {
				return resp, nil
			}
			wait = max(wait, asked)
			_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // keeps the connection
			_ = resp.Body.Close()
		}
		if err := r.sleep(req.Context(), wait); err != nil {
			return nil, err
		}
		if req.GetBody != nil {
			out = req.WithContext(req.Context())
			if out.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// allowance is how many retries an outcome is worth.
func (r *retrier) allowance(resp *http.Response, err error) int {
	if err != nil {
		return r.errorAllowance(err)
	}
	switch code := resp.StatusCode; {
	case code == http.StatusTooManyRequests:
		return 2 * r.retries // the server is well, and a long run meets many of these
	case code == http.StatusNotImplemented, code == http.StatusHTTPVersionNotSupported, code == http.StatusInsufficientStorage:
		return 0
	case code == http.StatusRequestTimeout, code >= 500:
		return r.retries
	}
	return 0
}

func (r *retrier) errorAllowance(err error) int {
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return 0
	}
	op, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, ErrIdle), isNetwork && op.Timeout():
		return min(r.retries, 1) // each try costs a whole timeout
	case isNetwork && op.Op == "remote error":
		return 0 // a TLS alert: the peer refuses us
	case isNetwork && op.Op == "dial":
		return min(r.retries, 2) // more often a wrong address than a restart
	case isNetwork, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), connectionLost(err):
		return r.retries
	}
	return 0
}

// connectionLost goes by the text, as net/http exports none of these errors.
func connectionLost(err error) bool {
	for _, sign := range []string{"server closed idle connection", "connection broken", "GOAWAY", "stream error", "connection lost"} {
		if strings.Contains(err.Error(), sign) {
			return true
		}
	}
	return false
}

func backoff(attempt int) time.Duration {
	d := min(firstBackoff<<min(attempt, 10), maxBackoff)
	return d/2 + rand.N(d/2)
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return 0
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
