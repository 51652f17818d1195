package server

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

func TestLivenessNeedsNothingAndReadinessOnlyTheIndexes(t *testing.T) {
	o := newOrigin(t)
	app := addon(t, "app@1.0.0", "")
	o.push("stable", app)
	indexes, bundles := make(chan struct{}), make(chan struct{})
	o.before.Store(new(func(r *http.Request) {
		gate := indexes
		if strings.Contains(r.URL.Path, app.Manifest.Digest.Encoded()) {
			gate = bundles
		}
		select {
		case <-gate:
		case <-r.Context().Done():
		}
	}))
	s := &testServer{Server: must(New(t.Context(), testConfig(t, o.url), slog.New(slog.DiscardHandler)))(t), t: t}
	defer s.Close()

	s.do("/healthz").want(200)
	s.do("/readyz").want(503)
	s.do("/metrics").want(200)
	s.do(appYAML).want(503).has("Retry-After: 1")
	close(indexes)
	testenv.Eventually(t, "readiness", func() bool { return s.do("/readyz").Code == 200 })
	s.do("/channels/stable/1.31/app.json").want(200, "1.0.0")
	close(bundles)
	testenv.Eventually(t, "the bundle to be held", func() bool { return s.metric("held_bundles") == 1 })
}

func TestStartingOnADamagedCatalog(t *testing.T) {
	o := newOrigin(t)
	s := newTestServer(t, o.url)
	s.do("/readyz").want(503)
	if !strings.Contains(s.logs.String(), "there is no catalog at") {
		t.Errorf("the log says %s", s.logs)
	}
	o.push("stable alpha", addon(t, "app@1.0.0", ""))
	testenv.WriteFile(t, o.file(layout.HeadPath("alpha")), "<html>")
	s.refresh(t.Context())
	s.do(appYAML).want(200)
	s.do("/channels/alpha/1.31/app.yaml").want(503, "could not be read")
	s.do("/catalog.json").want(200, `["alpha","stable"]`)

	newTestServer(t, o.url, func(cfg *Config) { cfg.Channels = []string{"alpha"} }).do("/readyz").want(503)
}

func TestTheLastGoodStateOutlastsAnOutage(t *testing.T) {
	o := newOrigin(t)
	first, second, lib := addon(t, "app@1.0.0", ""), addon(t, "app@2.0.0", ">=1.30", "lib@<2"), addon(t, "lib@1.0.0", "")
	o.push("stable", first, lib, addon(t, "lib@2.0.0", ""), addon(t, "app@0.9.0", ""))
	s := newTestServer(t, o.url)
	s.warmUp()
	oldIndex := s.snapshot.Load().channels["stable"].Head.Index.Digest
	o.push("stable", second)
	s.refresh(t.Context())
	o.down.Store(true)
	s.refresh(t.Context())

	// None of these was asked for before.
	s.do("/readyz").want(200)
	s.do(appYAML).is(second.YAML)
	s.do("/channels/stable/1.29/app.yaml").is(first.YAML)
	s.do("/channels/stable/1.31/app/all.yaml").is(slices.Concat(lib.YAML, second.YAML))
	s.do("/v2/app/manifests/stable-1.31").is(second.Manifest.Data)
	s.do("/v2/app/blobs/" + string(second.Layer.Digest)).is(second.Layer.Data)
	s.do("/" + layout.BlobPath(oldIndex)).want(200)
	s.do(appYAML+"?version=0.9.0").want(503, "cannot be read").has("Cache-Control: no-store")
	if s.metric(`channel_failing{channel="stable",reason="unavailable"}`) != 1 {
		t.Error("the metrics do not show the outage")
	}

	o.down.Store(false)
	s.refresh(t.Context())
	s.do(appYAML + "?version=0.9.0").want(200)
	if s.metric(`channel_failing{channel="stable",reason="unavailable"}`) != -1 {
		t.Error("the metrics still show the outage")
	}
}

