package mirror

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// preflight reports whether there is nothing to do, and refuses what must not be done.
func (r *run) preflight(ctx context.Context) (done bool, err error) {
	if err := r.settleOptions(); err != nil {
		return false, err
	}
	if done, err = r.mode.upToDate(ctx); err != nil {
		return false, err
	}
	if done {
		r.reportUpToDate()
		if r.opts.Client.Verifier != nil { // a head can expire, and a key be dropped
			err = r.readHeads(ctx)
		}
		return true, err
	}
	if err := r.mode.checkDestination(); err != nil {
		return false, err
	}
	err = parallel.All(ctx, r.readHeads, func(ctx context.Context) error {
		return refetch.Do(ctx, func() error { return r.source.loadInventory(ctx) })
	}, func(ctx context.Context) error {
		err := refetch.Do(ctx, func() error { return r.before.loadInventory(ctx) })
		if err != nil {
			r.before.forgetReceipt()
		}
		return r.mode.onDamage(err)
	})
	if err != nil {
		return false, err
	}
	if err := errors.Join(r.checkBase(), r.checkLostHeads()); err != nil {
		return false, err
	}
	return false, parallel.Each(ctx, r.heads, concurrency, r.checkHead)
}

func (r *run) checkNotOrigin() error { return r.checkRole(r.before.catalog) }

func (r *run) checkRole(c *channel.Catalog) error {
	if c != nil && c.Role == channel.Origin && !r.opts.Force {
		return refuse(ErrIsOrigin, "%s is an origin, which publishers write", r.to)
	}
	return nil
}

// isUnchanged reports whether the last run finished, with the same heads and options.
func (r *run) isUnchanged() bool {
	old := r.before.receipt
	switch {
	case r.opts.RefreshImages,
		r.before.catalog == nil || r.before.catalog.Role != r.mode.role || !r.knowsPurges(),
		!old.Finished || len(old.Missing) > 0,
		!reflect.DeepEqual(old.Options, r.recorded),
		old.Source != r.source.receipt.Contents,
		r.source.receipt.Kind != "" && !r.source.receipt.Finished,
		r.opts.Prune && len(old.Heads) != len(r.source.ids):
		return false
	}
	for name, id := range r.source.ids {
		if held := old.Head(name); held == nil || headID(held.Digest) != id || r.before.ids[name] != id {
			return false
		}
	}
	return true
}

func (r *run) reportUpToDate() {
	old := r.before.receipt
	r.report.UpToDate, r.report.Channels = true, []ChannelReport{}
	for _, name := range r.source.names() {
		sequence := old.Head(name).Sequence
		r.report.Channels = append(r.report.Channels, ChannelReport{Name: name, Previous: sequence, Sequence: sequence})
	}
	r.report.Bundles.Skipped, r.report.Images.Skipped = old.Counts.Bundles, old.Counts.Images
	r.report.Blobs.Skipped, r.report.Views.Skipped = old.Counts.Blobs, old.Counts.Views
}

// checkVersions refuses to replace a version that another origin, or in a
// registry anyone else, has put under the same name.
func (r *run) checkVersions(ctx context.Context, p *plan) error {
	if r.opts.Force {
		return nil
	}
	var conflicts []string
	unknown := map[string]bool{}
	for name, pick := range p.picks {
		unknown[pick.Name] = true
		// An item that does not list its own manifest is damaged, and no conflict.
		item, ok := p.held[name]
		if ok && item.Tags[0].Digest != pick.Digest && slices.Contains(item.Blobs, item.Tags[0].Digest) {
			conflicts = append(conflicts, name)
		}
	}
	if len(conflicts) > 0 {
		return refuse(ErrConflict,
			"the mirror holds other content as %s than %s does; give each origin a mirror of its own",
			joinFirst(sorted(conflicts), 5), r.from)
	}
	if r.to.registry == nil {
		return nil
	}
	for _, item := range p.held {
		delete(unknown, item.Repository)
	}
	return r.checkRepositories(ctx, slices.Sorted(maps.Keys(unknown)))
}

