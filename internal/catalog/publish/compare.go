package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// compareAll finds the uploads that the catalog has already, and refuses those
// whose versions are taken or were purged.
func (w *Writer) compareAll(ctx context.Context, uploads []*upload, opts PushOptions) error {
	for _, u := range uploads {
		c := u.Bundle.Config
		// Only a repack may go on from a purged number, and only while other builds are allowed.
		purge := w.purged().Find(c.Name, c.Version)
		if purge != nil && (purge.AllBuilds || !opts.Repack) {
			return w.checkNotPurged(Ref{c.Name, c.Version})
		}
	}
	if err := w.findStored(ctx, uploads, opts); err != nil {
		return err
	}
	for _, u := range uploads {
		if err := w.checkPurgedContent(u.Bundle.Config); err != nil && !u.stored {
			return err
		}
	}
	return nil
}

func (w *Writer) findStored(ctx context.Context, uploads []*upload, opts PushOptions) error {
	if opts.Repack {
		return w.repackAll(ctx, uploads)
	}
	var addons []string
	if w.catalog != nil {
		addons = slices.Compact(slices.Sorted(slices.Values(addonsOf(refsOf(uploads)))))
	}
	var stored [][]string
	err := parallel.All(ctx, func(ctx context.Context) (err error) {
		stored, err = mapEach(ctx, addons, w.storedVersions)
		return err
	}, func(ctx context.Context) error { return each(ctx, uploads, w.compare) })
	for _, b := range buildsOf(uploads) {
		if i, listed := slices.BinarySearch(addons, b.ref().Addon); listed && err == nil {
			err = w.checkVariants(b, stored[i])
		}
	}
	return err
}

// compare looks at what the catalog has under an upload's version.
func (w *Writer) compare(ctx context.Context, u *upload) error {
	stored, err := w.pushed(ctx, u.Bundle.Config.Name, u.Bundle.Config.Version)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return w.reuse(ctx, u, stored)
}

// reuse takes the stored artifact in place of ours, if it holds the same. The
// two may differ in their compression or config type.
func (w *Writer) reuse(ctx context.Context, u *upload, stored channel.Pick) error {
	b, err := w.storedBundle(ctx, stored, u.Bundle)
	if err != nil {
		return err
	}
	if !b.Config.Same(u.Bundle.Config) {
		return fmt.Errorf("%s is already in %s with %s, and %w",
			baseRef(stored.Name, stored.Version), w.store, difference(b.Config, u.Bundle.Config), ErrImmutable)
	}
	u.Bundle, u.stored = b, true
	return nil
}

func difference(a, b bundle.Config) string {
	if a.YAMLDigest != b.YAMLDigest {
		return "different objects"
	}
	if a.Kubernetes != b.Kubernetes {
		return fmt.Sprintf("different Kubernetes ranges (%q and %q)", a.Kubernetes, b.Kubernetes)
	}
	if a.Variant != b.Variant || !a.Plan.Equal(b.Plan) {
		return "different hooks, parameters or conditions"
	}
	return "different metadata"
}
