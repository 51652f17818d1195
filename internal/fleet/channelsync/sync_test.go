package channelsync_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	inmemory "github.com/google/go-containerregistry/pkg/registry"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/internal/fleet/channelsync"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
)

// world is a catalog, a ChannelSpec for stable, and a fleet that follows it.
type world struct {
	t     *testing.T
	store store.Store
	spec  string
	// later is how far ahead of the catalog's heads a sync's clock is.
	later time.Duration

	clusters []fleet.Cluster
	down     error
	// asked runs when the fleet is read, which is after the channel is.
	asked func()
}

func newWorld(t *testing.T, address, spec string) *world {
	s, err := catalog.Open(t.Context(), address, catalog.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &world{t: t, store: s, spec: spec, asked: func() {}}
}

func (w *world) Clusters(context.Context, string) ([]fleet.Cluster, error) {
	w.asked()
	return w.clusters, w.down
}

func (w *world) Summary(context.Context) (*fleet.Summary, error) { return nil, errors.ErrUnsupported }

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) writer() *publish.Writer {
	writer, err := publish.Open(w.t.Context(), w.store, publish.Options{})
	w.check(err)
	return writer
}

// push takes lines of "ADDON@VERSION REQUIREMENT...", and makes one head in alpha.
func (w *world) push(lines ...string) {
	w.t.Helper()
	var items []publish.Item
	for _, line := range lines {
		words := strings.Fields(line)
		name, version, _ := strings.Cut(words[0], "@")
		meta := bundle.Metadata{Name: name, Version: version}
		for _, word := range words[1:] {
			required, versions, _ := strings.Cut(word, "@")
			meta.Requires = append(meta.Requires, bundle.Requirement{Name: required, Version: versions})
		}
		objects, err := storetest.Bundle(w.t, name, version, version).Objects()
		w.check(err)
		b, err := bundle.New(meta, objects, bundle.Options{})
		w.check(err)
		items = append(items, publish.Item{Bundle: b, Channels: []string{"alpha"}})
	}
	_, err := w.writer().Push(w.t.Context(), items, publish.PushOptions{})
	w.check(err)
}

func (w *world) edit(name, version string, edit channel.Edit) {
	w.t.Helper()
	_, err := w.writer().Edit(w.t.Context(), name, []publish.Ref{{Addon: "app", Version: version}}, edit)
	w.check(err)
}

func load(t *testing.T, text string) (*channelsync.Spec, error) {
	const header = "apiVersion: bundlectl.dev/v1\nkind: ChannelSpec\n"
	return channelsync.Load(testenv.WriteFile(t, filepath.Join(t.TempDir(), "stable.yaml"), header+text))
}

// sync requires these steps, each given by the start of "ACTION ADDON@VERSION TO: REASON".
func (w *world) sync(want ...string) *channelsync.Report {
	w.t.Helper()
	spec, err := load(w.t, "name: stable\nfrom: alpha\n"+w.spec)
	w.check(err)
	r, err := channelsync.Run(w.t.Context(), w.writer(), spec, channelsync.Options{Fleet: w, Now: time.Now().Add(w.later)})
	w.check(err)
	writes := false
	for i, s := range r.Steps {
		got := fmt.Sprintf("%s %s@%s", s.Action, s.Addon, s.Version)
		if s.To != nil {
			got += fmt.Sprintf(" %d%%", *s.To)
		}
		got += ": " + s.Reason
		if len(want) != len(r.Steps) || !strings.HasPrefix(got, want[i]) {
			w.t.Fatalf("got %q, want %q, in\n%s", got, want, r.Markdown())
		}
		writes = writes || s.Action != channelsync.ActionWait && s.Action != channelsync.ActionHalted
	}
	if len(want) != len(r.Steps) || writes != (len(r.Changes) > 0) {
		w.t.Fatalf("want %q, got the changes %v and\n%s", want, r.Changes, r.Markdown())
	}
	return r
}

func (w *world) stable() *channel.Channel {
	ch, err := client.FromSource(w.store, client.Options{}).Channel(w.t.Context(), "stable")
	w.check(err)
	return ch
}

