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

// channelConcurrency is low, since each reads many entry lists side by side.
const channelConcurrency = 4

// plan is what a run will copy.
type plan struct {
	channels []*channelPlan
	// picks are the selected bundles, by ADDON@VERSION.
	picks map[string]channel.Pick
	// items are the selected bundles and images, with those that a repair looks at.
	items []*job
	// held are the items that the destination had, or that a delta's base has.
	held map[string]receipt.Item
	// omitted holds the digests that a delta leaves out.
	omitted map[digest.Digest]bool
	// damaged holds the digests that a repair found with other content.
	damaged map[digest.Digest]bool
	// dropped are the items that a repair could not restore.
	dropped []receipt.Item
	// purged are the items that the destination has, and that the source has purged.
	purged []receipt.Item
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

func (c *channelPlan) addDocument(ref channel.Ref, data []byte) {
	c.documents.roots = append(c.documents.roots, &node{Blob: bundle.Blob{Descriptor: ref.Document(), Data: data}})
}

func (r *run) plan(ctx context.Context) (*plan, error) {
	old := r.before.receipt
	if old.IsDelta() { // it lists what it does not hold
		old.Inventory, old.Heads = receipt.Inventory{}, nil
	}
	r.next.Options, r.next.Source = r.recorded, r.source.receipt.Contents
	p := &plan{held: old.ByName(), damaged: map[digest.Digest]bool{}}
	if base := r.mode.base; base != nil {
		p.held, p.omitted = base.ByName(), base.Digests()
	}
	if from := r.source.receipt; from.Kind != "" && !from.Finished {
		r.warnf("the run that writes %s has not finished, so images may be missing from it", r.from)
	} else if len(from.Missing) > 0 {
		r.warnf("the run that wrote %s could not fetch %s", r.from, joinFirst(from.Missing, 5))
	}
	if c := r.before.catalog; old.Kind == "" && c != nil && c.Role == channel.Mirror {
		r.warnf("%s has lost its receipt, so it is made with this run's settings alone", r.to)
	}
	if err := r.to.list(ctx, old); err != nil {
		return nil, err
	}
	if err := r.checkUnused(r.opts.DryRun || r.mode.prune); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context, *plan) error{
		r.planChannels, r.choose, r.planPurges, r.checkViewCount, r.planVersions,
		r.planImages, r.findMissingImages, r.mode.addItems, r.measure,
	} {
		if step == nil {
			continue
		}
		if err := step(ctx, p); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (r *run) planChannels(ctx context.Context, p *plan) error {
	p.channels = make([]*channelPlan, len(r.heads))
	return parallel.Each(ctx, indices(r.heads), channelConcurrency, func(ctx context.Context, i int) (err error) {
		p.channels[i], err = r.planChannel(ctx, r.heads[i])
		return err
	})
}

func (r *run) planVersions(ctx context.Context, p *plan) error {
	return parallel.All(ctx,
		func(ctx context.Context) error { return r.checkVersions(ctx, p) },
		func(ctx context.Context) error { return r.planBundles(ctx, p) })
}

func (r *run) load(ctx context.Context, head *channel.Head) (*channel.Channel, error) {
	ch, err := r.client.Load(ctx, head, r.loaded[head.Index])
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
	c.documents = r.newJob("channel "+head.Channel, layout.ChannelsRepo)
	c.addDocument(head.Index, ch.Index.Raw)
	for _, a := range ch.Index.Addons {
		c.addDocument(a.Ref, ch.Lists[a.Name].Raw)
	}
	if r.mode.addDocuments != nil {
		if err := r.mode.addDocuments(ctx, c); err != nil {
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

func (r *run) newJob(name, repo string) *job {
	return &job{Item: receipt.Item{Name: name, Repository: repo}, open: r.sourceRepo(repo)}
}

// choose sets the plan's picks.
func (r *run) choose(ctx context.Context, p *plan) error {
	picks := map[string]channel.Pick{}
	p.picks = picks
	for _, c := range p.channels {
		for name, pick := range selectEntries(c.Channel, r.opts) {
			if other, ok := picks[name]; ok && other.Ref != pick.Ref {
				return fmt.Errorf("%w: the channels of %s hold two different bundles as %s",
					bundle.ErrIntegrity, r.from, name)
			}
			picks[name] = pick
		}
	}
	for _, addon := range r.opts.Addons {
		if !slices.ContainsFunc(p.channels, func(c *channelPlan) bool { return c.Index.Addon(addon) != nil }) {
			return fmt.Errorf("add-on %s %w in channel %s of %s",
				addon, store.ErrNotFound, joinFirst(r.source.names(), 5), r.from)
		}
	}
	if len(picks) == 0 && r.opts.filtered() {
		return fmt.Errorf("%w: no selected add-on has a version for Kubernetes %s",
			channel.ErrNothingFits, r.opts.Kubernetes)
	}
	if r.mode.addPicks != nil {
		return r.mode.addPicks(ctx, picks)
	}
	return nil
}

// sourceListsAll reports whether the source's receipt says all that it holds.
func (r *run) sourceListsAll() bool {
	from := r.source.receipt
	return from.Finished && !slices.ContainsFunc(r.heads, func(h *channel.Head) bool {
		held := from.Head(h.Channel)
		return held == nil || held.Digest != digest.FromBytes(h.Raw)
	})
}

func (r *run) planBundles(ctx context.Context, p *plan) error {
	offered, listed := r.source.receipt.ByName(), r.sourceListsAll()
	names := slices.Sorted(maps.Keys(p.picks))
	jobs := make([]*job, len(names))
	err := parallel.Each(ctx, indices(names), concurrency, func(ctx context.Context, i int) error {
		name, pick := names[i], p.picks[names[i]]
		if item, ok := p.held[name]; ok && item.Tags[0].Digest == pick.Digest && r.mode.reusable(item) {
			jobs[i] = &job{Item: item, held: true}
			return nil
		}
		if _, ok := offered[name]; listed && !ok {
			return nil
		}
		j := r.newJob(name, pick.Name)
		root, err := j.expand(ctx, pick.Bundle())
		switch {
		case errors.Is(err, store.ErrNotFound) && r.source.catalog.Role == channel.Mirror && !listed:
			return nil
		case err != nil:
			return r.describeSourceError(j, err)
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
	case r.mode.role == channel.Origin:
		return fmt.Errorf("an origin must be whole, and %s is a mirror that lacks %s", r.from, joinFirst(absent, 5))
	case !listed: // the source may yet get them, and nothing would tell
		r.next.Missing = absent
		fallthrough
	default:
		r.warnf("%s is a mirror of part of its origin, and lacks %s", r.from, joinFirst(absent, 5))
	}
	return nil
}

// describeSourceError names what the source could not give.
func (r *run) describeSourceError(j *job, err error) error {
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
