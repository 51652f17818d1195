package mirror

import (
	"fmt"

	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/pkg/channel"
)

// setDeltaMode makes the run leave out what another mirror, its base, holds. A delta replaces the last one.
func (r *run) setDeltaMode(base *receipt.Receipt) {
	r.mode.base = base
	r.mode.prune = true
	r.mode.checkDestination = r.checkDeltaDestination
	r.mode.previousHead = func(name string, _ *channel.Head) (*receipt.Head, string) {
		return base.Head(name), "the site"
	}
	r.mode.reusable = func(receipt.Item) bool { return true }
	r.mode.addItems = nil
}

func (r *run) checkDeltaDestination() error {
	if r.to.tree == nil {
		return fmt.Errorf("a delta cannot be written to a registry: write it to a .tar file or a directory, not to %s",
			r.to)
	}
	if err := r.checkNotOrigin(); err != nil {
		return err
	}
	if r.before.catalog != nil && !r.before.receipt.IsDelta() && !r.opts.Force {
		return refuse(ErrConflict, "%s is a whole mirror, which a delta would replace; write the delta somewhere new",
			r.to)
	}
	return nil
}

// checkBase refuses a delta that was made for another mirror than the destination.
func (r *run) checkBase() error {
	held, lacking := r.before.receipt.Digests(), 0
	for _, d := range r.source.receipt.Omitted {
		if !held[d] || r.before.receipt.IsDelta() {
			lacking++
		}
	}
	if lacking == 0 {
		return nil
	}
	return fmt.Errorf("%s is a delta, and %s lacks its base (%d of the %d blobs that it builds on), "+
		"so nothing was changed. Import the earlier disk first, or make a new delta from this site's own receipt",
		r.from, r.to, lacking, len(r.source.receipt.Omitted))
}
