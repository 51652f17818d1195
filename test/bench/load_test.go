package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/bundle"
)

// BenchmarkLoad has 5,000 connections poll once a second for 30 seconds, while
// the channel changes every second and the catalog is away for the middle ten.
// One more keeps the cache full. A wrong answer fails it.
func BenchmarkLoad(b *testing.B) {
	b.Run("10000", func(b *testing.B) { load(b, 100, "the server's memory under load, 10,000 entries") })
	b.Run("100000", func(b *testing.B) { load(b, 1000, "the same on 100,000 entries") })
}

func load(b *testing.B, addons int, work string) {
	const connections, cacheMB = 5000, 32
	root := bigCatalog(b, addons)
	origin := store.NewTree(dir.New(root))
	large := make([]*bundle.Bundle, 2*cacheMB) // of 1 MB each
	for i := range large {
		large[i] = storetest.Bundle(b, fmt.Sprint("large", i), "1.0.0", strings.Repeat(sixteenKB, 60))
	}
	check(b, storetest.Push(b.Context(), origin, large...))
	// A release is two add-ons in one head: an answer with both must have one number.
	release := func(n int) error {
		lib := storetest.Bundle(b, "lib", fmt.Sprintf("1.%d.0", n), fmt.Sprintf("release-%d %s", n, sixteenKB))
		app := storetest.Bundle(b, "app", fmt.Sprintf("1.%d.0", n), fmt.Sprintf("release-%d", n))
		objects, err := app.Objects()
		if err != nil {
			return err
		}
		app.Config.Requires = []bundle.Requirement{{Name: "lib"}}
		if app, err = bundle.New(app.Config.Metadata, objects, bundle.Options{}); err != nil {
			return err
		}
		return storetest.Push(b.Context(), origin, lib, app)
	}
	check(b, release(0))
	cold := storetest.Bundle(b, "cold", "1.0.0", sixteenKB) // in no channel, so nothing warms it
	w, err := publish.Open(b.Context(), origin, publish.Options{})
	check(b, err)
	_, err = w.Push(b.Context(), []publish.Item{{Bundle: cold}}, publish.PushOptions{})
	check(b, err)

	var away atomic.Bool
	var coldReads atomic.Int64
	catalog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if away.Load() {
			panic(http.ErrAbortHandler)
		}
		if strings.HasSuffix(r.URL.Path, cold.Layer.Digest.Encoded()) {
			coldReads.Add(1)
			time.Sleep(200 * time.Millisecond) // so that the burst finds it under way
		}
		http.FileServer(http.Dir(root)).ServeHTTP(w, r)
	}))
	defer catalog.Close()
	url, server := testenv.NewShell(b).Serve(catalog.URL, "--refresh", "500ms", "--cache-size", fmt.Sprint(cacheMB, "MB"))

	ctx, stop := context.WithCancel(b.Context())
	var f fleet
	var clusters, connected sync.WaitGroup
	burst := make(chan struct{})
	for i := range connections + 1 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		check(b, err)
		connected.Add(1)
		clusters.Go(func() {
			defer conn.Close()
			c := &poller{fleet: &f, conn: conn, in: bufio.NewReader(conn)}
			c.get("/healthz")
			connected.Done()
			if i == connections {
				c.churn(ctx, large)
				return
			}
			<-burst
			c.get("/packages/cold/1.0.0/manifest.yaml")
			c.poll(ctx)
		})
	}
	connected.Wait()
	close(burst)
	const releases = 30
	for n := 1; n <= releases; n++ {
		next := time.After(time.Second)
		away.Store(n > 10 && n <= 20)
		check(b, release(n))
		<-next
	}
	testenv.Eventually(b, "the last release to be served", func() bool { return f.newest.Load() == releases })
	stop()
	clusters.Wait()

	status := testenv.ReadFile(b, fmt.Sprintf("/proc/%d/status", server.Cmd.Process.Pid))
	kibibytes, err := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindStringSubmatch(status)[1], 64)
	check(b, err)
	peak, limit := cost{megabytes: kibibytes * 1024 / 1e6}, cost{megabytes: cacheMB + 200}
	if fault := f.fault.Load(); fault != nil || coldReads.Load() != 1 {
		b.Errorf("%d reads of the cold manifest; first fault: %v", coldReads.Load(), fault)
	}
	b.Logf("%d answers; %d read of the cold manifest", f.answers.Load(), coldReads.Load())
	row(work, "cache limit + 200 MB", peak.memory(), limit.memory(), limit.megabytes/peak.megabytes, 1)
}

// fleet is what all pollers have seen.
type fleet struct {
	answers, newest atomic.Int64
	fault           atomic.Value
}

type poller struct {
	*fleet
	conn net.Conn
	in   *bufio.Reader
	etag string
}

func (p *poller) fail(format string, args ...any) {
	p.fault.CompareAndSwap(nil, fmt.Sprintf(format, args...))
}

// get returns a body, which is empty for a 304 or a fault.
func (p *poller) get(path string) string {
	_ = p.conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = fmt.Fprintf(p.conn, "GET %s HTTP/1.1\r\nHost: bench\r\nIf-None-Match: %s\r\n\r\n", path, p.etag)
	resp, err := http.ReadResponse(p.in, nil)
	if err != nil {
		p.fail("%s: %v", path, err)
		return ""
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || (resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusNotModified) {
		p.fail("%s: %s, %v: %.200s", path, resp.Status, err, body)
		return ""
	}
	p.answers.Add(1)
	p.etag = resp.Header.Get("ETag")
	return string(body)
}

// churn asks in turn for more than the cache can hold.
func (p *poller) churn(ctx context.Context, large []*bundle.Bundle) {
	for n := 0; ctx.Err() == nil; n++ {
		p.get("/channels/stable/1.31/" + large[n%len(large)].Config.Name + ".yaml")
		time.Sleep(50 * time.Millisecond)
	}
}

func (p *poller) poll(ctx context.Context) {
	path := fmt.Sprintf("/channels/stable/v1.%d.%d/app/all.yaml", 28+rand.IntN(6), rand.IntN(10))
	var last int64
	for pause := rand.N(time.Second); ; pause = time.Second {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		body := p.get(path)
		if body == "" {
			continue
		}
		var numbers []int64
		for _, after := range strings.Split(body, "release-")[1:] {
			var n int64
			_, _ = fmt.Sscan(after[:strings.IndexAny(after, " \n\"")], &n)
			numbers = append(numbers, n)
		}
		if len(numbers) != 2 || numbers[0] != numbers[1] || numbers[0] < last {
			p.fail("after release %d, an answer had releases %v", last, numbers)
			continue
		}
		if last = numbers[0]; last > p.newest.Load() {
			p.newest.Store(last)
		}
	}
}