func (w *world) pick(cluster string) string {
	q := channel.Query{Addons: []bundle.Requirement{{Name: "app"}}, Kubernetes: kube.Minor(31), Cluster: cluster}
	r, err := channel.Resolve(w.stable(), q)
	w.check(err)
	return r.Addons[len(r.Addons)-1].Version
}

// join adds a cluster on app@1.0.0 that app@2.0.0 reaches at a share, and at no lower one.
func (w *world) join(name string, share int) {
	at := func(percent int, id string) bool {
		return (&channel.Entry{Version: "2.0.0", Rollout: &percent}).OfferedTo("app", id)
	}
	for i := 0; ; i++ {
		if id := fmt.Sprint(name, i); at(share, id) && !at(share-1, id) {
			install := fleet.Install{Addon: "app", Version: "1.0.0", Channel: "stable", Health: fleet.Healthy}
			w.clusters = append(w.clusters, fleet.Cluster{Name: name, ID: id, Kubernetes: "1.31.4", Addons: []fleet.Install{install}})
			return
		}
	}
}

func (w *world) reports(cluster int, version string, health fleet.Health) {
	in := &w.clusters[cluster].Addons[0]
	in.Version, in.Health = version, health
}

const staged = "rollout: {steps: [5, 25, 100], wait: 2h}\naddons: [{name: app}]\n"

// rolling returns a world in which app@2.0.0 has just started at 5%.
func rolling(t *testing.T, address, spec string) *world {
	w := newWorld(t, address, spec)
	w.join("canary", 5)
	w.join("second", 25)
	w.join("last", 90)
	w.push("app@1.0.0")
	w.sync("take app@1.0.0 100%")
	w.push("app@2.0.0")
	w.sync("take app@2.0.0 5%")
	return w
}

func TestAGoodVersionWalksThroughItsSteps(t *testing.T) {
	w := rolling(t, t.TempDir(), staged)
	w.sync("wait app@2.0.0 5%: this step lasts another")
	w.later = 2*time.Hour + time.Second
	w.sync("wait app@2.0.0 5%: waiting for 1 cluster: canary (has not reported")
	w.reports(0, "2.0.0", fleet.Progressing)
	w.sync("wait app@2.0.0 5%: waiting for 1 cluster: canary (Progressing)")
	w.reports(0, "2.0.0", fleet.Healthy)

	w.down = errors.New("connection refused")
	w.sync("wait app@2.0.0 5%: the fleet cannot be asked: connection refused")
	w.down = nil
	w.clusters = append(w.clusters, fleet.Cluster{Name: "dark", Unknown: "timed out"})
	w.sync("wait app@2.0.0 5%: healthy on 1 cluster; waiting for 1 cluster: dark (timed out)")
	w.clusters = w.clusters[:3]
	w.clusters[2].Unknown = "stale, but outside this step"
	w.sync("raise app@2.0.0 25%: healthy on 1 cluster")

	w.later = 0
	w.sync("wait app@2.0.0 25%: this step lasts another")
	w.later = 3 * time.Hour
	w.sync("wait app@2.0.0 25%: healthy on 1 cluster; waiting for 1 cluster: second")
	w.clusters[1].Addons[0].Range = "^1"
	w.sync("raise app@2.0.0 100%")
	w.sync()
	if got := w.pick(""); got != "2.0.0" {
		t.Errorf("clusters get %s", got)
	}

	// Long after its rollout, one broken cluster says nothing of the version. In the last step it does.
	w.reports(1, "2.0.0", fleet.Failed)
	w.sync()
	w.later = 0
	w.sync("halt app@2.0.0 0%: at 100% it failed on 1 cluster: second")
}

func TestAStepWithNoClusterPassesAfterItsWait(t *testing.T) {
	w := rolling(t, t.TempDir(), staged)
	w.clusters[0].Addons[0].Channel = "alpha"
	w.join("pinned", 3)
	w.clusters[3].Addons[0].Held = true
	w.later = 3 * time.Hour
	w.edit("alpha", "2.0.0", channel.Edit{Op: channel.OpYank, Reason: "bad"})
	w.sync("wait app@2.0.0 5%: it is yanked in alpha")
	w.edit("alpha", "2.0.0", channel.Edit{Op: channel.OpUnyank})
	w.sync("raise app@2.0.0 25%: no known cluster")
}

