package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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

// removals is what goes, in this order: whatever names something goes before it.
type removals struct {
	channels []string
	tags     []repoTag
	// blobs are paths. A registry frees its blobs itself.
	blobs []string
}

type repoTag struct{ repo, tag string }

func (r *run) planRemovals(ctx context.Context, p *plan) (*removals, error) {
	out := &removals{}
	candidates := tagsOf(p.dropped)
	// What an earlier delta held is of no use without its receipt.
	if r.mode.prune || r.before.receipt.IsDelta() {
		out.channels = slices.DeleteFunc(r.before.names(), func(name string) bool { return r.next.Head(name) != nil })
		var err error
		if candidates, err = r.allTags(ctx); err != nil {
			return nil, err
		}
		keep := r.neededBlobs(p)
		for path := range r.to.files {
			if d, ok := layout.ParseBlobPath(path); ok && !keep[d] {
				out.blobs = append(out.blobs, path)
			}
		}
	}
	if r.mode.addRemovals != nil {
		if err := r.mode.addRemovals(ctx, p, out); err != nil {
			return nil, err
		}
	}
	kept := tagsOf(slices.DeleteFunc(slices.Clone(r.next.Items), func(item receipt.Item) bool { return item.Omitted }))
	for t := range candidates {
		if !kept[t] {
			out.tags = append(out.tags, t)
		}
	}

	for _, name := range out.channels {
		r.report.Removed = append(r.report.Removed, "channel "+name)
	}
	r.report.Blobs.Removed = len(out.blobs)
	remaining := r.next.ByName()
	for _, item := range r.before.receipt.Items {
		if _, stays := remaining[item.Name]; stays {
			continue
		}
		r.report.Removed = append(r.report.Removed, item.Name)
		if item.IsImage() {
			r.report.Images.Removed++
		} else {
			r.report.Bundles.Removed++
		}
	}
	return out, nil
}

// neededBlobs returns the blobs that the destination is to hold.
func (r *run) neededBlobs(p *plan) map[digest.Digest]bool {
	needed := r.next.Digests()
	for _, c := range p.channels { // with the history of a writable copy
		for _, d := range c.documents.Blobs {
			needed[d] = true
		}
	}
	// A delta holds its heads and what its tags name, even if its base does too.
	maps.DeleteFunc(needed, func(d digest.Digest, _ bool) bool { return p.omitted[d] })
	for _, h := range r.next.Heads {
		needed[h.Digest] = true
	}
	for _, item := range r.next.Items {
		for _, tag := range item.Tags {
			needed[tag.Digest] = needed[tag.Digest] || !item.Omitted
		}
	}
	return needed
}

func tagsOf(items []receipt.Item) map[repoTag]bool {
	tags := map[repoTag]bool{}
	for _, item := range items {
		for _, tag := range item.Tags {
			tags[repoTag{item.Repository, tag.Name}] = true
		}
	}
	return tags
}

