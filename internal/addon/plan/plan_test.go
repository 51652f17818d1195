package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// outline gives a plan as "1.21: a 1.0.0>2.0.0, ...; blocked 1.24: b".
func outline(p *Plan) string {
	var parts []string
	for _, s := range p.Steps {
		var moves []string
		for _, m := range s.Moves {
			moves = append(moves, fmt.Sprintf("%s %s>%s", m.Name, m.From, m.To))
		}
		if moves != nil {
			parts = append(parts, s.From+": "+strings.Join(moves, ", "))
		}
	}
	for _, b := range p.Blocked {
		parts = append(parts, "blocked "+b.From+": "+b.Name)
	}
	return strings.Join(parts, "; ")
}

func sentences(p *Plan) string {
	all := slices.Clone(p.Warnings)
	for _, s := range p.Steps {
		for _, m := range s.Moves {
			all = append(all, m.Reason)
		}
	}
	for _, b := range p.Blocked {
		all = append(all, b.Reasons...)
	}
	return strings.Join(all, "\n")
}

func TestMake(t *testing.T) {
	for _, tt := range []struct {
		name     string
		channel  []string
		have     string
		from, to int
		request  Request
		want     string
		says     []string
	}{
		{name: "nothing to do", channel: []string{"a@1.0.0", "a@2.0.0"}, have: "a@1.0.0", from: 20, to: 25, says: []string{"no upper bound is declared for a@1.0.0"}},
		{name: "the add-on moves before the control plane", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0; kube 1.21 - 1.23"}, have: "a@1.0.0", from: 20, to: 23,
			want: "1.21: a 1.0.0>2.0.0", says: []string{"a@1.0.0 needs Kubernetes <1.22"}},
		{name: "starts from the pick", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0; kube >=1.21"}, have: "a", from: 20, to: 23, want: "1.21: a 1.0.0>2.0.0"},
		{name: "fewest moves, then newest", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0", "a@2.1.0", "a@3.0.0; kube <1.24", "a@4.0.0; kube >=1.23"}, have: "a@1.0.0", from: 20, to: 25,
			want: "1.21: a 1.0.0>2.1.0"},
		{name: "never down", channel: []string{"a@1.0.0", "a@2.0.0; kube <1.22"}, have: "a@2.0.0", from: 20, to: 23, want: "blocked 1.21: a", says: []string{"no newer version"}},
		{name: "no version spans", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0; kube 1.21 - 1.24", "a@3.0.0; kube >=1.25", "b@1.0.0; kube <1.27"}, have: "b a", from: 20, to: 28,
			want: "1.21: a 1.0.0>2.0.0; blocked 1.24: a; blocked 1.26: b", says: []string{"a@3.0.0 needs Kubernetes >=1.25", "runs on both 1.24 and 1.25"}},
		{name: "a blocked plan leads into no dead end", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0", "a@3.0.0; kube <1.25", "b@1.0.0; kube <1.24"}, have: "a@1.0.0 b", from: 21, to: 26,
			want: "1.21: a 1.0.0>2.0.0; blocked 1.23: b"},
		{name: "not to what is withheld", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0; yanked leaks", "a@3.0.0; rollout 50", "a@4.0.0; critical arch"}, have: "a@1.0.0", from: 21, to: 22,
			want: "blocked 1.21: a", says: []string{`a@2.0.0 is yanked: "leaks"`, "rolled out to 50%", "upgrade bundlectl"}},
		{name: "stepping stones", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0; kube <1.22", "a@3.0.0; kube <1.22; from 2", "a@4.0.0; from 3"}, have: "a@1.0.0", from: 20, to: 23,
			want: "1.21: a 1.0.0>2.0.0, a 2.0.0>3.0.0, a 3.0.0>4.0.0", says: []string{"a@3.0.0 upgrades only from 2"}},
		{name: "a stone that must be taken early", channel: []string{"a@1.0.0; kube <1.25", "a@2.0.0; kube <1.22", "a@3.0.0; from 2"}, have: "a@1.0.0", from: 20, to: 26,
			want: "1.21: a 1.0.0>2.0.0, a 2.0.0>3.0.0"},
		{name: "a stone that is past", channel: []string{"a@1.0.0; kube <1.25", "a@2.0.0; kube <1.22", "a@3.0.0; from 2"}, have: "a@1.0.0", from: 23, to: 26,
			want: "blocked 1.24: a", says: []string{"a@3.0.0 upgrades only from 2"}},
		{name: "in lockstep", channel: []string{
			"app@1.0.0; kube <1.22; requires base@1", "app@2.0.0; kube <1.22; requires base@2", "app@3.0.0; from 2; requires base@3", "base@1.0.0", "base@2.0.0", "base@3.0.0",
		}, have: "app@1.0.0", from: 21, to: 22, want: "1.21: base 1.0.0>2.0.0, app 1.0.0>2.0.0, base 2.0.0>3.0.0, app 2.0.0>3.0.0", says: []string{"app@2.0.0 requires base@2"}},
		{name: "a dependant follows", channel: []string{"app@1.0.0; requires lib@1", "app@2.0.0; requires lib@2", "lib@1.0.0; kube <1.22", "lib@2.0.0"}, have: "app@1.0.0 lib@1.0.0", from: 20, to: 22,
			want: "1.21: lib 1.0.0>2.0.0, app 1.0.0>2.0.0", says: []string{"app@1.0.0 requires lib@1, which moves on"}},
		{name: "a dependant holds back", channel: []string{"app@1.0.0; requires lib@1", "lib@1.0.0; kube <1.22", "lib@2.0.0"}, have: "app", from: 20, to: 22,
			want: "blocked 1.21: lib", says: []string{"lib@2.0.0 is ruled out because app@1.0.0 requires lib@1"}},
		{name: "a new dependency does not fit", channel: []string{"app@1.0.0; kube <1.22", "app@2.0.0; requires lib", "lib@1.0.0; kube >=1.22"}, have: "app@1.0.0", from: 21, to: 22,
			want: "blocked 1.21: app", says: []string{"app@2.0.0 requires lib, and no such version can run on both"}},
		{name: "a set gains and loses members", channel: []string{"set@1.0.0; requires psp@1.0.0", "set@2.0.0; requires psa@1.0.0", "psp@1.0.0; kube <1.25", "psa@1.0.0; kube >=1.23"},
			have: "set@1.0.0", from: 22, to: 26, want: "1.24: psa >1.0.0, set 1.0.0>2.0.0, psp 1.0.0>"},
		{name: "not into a cycle", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0", "a@3.0.0; requires b", "b@1.0.0; requires a"}, have: "a@1.0.0 b@1.0.0", from: 21, to: 22, want: "1.21: a 1.0.0>2.0.0"},
		{name: "broken from the start", channel: []string{"a@1.0.0; requires b@1", "b@1.0.0", "b@2.0.0"}, have: "a@1.0.0 b@2.0.0", from: 21, to: 22, want: "blocked 1.21: a", says: []string{"a@1.0.0 requires b@1"}},
		{name: "provided from elsewhere", channel: []string{"a@1.0.0; kube <1.22", "a@2.0.0; requires b@1", "a@3.0.0; requires b@2"}, have: "a@1.0.0", from: 21, to: 22,
			request: Request{Provided: map[string]string{"b": "1.0.0"}}, want: "1.21: a 1.0.0>2.0.0", says: []string{"b does not come from the channel"}},
		{name: "strict cannot vouch for what is provided", channel: []string{"a@1.0.0; kube <1.30; requires b"}, have: "a@1.0.0", from: 21, to: 22, request: Request{Strict: true}, want: "blocked 1.21: b"},
		{name: "what was only required may go", channel: []string{"old@1.0.0; kube <1.22"}, have: "old@1.0.0", from: 20, to: 22, request: Request{Implied: map[string]bool{"old": true}}, want: "1.21: old 1.0.0>"},
		{name: "no longer in the channel", channel: []string{"a@1.0.0", "a@2.0.0; kube >=1.22"}, have: "a@1.5.0", from: 20, to: 25, want: "1.22: a 1.5.0>2.0.0", says: []string{"a@1.5.0 is not in the channel"}},
		{name: "yanked may stay", channel: []string{"a@1.0.0; yanked old", "a@2.0.0"}, have: "a@1.0.0", from: 20, to: 21, says: []string{`a@1.0.0 is yanked: "old"`}},
		{name: "outside its range already", channel: []string{"a@1.0.0; kube <1.19", "a@2.0.0"}, have: "a@1.0.0", from: 20, to: 21, want: "1.20: a 1.0.0>2.0.0", says: []string{"outside its range already"}},
		{name: "strict", channel: []string{"a@1.0.0; kube >=1.18", "a@2.0.0; kube 1.20 - 1.23", "a@3.0.0; kube >=1.20"}, have: "a@1.0.0", from: 20, to: 25, request: Request{Strict: true},
			want: "1.20: a 1.0.0>2.0.0; blocked 1.23: a", says: []string{"a@3.0.0 declares no upper bound"}},
		{name: "past the table", channel: []string{"a@1.0.0"}, have: "a", from: 34, to: 35, says: []string{"1.35 is newer than 1.34"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := tt.request
			r.Addons, r.From, r.To = channeltest.Refs(strings.Fields(tt.have)...), kube.Minor(tt.from), kube.Minor(tt.to)
			p, err := Make(channeltest.New(t, tt.channel...), r)
			if err != nil {
				t.Fatal(err)
			}
			if got := outline(p); got != tt.want {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
			if blocked := strings.Contains(tt.want, "blocked"); errors.Is(p.Err(), channel.ErrNothingFits) != blocked {
				t.Errorf("Err() = %v", p.Err())
			}
			for _, phrase := range tt.says {
				if !strings.Contains(sentences(p), phrase) {
					t.Errorf("want %q in:\n%s", phrase, sentences(p))
				}
			}
		})
	}
}

func TestEachAddonFollowsItsOwnChannel(t *testing.T) {
	stable := channeltest.New(t, "a@1.0.0; kube <1.22", "a@2.0.0", "b@1.0.0; kube <1.22", "b@2.0.0")
	alpha := channeltest.New(t, "a@1.0.0; kube <1.22", "a@3.0.0", "b@1.0.0; kube <1.22", "b@3.0.0; requires c", "c@1.0.0")
	alpha.Head.Channel = "alpha"
	sources := []choose.Followed{
		{Channel: stable, Addons: channeltest.Refs("a")},
		{Channel: alpha, Addons: channeltest.Refs("b")},
	}
	p, err := Make(merge(sources), Request{Channels: otherChannels(sources), Addons: channeltest.Refs("a@1.0.0", "b@1.0.0"), From: kube.Minor(21), To: kube.Minor(22)})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := outline(p), "1.21: a 1.0.0>2.0.0, c >1.0.0, b 1.0.0>3.0.0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if err := p.WriteLocks(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	lock, err := addon.ReadLock(p.Steps[0].Locks[0])
	if err != nil || lock.ChannelOf("a") != "stable" || lock.ChannelOf("b") != "alpha" || lock.ChannelOf("c") != "alpha" {
		t.Errorf("the lock is %+v, %v", lock, err)
	}
}

func TestMakeRefuses(t *testing.T) {
	c := channeltest.New(t, "metallb@1.0.0; kube >=1.25")
	for want, r := range map[string]Request{
		"not a later minor":        {From: kube.Minor(25), To: kube.Version{Major: 1, Minor: 25, Patch: 3}},
		"more than 64 minors":      {From: kube.Minor(25), To: kube.Minor(310)},
		"did you mean metallb?":    {From: kube.Minor(25), To: kube.Minor(26), Addons: channeltest.Refs("metalb@1.0.0")},
		"name them as ADDON@":      {From: kube.Minor(20), To: kube.Minor(26), Addons: channeltest.Refs("metallb")},
		"a cluster runs one versi": {From: kube.Minor(25), To: kube.Minor(26), Addons: channeltest.Refs("metallb@1.0.0", "metallb@2.0.0")},
	} {
		if _, err := Make(c, r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// releases gives an add-on versions that each run on four minors from 1.20 on.
func releases(name string, perMinor int, more func(n int) string) (lines []string) {
	for n := range 12 * perMinor {
		lines = append(lines, fmt.Sprintf("%s@%d.0.0; kube 1.%d - 1.%d%s", name, n, 20+n/perMinor, 23+n/perMinor, more(n)))
	}
	return lines
}

// The shapes that real channels have must be planned to the optimum.
func TestLargeHonestChannelsArePlannedInFull(t *testing.T) {
	none := func(int) string { return "" }
	hub, hubNames := releases("hub", 3, none), []string{"hub@0.0.0"}
	var set []string
	for i := range 40 {
		name := fmt.Sprint("app", i)
		hub = append(hub, releases(name, 2, func(n int) string { return fmt.Sprintf("; requires hub@>=%d", max(0, n*3/2-i%5)) })...)
		hubNames = append(hubNames, name+"@0.0.0")
		set = append(set, releases(name, 1+i%3, none)...)
	}
	set = append(set, releases("set", 4, func(n int) (pins string) {
		for i := range 40 {
			pins += fmt.Sprintf("; requires app%d@%d.0.0", i, max(0, n-i%4)*(1+i%3)/4)
		}
		return pins
	})...)
	// Here the members would run anywhere, and only the set makes them move.
	rng, pinned := rand.New(rand.NewPCG(1, 3)), make([]int, 40)
	var loose []string
	sets := releases("set", 4, func(int) (pins string) {
		for i := range pinned {
			if rng.IntN(12) == 0 {
				pinned[i]++
			}
			pins += fmt.Sprintf("; requires app%d@%d.0.0", i, pinned[i])
			loose = append(loose, fmt.Sprintf("app%d@%d.0.0", i, pinned[i]))
		}
		return pins
	})
	steps := slices.Concat(
		releases("base", 2, func(n int) string { return fmt.Sprintf("; from >=%d", max(n-1, 0)) }),
		releases("mesh", 2, func(n int) string { return fmt.Sprintf("; from >=%d; requires base@%d", max(n-1, 0), n) }))

	for name, tt := range map[string]struct{ channel, have []string }{
		"forty add-ons that require one": {hub, hubNames},
		"a set that pins forty":          {set, []string{"set@0.0.0"}},
		"a set that alone has a range":   {append(sets, loose...), []string{"set@0.0.0"}},
		"a pair that skips no version":   {steps, []string{"mesh@0.0.0"}},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := Make(channeltest.New(t, tt.channel...), Request{Addons: channeltest.Refs(tt.have...), From: kube.Minor(20), To: kube.Minor(31)})
			if err != nil || p.Err() != nil || strings.Contains(sentences(p), "limit") {
				t.Fatalf("got %v, %v, %q", err, p.Err(), p.Warnings)
			}
		})
	}
}

func TestHostileGraphEndsAtTheLimit(t *testing.T) {
	const holes = 12
	var lines, have []string
	for pigeon := range holes + 1 {
		have = append(have, fmt.Sprintf("pigeon%d@0.0.1", pigeon))
		lines = append(lines, have[pigeon]+"; kube <1.22")
		for hole := range holes {
			lines = append(lines,
				fmt.Sprintf("pigeon%d@%d.1.0; requires hole%d@%d.0.0", pigeon, hole, hole, pigeon),
				fmt.Sprintf("hole%d@%d.0.0", hole, pigeon))
		}
	}
	_, err := Make(channeltest.New(t, lines...), Request{Addons: channeltest.Refs(have...), From: kube.Minor(21), To: kube.Minor(22)})
	if !errors.Is(err, errGaveUp) || !errors.Is(err, channel.ErrNothingFits) {
		t.Fatalf("got %v", err)
	}
}

func TestLocksOfAnEarlierPlanDoNotSurvive(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"1.23-to-1.24.lock", "1.24-to-1.25-round1.lock", "1.24-to-1.25.lock.orig", "1.25-to-1.26.lock"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, err := Make(channeltest.New(t, "a@1.0.0; kube <=1.25"), Request{From: kube.Minor(24), To: kube.Minor(26), Addons: channeltest.Refs("a")})
	if err != nil {
		t.Fatal(err)
	}
	if err := p.WriteLocks(dir); err != nil {
		t.Fatal(err)
	}
	left, _ := fs.Glob(os.DirFS(dir), "*")
	if got, want := strings.Join(left, " "), "1.23-to-1.24.lock 1.24-to-1.25.lock 1.24-to-1.25.lock.orig"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMoveIsExplainedByWhatForcesItNow(t *testing.T) {
	c := channeltest.New(t, "a@1.0.0; kube <=1.24", "a@2.0.0; kube <=1.26", "a@3.0.0; kube >=1.26; from >=2")
	p, err := Make(c, Request{From: kube.Minor(24), To: kube.Minor(27), Addons: channeltest.Refs("a@1.0.0")})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := p.Steps[0].Moves[0].Reason, "a@1.0.0 needs Kubernetes <1.25"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
