package channel_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

var tangledNames = []string{"a", "b", "c", "d", "e"}

func randomRange(rng *rand.Rand) string {
	return []string{"", "", "@>=%d", "@<=%d", "@%d", "@!=%d.0.0"}[rng.IntN(6)]
}

func randomRef(rng *rand.Rand) string {
	return tangledNames[rng.IntN(len(tangledNames))] + strings.ReplaceAll(randomRange(rng), "%d", fmt.Sprint(1+rng.IntN(3)))
}

func tangledChannel(rng *rand.Rand) (lines []string) {
	for _, name := range tangledNames {
		for version := range min(rng.IntN(12), 3) {
			line := fmt.Sprintf("%s@%d.0.0", name, version+1)
			for range rng.IntN(3) {
				if ref := randomRef(rng); !strings.Contains(line, "requires "+ref[:1]) {
					line += "; requires " + ref
				}
			}
			if flaws := []string{"; yanked bad", "; kube <1.30", "; rollout 0"}; rng.IntN(7) == 0 {
				line += flaws[rng.IntN(len(flaws))]
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// bruteForce tries every assignment of versions, and keeps the valid one that
// is newest in the order in which add-ons become needed.
func bruteForce(c *channel.Channel, asked []bundle.Requirement, allows func(bundle.Requirement, *channel.Entry) bool) map[string]string {
	var best map[string]string
	var bestVersions []string
	chosen := map[string]*channel.Entry{}
	judge := func() {
		var versions []string
		needed := map[string]string{}
		for queue := slices.Clone(asked); len(queue) > 0; queue = queue[1:] {
			e := chosen[queue[0].Name]
			if e == nil || e.Yanked != nil || e.Rollout != nil || !e.Kubernetes.IsOpen() || !allows(queue[0], e) {
				return
			}
			if needed[queue[0].Name] == "" {
				needed[queue[0].Name], versions = e.Version, append(versions, e.Version)
				queue = append(queue, e.Requires...)
			}
		}
		installed := map[string]bool{}
		for range needed {
			for name := range needed {
				installed[name] = !slices.ContainsFunc(chosen[name].Requires, func(r bundle.Requirement) bool { return !installed[r.Name] })
			}
		}
		if !slices.Contains(slices.Collect(maps.Values(installed)), false) && slices.Compare(versions, bestVersions) > 0 {
			best, bestVersions = needed, versions
		}
	}
	var assign func(names []string)
	assign = func(names []string) {
		if len(names) == 0 {
			judge()
			return
		}
		for _, e := range c.Entries(names[0]) {
			chosen[names[0]] = &e
			assign(names[1:])
		}
	}
	assign(c.Names())
	return best
}

func TestSolverAgreesWithBruteForce(t *testing.T) {
	verdicts := map[[2]string]bool{}
	allows := func(r bundle.Requirement, e *channel.Entry) bool {
		key := [2]string{r.Version, e.Version}
		if _, known := verdicts[key]; !known {
			allowed, err := bundle.ParseConstraint(r.Version)
			if err != nil {
				t.Fatal(err)
			}
			verdicts[key] = allowed.Allows(e.Version)
		}
		return verdicts[key]
	}
	const rounds = 2500
	solved := 0
	for seed := range uint64(rounds) {
		rng := rand.New(rand.NewPCG(seed, 1))
		lines := tangledChannel(rng)
		c, asked := channeltest.New(t, lines...), channeltest.Refs(randomRef(rng), randomRef(rng), randomRef(rng))[:1+rng.IntN(3)]
		want := bruteForce(c, asked, allows)
		r, err := channel.Resolve(c, channel.Query{Addons: asked, Kubernetes: kube.Minor(31)})
		got := map[string]string{}
		var noFit *channel.NoFitError
		switch {
		case errors.As(err, &noFit):
			if len(noFit.Explain().Reasons) == 0 {
				t.Errorf("seed %d: no reasons", seed)
			}
		case err != nil:
			t.Fatal(err)
		default:
			solved++
			for _, p := range r.Addons {
				for _, needed := range c.Entry(p.Name, p.Version).Requires {
					if got[needed.Name] == "" {
						t.Errorf("seed %d: %s comes before %s", seed, p, needed)
					}
				}
				got[p.Name] = p.Version
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("seed %d: for %v got %v (%v), want %v, from\n%s", seed, asked, got, err, want, strings.Join(lines, "\n"))
		}
	}
	if solved < rounds/5 || solved > rounds*4/5 {
		t.Errorf("%d of %d channels have a solution, so one outcome is hardly tested", solved, rounds)
	}
}

// Fourteen pigeons do not fit in thirteen holes, and no search that learns
// from conflicts can show that in fewer than exponentially many steps.
func TestHostileGraphEndsAtTheStepLimit(t *testing.T) {
	const holes = 13
	lines := []string{"all@1.0.0"}
	for pigeon := range holes + 1 {
		lines[0] += fmt.Sprintf("; requires pigeon%d", pigeon)
		for hole := range holes {
			lines = append(lines,
				fmt.Sprintf("pigeon%d@%d.0.0; requires hole%d@%d.0.0", pigeon, hole, hole, pigeon),
				fmt.Sprintf("hole%d@%d.0.0", hole, pigeon))
		}
	}
	_, err := channel.Resolve(channeltest.New(t, lines...), channel.Query{Addons: channeltest.Refs("all"), Kubernetes: kube.Minor(31)})
	if !errors.Is(err, channel.ErrNothingFits) || !strings.Contains(err.Error(), "requirements of all after 1000000 steps") {
		t.Fatalf("got %v", err)
	}
}

// Each of these would take plain backtracking more steps than there are.
func TestLargeHonestGraphsStayWithinTheLimit(t *testing.T) {
	const n = 100
	var lines, asked []string
	for i := range n {
		lines = append(lines, fmt.Sprintf("lib%d@2.0.0", i), fmt.Sprintf("lib%d@1.0.0", i), fmt.Sprintf("app%d@1.0.0; requires lib%d@1", i, i))
		asked = slices.Insert(asked, i, fmt.Sprint("lib", i), fmt.Sprint("app", i))
	}
	t.Run("late add-ons hold early ones back", func(t *testing.T) {
		r, err := channel.Resolve(channeltest.New(t, lines...), channel.Query{Addons: channeltest.Refs(asked...), Kubernetes: kube.Minor(31)})
		if err != nil || len(r.Addons) != 2*n || strings.Contains(picksOf(r), "@2") {
			t.Fatalf("got %v, %v", r, err)
		}
	})
	t.Run("the last add-on is missing", func(t *testing.T) {
		_, err := channel.Resolve(channeltest.New(t, lines...), channel.Query{Addons: channeltest.Refs(append(asked[:n:n], "absent")...), Kubernetes: kube.Minor(31)})
		if err == nil || !strings.Contains(err.Error(), "absent is not in the channel") {
			t.Fatalf("got %v", err)
		}
	})
	t.Run("many versions that each pin another", func(t *testing.T) {
		pins := []string{"app@0.0.0"}
		for i := 1; i <= 1000; i++ {
			pins = append(pins, fmt.Sprintf("app@%d.0.0; requires lib@%[1]d.0.0", i), fmt.Sprintf("lib@%d.0.0; requires absent", i))
		}
		r, err := channel.Resolve(channeltest.New(t, pins...), channel.Query{Addons: channeltest.Refs("app"), Kubernetes: kube.Minor(31)})
		if err != nil || picksOf(r) != "app@0.0.0" {
			t.Fatalf("got %v, %v", r, err)
		}
	})
	t.Run("a long chain that ends badly", func(t *testing.T) {
		var chain []string
		for i := range 2000 {
			chain = append(chain, fmt.Sprintf("link%d@2.0.0; requires link%d", i, i+1), fmt.Sprintf("link%d@1.0.0; requires link%d", i, i+1))
		}
		_, err := channel.Resolve(channeltest.New(t, chain...), channel.Query{Addons: channeltest.Refs("link0"), Kubernetes: kube.Minor(31)})
		if err == nil || !strings.Contains(err.Error(), "requires link2000, which is not in the channel") || len(err.Error()) > 2000 {
			t.Fatalf("got %v", err)
		}
	})
}
