// Package hosted imitates the habits of hosted registries, in front of
// go-containerregistry's own registry. It needs no socket, so that a test can run
// it on the clock of package synctest, where two minutes take no time.
package hosted

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Habit changes how a registry answers.
type Habit func(next http.Handler) http.Handler

// Registry is both an [http.Handler] and an [http.RoundTripper] that leads to it.
type Registry struct {
	http.Handler
	// Host is a name that no other registry in this process has.
	Host string
}

var hosts atomic.Int32

// New returns an empty registry. The first habit is the one nearest to it.
func New(habits ...Habit) *Registry {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	for _, habit := range habits {
		handler = habit(handler)
	}
	return &Registry{handler, fmt.Sprintf("registry%d.test", hosts.Add(1))}
}

// RoundTrip implements [http.RoundTripper].
func (r *Registry) RoundTrip(req *http.Request) (*http.Response, error) {
	in := req.Clone(req.Context())
	in.Body = http.NoBody
	if req.Body != nil {
		body, err := io.ReadAll(req.Body)
		_ = req.Body.Close()
		if err != nil {
			return nil, err
		}
		in.Body = io.NopCloser(bytes.NewReader(body))
	}
	resp := record(r, in).Result()
	resp.Request = req
	return resp, nil
}

func record(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func replay(w http.ResponseWriter, recorded *httptest.ResponseRecorder) {
	for key, values := range recorded.Header() {
		w.Header()[key] = values
	}
	w.WriteHeader(recorded.Code)
	_, _ = w.Write(recorded.Body.Bytes())
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"errors": []any{map[string]string{"code": code, "message": "imitated"}}})
}

// when makes a habit of what a registry does with some requests.
func when(match func(*http.Request) bool, do func(http.ResponseWriter, *http.Request, http.Handler)) Habit {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if match(r) {
				do(w, r, next)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// Latency delays each request and each answer by a seeded random time below limit.
func Latency(seed uint64, limit time.Duration) Habit {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	pause := func() {
		mu.Lock()
		d := time.Duration(random.Int64N(int64(limit)))
		mu.Unlock()
		time.Sleep(d)
	}
	return when(func(*http.Request) bool { return true }, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		pause()
		next.ServeHTTP(w, r)
		pause()
	})
}