// allTags returns the tags of the destination that are a mirror's. It lists
// them, since a run that was stopped leaves some that no receipt has. Others'
// tags in a registry's repositories of images are left alone.
func (r *run) allTags(ctx context.Context) (map[repoTag]bool, error) {
	tags := tagsOf(r.before.receipt.Items)
	for path := range r.to.files {
		if repo, tag, ok := layout.ParseTagPath(path); ok {
			tags[repoTag{repo, tag}] = true
		}
	}
	if r.to.tree != nil {
		return tags, nil
	}
	addons, err := r.to.Addons(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	return tags, parallel.Each(ctx, addons, concurrency, func(ctx context.Context, addon string) error {
		listed, err := r.to.Tags(ctx, addon)
		mu.Lock()
		defer mu.Unlock()
		for _, tag := range listed {
			if _, isVersion := bundle.VersionOfTag(tag); isVersion {
				tags[repoTag{addon, tag}] = true
			}
		}
		return err
	})
}

func (r *run) remove(ctx context.Context, views []string, out *removals) error {
	pinned, moving := splitPinned(views)
	if err := r.removeFiles(ctx, moving); err != nil {
		return err
	}
	if err := r.removeFiles(ctx, pinned); err != nil || len(out.channels)+len(out.tags)+len(out.blobs) == 0 {
		return err
	}
	// The receipt must never list what is gone.
	if err := receipt.Write(ctx, r.to.Store, r.next); err != nil {
		return err
	}
	if r.to.tree == nil {
		return r.removeFromRegistry(ctx, out)
	}
	var heads []string
	for _, name := range out.channels {
		heads = append(heads, layout.HeadPath(name))
	}
	if err := r.removeFiles(ctx, heads); err != nil {
		return err
	}
	err := r.to.UpdateCatalog(ctx, func(c *channel.Catalog) error {
		c.Channels = slices.DeleteFunc(c.Channels, func(name string) bool { return r.next.Head(name) == nil })
		return nil
	})
	if err == nil {
		err = r.removeFiles(ctx, tagPaths(out.tags))
	}
	if err != nil {
		return err
	}
	return r.removeFiles(ctx, out.blobs)
}

func (r *run) removeFiles(ctx context.Context, paths []string) error {
	return parallel.Each(ctx, paths, concurrency, func(ctx context.Context, path string) error {
		return r.to.tree.Files().Remove(ctx, path)
	})
}

func (r *run) removeFromRegistry(ctx context.Context, out *removals) error {
	reg := r.to.registry
	err := reg.DeleteChannels(ctx, out.channels)
	if errors.Is(err, store.ErrCannotDelete) && r.mode.prune {
		// A channel that stays needs its content, so the receipt must list it all again.
		return cmp.Or(r.begin(ctx), fmt.Errorf("%w: %w", errUnpruned, err))
	} else if err != nil {
		return err
	}
	kept := map[string]map[digest.Digest]bool{}
	for d, repo := range r.next.Blobs() {
		if kept[repo] == nil {
			kept[repo] = map[digest.Digest]bool{}
		}
		kept[repo][d] = true
	}
	err = parallel.Each(ctx, out.tags, concurrency, func(ctx context.Context, t repoTag) error {
		// A tag goes only with its manifest, which a tag that stays may share.
		d, err := reg.Tag(ctx, t.repo, t.tag)
		if err == nil && !kept[t.repo][d.Digest] {
			return reg.DeleteTag(ctx, t.repo, t.tag, d.Digest)
		}
		return ignore(err, store.ErrNotFound)
	})
	if errors.Is(err, store.ErrCannotDelete) {
		r.warnf("what was to be pruned is still in the registry: %v", err)
		return nil
	} else if err != nil {
		return err
	}
	var emptied []string
	for _, t := range out.tags {
		if kept[t.repo] == nil && r.mode.prune {
			emptied = append(emptied, t.repo)
		}
	}
	return reg.DeleteAddons(ctx, sorted(emptied))
}

var errUnpruned = errors.New("nothing was pruned")

var errMadeRoom = errors.New("what was to be pruned is removed")

// makeRoom prunes ahead of its turn, and writes nothing. Then the run can start
// again. Until that has finished, the receipt lists content that is gone.
func (r *run) makeRoom(ctx context.Context, p *plan, full error) error {
	r.next = receipt.Receipt{Summary: receipt.Summary{Options: r.recorded}}
	r.summarize(p)
	views, err := r.planViews(ctx, p)
	if err != nil {
		return err
	}
	out, err := r.planRemovals(ctx, p)
	if err != nil {
		return err
	}
	// The heads that are there stay whole until they are replaced.
	current := (&receipt.Inventory{Documents: r.before.receipt.Documents}).Digests()
	blobs := slices.DeleteFunc(out.blobs, func(path string) bool {
		d, _ := layout.ParseBlobPath(path)
		return current[d]
	})
	if len(views.stale)+len(out.tags)+len(blobs) == 0 {
		return full
	}
	for _, paths := range [][]string{views.stale, tagPaths(out.tags), blobs} {
		if err := r.removeFiles(ctx, paths); err != nil {
			return err
		}
	}
	return errors.Join(full, errMadeRoom)
}

func tagPaths(tags []repoTag) (paths []string) {
	for _, t := range tags {
		paths = append(paths, layout.TagPath(t.repo, t.tag))
	}
	return paths
}
