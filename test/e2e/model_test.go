package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/gc"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
)

var modelSeed = flag.Uint64("model-seed", 1, "the seed of TestRandomWritersNeverBringAYankedVersionBack")

// TestRandomWritersNeverBringAYankedVersionBack runs rounds of racing commands,
// with a restore from a backup now and then, while readers poll the origin and a mirror.
func TestRandomWritersNeverBringAYankedVersionBack(t *testing.T) {
	onEachStore(t, func(t *testing.T, p publisher) {
		p.signs()
		m := &model{publisher: p, t: t, random: rand.New(rand.NewPCG(*modelSeed, 0)), unyanks: map[string]*unyanks{}}
		for _, version := range []string{"1.0.0", "2.0.0"} {
			p.do("push --channel alpha --channel stable " + m.sourceOf("lib@"+version, 0) + " " + m.sourceOf("app@"+version, 0))
		}
		p.do(m.mirrorLine())
		origin, site := m.newReader(p.catalog), m.newReader(p.Path("site"))

		var restore func()
		for round := range 30 {
			if round%10 == 3 {
				restore = p.backUp()
			}
			m.race(origin, site)
			m.checkRequirements(origin.mustPoll())
			site.mustPoll()
			switch round % 10 {
			case 5:
				// As it would run days later, when nothing is spared for being young.
				if _, err := gc.Run(t.Context(), m.open(p.catalog), gc.Options{Now: time.Now().Add(72 * time.Hour)}); err != nil {
					t.Fatal(err)
				}
			case 7:
				m.restoreAndRecover(restore, origin, site)
			}
		}
		p.do(m.mirrorLine())
		p.do("verify " + p.catalog)
		p.do("verify site")
		if m.succeeded < 30 || len(origin.yanks) == 0 || len(site.yanks) == 0 {
			t.Errorf("too little happened: %d commands, %d and %d yanks seen", m.succeeded, len(origin.yanks), len(site.yanks))
		}
	})
}

var modelChannels = []string{"alpha", "stable"}

type model struct {
	publisher
	t      *testing.T
	random *rand.Rand
	// excused holds the entries whose requirements a recovery, which must not fail, left unmet.
	excused   map[string]bool
	succeeded int

	mu sync.Mutex
	// unyanks is by channel and version without its build.
	unyanks map[string]*unyanks
}

// unyanks counts the commands that are running, and holds the sequence that the latest made.
type unyanks struct {
	running  int
	sequence uint64
}

func (m *model) unyanksOf(name, addon, version string) *unyanks {
	release, _, _ := strings.Cut(version, "+")
	key := name + " " + addon + "@" + release
	if m.unyanks[key] == nil {
		m.unyanks[key] = &unyanks{}
	}
	return m.unyanks[key]
}

func (m *model) sourceOf(ref string, content int) string {
	var extra []string
	if major, ok := strings.CutPrefix(ref, "app@"); ok {
		extra = append(extra, fmt.Sprintf(`requires: [{name: lib, version: ">=%s"}]`, major[:1]))
	}
	return m.source(ref, fmt.Sprint(strings.ReplaceAll(ref, "@", "-"), "-", content), extra...)
}

func (m *model) mirrorLine() string { return "mirror --prune " + m.catalog + " site" }

func (m *model) oneOf(choices ...string) string { return choices[m.random.IntN(len(choices))] }

func (m *model) randomLine() string {
	name, ref := m.oneOf("alpha", "stable", "stable"), m.oneOf("lib", "app")+"@"+m.oneOf("1.0.0", "2.0.0")
	switch m.oneOf("push", "push", "push", "repack", "promote", "yank", "yank", "unyank", "unyank", "remove", "mirror", "gc") {
	case "push":
		return "push --channel " + name + " " + m.sourceOf(ref, 0)
	case "repack":
		return "push --repack --channel " + name + " " + m.sourceOf(ref, m.random.IntN(3))
	case "promote":
		return "channel promote alpha stable " + m.oneOf(ref, "lib", "app")
	case "yank":
		return "channel yank " + name + " " + m.oneOf(ref, ref, ref+" --exact", ref+"+1", "app@<3") + " --reason bad"
	case "unyank":
		return "channel unyank " + name + " " + ref
	case "remove":
		return "channel remove " + name + " " + m.oneOf(ref, ref, ref+"+1")
	case "mirror":
		return m.mirrorLine()
	}
	return "gc " + m.catalog
}

// fairRefusal matches what a command may be told when its arguments are drawn at random.
var fairRefusal = regexp.MustCompile(
	`is not in channel|has no add-on named|requirement unmet|never changes|is yanked from|to no Kubernetes version`)

