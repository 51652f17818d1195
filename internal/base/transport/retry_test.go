package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"bundlectl.dev/internal/base/retry"
)

// skipBackoff makes the client retry at once.
func skipBackoff(client *http.Client) {
	client.Transport.(*guard).own.(*retrier).backoff = retry.Policy{}
}

func TestPassingFaultsAreRetriedWithTheBody(t *testing.T) {
	var calls atomic.Int32
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch calls.Add(1) {
		case 1:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			w.WriteHeader(http.StatusBadGateway)
		case 3:
			panic(http.ErrAbortHandler)
		default:
			_, _ = w.Write(body)
		}
	})
	client := newClient(t, Options{})
	skipBackoff(client)
	start := time.Now()
	resp, err := client.Post(s.URL, "text/plain", strings.NewReader("payload"))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, _ := io.ReadAll(resp.Body); string(got) != "payload" || calls.Load() != 4 || time.Since(start) < time.Second {
		t.Errorf("got %q after %d calls in %s", got, calls.Load(), time.Since(start))
	}
}

func TestHowOftenEachAnswerIsTried(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		retries    int
		body       io.Reader
		want       int32
	}{
		{status: 503, want: 6},
		{status: 429, retryAfter: "0", retries: 1, want: 5},
		{status: 503, retries: -1, want: 1},
		{status: 404, want: 1},
		{status: 501, want: 1},
		{status: 429, retryAfter: "86400", want: 1},
		{status: 503, body: io.MultiReader(strings.NewReader("cannot be read twice")), want: 1},
	} {
		var calls atomic.Int32
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("Retry-After", c.retryAfter)
			w.WriteHeader(c.status)
		})
		client := newClient(t, Options{Retries: c.retries})
		skipBackoff(client)
		resp, err := client.Post(s.URL, "", c.body)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if resp.StatusCode != c.status || calls.Load() != c.want {
			t.Errorf("%+v: got %d after %d calls", c, resp.StatusCode, calls.Load())
		}
	}
}

func TestAStalledPeerEndsInAnErrorThatNamesTheBlob(t *testing.T) {
	for _, method := range []string{http.MethodPut, http.MethodGet} {
		var calls atomic.Int32
		release := make(chan struct{})
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			if r.Method == http.MethodGet {
				_, _ = io.WriteString(w, "half")
				w.(http.Flusher).Flush()
			}
			<-release
		})
		client := newClient(t, Options{IdleTimeout: 200 * time.Millisecond})
		skipBackoff(client)
		var body io.Reader
		if method == http.MethodPut {
			body = bytes.NewReader(make([]byte, 32<<20)) // more than the sockets buffer
		}
		req, _ := http.NewRequest(method, s.URL+"/blobs/sha256:abc", body)
		resp, err := client.Do(req)
		if err == nil {
			_, err = io.ReadAll(resp.Body)
			_ = resp.Body.Close()
		}
		close(release)
		if !errors.Is(err, ErrIdle) || !strings.Contains(err.Error(), "sha256:abc") || calls.Load() < 2 {
			t.Errorf("%s: got %v after %d calls", method, err, calls.Load())
		}
	}
}

func TestOurOwnSlownessIsNotIdleness(t *testing.T) {
	clock := &idleClock{timeout: time.Hour, timer: time.NewTimer(time.Hour)}
	source := readerFunc(func([]byte) (int, error) {
		if clock.timer.Stop() {
			t.Error("the clock ran while the upload's source was read")
		}
		return 1, nil
	})
	_, _ = (&upload{io.NopCloser(source), clock}).Read(make([]byte, 1))
	if !clock.timer.Stop() {
		t.Error("the clock stood while the peer was to read")
	}
	_, _ = (&download{ReadCloser: io.NopCloser(strings.NewReader("x")), clock: clock}).Read(make([]byte, 1))
	if clock.timer.Stop() {
		t.Error("the clock ran between two reads of a download")
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestBrokenDownloadsResumeOnlyOnTheSameBytes(t *testing.T) {
	content := strings.Repeat("0123456789", 1000)
	for name, c := range map[string]struct {
		path          string
		etags         [2]string
		ranges, whole bool
	}{
		"with ranges":    {"/a", [2]string{`"1"`, `"1"`}, true, true},
		"without ranges": {"/blobs/sha256/abc", [2]string{}, false, true},
		"changed":        {"/a", [2]string{`"1"`, `"2"`}, true, false},
		"no identity":    {"/a", [2]string{}, true, false},
	} {
		var calls atomic.Int32
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			first := calls.Add(1) == 1
			w.Header().Set("ETag", c.etags[min(calls.Load()-1, 1)])
			switch {
			case first:
				w.Header().Set("Content-Length", strconv.Itoa(len(content)))
				_, _ = io.WriteString(w, content[:4321])
			case c.ranges:
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
			default:
				_, _ = io.WriteString(w, content)
			}
		})
		client := newClient(t, Options{})
		skipBackoff(client)
		got, err := get(client, s.URL+c.path)
		if (err == nil) != c.whole || c.whole && got != content {
			t.Errorf("%s: got %d bytes, %v", name, len(got), err)
		}
	}
}