func TestAFailingVersionStopsAndNoSyncStartsItAgain(t *testing.T) {
	t.Run("halt", func(t *testing.T) {
		w := rolling(t, t.TempDir(), staged)
		w.reports(0, "2.0.0", fleet.Failed)
		if r := w.sync("halt app@2.0.0 0%: at 5% it failed on 1 cluster: canary"); len(r.Failed()) != 1 {
			t.Errorf("the report names %v as failed", r.Failed())
		}
		w.reports(0, "2.0.0", fleet.Healthy)
		w.later = 100 * time.Hour
		w.sync("halted app@2.0.0 0%: at 5% it failed")
		w.edit("stable", "2.0.0", channel.Edit{Op: channel.OpRollout, Percent: 10})
		w.sync("raise app@2.0.0 25%")
	})
	t.Run("yank", func(t *testing.T) {
		w := rolling(t, t.TempDir(), strings.Replace(staged, "wait:", "maxFailed: 1, onFailure: yank, wait:", 1))
		w.later = 3 * time.Hour
		w.reports(0, "2.0.0", fleet.Failed)
		w.sync("raise app@2.0.0 25%: failed on 1 cluster")
		w.clusters[1].Addons[0].FailedVersion = "2.0.0"
		w.sync("yank app@2.0.0: at 25% it failed on 2 clusters")
		w.sync()
		if got := w.pick(w.clusters[0].ID); got != "1.0.0" {
			t.Errorf("the canary gets %s", got)
		}
	})
}

func TestAHaltStandsAgainstASyncThatIsRaising(t *testing.T) {
	server := httptest.NewServer(inmemory.New(inmemory.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	for _, address := range []string{t.TempDir(), "oci://" + server.Listener.Addr().String() + "/addons"} {
		w := rolling(t, address, staged)
		w.later = 3 * time.Hour
		w.reports(0, "2.0.0", fleet.Healthy)
		w.asked = sync.OnceFunc(func() { w.edit("stable", "2.0.0", channel.Edit{Op: channel.OpRollout, Reason: "by hand"}) })
		w.sync("halted app@2.0.0 0%: by hand")
	}
}

func TestRevertingTheFileTakesClustersBack(t *testing.T) {
	following := func(versions string) string { return fmt.Sprintf("addons: [{name: app, version: %q}]", versions) }
	w := newWorld(t, t.TempDir(), following("~1.0"))
	w.push("app@1.0.0", "app@1.1.0", "app@1.2.0")
	w.sync("take app@1.0.0 100%")
	w.spec = following("~1.1")
	w.sync("take app@1.1.0 100%")
	w.spec = following("~1.0")
	w.sync("yank app@1.1.0: above the range ~1.0")
	before := w.sync().Sequence
	if got := w.pick(""); got != "1.0.0" || w.sync().Sequence != before {
		t.Errorf("clusters get %s, or a second sync wrote", got)
	}
	w.spec = following("~1.2") + "\nrollout: {steps: [5, 100], wait: 1h}"
	w.sync("take app@1.2.0 5%") // and those outside it do not fall back on 1.1.0
	w.spec = following("~1.1")
	w.sync("yank app@1.2.0", "unyank app@1.1.0")
	w.spec = following("^2")
	if r := w.sync(); len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "no version of app in the range ^2") {
		t.Errorf("got the warnings %q", r.Warnings)
	}
}

func TestSyncLiftsOnlyTheYanksOfItsFile(t *testing.T) {
	w := newWorld(t, t.TempDir(), "addons: [{name: app}]")
	w.push("app@1.0.0", "app@1.1.0", "app@1.2.0")
	w.sync("take app@1.2.0", "take app@1.1.0", "take app@1.0.0")
	w.edit("stable", "1.1.0", channel.Edit{Op: channel.OpYank, Reason: "by hand"})
	w.push("app@1.2.0+1", "app@2.0.0")
	w.spec = `addons: [{name: app, yank: [{version: 1.2.0+1, reason: this}, {version: ">=1.1", reason: that}]}]`
	w.sync("yank app@2.0.0", "yank app@1.2.0: that", "yank app@1.1.0")
	w.sync()
	w.spec = "addons: [{name: app}]"
	w.sync("unyank app@2.0.0", "take app@2.0.0", "take app@1.2.0+1", "unyank app@1.2.0", "unyank app@1.1.0")
	if yank := w.stable().YankOf("app", "1.1.0"); yank == nil || yank.Reason != "by hand" {
		t.Errorf("the yank made by hand is now %v", yank)
	}
	w.sync()
}

func TestAVersionIsTakenOnceItHasSoakedWithWhatItRequires(t *testing.T) {
	w := newWorld(t, t.TempDir(), "soak: 3d\nrollout: {steps: [50, 100]}\naddons: [{name: app}]")
	w.push("lib@1.0.0", "unrelated@1.0.0", "app@1.0.0 lib")
	w.sync("wait app@1.0.0: it soaks in alpha for another")
	w.later = 73 * time.Hour
	w.sync("take app@1.0.0 100%", "take lib@1.0.0 100%: required by app@1.0.0")

	w.push("lib@1.5.0", "lib@2.0.0", "app@2.0.0 lib@2")
	w.edit("alpha", "2.0.0", channel.Edit{Op: channel.OpRollout, Percent: 10})
	w.sync("wait app@2.0.0: in alpha it is rolled out to 10%")
	w.edit("alpha", "2.0.0", channel.Edit{Op: channel.OpRollout, Percent: 100})
	w.sync("take app@2.0.0 50%", "take lib@2.0.0 50%")
	w.sync("raise app@2.0.0 100%", "raise lib@2.0.0 100%")

	w.spec = "addons: [{name: app}, {name: lib, version: '2'}, {name: unrelatd}]"
	w.push("lib@3.0.0", "app@3.0.0 lib@3")
	r := w.sync("wait app@3.0.0: it cannot be installed yet: app@3.0.0 requires lib@3")
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "did you mean unrelated?") {
		t.Errorf("got the warnings %q", r.Warnings)
	}
}

