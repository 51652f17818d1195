package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/fleet"
)

// reportedCluster is what one operator would export.
func reportedCluster(name, kubernetes string, checked time.Time, addons ...string) string {
	cluster := fmt.Sprintf(`cluster_id="id.%s",site=%[1]q,kubernetes_version=%q`, name, kubernetes)
	text := fmt.Sprintf("bundlectl_cluster_status{%s} %d\n", cluster, checked.Unix())
	for _, addon := range addons {
		f := strings.Fields(addon)
		text += fmt.Sprintf("bundlectl_addon_status{%s,addon=%q,version=%q,health=%q,sync=%q,channel=\"stable\"} %d\n",
			cluster, f[0], f[1], f[2], f[3], checked.Unix())
		text += fmt.Sprintf("bundlectl_addon_status_since_timestamp_seconds{%s,addon=%q} 1700000000\n", cluster, f[0])
	}
	return text
}

func TestAFleetIsReadFromPrometheus(t *testing.T) {
	now := time.Now()
	reporting := reportedCluster("new", "v1.31.4-eks-1", now, "dns 2.0.0 Healthy Synced", "cni 1.0.0 Healthy Synced") +
		reportedCluster("done", "v1.32.0", now, "dns 2.0.0 Progressing Synced") +
		reportedCluster("old", "v1.31.0", now, "dns 1.0.0 Healthy Held") +
		reportedCluster("bad", "v1.31.0", now, "dns 2.1.0 Failed Synced") +
		reportedCluster("stuck", "v1.31.0", now, "legacy 1.0.0 Healthy Synced") +
		reportedCluster("frozen", "v1.31.0", now.Add(-time.Hour), "dns 2.0.0 Healthy Synced")
	var metrics atomic.Pointer[string]
	metrics.Store(new(reporting + reportedCluster("gone", "v1.31.0", now, "dns 2.1.0 Healthy Synced")))
	export := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, *metrics.Load()) })
	// Two targets stand for the replicas of a highly available Prometheus.
	a, b := httptest.NewServer(export), httptest.NewServer(export)
	defer a.Close()
	defer b.Close()
	prometheus := testenv.StartPrometheus(t, time.Second, a.Listener.Addr().String(), b.Listener.Addr().String())

	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	sh.Ctl("push", "--channel", "stable", sh.Addon("cni", "1.0.0"), sh.Addon("legacy", "1.0.0", `kubernetes: "<1.32"`),
		sh.Addon("dns", "1.0.0", `kubernetes: "<1.32"`), sh.Addon("dns", "2.0.0"), sh.Addon("dns", "2.1.0"))
	sh.Ctl("channel", "yank", "stable", "dns@2.1.0", "--reason", "drops queries")
	holds := func(n float64) func() bool {
		return func() bool { return prometheus.Value(t, "count(bundlectl_cluster_status)") == n }
	}
	testenv.Eventually(t, "every cluster's metrics", holds(14))
	metrics.Store(&reporting)
	testenv.Eventually(t, "one cluster to fall silent", holds(12))
	run := func(args ...string) testenv.Result {
		return sh.Run("bundlectl", slices.Concat([]string{"fleet"}, args, []string{"--prometheus", prometheus.URL, "--cluster-label", "site"})...)
	}

	t.Run("status counts each version, alone or beside the rest", func(t *testing.T) {
		for _, args := range [][]string{{"status"}, {"status", "dns"}} {
			var status fleet.Status
			r := run(append(args, "-o", "json")...).Fails(1, "failed installs: 1", "unknown clusters: 2", "yanked version: 2")
			r.JSON(&status)
			if _, err := conforms([]byte(r.Stdout)); err != nil {
				t.Error(err)
			}
			var got []string
			for _, v := range status.Versions {
				if v.Addon == "dns" {
					got = append(got, fmt.Sprint(v.Version, " ", v.Healthy, v.Progressing, v.Failed, v.Unknown, v.Behind, v.Held, v.Yanked != nil))
				}
			}
			want := []string{"2.1.0 0 0 1 1 0 0 true", "2.0.0 1 1 0 1 0 0 false", "1.0.0 1 0 0 0 1 1 false"}
			if !slices.Equal(got, want) || status.TotalClusters != 7 || status.Healthy {
				t.Errorf("%v: got %q of %d clusters, want %q of 7", args, got, status.TotalClusters, want)
			}
		}
	})

	t.Run("a range lists its clusters", func(t *testing.T) {
		r := run("status", "dns@<2").Fails(1).Prints("Held; behind 2.0.0; held", "2023-11-14T22:13:20Z", "it has stopped sending metrics")
		if strings.Contains(r.Stdout, "bad") {
			t.Errorf("a cluster outside the range is listed: %v", r)
		}
	})

	t.Run("plan groups clusters by outcome", func(t *testing.T) {
		run("plan", "--to", "1.32").Fails(3).Prints(
			"Already upgraded (1 cluster): done\n", "Ready (2 clusters): bad, new\n",
			"Must move add-ons first (1 cluster): old\n  before 1.32: upgrade dns 1.0.0 -> 2.0.0\n",
			"BLOCKED (1 cluster): stuck\n  1.31 -> 1.32 blocked by legacy 1.0.0\n", "2 unknown")
	})

	t.Run("the token and headers are sent, and a partial answer is refused", func(t *testing.T) {
		target, _ := url.Parse(prometheus.URL)
		gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Authorization") != "Bearer sesame":
				http.Error(w, "who?", http.StatusUnauthorized)
			case r.Header.Get("X-Scope-OrgID") == "prod":
				httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
			default:
				fmt.Fprint(w, `{"status":"success","warnings":["a store is down"],"data":{"resultType":"vector","result":[]}}`)
			}
		}))
		defer gateway.Close()
		args := []string{"fleet", "status", "--prometheus", gateway.URL}
		sh.Run("bundlectl", args...).Fails(1, "401")
		args = append(args, "--prometheus-token-file", sh.Write("token", "\ufeffsesame\r\n"))
		sh.Run("bundlectl", args...).Fails(1, "incomplete: a store is down")
		sh.Run("bundlectl", append(args, "--prometheus-header", "X-Scope-OrgID: prod")...).Prints("7 clusters, 2 unknown")
		sh.Run("bundlectl", append(args, "--cluster-label", "a) or (b")...).Fails(1, "not the name of a Prometheus label")
	})
}

