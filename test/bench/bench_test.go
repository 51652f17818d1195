// Package bench measures the programs beside the tools that users would pick
// instead, in one run, on loopback. `make bench` runs it, and
// docs/performance.md has the method and the figures.
package bench

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
)

var table = []string{"| work | beside | ours | theirs | ratio | target | met |", "| --- | --- | --- | --- | --- | --- | --- |"}

func TestMain(m *testing.M) {
	if file := os.Getenv("BENCH_BARE_FILE"); file != "" {
		panic(http.ListenAndServe(os.Getenv("BENCH_BARE_LISTEN"), bareHandler(file)))
	}
	status := m.Run()
	if len(table) > 2 {
		fmt.Printf("\n%s\n", strings.Join(table, "\n"))
	}
	os.Exit(status)
}

// row adds a line to the table. Ratio is so that more is better.
func row(work, beside, ours, theirs string, ratio, target float64) {
	met := map[bool]string{true: "yes", false: "**no**"}[ratio >= target]
	table = append(table, fmt.Sprintf("| %s | %s | %s | %s | %.2f | %.2f | %s |", work, beside, ours, theirs, ratio, target, met))
}

// cost is what one command took.
type cost struct {
	seconds, megabytes float64
}

func (c cost) time() string {
	if c.seconds < 1 {
		return fmt.Sprintf("%.0f ms", c.seconds*1000)
	}
	return fmt.Sprintf("%.1f s", c.seconds)
}

func (c cost) memory() string { return fmt.Sprintf("%.0f MB", c.megabytes) }

// measure runs a command under GNU time, since a child of this process would be
// charged with this process's own memory.
func measure(sh *testenv.Shell, name string, args ...string) cost {
	sh.T.Helper()
	args = append([]string{"-f", "%M", "-o", sh.Path("peak"), sh.Command(name).Path}, args...)
	start := time.Now()
	sh.Run("time", args...).OK()
	seconds := time.Since(start).Seconds()
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(testenv.ReadFile(sh.T, sh.Path("peak"))), 64)
	if err != nil {
		sh.T.Fatal(err)
	}
	return cost{seconds, kibibytes * 1024 / 1e6}
}

// compare takes the contenders in turn, so that noise falls on all alike, and
// returns each one's median. A first round warms them up, and does not count.
func compare(rounds int, contenders ...func(round int) cost) []cost {
	seconds, megabytes := make([][]float64, len(contenders)), make([][]float64, len(contenders))
	for round := range rounds + 1 {
		for i, run := range contenders {
			if c := run(round); round > 0 {
				seconds[i], megabytes[i] = append(seconds[i], c.seconds), append(megabytes[i], c.megabytes)
			}
		}
	}
	medians := make([]cost, len(contenders))
	for i := range medians {
		medians[i] = cost{median(seconds[i]), median(megabytes[i])}
	}
	return medians
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
