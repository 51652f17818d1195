package plan

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// The oracle's world: add-ons a, b and c have versions 1 to 4. A cluster is
// their numbers, with 0 for not yet installed and 5 for removed.
const (
	firstMinor, lastMinor = 20, 23
	newest, gone          = 4, 5
)

type cluster [3]int

type release struct {
	first, last int // minors
	from        int // the oldest version that may upgrade to it
	yanked      bool
	requires    map[int][2]int // the lowest and highest version of another add-on
}

type world struct {
	releases [3][gone + 1]release
	start    cluster
}

func randomWorld(rng *rand.Rand) (w world, lines, have []string) {
	for a := range w.releases {
		name := string(rune('a' + a))
		if a < 2 || rng.IntN(2) == 0 {
			w.start[a], have = 1, append(have, name+"@1.0.0")
		}
		for v := 1; v <= newest; v++ {
			r := release{first: firstMinor - 1 + rng.IntN(v), requires: map[int][2]int{}}
			r.last = max(r.first, firstMinor) + v/2 + rng.IntN(3)
			line := fmt.Sprintf("%s@%d.0.0; kube 1.%d - 1.%d", name, v, r.first, r.last)
			if v > 2 && rng.IntN(3) == 0 {
				r.from = v - 1
				line += fmt.Sprintf("; from >=%d", r.from)
			}
			if r.yanked = rng.IntN(15) == 0; r.yanked {
				line += "; yanked bad"
			}
			if b := rng.IntN(5); v > 1 && b < 3 && b != a {
				low := 1 + rng.IntN(v)
				r.requires[b] = [2]int{low, low + rng.IntN(3)}
				line += fmt.Sprintf("; requires %c@>=%d <=%d", 'a'+b, low, r.requires[b][1])
			}
			w.releases[a][v], lines = r, append(lines, line)
		}
	}
	return w, lines, have
}

// holds reports whether a cluster's add-ons run on a minor and with each other.
func (w world) holds(c cluster, minor int) bool {
	var ready [3]bool
	for range c {
		for a, v := range c {
			r := w.releases[a][v]
			ready[a] = v == 0 || v == gone || r.first <= minor && minor <= r.last
			for b, span := range r.requires {
				ready[a] = ready[a] && ready[b] && span[0] <= c[b] && c[b] <= min(span[1], newest)
			}
		}
	}
	return ready == [3]bool{true, true, true}
}

// round returns the moves that take one cluster to another at once, or -1.
func (w world) round(from, to cluster) (moves int) {
	for a, v := range to {
		switch r := w.releases[a][v]; {
		case v == from[a]:
			continue
		case v < from[a], r.yanked, from[a] != 0 && from[a] < r.from, v == gone && (from[a] == 0 || w.start[a] != 0):
			return -1
		}
		moves++
	}
	return moves
}

// bruteForce tries every round from every cluster. It returns the last minor
// that can be reached, and the fewest moves to each cluster that reaches it.
func (w world) bruteForce() (reached int, fewest map[cluster]int) {
	fewest = map[cluster]int{w.start: 0}
	for minor := firstMinor; minor < lastMinor; minor++ {
		next := maps.Clone(fewest)
		// Numbers only rise, so this order has every cluster after those that lead to it.
		for n := range 6 * 6 * 6 {
			to := cluster{n / 36, n / 6 % 6, n % 6}
			if !w.holds(to, minor) {
				continue
			}
			for from, cost := range next {
				if moves := w.round(from, to); moves > 0 && (next[to] == 0 || cost+moves < next[to]) {
					next[to] = cost + moves
				}
			}
		}
		maps.DeleteFunc(next, func(c cluster, _ int) bool { return !w.holds(c, minor+1) })
		if len(next) == 0 {
			return minor, fewest
		}
		fewest = next
	}
	return lastMinor, fewest
}