func TestAFleetIsReadFromContexts(t *testing.T) {
	sh := testenv.NewShell(t, testenv.StartAPIServer(t, "1.34").Env(), "BUNDLECTL_CATALOG=catalog")
	sh.Ctl("push", sh.Addon("dns", "1.0.0", `kubernetes: "<1.35"`), "--channel", "stable")
	sh.Ctl("apply", "dns")
	config := func(args ...string) { sh.Run("kubectl", append([]string{"config"}, args...)...).OK() }
	config("set-context", "arn:aws:eks:cluster/prod", "--cluster=test", "--user=test")
	sh.Ctl("fleet", "status", "--contexts", "*").Prints("1 cluster, 0 unknown")
	sh.Run("bundlectl", "fleet", "plan", "--to", "1.35", "--contexts", "*prod").Fails(3).Prints("blocked by dns 1.0.0")
	sh.Run("bundlectl", "fleet", "status", "--contexts", "staging-*").Fails(1, `matches "staging-*"`)

	sh.Ctl("push", sh.Addon("dns", "2.0.0"), "--channel", "stable")
	config("set-cluster", "down", "--server=https://127.0.0.1:1")
	config("set-context", "down", "--cluster=down", "--user=test")
	sh.Run("bundlectl", "fleet", "status", "dns", "--contexts", "*").Fails(1, "unknown clusters: 1").
		Prints("2 clusters, 1 unknown", "behind 2.0.0", "connection refused")
}
