package operator

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/pkg/kube"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("bundlectl_"+name, help, labels, nil)
}

var (
	clusterMetric = describe("cluster_status", "When the operator last reached the API server, in Unix time.",
		"cluster_id", "kubernetes_version")
	statusMetric = describe("addon_status", "When the add-on was last checked, in Unix time, and what was found.",
		"cluster_id", "kubernetes_version", "addon", "version", "channel", "health", "sync",
		"range", "pinned", "held", "yanked", "failed_version")
	sinceMetric = describe("addon_status_since_timestamp_seconds", "When the add-on's version or health last changed.",
		"cluster_id", "addon")
	resolveMetric = describe("addon_last_resolve_timestamp_seconds", "When the Addon was last resolved.",
		"cluster_id", "addon")

	infoMetric      = describe("addon_info", "The installed version; always 1.", "addon", "version", "channel")
	healthyMetric   = describe("addon_healthy", "Whether the add-on's objects are healthy.", "addon")
	syncedMetric    = describe("addon_synced", "Whether the last attempt to resolve and apply succeeded.", "addon")
	sequenceMetric  = describe("addon_sequence", "The highest sequence seen of the add-on's channel.", "addon")
	yankedMetric    = describe("addon_yanked", "Whether the installed version is yanked.", "addon")
	contestedMetric = describe("addon_contested_fields", "How many fields another manager keeps changing.", "addon")
)

// observation is what was last found of one add-on.
type observation struct {
	version, channel, health, sync, versionRange, failedVersion string
	pinned, held, yanked                                        bool
	checked, since, resolved                                    time.Time
	// status is nil for an add-on that has no Addon of its own.
	status *Status
}

// collector turns observations into metrics, so that a scrape never sees half a change.
type collector struct {
	mu         sync.Mutex
	clusterID  string
	kubernetes kube.Version
	contact    time.Time
	// managed has the add-ons of Addons, and others the rest of what is installed.
	managed, others map[string]observation
}

func (c *collector) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// Describe sends nothing, which lets a collector's metrics come and go.
func (c *collector) Describe(chan<- *prometheus.Desc) {}

// Collect is part of [prometheus.Collector].
func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gauge := func(metric *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, float64(value), labels...)
	}
	inFleet := func(name string, o observation) {
		if c.clusterID == "" || o.health == reasonSwitchedOff {
			return
		}
		gauge(statusMetric, o.checked.Unix(), c.clusterID, c.kubernetes.String(), name, o.version, o.channel, o.health,
			o.sync, o.versionRange, strconv.FormatBool(o.pinned), strconv.FormatBool(o.held),
			strconv.FormatBool(o.yanked), o.failedVersion)
		gauge(sinceMetric, o.since.Unix(), c.clusterID, name)
		if !o.resolved.IsZero() {
			gauge(resolveMetric, o.resolved.Unix(), c.clusterID, name)
		}
	}
	if c.clusterID != "" {
		gauge(clusterMetric, c.contact.Unix(), c.clusterID, c.kubernetes.String())
	}
	for name, o := range c.others {
		if _, managed := c.managed[name]; !managed {
			inFleet(name, o)
		}
	}
	one := map[bool]int64{true: 1}
	for name, o := range c.managed {
		inFleet(name, o)
		if o.version != "" {
			gauge(infoMetric, 1, name, o.version, o.channel)
		}
		gauge(healthyMetric, one[meta.IsStatusConditionTrue(o.status.Conditions, healthy)], name)
		gauge(syncedMetric, one[meta.IsStatusConditionTrue(o.status.Conditions, synced)], name)
		gauge(sequenceMetric, int64(o.status.Sequence), name)
		gauge(yankedMetric, one[o.yanked], name)
		gauge(contestedMetric, int64(len(o.status.Contested)), name)
	}
}

// serveMetrics runs in the leader alone, so that the next pod can start beside this
// one in a node's network. It waits for a port that the last leader still holds.
func serveMetrics(ctx context.Context, address string, log *slog.Logger) error {
	server, err := metricsserver.NewServer(metricsserver.Options{BindAddress: address}, nil, nil)
	if err != nil {
		return err
	}
	for failures := 1; ; failures++ {
		if err := server.Start(ctx); err != nil {
			log.Warn("cannot serve metrics", "error", err)
		}
		if retry.Sleep(ctx, min(backoff(failures), time.Minute)) != nil {
			return nil
		}
	}
}
