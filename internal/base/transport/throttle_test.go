package transport

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type roundTripFunc func(*http.Request) *http.Response

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req), nil }

func TestOne429SlowsEveryRequestToThatHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer limiters.Delete("busy.test")
		var refused atomic.Bool
		var notices atomic.Int32
		opts := Options{Notify: func(string) { notices.Add(1) }, Base: roundTripFunc(func(*http.Request) *http.Response {
			w := httptest.NewRecorder()
			if !refused.Swap(true) {
				w.Header().Set("Retry-After", "20")
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return w.Result()
		})}
		took := func(url string) time.Duration {
			start := time.Now()
			if _, err := get(newClient(t, opts), url); err != nil {
				t.Error(err)
			}
			return time.Since(start)
		}
		go took("https://busy.test/first")
		synctest.Wait()
		if d := took("https://idle.test/"); d > 0 {
			t.Errorf("another host waited for %s", d)
		}
		if d := took("https://busy.test/second"); d < 20*time.Second {
			t.Errorf("another client of that host waited for only %s", d)
		}
		for range 200 {
			took("https://busy.test/later")
		}
		if d := took("https://busy.test/last"); d > 0 || notices.Load() != 1 {
			t.Errorf("after 200 good answers a request waits for %s; there were %d notices", d, notices.Load())
		}
	})
}
