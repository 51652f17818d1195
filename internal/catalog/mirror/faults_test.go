package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// fuse kills a run at its nth write: that write may still land, and nothing
// after it does, the run's own tidying included.
type fuse struct {
	left  atomic.Int64
	lands bool
	kill  context.CancelFunc
}

var errKilled = errors.New("killed")

func (f *fuse) write(do func() error) error {
	left := f.left.Add(-1)
	if left > 0 {
		return do()
	}
	if left == 0 && f.lands {
		_ = do()
	}
	f.kill()
	return errKilled
}

func (f *fuse) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		next.ServeHTTP(w, r)
		return
	}
	answer := httptest.NewRecorder()
	// Not with the client's context, so that no write outlasts the request.
	if f.write(func() error { next.ServeHTTP(answer, r.WithContext(context.WithoutCancel(r.Context()))); return nil }) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	replay(w, answer)
}

func replay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	for key, values := range answer.Header() {
		w.Header()[key] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

type fusedFiles struct {
	store.Files
	*fuse
}

func (f fusedFiles) Write(ctx context.Context, path string, size int64, open store.Opener, h store.Headers) error {
	return f.write(func() error { return f.Files.Write(ctx, path, size, open, h) })
}

func (f fusedFiles) Copy(ctx context.Context, from, to string, h store.Headers) error {
	return f.write(func() error { return f.Files.Copy(ctx, from, to, h) })
}

func (f fusedFiles) Remove(ctx context.Context, path string) error {
	return f.write(func() error { return f.Files.Remove(ctx, path) })
}

func (f fusedFiles) Update(ctx context.Context, path string, h store.Headers, edit func([]byte) ([]byte, error)) error {
	var after error
	err := f.Files.Update(ctx, path, h, func(old []byte) (data []byte, err error) {
		next, err := edit(old)
		if err == nil && next != nil {
			after = f.write(func() error { data = next; return nil })
		}
		return data, err
	})
	return errors.Join(err, after)
}

// trial is a catalog that a command takes from an old state to a new one.
type trial struct {
	world
	services *services
	kind     string
	// command is push or mirror.
	command string
	opts    mirror.Options
	// old and next are the sources of a mirror, and views what each gives.
	old, next string
	views     [2]map[string]string
}

var (
	oldBundles = []string{"app@1.0.0; kube 1.31", "gone@1.0.0; kube 1.31"}
	newBundles = []string{"app@2.0.0; kube 1.31; requires lib", "lib@1.0.0; kube 1.31"}
)

func newTrial(w world, s *services) trial {
	tr := trial{world: w, services: s, old: w.path("old"), next: w.path("next")}
	tr.opts = mirror.Options{Views: []routes.Family{routes.FamilyKops}, Prune: true}
	w.push(tr.next, stable, oldBundles...)
	w.mirror(tr.next, tr.old, tr.opts)
	w.push(tr.next, stable, newBundles...)
	w.edit(tr.next, "gone@1.0.0", channel.Edit{Op: channel.OpRemove})
	w.mirror(tr.next, "new", tr.opts)
	tr.views = [2]map[string]string{w.files("old"), w.files("new")}
	return tr
}

// prepare returns a new place, empty or in the old state.
func (tr trial) prepare(empty bool) (address string, proxy *testenv.Proxy) {
	if address = tr.TempDir() + "/" + tr.kind; tr.kind == "registry" || tr.kind == "s3" {
		address, proxy = tr.services.place(tr.kind)
	}
	if !empty && tr.command == "push" {
		tr.push(address, stable, oldBundles...)
	} else if !empty {
		_, err := tr.try(tr.old, address, tr.opts)
		tr.ok(err)
	}
	return address, proxy
}

func (tr trial) do(ctx context.Context, from string, s store.Store) error {
	if tr.command == "push" {
		return tr.pushTo(ctx, s, stable, newBundles...)
	}
	_, err := mirror.Run(ctx, tr.open(from, catalog.Read), s, tr.opts)
	return errors.Join(err, s.Close(ctx))
}

// kill runs the command until its nth write, and returns how many it tried.
func (tr trial) kill(address string, proxy *testenv.Proxy, n int64, lands bool) int64 {
	ctx, cancel := context.WithCancel(tr.Context())
	defer cancel()
	f, s := &fuse{lands: lands, kill: cancel}, tr.open(address, catalog.Mirror)
	if f.left.Store(n); proxy == nil {
		s = store.NewTree(fusedFiles{s.(store.FileStore).Files(), f})
	} else {
		var open sync.RWMutex
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			open.RLock()
			defer open.RUnlock()
			f.intercept(w, r, next)
		})
		defer proxy.Intercept(nil)
		defer open.Unlock()
		defer open.Lock() // waits for the writes that are under way
	}
	if err := tr.do(ctx, tr.next, s); ctx.Err() == nil {
		tr.ok(err)
	}
	return n - f.left.Load()
}

