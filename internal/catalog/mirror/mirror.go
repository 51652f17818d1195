// Package mirror copies channels, with their bundles and images, from one
// catalog to another. A run reads both sides, plans, and then writes in an
// order that leaves a working catalog wherever it is stopped: the receipt marked
// unfinished, content, views, heads, removals, and the finished receipt.
//
// Opening catalogs is left to package catalog, and checking a mirror to verify.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// concurrency is how many small requests are under way at once. Mirroring is
// bound by round trips, and not by bytes.
const concurrency = 64

// run is one attempt at mirroring.
type run struct {
	// asked are the caller's options, and opts those with what they inherit.
	asked, opts Options
	// recorded is opts as the receipt holds them: spelled one way, so that the next run can compare.
	recorded receipt.Options
	mode     mode
	from     store.Store
	to       *destination
	// source and before are the two sides as they were found.
	source, before *snapshot
	// client reads the source, and the destination where that has the same bytes.
	client *client.Client
	// heads are the source's selected heads, sorted by channel.
	heads []*channel.Head
	// loaded holds the channels that were loaded before the lease, by index.
	loaded map[channel.Ref]*channel.Channel
	// next is the receipt that the run will end with.
	next receipt.Receipt

	mu     sync.Mutex // for report
	report Report
}

// Run mirrors from one catalog to another. With an [*ImagesError] it returns a
// report too, and the destination should be closed so as to keep its writes.
func Run(ctx context.Context, from, to store.Store, opts Options) (*Report, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	if opts.Progress == nil {
		opts.Progress = &Progress{}
	}
	var r *run
	// A run that loses its lease waits for the one that took it, and sees what is left.
	err := retry.Policy{If: retry.Is(receipt.ErrLeaseLost, errMadeRoom), Attempts: 4}.Do(ctx, func() error {
		r = newRun(from, to, opts)
		return r.do(ctx)
	})
	if errors.Is(err, errUnpruned) {
		opts.Prune = false
		r = newRun(from, to, opts)
		r.warnf("%v", err)
		err = r.do(ctx)
	}
	switch {
	case err != nil:
		return nil, err
	case len(r.report.Failed) > 0:
		return &r.report, &ImagesError{r.report.Failed}
	}
	return &r.report, nil
}

func newRun(from, to store.Store, opts Options) *run {
	r := &run{asked: opts, opts: opts, from: from, to: newDestination(to), report: Report{
		APIVersion: document.APIVersion, Kind: "MirrorReport",
		From: from.String(), To: to.String(), DryRun: opts.DryRun,
	}}
	r.client = newClient(reader{from, r}, opts)
	r.setMode()
	return r
}

// HasViews reports whether a mirror in this store can be served as plain files.
func HasViews(s store.Store) bool {
	files := store.FilesOf(s)
	_, isArchive := files.(store.Archive)
	return files != nil && !isArchive
}

func (r *run) do(ctx context.Context) error {
	err := parallel.All(ctx, r.readSource, func(ctx context.Context) error {
		return r.readDestination(ctx, r.opts.Channels)
	})
	if err != nil {
		return err
	}
	if err := r.checkDistinct(); err != nil {
		return err
	}
	// Whatever is refused is refused before the lease, which is a write.
	if done, err := r.preflight(ctx); done || err != nil {
		return err
	}
	if r.opts.DryRun {
		return r.execute(ctx, nil)
	}
	if err := r.checkNewDestination(ctx); err != nil {
		return err
	}
	waited := false
	lease, err := receipt.TakeLease(ctx, r.to.Store, receipt.LeaseOptions{Time: r.opts.LeaseTime, Waiting: func() {
		waited = true
		if r.opts.Waiting != nil {
			r.opts.Waiting()
		}
	}})
	if err != nil {
		return err
	}
	defer lease.Release()
	if err := r.checkLeaseUnshared(lease); err != nil {
		return err
	}
	if waited {
		err = r.readSource(lease.Context)
	}
	if err == nil {
		err = r.execute(lease.Context, lease)
	}
	if err != nil {
		return cmp.Or(context.Cause(lease.Context), err)
	}
	return nil
}

