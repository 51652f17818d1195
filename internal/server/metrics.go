package server

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

const metricPrefix = "bundle_server_"

// metrics takes no label from a request: routes are patterns, and channels are
// those of the catalog.
type metrics struct {
	registry *prometheus.Registry

	requests, responseBytes, refreshFailures *prometheus.CounterVec
	durations                                *prometheus.HistogramVec
	catalogReads                             prometheus.Counter
	unrouted                                 *routeMetrics
}

func newMetrics(s *Server) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), stateCollector{s})
	factory := promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, labels)
	}
	gauge := func(name, help string, value func() int64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, func() float64 {
			return float64(value())
		})
	}

	m.requests = counter("requests_total", "Requests answered.", "route", "code")
	m.responseBytes = counter("response_bytes_total", "Bytes of answers' bodies.", "route")
	m.refreshFailures = counter("refresh_failures_total",
		"Reads of the catalog's description or of a channel that failed.", "reason")
	m.catalogReads = counter("catalog_reads_total",
		"Reads of the catalog for bundles, images and tags.").WithLabelValues()
	m.durations = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: metricPrefix + "request_duration_seconds", Help: "Time to answer a request.",
		Buckets: []float64{.001, .01, .1, 1, 10},
	}, []string{"route"})
	for _, reason := range []string{reasonUnavailable, reasonIntegrity, reasonUntrusted, reasonStale} {
		m.refreshFailures.WithLabelValues(reason) // an alert on an increase needs the zero
	}
	m.unrouted = m.route("other")

	gauge("requests_in_flight", "Requests being answered.", s.inFlight.Load)
	gauge("cache_bytes", "Size of the cache.", s.cache.used)
	gauge("cache_limit_bytes", "Limit on the size of the cache.", func() int64 { return s.cache.limit })
	gauge("held_bundles", "Bundles that can be served while the catalog is down.", func() int64 {
		return int64(s.pinned.count())
	})
	gauge("last_good_refresh_timestamp_seconds",
		"When the catalog and all its channels were last read without a fault.", func() int64 {
			return max(s.health.Load().lastGood.Unix(), 0)
		})
	factory.NewGauge(prometheus.GaugeOpts{
		Name: metricPrefix + "build_info", Help: "The release that is running.",
		ConstLabels: prometheus.Labels{"version": buildinfo.Version()},
	}).Set(1)
	return m
}

// routeMetrics holds one route's series, so that a request looks up no label.
type routeMetrics struct {
	ok, notModified, bytes prometheus.Counter
	byCode                 *prometheus.CounterVec
	duration               prometheus.Observer
}

func (m *metrics) route(pattern string) *routeMetrics {
	byCode := m.requests.MustCurryWith(prometheus.Labels{"route": pattern})
	return &routeMetrics{
		ok: byCode.WithLabelValues("200"), notModified: byCode.WithLabelValues("304"), byCode: byCode,
		bytes: m.responseBytes.WithLabelValues(pattern), duration: m.durations.WithLabelValues(pattern),
	}
}

func (r *routeMetrics) observe(status, size int, took time.Duration) {
	switch status {
	case http.StatusOK:
		r.ok.Inc()
	case http.StatusNotModified:
		r.notModified.Inc()
	default:
		r.byCode.WithLabelValues(strconv.Itoa(status)).Inc()
	}
	if size > 0 {
		r.bytes.Add(float64(size))
	}
	r.duration.Observe(took.Seconds())
}

// stateCollector reads the channels at each scrape, so that a channel's series
// come and go with it.
type stateCollector struct{ s *Server }

func channelDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(metricPrefix+name, help, append([]string{"channel"}, labels...), nil)
}

var (
	sequenceDesc = channelDesc("head_sequence", "Sequence of the head being served.")
	ageDesc      = channelDesc("head_age_seconds", "Time since the head being served was written.")
	expiryDesc   = channelDesc("head_expiry_timestamp_seconds",
		"When the head being served expires. Absent if it never does.")
	rolloutDesc = channelDesc("rollout_percent",
		"The share of clusters in each unfinished rollout; 0 if it is halted.", "addon", "version")
	failingDesc = channelDesc("channel_failing",
		"1 while the catalog's head of the channel is refused or cannot be read.", "reason")
)

func (stateCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{sequenceDesc, ageDesc, expiryDesc, rolloutDesc, failingDesc} {
		out <- desc
	}
}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for name, err := range c.s.health.Load().failures {
		if name != "" {
			emit(failingDesc, 1, name, reasonOf(err))
		}
	}
	snap := c.s.snapshot.Load()
	if snap == nil {
		return
	}
	for name, ch := range snap.channels {
		emit(sequenceDesc, float64(ch.Head.Sequence), name)
		emit(ageDesc, time.Since(ch.Head.Time).Seconds(), name)
		for ref, percent := range rollouts(ch.Channel) {
			emit(rolloutDesc, float64(percent), name, ref.Name, ref.Version)
		}
		if !ch.Head.Expires.IsZero() {
			emit(expiryDesc, float64(ch.Head.Expires.Unix()), name)
		}
	}
}

// rollouts returns the share of each unfinished rollout, once for all of a version's variants.
func rollouts(ch *channel.Channel) map[bundle.Requirement]int {
	shares := map[bundle.Requirement]int{}
	for addon, list := range ch.Lists {
		for i := range list.Entries {
			if e := &list.Entries[i]; e.Rollout != nil && e.Yanked == nil {
				shares[bundle.Requirement{Name: addon, Version: bundle.BaseVersion(e.Version)}] = e.Percent()
			}
		}
	}
	return shares
}
