package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// judge reports whether there is nothing to do, and refuses what must not be done.
func (r *run) judge(ctx context.Context) (done bool, err error) {
	if done = r.upToDate(); done && r.opts.Writable {
		if done, err = r.holdsAllPushed(ctx); err != nil {
			return false, err
		}
	}
	if done {
		if r.opts.Client.Verifier != nil { // a head can expire, and a key be dropped
			if err := r.readHeads(ctx); err != nil {
				return false, err
			}
		}
		r.reportUpToDate()
		return true, nil
	}
	old := r.before.receipt
	switch c := r.before.catalog; {
	case r.opts.Since != nil && r.to.tree == nil:
		return false, fmt.Errorf("a delta is something to carry: write it to a .tar file or a directory, and not to %s", r.to)
	case r.opts.Force:
	case c != nil && c.Role == channel.Origin:
		return false, r.refuseOrigin()
	case c != nil && r.opts.Since != nil && !old.IsDelta():
		return false, fmt.Errorf("%s is a whole mirror, which a delta would replace; write the delta somewhere new, or pass --force", r.to)
	}
	err = parallel.All(ctx, r.readHeads, func(ctx context.Context) error {
		return persist(ctx, func() error { return r.source.loadHoldings(ctx) })
	}, func(ctx context.Context) error {
		err := persist(ctx, func() error { return r.before.loadHoldings(ctx) })
		if err != nil {
			r.before.forgetReceipt()
		}
		return r.mendable(err)
	})
	if err != nil {
		return false, err
	}
	if err := errors.Join(r.checkBase(), r.checkLostHeads()); err != nil {
		return false, err
	}
	return false, parallel.Each(ctx, r.heads, atOnce, r.checkHead)
}

func (r *run) refuseOrigin() error {
	if r.opts.Writable {
		return fmt.Errorf("%s is an origin, which publishers write; --force would copy %s over it, and replace the channels that both have", r.to, r.from)
	}
	return fmt.Errorf("%s is an origin, which publishers write; --force would turn it into a mirror of %s", r.to, r.from)
}

