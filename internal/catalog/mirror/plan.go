package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// channelsAtOnce is low, since each reads many entry lists side by side.
const channelsAtOnce = 4

// plan is what a run will copy.
type plan struct {
	channels []*channelPlan
	// items are the selected bundles and images, with those that a repair looks at.
	items []*job
	// held are the items that the destination had, or that a delta's site has.
	held map[string]receipt.Item
	// site holds the digests that a delta leaves out.
	site map[digest.Digest]bool
	// damaged holds the digests that a repair found with other content.
	damaged map[digest.Digest]bool
	// dropped are the items that a repair could not mend.
	dropped []receipt.Item
}

type channelPlan struct {
	*channel.Channel
	documents *job
	next      *store.Next
	// previous is the sequence that the destination had, and unchanged says
	// that it had this very head.
	previous  uint64
	unchanged bool
}

func (p *plan) jobs() []*job {
	jobs := slices.Clone(p.items)
	for _, c := range p.channels {
		jobs = append(jobs, c.documents)
	}
	return jobs
}

func (r *run) plan(ctx context.Context) (*plan, error) {
	old := r.before.receipt
	if old.IsDelta() { // it lists what it does not hold
		old.Holdings, old.Heads = receipt.Holdings{}, nil
	}
	r.next.Options, r.next.Source = r.opts.recorded(), r.source.receipt.Contents
	p := &plan{held: old.ByName(), channels: make([]*channelPlan, len(r.heads)), damaged: map[digest.Digest]bool{}}
	if since := r.opts.Since; since != nil {
		p.held, p.site = since.ByName(), since.Digests()
	}
	if from := r.source.receipt; from.Kind != "" && !from.Finished {
		r.warnf("the run that writes %s has not finished, so images may be missing from it", r.from)
	} else if len(from.Missing) > 0 {
		r.warnf("the run that wrote %s could not fetch %s", r.from, abridge(from.Missing, 5))
	}
	if err := r.to.takeStock(ctx, old); err != nil {
		return nil, err
	}
	if err := r.checkUnused(r.opts.DryRun || r.prunes()); err != nil {
		return nil, err
	}
	if err := parallel.Each(ctx, indices(r.heads), channelsAtOnce, func(ctx context.Context, i int) (err error) {
		p.channels[i], err = r.planChannel(ctx, r.heads[i])
		return err
	}); err != nil {
		return nil, err
	}
	picks, err := r.choose(ctx, p)
	if err != nil {
		return nil, err
	}
	err = parallel.All(ctx,
		func(ctx context.Context) error { return r.checkVersions(ctx, p, picks) },
		func(ctx context.Context) error { return r.planBundles(ctx, p, picks) })
	if err != nil {
		return nil, err
	}
	if err := r.planImages(ctx, p, picks); err != nil {
		return nil, err
	}
	if err := r.warnOfImages(ctx, p, picks); err != nil {
		return nil, err
	}
	if err := r.planRepairs(ctx, p, picks); err != nil {
		return nil, err
	}
	return p, r.measure(ctx, p)
}

func (r *run) load(ctx context.Context, head *channel.Head) (*channel.Channel, error) {
	ch, err := r.client.Load(ctx, head, r.rehearsed[head.Index])
	if err != nil {
		return nil, err
	}
	return r.client.LoadLists(ctx, ch, ch.Names())
}

func (r *run) planChannel(ctx context.Context, head *channel.Head) (*channelPlan, error) {
	ch, err := r.load(ctx, head)
	if err != nil {
		return nil, err
	}
	c := &channelPlan{Channel: ch, next: &store.Next{Sequence: head.Sequence, Head: head.Raw}}
	c.documents = &job{Item: receipt.Item{Name: "channel " + head.Channel, Repository: layout.ChannelsRepo}, open: r.sourceRepo(layout.ChannelsRepo)}
	c.documents.roots = []*node{{Blob: bundle.Blob{Descriptor: head.Index.Document(), Data: ch.Index.Raw}}}
	for _, a := range ch.Index.Addons {
		c.documents.roots = append(c.documents.roots, &node{Blob: bundle.Blob{Descriptor: a.Document(), Data: ch.Lists[a.Name].Raw}})
	}
	if r.opts.Writable {
		if err := r.addHistory(ctx, c); err != nil {
			return nil, err
		}
	}
	for _, n := range c.documents.roots {
		c.next.Kept = append(c.next.Kept, n.Descriptor)
	}
	c.documents.list()
	held, err := r.heldHead(ctx, head.Channel)
	if held != nil {
		c.previous, c.unchanged = held.Sequence, slices.Equal(held.Raw, head.Raw)
	}
	// A head that is damaged may be in the way as well.
	c.next.Back = !c.unchanged && r.before.ids[head.Channel] != "" && (held == nil || held.Sequence >= head.Sequence)
	return c, err
}

