package mirror

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// setRepairMode makes the run read all that the destination holds, and replace what is damaged.
func (r *run) setRepairMode() {
	r.mode.recheck = true
	r.mode.upToDate = func(context.Context) (bool, error) { return false, nil }
	r.mode.onDamage = func(err error) error { return ignore(err, bundle.ErrIntegrity) }
	r.mode.previousHead = r.recordedHead
	r.mode.reusable = func(receipt.Item) bool { return false }
	r.mode.findBlob = r.findBlobByReading
	r.mode.addItems = r.planRepairs
	r.mode.addRemovals = r.addStrayDamage
}

// recordedHead takes the word of a finished run's receipt over a stored head that differs.
func (r *run) recordedHead(name string, stored *channel.Head) (*receipt.Head, string) {
	if old := r.before.receipt; old.Finished && old.Head(name) != nil {
		stored = nil
	}
	return r.storedHead(name, stored)
}

func (r *run) findBlobByReading(ctx context.Context, at repoBlob) (damaged bool, err error) {
	if r.to.tree != nil && !r.to.has(at.repo, at.blob) {
		return false, nil
	}
	return r.to.verifyBlob(ctx, at.repo, at.blob)
}

// planRepairs adds the items that the destination holds and is to keep, though
// this run does not bring them: those of other selections, or that the source lacks.
func (r *run) planRepairs(ctx context.Context, p *plan) error {
	others := maps.Clone(p.held)
	if r.opts.Prune {
		selected := r.selected(p)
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
	return parallel.Each(ctx, jobs, concurrency, func(ctx context.Context, j *job) error {
		j.open = r.repairOpener(j.Repository, r.sourceRepo(j.Repository))
		j.failure = j.expandRecorded(ctx)
		return ctx.Err()
	})
}

// selected names the picks that are planned or held, and the images that they use.
func (r *run) selected(p *plan) map[string]bool {
	items := maps.Clone(p.held)
	for _, j := range p.items {
		items[j.Name] = j.Item
	}
	names := map[string]bool{}
	for name, pick := range p.picks {
		item, ok := items[name]
		if !ok || item.Tags[0].Digest != pick.Digest {
			continue
		}
		names[name] = true
		for _, ref := range item.Images {
			if r.takesImages() {
				names[receipt.ImageName(ref)] = true
			}
		}
	}
	return names
}

// addStrayDamage removes damaged blobs that nothing needs, since a later run
// would take them for whole.
func (r *run) addStrayDamage(ctx context.Context, p *plan, out *removals) error {
	var mu sync.Mutex
	needed := r.neededBlobs(p)
	paths := slices.Collect(maps.Keys(r.to.files))
	err := parallel.Each(ctx, paths, concurrency, func(ctx context.Context, path string) error {
		d, isBlob := layout.ParseBlobPath(path)
		if !isBlob || needed[d] {
			return nil
		}
		damaged, err := r.to.verifyBlob(ctx, "", ocispec.Descriptor{Digest: d, Size: r.to.files[path]})
		if damaged {
			mu.Lock()
			defer mu.Unlock()
			out.blobs = append(out.blobs, path)
		}
		return err
	})
	out.blobs = sorted(out.blobs)
	return err
}

// repairOpener reads a repository for a repair: a manifest from the destination if
// it is whole there, and all else from the first of the others that has it.
func (r *run) repairOpener(repo string, others ...opener) opener {
	return func(ctx context.Context, d ocispec.Descriptor) (body io.ReadCloser, err error) {
		if registry.IsManifest(d.MediaType) {
			if data, err := store.Read(ctx, r.to, repo, d, registry.MaxManifestBytes); err == nil {
				return store.Bytes(data)()
			}
		}
		for _, open := range others {
			if body, err = open(ctx, d); !errors.Is(err, store.ErrNotFound) {
				break
			}
		}
		return body, err
	}
}