func TestADamagedPushIsNotSwappedIn(t *testing.T) {
	for _, part := range []string{"catalog.json", "head", "index", "list", "manifest", "config", "layer"} {
		for _, how := range []string{"changed", "removed"} {
			t.Run(part+" "+how, func(t *testing.T) {
				o := newOrigin(t)
				good, next := addon(t, "app@1.0.0", ""), addon(t, "app@2.0.0", "")
				o.push("stable", good)
				s := newTestServer(t, o.dir)
				o.push("stable", next)
				ch := newTestServer(t, o.dir).snapshot.Load().channels["stable"]
				file := o.file(map[string]string{
					"catalog.json": layout.CatalogPath, "head": layout.HeadPath("stable"),
					"index": layout.BlobPath(ch.Head.Index.Digest), "list": layout.BlobPath(ch.Index.Addons[0].Digest),
					"manifest": layout.BlobPath(next.Manifest.Digest), "config": layout.BlobPath(next.ConfigBlob.Digest), "layer": layout.BlobPath(next.Layer.Digest),
				}[part])
				sound := testenv.ReadFile(t, file)
				if testenv.WriteFile(t, file, "X"+sound[1:]); how == "removed" {
					must(0, os.Remove(file))(t)
				}

				s.refresh(t.Context())
				if part == "catalog.json" { // nothing that is served depends on it
					s.do(appYAML).is(next.YAML)
				} else {
					s.do(appYAML).is(good.YAML)
				}
				if !strings.Contains(s.logs.String(), "level=ERROR") {
					t.Errorf("the log says %s", s.logs)
				}
				testenv.WriteFile(t, file, sound)
				s.refresh(t.Context())
				s.do(appYAML).is(next.YAML)
			})
		}
	}
}

func TestDamagedBytesAreNeverSent(t *testing.T) {
	o := newOrigin(t)
	app := addon(t, "app@1.0.0", "")
	o.push("stable", app)
	file := o.file(layout.BlobPath(app.Layer.Digest))
	testenv.WriteFile(t, file, "short")
	s := newTestServer(t, o.dir)
	s.warmUp()
	paths := []string{appYAML, "/" + layout.BlobPath(app.Layer.Digest)}
	for _, path := range paths {
		s.do(path).want(502, layout.IntegrityProblem)
	}
	o.push("stable", addon(t, "other@1.0.0", "")) // old damage holds up no new head
	s.refresh(t.Context())
	s.do("/channels/stable/1.31/other.yaml").want(200)
	testenv.WriteFile(t, file, string(app.Layer.Data))
	s.do(paths[1]).is(app.Layer.Data)
	s.do(paths[0]).is(app.YAML)
}

func TestAnOlderHeadIsIgnored(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", ""))
	head := o.file(layout.HeadPath("stable"))
	older := testenv.ReadFile(t, head)
	o.push("stable", addon(t, "app@2.0.0", ""))
	s := newTestServer(t, o.dir)
	testenv.WriteFile(t, head, older)
	s.refresh(t.Context())
	s.do(appYAML).want(200, "app@2.0.0")
	if s.metric(`refresh_failures_total{reason="stale"}`) != 1 {
		t.Error("the metrics do not count it")
	}
}

func TestOnlyAMirrorLosesAChannel(t *testing.T) {
	o := newOrigin(t)
	o.push("stable alpha", addon(t, "app@1.0.0", ""))
	s := newTestServer(t, o.dir)
	must(0, os.Remove(o.file(layout.HeadPath("alpha"))))(t)
	must(0, o.store.UpdateCatalog(t.Context(), func(c *channel.Catalog) error {
		c.Channels = []string{"stable"}
		return nil
	}))(t)
	s.refresh(t.Context())
	s.do("/channels/alpha/1.31/app.yaml").want(200)
	o.becomeMirror()
	s.refresh(t.Context())
	s.do("/channels/alpha/1.31/app.yaml").want(404)
}