// replay makes a plan's moves, and fails on any that the world forbids.
func (w world) replay(p *Plan) (c cluster, moves int, err error) {
	c = w.start
	for i, s := range p.Steps {
		for round := range s.rounds {
			before := c
			for _, m := range s.Moves {
				if m.Round == round+1 {
					if c[m.Name[0]-'a'] = gone; m.To != "" {
						c[m.Name[0]-'a'] = int(m.To[0] - '0')
					}
				}
			}
			if w.round(before, c) < 0 || !w.holds(c, firstMinor+i) {
				return c, 0, fmt.Errorf("on %s, %v cannot become %v", s.From, before, c)
			}
			for _, pick := range s.rounds[round] {
				if c[pick.Name[0]-'a'] != int(pick.Version[0]-'0') {
					return c, 0, fmt.Errorf("on %s, the lock of %v holds %s", s.From, c, pick)
				}
			}
		}
		if moves += len(s.Moves); !w.holds(c, firstMinor+i+1) {
			return c, 0, fmt.Errorf("%v does not run on %s", c, s.To)
		}
	}
	return c, moves, nil
}

// The oracle's clusters start in good order. These need not.
func TestAnyStartGivesAPlanOrAReason(t *testing.T) {
	for seed := range uint64(1500) {
		rng := rand.New(rand.NewPCG(seed, 4))
		_, lines, _ := randomWorld(rng)
		r := Request{From: kube.Minor(firstMinor), To: kube.Minor(lastMinor), Strict: rng.IntN(3) == 0, Implied: map[string]bool{"b": rng.IntN(2) == 0}}
		for _, name := range []string{"a", "b", "c"}[:1+rng.IntN(3)] {
			r.Addons = append(r.Addons, channeltest.Refs(name+[]string{"", "@1.0.0", "@1.5.0", "@2.0.0", "@3.0.0", "@9.0.0"}[rng.IntN(6)])...)
		}
		p, err := Make(channeltest.New(t, lines...), r)
		if err != nil {
			if !errors.Is(err, channel.ErrNothingFits) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			continue
		}
		if (len(p.Steps) == lastMinor-firstMinor) != (p.Err() == nil) || slices.Contains(strings.Split(sentences(p)+".", "\n"), "") {
			t.Fatalf("seed %d: %s\n%s", seed, outline(p), sentences(p))
		}
	}
}

func TestPlannerAgreesWithBruteForce(t *testing.T) {
	const rounds = 1000
	var blocked, stepwise int
	for seed := range uint64(rounds) {
		w, lines, have := randomWorld(rand.New(rand.NewPCG(seed, 2)))
		p, err := Make(channeltest.New(t, lines...), Request{Addons: channeltest.Refs(have...), From: kube.Minor(firstMinor), To: kube.Minor(lastMinor)})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		fail := func(format string, args ...any) {
			t.Fatalf("seed %d: %s\n%s\nhave %s of\n%s", seed, fmt.Sprintf(format, args...), outline(p), have, strings.Join(lines, "\n"))
		}
		reached, fewest := w.bruteForce()
		if len(p.Steps) != reached-firstMinor || (p.Err() == nil) != (reached == lastMinor) {
			fail("the oracle gets to 1.%d", reached)
		}
		end, moves, err := w.replay(p)
		if err != nil {
			fail("%v", err)
		}
		for c, cost := range fewest {
			// The steps of a blocked plan also serve the add-ons that could go on.
			if p.Err() == nil && (cost < moves || cost == moves && c[0] > end[0]) {
				fail("the oracle gets to %v in %d moves", c, cost)
			}
		}
		if p.Err() != nil {
			blocked++
		}
		if slices.ContainsFunc(p.Steps, func(s Step) bool { return len(s.rounds) > 1 }) {
			stepwise++
		}
	}
	if blocked < rounds/10 || blocked > rounds*2/3 || stepwise < rounds/50 {
		t.Errorf("of %d plans, %d are blocked and %d take several rounds, so one outcome is hardly tested", rounds, blocked, stepwise)
	}
}