// read is a reader's view: the channel is absent, old or new; every bundle
// that it names is there; and each static view is wholly old or wholly new.
func (tr trial) read(what, address string, wasEmpty bool) {
	tr.Helper()
	ctx, s := tr.Context(), tr.open(address, catalog.Read)
	c := client.FromSource(s, client.Options{})
	ch, err := c.Channel(ctx, "stable")
	if err != nil && (!wasEmpty || !errors.Is(err, store.ErrNotFound)) {
		tr.Fatalf("%s: %v", what, err)
	} else if err == nil {
		if (ch.Entry("app", "2.0.0") == nil) != (ch.Entry("lib", "1.0.0") == nil) {
			tr.Fatalf("%s: the channel has half of a change", what)
		}
		for _, e := range routes.List(ch).Entries {
			if _, err := c.Bundle(ctx, e.Pick(e.Name)); err != nil {
				tr.Fatalf("%s: %v", what, err)
			}
		}
	}
	tree, isTree := s.(store.FileStore)
	if !isTree || tr.command == "push" || !mirror.HasViews(s) {
		return
	}
	for _, path := range matching(slices.Concat(keys(tr.views[0]), keys(tr.views[1])), "kops/") {
		data, err := tree.ReadFile(ctx, path, 1<<20)
		old, next := tr.views[0][path], tr.views[1][path]
		if wasEmpty {
			old = ""
		}
		if (err != nil && !errors.Is(err, store.ErrNotFound)) || (string(data) != old && string(data) != next) {
			tr.Fatalf("%s: %s is neither old nor new: %q, %v", what, path, data, err)
		}
		for _, link := range strings.Split(string(data), `manifest: "`)[1:] {
			link, _, _ = strings.Cut(link, `"`)
			if _, err := tree.Files().Stat(ctx, "kops/stable/1.31/"+link); err != nil {
				tr.Fatalf("%s: %s links to a view that is not there: %v", what, path, err)
			}
		}
	}
}

// finish runs the command again, which must end in the new state, and clean.
func (tr trial) finish(what, address string) {
	tr.Helper()
	s := tr.open(address, catalog.Mirror)
	if tree, ok := s.(store.FileStore); ok && tr.kind != "site.tar" { // as if the lease had run out
		tr.ok(tree.Files().Remove(tr.Context(), ".lease"))
	}
	tr.opts.LeaseTime = 150 * time.Millisecond
	if err := tr.do(tr.Context(), tr.next, s); err != nil {
		tr.Fatalf("%s, and then: %v", what, err)
	}
	if err := tr.verify(address).Err(); err != nil {
		tr.Fatalf("%s, and then: %v", what, err)
	}
	_, entry, err := client.FromSource(tr.open(address, catalog.Read), client.Options{}).Exact(tr.Context(), "stable", "app", "2.0.0")
	if entry == nil || (tr.command == "mirror" && fmt.Sprint(tr.holds(address)) != "[app@1.0.0 app@2.0.0 lib@1.0.0]") {
		tr.Fatalf("%s, and then the new state is not there: %v", what, err)
	}
}