// execute looks at the whole destination, which no other run now changes, and does the work.
func (r *run) execute(ctx context.Context, lease *receipt.Lease) error {
	if err := r.readDestination(ctx, nil); err != nil {
		return err
	}
	if done, err := r.preflight(ctx); done || err != nil {
		return err
	}
	p, err := r.plan(ctx)
	if err != nil {
		return err
	}
	err = r.carryOut(ctx, p, lease)
	if store.IsFull(err) && r.mode.prune && HasViews(r.to.Store) {
		return r.makeRoom(ctx, p, err)
	}
	return err
}

func (r *run) carryOut(ctx context.Context, p *plan, lease *receipt.Lease) error {
	if !r.opts.DryRun {
		if err := r.begin(ctx); err != nil {
			return err
		}
		if err := r.reserve(ctx, p); err != nil {
			return err
		}
		if err := r.copy(ctx, p); err != nil {
			return err
		}
	}
	r.summarize(p)
	views, err := r.planViews(ctx, p)
	if err != nil {
		return err
	}
	stale, err := r.planRemovals(ctx, p)
	if err != nil {
		return err
	}
	if r.opts.DryRun {
		return r.measureViews(ctx, views)
	}
	for _, step := range []func() error{
		lease.Renew,
		func() error { return r.writeViews(ctx, views) },
		func() error { return r.setHeads(ctx, p) },
		func() error { return r.deletePurged(ctx, p) },
		func() error { return r.remove(ctx, views.stale, stale) },
		func() error { return r.finish(ctx) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// begin makes the destination a mirror, and marks it unfinished.
func (r *run) begin(ctx context.Context) error {
	marked := *r.before.receipt
	marked.Finished, marked.Options = false, r.next.Options
	writeReceipt := func(ctx context.Context) error { return receipt.Write(ctx, r.to.Store, marked) }
	c := r.before.catalog
	if c != nil && c.Role == channel.Mirror && c.Origin == r.source.catalog.Origin && r.knowsPurges() {
		return writeReceipt(ctx)
	}
	if r.before.damagedCatalog {
		if err := r.to.DeleteRecord(ctx, store.CatalogRecord); err != nil {
			return err
		}
	}
	if err := writeReceipt(ctx); err != nil {
		return err
	}
	return r.to.UpdateCatalog(ctx, func(c *channel.Catalog) error {
		if err := r.checkRole(c); err != nil { // a publisher came first
			return err
		}
		c.Role, c.Origin = channel.Mirror, r.source.catalog.Origin
		c.Channels = append(c.Channels, r.before.names()...)
		r.copyPurges(c)
		return nil
	})
}

func (r *run) setHeads(ctx context.Context, p *plan) error {
	return parallel.Each(ctx, p.channels, 1, func(ctx context.Context, c *channelPlan) error {
		if c.unchanged && !c.documents.lacks && !r.mode.recheck && r.before.catalog != nil {
			return nil
		}
		if err := r.to.SetHead(ctx, c.Head.Channel, c.next); err != nil {
			return fmt.Errorf("the head of channel %s: %w", c.Head.Channel, err)
		}
		return nil
	})
}

func (r *run) finish(ctx context.Context) error {
	r.next.Finished = true
	err := receipt.Write(ctx, r.to.Store, r.next)
	if err != nil || r.mode.role == channel.Mirror || len(r.next.Missing) > 0 {
		return err
	}
	// Publishers are let in only once the copy is whole.
	return r.to.UpdateCatalog(ctx, func(c *channel.Catalog) error {
		c.Role = r.mode.role
		return nil
	})
}

func (r *run) warnf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Warnings = append(r.report.Warnings, fmt.Sprintf(format, args...))
}
