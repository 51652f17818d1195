package bench

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
)

const fleetClusters, fleetAddons, fleetShards = 10_000, 20, 10

// simulatedOperators exports one shard of the fleet. One add-on in ten is a
// version behind, so that the clusters are in thousands of distinct states.
func simulatedOperators(shard int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		out, random, now := bufio.NewWriter(w), rand.New(rand.NewPCG(1, uint64(shard))), time.Now().Unix()
		defer out.Flush()
		for c := shard; c < fleetClusters; c += fleetShards {
			cluster := fmt.Sprintf(`cluster_id="%036d",kubernetes_version="v1.%d.4"`, c, 30+c%3)
			fmt.Fprintf(out, "bundlectl_cluster_status{%s} %d\n", cluster, now)
			for a := range fleetAddons {
				fmt.Fprintf(out, `bundlectl_addon_status{%s,addon="addon-%d",version="%d.0.0",channel="stable",`+
					`health="Healthy",sync="Synced",pinned="false"} %d`+"\n", cluster, a, 1+min(1, random.IntN(10)), now)
			}
		}
	}
}

func BenchmarkFleet(b *testing.B) {
	var targets []string
	for shard := range fleetShards {
		server := httptest.NewServer(simulatedOperators(shard))
		defer server.Close()
		targets = append(targets, server.Listener.Addr().String())
	}
	prometheus := testenv.StartPrometheus(b, 30*time.Second, targets...)
	sh := testenv.NewShell(b, "BUNDLECTL_CATALOG=catalog")
	push := []string{"push", "--channel", "stable"}
	for a := range fleetAddons {
		name := fmt.Sprintf("addon-%d", a)
		push = append(push, sh.Addon(name, "1.0.0", `kubernetes: "<1.34"`), sh.Addon(name, "2.0.0", `kubernetes: "<1.36"`))
	}
	sh.Ctl(push...)
	testenv.Eventually(b, "every shard's first scrape", func() bool { return prometheus.Value(b, "sum(up)") == fleetShards })
	sh.Ctl("fleet", "status", "--prometheus", prometheus.URL).Prints("10000 clusters, 0 unknown")

	c := compare(3,
		func(int) cost { return measure(sh, "bundlectl", "fleet", "status", "--prometheus", prometheus.URL) },
		func(int) cost {
			return measure(sh, "bundlectl", "fleet", "plan", "--to", "1.34", "--prometheus", prometheus.URL)
		},
		func(int) cost {
			return measure(sh, "promtool", "query", "instant", prometheus.URL, "count by (addon, version, health) (bundlectl_addon_status)")
		})
	const peer = "`promtool query`, one plain count"
	row("`fleet status`, 10,000 clusters of 20 add-ons", peer, c[0].time(), c[2].time(), c[2].seconds/c[0].seconds, c[2].seconds/2)
	row("its memory", "the same", c[0].memory(), c[2].memory(), c[2].megabytes/c[0].megabytes, c[2].megabytes/100)
	row("`fleet plan` for them", peer, c[1].time(), c[2].time(), c[2].seconds/c[1].seconds, c[2].seconds/10)
}
