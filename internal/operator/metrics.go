package operator

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	opts := prometheus.GaugeOpts{Name: "bundlectl_addon_" + name, Help: help}
	return promauto.With(metrics.Registry).NewGaugeVec(opts, append([]string{"addon"}, labels...))
}

var (
	infoGauge     = gauge("info", "The installed version of an add-on; always 1.", "version", "channel")
	healthyGauge  = gauge("healthy", "Whether the add-on's objects are healthy.")
	syncedGauge   = gauge("synced", "Whether the last attempt to resolve and apply the add-on succeeded.")
	sequenceGauge = gauge("sequence", "The highest sequence seen of the add-on's channel.")
)

func exportMetrics(addon *Addon, channel string) {
	infoGauge.DeletePartialMatch(prometheus.Labels{"addon": addon.Name})
	if addon.Status.Version != "" {
		infoGauge.WithLabelValues(addon.Name, addon.Status.Version, channel).Set(1)
	}
	for condition, g := range map[string]*prometheus.GaugeVec{healthy: healthyGauge, synced: syncedGauge} {
		value := 0.0
		if meta.IsStatusConditionTrue(addon.Status.Conditions, condition) {
			value = 1
		}
		g.WithLabelValues(addon.Name).Set(value)
	}
	sequenceGauge.WithLabelValues(addon.Name).Set(float64(addon.Status.Sequence))
}

func deleteMetrics(name string) {
	for _, g := range []*prometheus.GaugeVec{infoGauge, healthyGauge, syncedGauge, sequenceGauge} {
		g.DeletePartialMatch(prometheus.Labels{"addon": name})
	}
}