// race runs a few commands at once, and has the readers poll until they end.
func (m *model) race(readers ...*modelReader) {
	results := make([]testenv.Result, 2+m.random.IntN(2))
	var writers, polls sync.WaitGroup
	for i := range results {
		line := m.randomLine()
		writers.Go(func() { results[i] = m.run(line) })
	}
	ctx, stop := context.WithCancel(m.t.Context())
	for _, r := range readers {
		polls.Go(func() {
			for ctx.Err() == nil {
				// A head that is replaced while it is read may lose its documents to a mirror's pruning.
				if _, err := r.poll(); errors.Is(err, trust.ErrForked) {
					m.t.Errorf("racing writers were taken for a fork: %v", err)
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	writers.Wait()
	stop()
	polls.Wait()
	for _, r := range results {
		m.t.Log(r)
		if r.Code == 0 {
			m.succeeded++
		} else if r.Code == 4 || !fairRefusal.MatchString(r.Stderr) {
			m.t.Fatal("that command should not have failed")
		}
	}
}

func (m *model) run(line string) testenv.Result {
	words := strings.Fields(line)
	if words[1] != "unyank" {
		return m.try(line)
	}
	addon, version, _ := strings.Cut(words[3], "@")
	m.mu.Lock()
	lifted := m.unyanksOf(words[2], addon, version)
	lifted.running++
	m.mu.Unlock()

	result := m.try(line)
	var sequence uint64
	_, _ = fmt.Sscanf(result.Stdout, "channel "+words[2]+" is at sequence %d", &sequence) // or it lifted nothing
	m.mu.Lock()
	defer m.mu.Unlock()
	lifted.running--
	lifted.sequence = max(lifted.sequence, sequence)
	return result
}

func (m *model) restoreAndRecover(restore func(), origin, site *modelReader) {
	m.do("channel sign stable") // so that there is always a change to lose
	lost := origin.mustPoll()[1].Head.Sequence
	m.do(m.mirrorLine())
	restore()
	// A pipeline that knows nothing of the restore takes the fork past the lost sequences.
	pipeline := m.elsewhere()
	for sequence := uint64(0); sequence <= lost; {
		var report publish.Report
		pipeline.do("channel sign stable -o json").JSON(&report)
		sequence = report.Channels[0].Sequence
		if _, err := origin.poll(); err == nil || sequence >= lost && !errors.Is(err, trust.ErrForked) {
			m.t.Errorf("at sequence %d of a fork that lost %d, the reader got %v", sequence, lost, err)
		}
	}
	m.try(m.mirrorLine())
	site.mustPoll()
	for _, name := range modelChannels {
		m.t.Log(m.do("channel recover " + name + " --from site"))
	}
	m.do(m.mirrorLine())
	m.excused = m.unmet(origin.mustPoll())
	site.mustPoll()
}

func (m *model) checkRequirements(channels []*channel.Channel) {
	for entry := range m.unmet(channels) {
		if !m.excused[entry] {
			m.t.Fatalf("the requirement of %s is unmet", entry)
		}
	}
}

func (m *model) unmet(channels []*channel.Channel) map[string]bool {
	unmet := map[string]bool{}
	for _, ch := range channels {
		for _, e := range ch.Entries("app") {
			q := channel.Query{Addons: []bundle.Requirement{{Name: "app", Version: e.Version}}, Kubernetes: kube.Minor(31)}
			if _, err := channel.Resolve(ch, q); err != nil && e.Yanked == nil {
				unmet[ch.Head.Channel+" app@"+e.Version] = true
			}
		}
	}
	return unmet
}

func (m *model) open(address string) store.Store {
	s, err := catalog.Open(m.t.Context(), address, catalog.Options{})
	if err != nil {
		m.t.Fatal(err)
	}
	return s
}

// modelReader keeps nothing between polls but its state directory, as bundlectl does.
type modelReader struct {
	*model
	store    store.Store
	verifier *trust.Verifier
	// yanks holds the latest sequence at which it saw each yank.
	yanks map[seenYank]uint64
}

type seenYank struct {
	channel string
	channel.Withdrawal
}

func (m *model) newReader(address string) *modelReader {
	verifier, err := trust.NewVerifier(nil, address, trust.Settings{
		Keys: trust.KeyFiles(m.Path("release.pub")), Memory: trust.FileMemory(m.t.TempDir()),
	})
	if err != nil {
		m.t.Fatal(err)
	}
	return &modelReader{model: m, store: m.open(address), verifier: verifier, yanks: map[seenYank]uint64{}}
}

func (r *modelReader) mustPoll() []*channel.Channel {
	r.t.Helper()
	channels, err := r.poll()
	if err != nil {
		r.t.Fatalf("a reader is locked out of a sound catalog: %v", err)
	}
	return channels
}

func (r *modelReader) poll() (channels []*channel.Channel, failures error) {
	for _, name := range modelChannels {
		ch, err := client.FromSource(r.store, client.Options{Verifier: r.verifier}).Channel(r.t.Context(), name)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		r.observe(ch)
		channels = append(channels, ch)
	}
	return channels, failures
}

func (r *modelReader) observe(ch *channel.Channel) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name, sequence := ch.Head.Channel, ch.Head.Sequence
	for _, e := range routes.List(ch).Entries {
		if e.Yanked != nil {
			r.yanks[seenYank{name, channel.Withdrawal{Addon: e.Name, Version: e.Version}}] = sequence
			continue
		}
		lifted := r.unyanksOf(name, e.Name, e.Version)
		for y, seenAt := range r.yanks {
			if y.channel == name && y.Covers(e.Name, e.Version) && lifted.running == 0 && lifted.sequence <= seenAt {
				r.t.Errorf("%s in %s offers %s at sequence %d, yanked at %d", name, r.store, e.Pick(e.Name), sequence, seenAt)
			}
		}
	}
	for _, w := range ch.Index.Withdrawn {
		r.yanks[seenYank{name, w}] = sequence
	}
}