func TestAVersionSoaksEvenIfItsHeadDoesNotListIt(t *testing.T) {
	w := newWorld(t, t.TempDir(), "soak: 1h\naddons: [{name: app}]")
	w.push("other@1.0.0")
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprintf("filler@1.%d.0", i))
	}
	w.push(append(many, "app@1.0.0")...)
	w.sync("wait app@1.0.0: it soaks")
}

func TestTheReportKeepsTextFromBecomingMarkup(t *testing.T) {
	w := rolling(t, t.TempDir(), staged)
	w.reports(0, "2.0.0", fleet.Failed)
	w.clusters[0].Addons[0].Reason = "a | b\n<img>"
	want := `Channel stable is now at sequence 3.

| Add-on | Version | Step | Clusters | Why |
| ------ | ------- | ---- | -------- | --- |
| app    | 2.0.0   | halt | 5% -> 0% | at 5% it failed on 1 cluster: canary (a \| b \<img>) |
`
	if got := w.sync("halt").Markdown(); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestBadSpecsAreRefusedWithTheirLine(t *testing.T) {
	const good = "name: stable\naddons: [{name: app}]\n"
	for text, want := range map[string]string{
		"addons: [{name: app}]":                              "name",
		"name: stable":                                       "no add-ons",
		"name: Stable\naddons: [{name: app}]":                ":3:",
		good + "from: stable":                                ":5: a channel cannot",
		good + "from:":                                       ":5:",
		good + "soak: 1d":                                    ":5: versions soak in another",
		good + "from: alpha\nsoak: soon":                     ":6: \"soon\" is not a duration",
		good + "from: alpha\nsoak:":                          ":6:",
		good + "rollout: {steps: []}":                        ":5:",
		good + "rollout: {steps: [5, 25]}":                   "must be 100",
		good + "rollout: {steps: [25, 5, 100]}":              "above the last",
		good + "rollout: {onFailure: ignore}":                "halt or yank",
		good + "rollout: {maxFailed: -1}":                    "negative",
		good + "rollout: {wiat: 2h}":                         "wait",
		"name: s\naddons: [{name: a}, {name: a}]":            "twice",
		"name: s\naddons:\n- name: a\n  version:":            ":6:",
		"name: s\naddons: [{name: a, version: latest}]":      "latest",
		"name: s\naddons: [{name: a, yank: [{version: 1}]}]": "reason",
		"name: s\naddons: [{name: a, yank: [{reason: x}]}]":  "version",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
