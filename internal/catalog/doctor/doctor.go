// Package doctor finds out what a store is good for. It tries what a catalog
// needs in a scratch place beside the catalog, and touches nothing else.
package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/store"
)

const (
	scratchName = "bundlectl-doctor"
	// burstSize is how many writes are sent at once, to see whether the host limits their rate.
	burstSize      = 24
	cleanupTimeout = time.Minute
)

// Status is how a check ended.
type Status string

// A warning is something that the store lacks, and that some uses can do without.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Check is one thing that was tried.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
}

// Report says what a store can be.
type Report struct {
	APIVersion string  `json:"apiVersion"`
	Kind       string  `json:"kind"`
	Catalog    string  `json:"catalog"`
	Checks     []Check `json:"checks"`
	// Origin and Mirror say whether it can be written in that role.
	Origin bool `json:"origin"`
	Mirror bool `json:"mirror"`
	// StandardConfigType says that it takes only bundles that were packed that way.
	StandardConfigType bool `json:"standardConfigType"`
	// LeftBehind lists what could not be cleaned up.
	LeftBehind []string `json:"leftBehind,omitempty"`
}

// trial is one run of the checks.
type trial struct {
	Report
	opts catalog.Options
	// id keeps apart the scratch names of runs that overlap.
	id          string
	rateLimited atomic.Int32
}

// Run tries the store at address. If a check that every role needs has failed,
// it returns that check's error beside the report.
func Run(ctx context.Context, address string, opts catalog.Options) (*Report, error) {
	s, err := catalog.Open(ctx, address, opts)
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.Close(ctx) }() // it holds no writes back
	t := &trial{opts: opts, id: strings.ToLower(rand.Text()[:12])}
	t.opts.Use = catalog.Mirror
	t.Report = Report{APIVersion: document.APIVersion, Kind: "DoctorReport",
		Catalog: s.String(), Origin: true, Mirror: true}
	ctx = transport.OnRateLimit(ctx, func() { t.rateLimited.Add(1) })
	if _, isRegistry := s.(store.Registry); isRegistry {
		err = t.tryRegistry(ctx, address)
	} else {
		err = t.tryFiles(ctx, address, s)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return &t.Report, err
}

func (t *trial) add(name string, status Status, format string, args ...any) {
	t.Checks = append(t.Checks, Check{name, status, fmt.Sprintf(format, args...)})
}

// require records a check that every role needs, and returns its error.
func (t *trial) require(name string, err error, success string) error {
	if err == nil {
		t.add(name, OK, "%s", success)
		return nil
	}
	t.add(name, Failed, "%v", err)
	t.Origin, t.Mirror = false, false
	return fmt.Errorf("%s: %w", name, err)
}

// tryRate makes a burst of writes, each given its number.
func (t *trial) tryRate(ctx context.Context, write func(context.Context, int) error) error {
	numbers := make([]int, burstSize)
	for i := range numbers {
		numbers[i] = i
	}
	err := parallel.Each(ctx, numbers, burstSize, write)
	if limited := t.rateLimited.Load(); err == nil && limited > 0 {
		t.add("rate limits", Warning, "%d requests were answered with 429 and sent again; large runs will be slower",
			limited)
		return nil
	}
	return t.require("rate limits", err, fmt.Sprintf("none met by %d writes at once", burstSize))
}

// reportDeletes records how the cleanup went.
func (t *trial) reportDeletes(err error) {
	if err != nil {
		t.add("deletes", Warning, "nothing can be collected, pruned or purged: %v", err)
	} else {
		t.add("deletes", OK, "the scratch content was removed")
	}
}

// cleanupContext lets the cleanup go on after an interrupt.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}