func TestAServerThatVerifies(t *testing.T) {
	o := newOrigin(t)
	key := must(trust.GenerateKey(trust.Ed25519))(t)
	o.keys = []*trust.PrivateKey{key}
	o.push("stable", addon(t, "app@1.0.0", ""))
	o.push("", addon(t, "app@6.6.6", ""))
	head := o.file(layout.HeadPath("stable"))
	older := testenv.ReadFile(t, head)
	must(o.writer().Sign(t.Context(), "stable", publish.SignOptions{ValidFor: new(time.Hour)}))(t)
	state := t.TempDir()
	trusting := func(cfg *Config) { cfg.Trust = Trust{Keys: []string{string(key.Public().PEM())}, StateDir: state} }
	s := newTestServer(t, o.dir, trusting)

	s.do(appYAML).want(200, "app@1.0.0")
	for _, path := range []string{"/packages/app/6.6.6/manifest.yaml", "/packages/app/6.6.6/bundle.json", "/v2/app/manifests/6.6.6"} {
		s.do(path).want(404, "no signed channel")
	}
	if tags := s.tags("/v2/app/tags/list"); slices.Contains(tags, "6.6.6") {
		t.Errorf("an unsigned version is listed: %v", tags)
	}
	written := s.snapshot.Load().channels["stable"].Head.Time
	if got := s.metric(`head_expiry_timestamp_seconds{channel="stable"}`); got != float64(written.Add(time.Hour).Unix()) {
		t.Errorf("the expiry is exported as %v", got)
	}
	if least, got := time.Since(written), s.metric(`head_age_seconds{channel="stable"}`); got < least.Seconds() || got > time.Since(written).Seconds() {
		t.Errorf("the age is exported as %v", got)
	}

	testenv.WriteFile(t, head, older)
	restarted := newTestServer(t, o.dir, trusting)
	restarted.do("/readyz").want(503)
	if restarted.metric(`channel_failing{channel="stable",reason="stale"}`) != 1 {
		t.Error("a restart forgot the sequence")
	}
}

func TestRefreshReadsOnlyWhatChanged(t *testing.T) {
	o := newOrigin(t)
	still := addon(t, "still@1.0.0", "")
	o.push("stable", still, addon(t, "app@1.0.0", ""))
	s := newTestServer(t, o.url)
	s.warmUp()
	before := s.snapshot.Load()
	if s.refresh(t.Context()); s.snapshot.Load() != before {
		t.Error("a refresh with no change made a new snapshot")
	}
	o.push("stable", addon(t, "app@2.0.0", ""))
	s.refresh(t.Context())
	s.warmUp()
	if list, layer := o.reads(before.channels["stable"].Index.Addon("still").Digest), o.reads(still.Layer.Digest); list != 1 || layer != 1 {
		t.Errorf("the unchanged list was read %d times, and its bundle %d", list, layer)
	}
	if got := s.metric("held_bundles"); got != 2 {
		t.Errorf("%v bundles are held", got)
	}
}

func TestABurstOnAColdManifestMakesOneRead(t *testing.T) {
	o := newOrigin(t)
	app := addon(t, "app@1.0.0", "")
	o.push("stable", app)
	s := newTestServer(t, o.url)
	const burst = 200
	var once sync.Once
	o.before.Store(new(func(*http.Request) {
		once.Do(func() { testenv.Eventually(t, "the burst", func() bool { return s.inFlight.Load() == burst }) })
	}))
	var wg sync.WaitGroup
	for i := range burst {
		wg.Go(func() { s.do(fmt.Sprintf("/channels/stable/v1.31.%d/app.yaml", i%20)).is(app.YAML) })
	}
	wg.Wait()
	for _, blob := range []bundle.Blob{app.Manifest, app.ConfigBlob, app.Layer} {
		if n := o.reads(blob.Digest); n != 1 {
			t.Errorf("%s was read %d times", blob.MediaType, n)
		}
	}
}

