package server

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/internal/fleet/prometheus"
)

const (
	// fleetMaxAge is about the interval at which operators are scraped.
	fleetMaxAge  = 15 * time.Second
	fleetTimeout = 30 * time.Second
	// maxFleetWaiters keeps the pages that wait for Prometheus from using up the requests in flight.
	maxFleetWaiters = 8
)

// Prometheus says where the fleet's metrics are, for the fleet's pages.
type Prometheus struct {
	// URL is the address of Prometheus, Thanos or Mimir.
	URL string `json:"url,omitempty"`
	// TokenFile holds a bearer token. Without it, $BUNDLECTL_PROMETHEUS_TOKEN may.
	TokenFile string `json:"tokenFile,omitempty"`
	// CAFile holds certificates to trust beside the system's.
	CAFile string `json:"caFile,omitempty"`
	// Headers are sent too, each as "Name: value".
	Headers []string `json:"headers,omitempty"`
	// ClusterLabel is the label that names a cluster. The default is its id.
	ClusterLabel string `json:"clusterLabel,omitempty"`
}

// cachedFleet asks Prometheus only for a page, and once for all who look at that page.
type cachedFleet struct {
	source  fleet.Source
	cache   *cache
	waiters semaphore
}

// openFleet returns nil if no Prometheus is set.
func openFleet(cfg *Config, c *cache) (fleet.Source, error) {
	p := cfg.Prometheus
	if p.URL == "" {
		return nil, nil
	}
	source, err := prometheus.New(prometheus.Options{
		URL: p.URL, TokenFile: p.TokenFile, CAFile: p.CAFile, Headers: p.Headers, ClusterLabel: p.ClusterLabel,
	})
	if err != nil {
		return nil, err
	}
	return cachedFleet{source, c, make(semaphore, min(maxFleetWaiters, max(cfg.MaxInFlight/4, 1)))}, nil
}

func (f cachedFleet) Summary(ctx context.Context) (*fleet.Summary, error) {
	return readFleet(ctx, f, "fleet", f.source.Summary)
}

func (f cachedFleet) Clusters(ctx context.Context, addon string) ([]fleet.Cluster, error) {
	return readFleet(ctx, f, "clusters "+addon, func(ctx context.Context) ([]fleet.Cluster, error) {
		return f.source.Clusters(ctx, addon)
	})
}

// readFleet keeps answers as JSON, so that the cache can count them and each caller has a copy.
func readFleet[T any](
	ctx context.Context, f cachedFleet, key string, read func(context.Context) (T, error),
) (T, error) {
	type answer struct {
		Value T
		Time  time.Time
	}
	var cached, fresh answer
	data, _ := f.cache.get(key).([]byte)
	if json.Unmarshal(data, &cached) == nil && time.Since(cached.Time) < fleetMaxAge {
		return cached.Value, nil
	}
	select {
	case f.waiters <- struct{}{}:
		defer func() { <-f.waiters }()
	default:
		return fresh.Value, errors.New("too many pages are waiting for Prometheus")
	}
	data, err := f.cache.reload(ctx, key, func(ctx context.Context) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, fleetTimeout)
		defer cancel()
		value, err := read(ctx)
		if err != nil {
			return nil, err
		}
		return json.Marshal(answer{value, time.Now()})
	})
	if err == nil {
		err = json.Unmarshal(data, &fresh)
	}
	return fresh.Value, err
}
