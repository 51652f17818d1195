// Package gc removes from a catalog what nothing refers to. It keeps every
// pushed version, every head, the recent indexes, and whatever is too young to
// be told from the work of a writer that is still running. Removing what is
// referred to is left to a mirror run that prunes.
package gc

import (
	"cmp"
	"context"
	"errors"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

const (
	// KeptIndexes is how many of a channel's latest states an origin can be rolled back to.
	KeptIndexes = 100
	// Grace is the age below which nothing is removed.
	Grace = 24 * time.Hour

	concurrency = 32
)

// Options changes what Run does. The zero value removes.
type Options struct {
	DryRun bool
	// Client bounds what is read.
	Client client.Options
	// Waiting is called if a mirror run has the catalog.
	Waiting func()
	// Now replaces the present time.
	Now time.Time
}

// Report says what was removed or, with DryRun, would be.
type Report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Catalog    string `json:"catalog"`
	DryRun     bool   `json:"dryRun,omitempty"`
	// Removed lists files or, in a registry, tags of its repository of channels.
	Removed []string `json:"removed"`
	// Bytes is the size of the files. A registry frees its space by itself.
	Bytes int64 `json:"bytes"`
	// Spared counts what nothing refers to, and is less than a day old.
	Spared int `json:"spared"`
}

type collector struct {
	opts    Options
	client  *client.Client
	catalog *channel.Catalog
	// before is the time from which things are spared.
	before time.Time
	report Report
}

// Run collects a catalog's garbage. It removes nothing if it cannot read all
// that refers to something.
func Run(ctx context.Context, s store.Store, opts Options) (*Report, error) {
	catalog, err := s.Catalog(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil, layout.NoCatalog{At: s}
	} else if err != nil {
		return nil, err
	}
	c := &collector{
		opts: opts, client: client.FromSource(s, opts.Client), catalog: catalog, before: cmp.Or(opts.Now,
			time.Now()).Add(-Grace),
		report: Report{APIVersion: document.APIVersion, Kind: "GCReport",
			Catalog: s.String(), DryRun: opts.DryRun, Removed: []string{}},
	}
	// A publisher writes again what it needs, which makes that young. A mirror
	// run relies on what it finds, so the two take turns.
	if catalog.Role == channel.Mirror && !opts.DryRun {
		lease, err := receipt.TakeLease(ctx, s, receipt.LeaseOptions{Waiting: opts.Waiting})
		if err != nil {
			return nil, err
		}
		defer lease.Release()
		ctx = lease.Context
	}
	switch s := s.(type) {
	case store.FileStore:
		err = c.collectTree(ctx, s)
	case tagStore:
		err = c.collectRegistry(ctx, s)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return &c.report, nil
}