// Each push moves app and lib together, and app takes any lib.
func TestNoAnswerMixesTwoStates(t *testing.T) {
	o := newOrigin(t)
	release := func(n int) {
		o.push("stable", addon(t, fmt.Sprintf("lib@%d.0.0", n), ""), addon(t, fmt.Sprintf("app@%d.0.0", n), "", "lib"))
	}
	release(1)
	s := newTestServer(t, o.url)
	s.warmUp()
	versions := regexp.MustCompile(`(?:lib|app)@(\d+)`)
	var done atomic.Bool
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			for n := 0; !done.Load() && !t.Failed(); n++ {
				body := s.do(fmt.Sprintf("/channels/stable/1.3%d.%d/app/all.yaml", i, n%50)).want(200).Body.String()
				if got := versions.FindAllStringSubmatch(body, -1); len(got) != 2 || got[0][1] != got[1][1] {
					t.Errorf("got %v", got)
				}
				runtime.Gosched()
			}
		})
	}
	for n := 2; n <= 12; n++ {
		release(n)
		s.refresh(t.Context())
		o.down.Store(true)
		s.refresh(t.Context())
		o.down.Store(false)
	}
	done.Store(true)
	wg.Wait()
	s.do(appYAML).want(200, "app@12.0.0")
}

func TestFailingRefreshesAndNewVersionStringsLeaveNothingBehind(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", ""))
	s := newTestServer(t, o.dir)
	testenv.WriteFile(t, o.file(layout.HeadPath("stable")), "{")
	must(0, os.Remove(o.file(layout.CatalogPath)))(t)
	next := 0
	measure := func(rounds int) (heap uint64, goroutines, series int) {
		for range rounds {
			next++
			s.refresh(t.Context())
			s.do(fmt.Sprintf("/channels/stable/v1.31.%d-gke.%d/app.yaml", next%500, next)).want(200)
			s.do(fmt.Sprintf("/channels/c%d/1.%d/a%d.yaml", next, next%500, next)).want(404)
		}
		series = bytes.Count(s.do("/metrics").Body.Bytes(), []byte("\n"+metricPrefix))
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc, runtime.NumGoroutine(), series
	}
	heap, goroutines, series := measure(500)
	heapAfter, goroutinesAfter, seriesAfter := measure(10000)
	if heapAfter > heap+4<<20 || goroutinesAfter > goroutines || seriesAfter != series {
		t.Errorf("heap %d -> %d, goroutines %d -> %d, series %d -> %d", heap, heapAfter, goroutines, goroutinesAfter, series, seriesAfter)
	}
	if strings.Count(s.logs.String(), "\n") > 3 {
		t.Errorf("the log repeats itself:\n%.1000s", s.logs)
	}
}

func TestAnOversizedIndexNamesItsSetting(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", addon(t, "app@1.0.0", ""))
	s := newTestServer(t, o.dir, func(cfg *Config) { cfg.MaxIndexBytes = 100 })
	if log := s.logs.String(); !strings.Contains(log, "limit is 100") || !strings.Contains(log, "--max-index-bytes") {
		t.Errorf("the log says %s", log)
	}
}

func TestCurrentPicks(t *testing.T) {
	var got []string
	for pick := range maps.Values(currentPicks(channeltest.New(t,
		"app@5.0.0; yanked it leaks",
		"app@4.0.0; kube >=1.30; rollout 10",
		"app@3.0.0; kube >=1.30; requires lib@<2",
		"app@2.1.0; kube >=1.31",
		"app@2.0.0; kube >=1.29.3",
		"app@1.0.0",
		"app@0.9.0",
		"lib@2.0.0", "lib@1.1.0; requires app", "lib@1.0.0",
	))) {
		got = append(got, pick.String())
	}
	slices.Sort(got)
	if want := "app@1.0.0 app@2.0.0 app@3.0.0 app@4.0.0 lib@1.1.0 lib@2.0.0"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