func (r *run) upToDate() bool {
	old, role := r.before.receipt, channel.Mirror
	if r.opts.Writable {
		role = channel.Origin
	}
	switch {
	case r.opts.Repair, r.opts.RefreshImages,
		r.before.catalog == nil || r.before.catalog.Role != role,
		!old.Finished || len(old.Missing) > 0,
		!reflect.DeepEqual(old.Options, r.opts.recorded()),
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

// readHeads parses the surveyed heads, and verifies them if any key is trusted.
func (r *run) readHeads(ctx context.Context) error {
	if r.heads != nil {
		return nil
	}
	names := r.source.names()
	heads := make([]*channel.Head, len(names))
	err := parallel.Each(ctx, names, atOnce, func(ctx context.Context, name string) (err error) {
		again := false
		return persist(ctx, func() error {
			heads[slices.Index(names, name)], err = r.readHead(ctx, name, again)
			again = true
			return err
		})
	})
	if err == nil {
		r.heads = heads
	}
	return err
}

func (r *run) readHead(ctx context.Context, name string, again bool) (*channel.Head, error) {
	source := &surveyed{Store: r.from}
	if !again {
		source.first = r.source.head
	}
	head, err := newClient(source, r.opts).Head(ctx, name)
	if _, isTree := r.from.(store.FileStore); err != nil || !isTree || r.opts.Client.Verifier != nil {
		return head, err
	}
	// Neither a digest nor a signature has vouched for these bytes, and a changed
	// sequence would stick. But every head is also stored under its digest.
	_, err = r.from.Stat(ctx, layout.ChannelsRepo, digest.FromBytes(head.Raw))
	if errors.Is(err, store.ErrNotFound) && !slices.Contains(r.source.receipt.Omitted, digest.FromBytes(head.Raw)) {
		return nil, fmt.Errorf("%w: the head of channel %s in %s matches no blob there, so it is damaged", bundle.ErrIntegrity, name, r.from)
	}
	return head, unless(err, store.ErrNotFound)
}

// checkBase refuses a delta whose site is not this one.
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
	return fmt.Errorf("%s is a delta, and %s lacks its base (%d of the %d blobs that it builds on), so nothing was changed. "+
		"Import the earlier disk first, or make a new delta from this site's own receipt", r.from, r.to, lacking, len(r.source.receipt.Omitted))
}

// checkLostHeads refuses to prune a channel that the source still lists. One
// that was mirrored has had a head, so that is lost rather than yet to come.
func (r *run) checkLostHeads() error {
	if !r.opts.Prune || r.opts.Force || len(r.opts.Channels) > 0 {
		return nil
	}
	for _, name := range r.source.catalog.Channels {
		if r.source.ids[name] == "" && r.before.ids[name] != "" {
			return fmt.Errorf("%w: %s lists channel %s and has no head for it, so --prune would remove it from %s; mend the source, or name the channels to keep with --channel",
				bundle.ErrIntegrity, r.from, name, r.to)
		}
	}
	return nil
}

// heldHead returns the head that the destination has, or nil if it has none or
// a damaged one.
func (r *run) heldHead(ctx context.Context, name string) (head *channel.Head, err error) {
	if r.before.ids[name] == "" {
		return nil, nil
	}
	err = persist(ctx, func() error {
		data, err := r.before.head(ctx, name)
		if err == nil {
			head, err = channel.ParseHead(data)
		}
		return err
	})
	if err != nil {
		return nil, r.mendable(fmt.Errorf("the head of channel %s in %s: %w", name, r.to, err))
	}
	return head, nil
}

func recordOf(h *channel.Head) receipt.Head {
	return receipt.Head{Channel: h.Channel, Origin: h.Origin, Sequence: h.Sequence, Digest: digest.FromBytes(h.Raw)}
}

// checkHead refuses to take a channel back, or to another line of history.
func (r *run) checkHead(ctx context.Context, head *channel.Head) error {
	name, where := head.Channel, r.to.String()
	held, err := r.heldHead(ctx, name)
	if err != nil || r.opts.Force {
		return err
	}
	have := r.before.receipt.Head(name)
	// After a finished run, a repair takes the receipt's word over a head that differs.
	if held != nil && (!r.opts.Repair || !r.before.receipt.Finished || have == nil) {
		have = new(recordOf(held))
	} else {
		held = nil
	}
	if r.opts.Since != nil {
		held, have, where = nil, r.opts.Since.Head(name), "the site"
	}
	switch {
	case have == nil:
		return nil
	case have.Origin != head.Origin:
		return fmt.Errorf("channel %s in %s comes from origin %q, and in %s from origin %q; --force replaces it", name, where, have.Origin, r.from, head.Origin)
	case have.Sequence > head.Sequence:
		return fmt.Errorf("channel %s is at sequence %d in %s, and at the older %d in %s; --force takes the mirror back", name, have.Sequence, where, head.Sequence, r.from)
	case have.Sequence == head.Sequence && held != nil && held.Index != head.Index:
		return fmt.Errorf("channel %s is at sequence %d in both %s and %s, with other content; --force replaces it", name, head.Sequence, where, r.from)
	}
	return nil
}

// checkVersions refuses to replace a version that another origin, or in a
// registry anyone else, has put under the same name.
func (r *run) checkVersions(ctx context.Context, p *plan, picks map[string]channel.Pick) error {
	if r.opts.Force {
		return nil
	}
	var rivals []string
	unknown := map[string]bool{}
	for name, pick := range picks {
		unknown[pick.Name] = true
		// An item that does not list its own manifest is damaged, and no rival.
		if item, ok := p.held[name]; ok && item.Tags[0].Digest != pick.Digest && slices.Contains(item.Blobs, item.Tags[0].Digest) {
			rivals = append(rivals, name)
		}
	}
	if len(rivals) > 0 {
		return fmt.Errorf("the mirror holds other content as %s than %s does; give each origin a mirror of its own, or pass --force to replace it", abridge(sorted(rivals), 5), r.from)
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
	return parallel.Each(ctx, addons, atOnce, func(ctx context.Context, addon string) error {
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
		return fmt.Errorf("%s/%s holds tags that a mirror would replace or remove (%s); choose an empty path, or pass --force", r.to, addon, abridge(tags, 3))
	})
}
