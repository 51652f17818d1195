package transport

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"bundlectl.dev/internal/base/retry"
)

// maxRetryAfter is the longest that a server may make us wait. Past it, its own
// answer says more than a command that seems to hang.
const maxRetryAfter = 2 * time.Minute

var defaultBackoff = retry.Policy{Delay: 100 * time.Millisecond, MaxDelay: 5 * time.Second}

// errStatus marks a response that is worth asking for again.
var errStatus = errors.New("retryable status")

// retrier sends a request again after a failure that may pass.
type retrier struct {
	next    http.RoundTripper
	retries int
	backoff retry.Policy
}

func (r *retrier) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.send(req)
	if err == nil && r.retries > 0 && resumable(req, resp) {
		resp.Body = newResumer(r, req, resp)
	}
	return resp, err
}

func (r *retrier) send(req *http.Request) (resp *http.Response, err error) {
	if req.Body != nil && req.Body != http.NoBody && req.GetBody == nil {
		return r.next.RoundTrip(req)
	}
	retried := -1
	policy := r.backoff
	policy.If = func(err error) bool { return errors.Is(err, errStatus) || r.errorRetries(err) > 0 }
	err = policy.Do(req.Context(), func() error {
		out := req
		retried++
		if retried > 0 && req.GetBody != nil {
			out = req.WithContext(req.Context())
			if out.Body, err = req.GetBody(); err != nil {
				return err
			}
		}
		resp, err = r.next.RoundTrip(out) //nolint:bodyclose // closed below, or by the caller
		if err != nil {
			if retried > 0 && retried >= r.errorRetries(err) {
				return retry.Final(err)
			}
			return err
		}
		wait := retryAfter(resp)
		if retried >= r.statusRetries(resp.StatusCode) || wait > maxRetryAfter {
			return nil
		}
		if resp.StatusCode == http.StatusTooManyRequests && resp.Header.Get("Retry-After") == "" {
			wait = time.Second // most limits are by the second
		}
		_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // keeps the connection
		_ = resp.Body.Close()
		return retry.After(errStatus, wait)
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// statusRetries is how many retries a status is worth.
func (r *retrier) statusRetries(code int) int {
	switch code {
	case http.StatusTooManyRequests:
		return 4 * r.retries // the server is well, and a long run meets many of these
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported, http.StatusInsufficientStorage:
		return 0
	}
	if code == http.StatusRequestTimeout || code >= 500 {
		return r.retries
	}
	return 0
}

// errorRetries is how many retries an error is worth.
func (r *retrier) errorRetries(err error) int {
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
	signs := []string{"server closed idle connection", "connection broken", "GOAWAY", "stream error", "connection lost"}
	for _, sign := range signs {
		if strings.Contains(err.Error(), sign) {
			return true
		}
	}
	return false
}

// retryAfter is how long a response asks us to wait.
func retryAfter(resp *http.Response) time.Duration {
	value := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return 0
}