func TestFaults(t *testing.T) {
	base := newTrial(newWorld(t), startServices(t))
	for _, c := range []struct {
		command, kind string
		seeds         uint64
	}{
		{"mirror", "dir", 70}, {"mirror", "site.tar", 14}, {"mirror", "registry", 16}, {"mirror", "s3", 20},
		{"push", "dir", 44}, {"push", "registry", 20}, {"push", "s3", 16},
	} {
		t.Run(fmt.Sprintf("%s to %s killed at %d points", c.command, c.kind, c.seeds), func(t *testing.T) {
			tr := base
			tr.TB, tr.command, tr.kind = t, c.command, c.kind
			var writes [2]int64
			for i := range writes {
				address, proxy := tr.prepare(i == 0)
				writes[i] = tr.kill(address, proxy, 1<<30, true)
			}
			for seed := range c.seeds {
				rng, empty := rand.New(rand.NewPCG(seed, 2)), seed%2 == 0
				at, lands := 1+rng.Int64N(writes[seed%2]), rng.IntN(2) == 0
				what := fmt.Sprintf("seed %d, killed at write %d of %d (landed: %v)", seed, at, writes[seed%2], lands)
				address, proxy := tr.prepare(empty)
				tr.kill(address, proxy, at, lands)
				tr.read(what, address, empty)
				tr.finish(what, address)
			}
		})
	}
	for _, c := range [][3]string{{"mirror", "registry", "s3"}, {"mirror", "s3", "registry"}, {"push", "registry", "s3"}, {"push", "s3", "registry"}} {
		t.Run(c[0]+" to "+c[1]+" under 500s, resets and corrupt bytes", func(t *testing.T) {
			tr := base
			tr.TB, tr.command, tr.kind = t, c[0], c[1]
			from, source := tr.services.place(c[2])
			tr.mirror(tr.next, from, mirror.Options{})
			faults := 0
			for seed := range uint64(4) {
				address, destination := tr.prepare(seed == 0)
				w := &weather{rng: rand.New(rand.NewPCG(seed, 3))}
				source.Intercept(w.intercept)
				destination.Intercept(w.intercept)
				err := tr.do(t.Context(), from, tr.open(address, catalog.Mirror))
				source.Intercept(nil)
				destination.Intercept(nil)
				what := fmt.Sprintf("seed %d, which ended with %v", seed, err)
				t.Log(what)
				tr.read(what, address, seed == 0)
				tr.finish(what, address)
				faults += w.count()
			}
			if faults < 4 {
				t.Errorf("only %d faults were injected", faults)
			}
		})
	}
}

// weather spoils about one request in eight.
type weather struct {
	mu     sync.Mutex
	rng    *rand.Rand
	faults int
}

func (s *weather) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults
}

func (s *weather) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	s.mu.Lock()
	fault, at := s.rng.IntN(48), s.rng.Float64()
	if fault < 6 {
		s.faults++
	}
	s.mu.Unlock()
	flip := func(data []byte) []byte {
		if len(data) > 0 {
			data[int(at*float64(len(data)))] ^= 1
		}
		return data
	}
	if fault == 0 {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	if fault == 1 {
		body, _ := io.ReadAll(r.Body)
		r.Body, _ = store.Bytes(flip(body))()
	}
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	switch fault {
	case 2: // done, but said to have failed
		answer = httptest.NewRecorder()
		answer.Code = http.StatusBadGateway
	case 3:
		panic(http.ErrAbortHandler)
	case 4:
		answer.Body.Truncate(int(at * float64(answer.Body.Len())))
		replay(w, answer)
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case 5:
		flip(answer.Body.Bytes())
	}
	replay(w, answer)
}

func TestAResumedRunMovesOnlyWhatIsMissing(t *testing.T) {
	w := newWorld(t)
	tr := newTrial(w, nil)
	tr.command = "mirror"
	whole := w.mirror(tr.next, "whole", tr.opts)
	for _, kind := range []string{"site", "site.tar"} {
		tr.kill(kind, nil, 12, false)
		if kind == "site" {
			w.fails(w.verify(kind).Err(), layout.ReceiptPath, "has not finished")
		}
		opts := tr.opts
		opts.LeaseTime = 50 * time.Millisecond
		report := w.mirror(tr.next, kind, opts)
		if report.UpToDate || report.Blobs.Skipped == 0 || report.Blobs.Copied+report.Blobs.Skipped != whole.Blobs.Copied {
			t.Errorf("%s: resumed with %+v, where a whole run has %+v", kind, report.Blobs, whole.Blobs)
		}
	}
}