// choose returns the bundles to mirror, by ADDON@VERSION.
func (r *run) choose(ctx context.Context, p *plan) (map[string]channel.Pick, error) {
	picks := map[string]channel.Pick{}
	for _, c := range p.channels {
		for name, pick := range selectEntries(c.Channel, r.opts) {
			if other, ok := picks[name]; ok && other.Ref != pick.Ref {
				return nil, fmt.Errorf("%w: the channels of %s hold two different bundles as %s", bundle.ErrIntegrity, r.from, name)
			}
			picks[name] = pick
		}
	}
	for _, addon := range r.opts.Addons {
		if !slices.ContainsFunc(p.channels, func(c *channelPlan) bool { return c.Index.Addon(addon) != nil }) {
			return nil, fmt.Errorf("add-on %s %w in channel %s of %s", addon, store.ErrNotFound, abridge(r.source.names(), 5), r.from)
		}
	}
	if len(picks) == 0 && r.opts.filtered() {
		return nil, fmt.Errorf("%w: no selected add-on has a version for Kubernetes %s", channel.ErrNothingFits, r.opts.Kubernetes)
	}
	if r.opts.Writable {
		return picks, r.addPushed(ctx, picks)
	}
	return picks, nil
}

// holds reports whether an item that the last run recorded can be left as it is.
func (r *run) holds(item receipt.Item) bool {
	return r.opts.Since != nil || (!r.opts.Repair && r.to.hasAll(item))
}

// sourceListsAll reports whether the source's receipt says all that it holds.
func (r *run) sourceListsAll() bool {
	from := r.source.receipt
	return from.Finished && !slices.ContainsFunc(r.heads, func(h *channel.Head) bool {
		held := from.Head(h.Channel)
		return held == nil || *held != recordOf(h)
	})
}

func (r *run) planBundles(ctx context.Context, p *plan, picks map[string]channel.Pick) error {
	offered, listed := r.source.receipt.ByName(), r.sourceListsAll()
	names := slices.Sorted(maps.Keys(picks))
	jobs := make([]*job, len(names))
	err := parallel.Each(ctx, indices(names), atOnce, func(ctx context.Context, i int) error {
		name, pick := names[i], picks[names[i]]
		if item, ok := p.held[name]; ok && item.Tags[0].Digest == pick.Digest && r.holds(item) {
			jobs[i] = &job{Item: item, held: true}
			return nil
		}
		if _, ok := offered[name]; listed && !ok {
			return nil
		}
		j := &job{Item: receipt.Item{Name: name, Repository: pick.Name}, open: r.sourceRepo(pick.Name)}
		root, err := j.expand(ctx, pick.Bundle())
		switch {
		case errors.Is(err, store.ErrNotFound) && r.source.catalog.Role == channel.Mirror && !listed:
			return nil
		case err != nil:
			return r.sourceFault(j, err)
		}
		j.tag(bundle.Tag(pick.Version), root)
		j.list()
		jobs[i] = j
		return nil
	})
	if err != nil {
		return err
	}
	var absent []string
	for i, j := range jobs {
		if j != nil {
			p.items = append(p.items, j)
		} else {
			absent = append(absent, names[i])
		}
	}
	switch {
	case len(absent) == 0:
	case r.opts.Writable:
		return fmt.Errorf("an origin must be whole, and %s is a mirror that lacks %s", r.from, abridge(absent, 5))
	case !listed: // the source may yet get them, and nothing would tell
		r.next.Missing = absent
		fallthrough
	default:
		r.warnf("%s is a mirror of part of its origin, and lacks %s", r.from, abridge(absent, 5))
	}
	return nil
}

// sourceFault names what the source could not give.
func (r *run) sourceFault(j *job, err error) error {
	if err = damagedIfAbsent(err); errors.Is(err, bundle.ErrIntegrity) {
		return fmt.Errorf("%s is damaged in %s: %w", j.Name, r.from, err)
	}
	return fmt.Errorf("read %s from %s: %w", j.Name, r.from, err)
}

// damagedIfAbsent is for content that the source has promised.
func damagedIfAbsent(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w: %v", bundle.ErrIntegrity, err)
	}
	return err
}

// planRepairs adds the items that the destination holds and is to keep, though
// this run does not bring them: those of other selections, or that the source lacks.
func (r *run) planRepairs(ctx context.Context, p *plan, picks map[string]channel.Pick) error {
	if !r.opts.Repair || r.opts.Since != nil {
		return nil
	}
	others := maps.Clone(p.held)
	if r.opts.Prune {
		selected := r.selected(p, picks)
		maps.DeleteFunc(others, func(name string, _ receipt.Item) bool { return !selected[name] })
	}
	for _, j := range p.items {
		delete(others, j.Name)
	}
	var jobs []*job
	for _, name := range slices.Sorted(maps.Keys(others)) {
		jobs = append(jobs, &job{Item: others[name], optional: true})
	}
	p.items = append(p.items, jobs...)
	return parallel.Each(ctx, jobs, atOnce, func(ctx context.Context, j *job) error {
		j.open = r.mending(j.Repository, r.sourceRepo(j.Repository))
		j.failure = j.expandRecorded(ctx)
		return ctx.Err()
	})
}

// selected names the picks that are planned or held, and the images that they use.
func (r *run) selected(p *plan, picks map[string]channel.Pick) map[string]bool {
	items := maps.Clone(p.held)
	for _, j := range p.items {
		items[j.Name] = j.Item
	}
	names := map[string]bool{}
	for name, pick := range picks {
		item, ok := items[name]
		if !ok || item.Tags[0].Digest != pick.Digest {
			continue
		}
		names[name] = true
		for _, ref := range item.Images {
			if image, err := parseImage(ref); err == nil && r.takesImages() {
				names[image.String()] = true
			}
		}
	}
	return names
}

// prunes reports whether what is not selected goes. A delta replaces the last one.
func (r *run) prunes() bool { return r.opts.Prune || r.opts.Since != nil }
