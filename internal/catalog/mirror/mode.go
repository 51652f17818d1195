package mirror

import (
	"context"
	"errors"

	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// mode holds the steps in which a repair, a delta or a writable copy differs from a plain run.
type mode struct {
	// role is what the destination ends as.
	role channel.Role
	// prune says that what is not selected is removed.
	prune bool
	// recheck says that what the destination records of itself is not believed.
	recheck bool
	// base is what the run builds on, where that is not the destination's receipt.
	base *receipt.Receipt

	// upToDate reports whether there is nothing to do.
	upToDate func(context.Context) (bool, error)
	// checkDestination refuses a destination that the run must not write.
	checkDestination func() error
	// onDamage decides what comes of an error in reading the destination.
	onDamage func(error) error
	// previousHead returns the head that a channel's new one must follow, given the one that is stored.
	previousHead func(name string, stored *channel.Head) (head *receipt.Head, where string)
	// reusable reports whether an item that an earlier run recorded can be left as it is.
	reusable func(receipt.Item) bool
	// findBlob settles whether the destination has a blob.
	findBlob func(context.Context, repoBlob) (damaged bool, err error)

	// The rest add to the run, and may be nil.
	addDocuments func(context.Context, *channelPlan) error
	addPicks     func(context.Context, map[string]channel.Pick) error
	addItems     func(context.Context, *plan) error
	addRemovals  func(context.Context, *plan, *removals) error
}

func (r *run) setMode() {
	r.mode = mode{
		role:             channel.Mirror,
		prune:            r.opts.Prune,
		upToDate:         func(context.Context) (bool, error) { return r.isUnchanged(), nil },
		checkDestination: r.checkNotOrigin,
		onDamage:         needsRepair,
		previousHead:     r.storedHead,
		reusable:         func(item receipt.Item) bool { return r.to.hasAll(item) },
		findBlob:         r.findBlobCheaply,
	}
	if r.opts.Writable {
		r.setWritableMode()
	}
	if r.opts.Repair {
		r.setRepairMode()
	}
	if r.opts.Since != nil {
		r.setDeltaMode(r.opts.Since)
	}
}

func needsRepair(err error) error {
	if errors.Is(err, bundle.ErrIntegrity) {
		return refusal{err, ErrDamaged}
	}
	return err
}