// checkRepositories refuses those with versions that no run has written, such as
// a Helm chart's. A run marks an add-on before it sets any of its tags.
func (r *run) checkRepositories(ctx context.Context, addons []string) error {
	marks := sync.OnceValues(func() ([]string, error) { return r.to.Addons(ctx) })
	return parallel.Each(ctx, addons, concurrency, func(ctx context.Context, addon string) error {
		tags, err := r.to.Tags(ctx, addon)
		tags = slices.DeleteFunc(tags, func(tag string) bool {
			_, isVersion := bundle.VersionOfTag(tag)
			return !isVersion
		})
		if err != nil || len(tags) == 0 {
			return err
		}
		if marked, err := marks(); err != nil || slices.Contains(marked, addon) {
			return err
		}
		return refuse(ErrConflict, "%s/%s holds tags that a mirror would replace or remove (%s); choose an empty path",
			r.to, addon, joinFirst(tags, 3))
	})
}

// checkNewDestination makes the refusals that planning would, where the destination is not
// a mirror yet: the lease's files would stay behind there. A mirror has them
// already, and under the lease it spares the source the documents that it holds.
func (r *run) checkNewDestination(ctx context.Context) error {
	if r.before.receipt.Kind != "" {
		return nil
	}
	if err := r.checkPlatforms(); err != nil {
		return err
	}
	if err := r.checkEmpty(ctx); err != nil || !r.opts.filtered() && !r.writesViews() {
		return err
	}
	p := &plan{}
	if err := r.planChannels(ctx, p); err != nil {
		return err
	}
	r.loaded = map[channel.Ref]*channel.Channel{}
	for _, c := range p.channels {
		r.loaded[c.Head.Index] = c.Channel
	}
	if err := r.choose(ctx, p); err != nil {
		return err
	}
	return r.checkViewCount(ctx, p)
}

func (r *run) checkEmpty(ctx context.Context) error {
	// What is listed without the lease may change, so none of it is kept.
	defer func() { r.to = newDestination(r.to.Store) }()
	if err := r.to.list(ctx, r.before.receipt); err != nil || r.checkUnused(true) == nil {
		return err
	}
	// The files may be those of a run that has just begun, which wrote its receipt first.
	if err := r.readDestination(ctx, nil); err != nil {
		return err
	}
	return r.checkUnused(true)
}

// checkUnused refuses a place that holds files of another's where a mirror's would
// go. Blobs count only if strict, since a run that shares the lease may be writing them.
func (r *run) checkUnused(strict bool) error {
	var foreign, blobs []string
	// A mirror writes its receipt first, so without one a head may be an origin's,
	// and a blob an OCI layout's. But a stopped run leaves an archive nothing but blobs.
	fresh, archive := r.before.receipt.Kind == "" && r.before.catalog == nil, !HasViews(r.to.Store)
	foreignIndex := r.writesViews() && !r.ownsIndex()
	for path := range r.to.files {
		_, isHead := layout.ParseHeadPath(path)
		if _, isBlob := layout.ParseBlobPath(path); isBlob {
			blobs = append(blobs, path)
		} else if (fresh && (archive || isHead || isView(path))) || (path == indexPath && foreignIndex) {
			foreign = append(foreign, path)
		}
	}
	if len(foreign) == 0 && fresh && strict && !archive {
		foreign = blobs
	}
	if len(foreign) == 0 || r.opts.Force {
		return nil
	}
	return refuse(ErrConflict, "%s holds files that a mirror would replace or remove (%s); choose an empty place",
		r.to, joinFirst(sorted(foreign), 3))
}

// ownsIndex reports whether index.html is an earlier run's. A mirror that has
// lost its receipt gets the benefit of the doubt.
func (r *run) ownsIndex() bool {
	old, c := r.before.receipt, r.before.catalog
	return len(old.Options.AllViews()) > 0 || old.Views != "" ||
		(old.Kind == "" && c != nil && c.Role == channel.Mirror)
}
