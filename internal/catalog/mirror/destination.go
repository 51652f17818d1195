package mirror

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
)

// folders are those in which a mirror keeps files.
var folders = []string{"blobs/", "channels/", "packages/", layout.ImagesPrefix, "operator/", "kops/"}

// destination is the store that a run writes, with what is known to be in it.
// Exactly one of tree and registry is set.
type destination struct {
	store.Store
	tree     store.FileStore
	registry store.Registry
	// files holds the size of each file that a tree had before the run.
	files map[string]int64

	mu sync.Mutex
	// held holds, for each digest, the repositories that have it. A tree has one
	// pool for them all, which is "".
	held map[digest.Digest]map[string]bool
	// locks lets one job at a time store a digest, so that the others find it there.
	locks map[digest.Digest]*sync.Mutex
}

func newDestination(s store.Store) *destination {
	d := &destination{
		Store: s, files: map[string]int64{},
		held: map[digest.Digest]map[string]bool{}, locks: map[digest.Digest]*sync.Mutex{},
	}
	d.tree, _ = s.(store.FileStore)
	d.registry, _ = s.(store.Registry)
	return d
}

// list learns what is there: from a listing of a tree, and from the receipt
// of a registry, which cannot be listed.
func (d *destination) list(ctx context.Context, old *receipt.Receipt) error {
	if d.tree == nil {
		for blob, repo := range old.Blobs() {
			d.setHas(repo, blob, true)
		}
		return nil
	}
	folders := folders
	if !HasViews(d.Store) { // an archive is written anew, with all that it holds
		folders = []string{""}
	}
	err := parallel.Each(ctx, folders, len(folders), func(ctx context.Context, folder string) error {
		files, err := d.tree.Files().List(ctx, folder)
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, f := range files {
			d.files[f.Path] = f.Size
		}
		return err
	})
	if err != nil {
		return err
	}
	for path := range d.files {
		if blob, ok := layout.ParseBlobPath(path); ok {
			d.setHas("", blob, true)
		}
	}
	page, err := d.tree.Files().Stat(ctx, indexPath)
	if err == nil {
		d.files[indexPath] = page.Size
	}
	return ignore(err, store.ErrNotFound)
}

func (d *destination) scope(repo string) string {
	if d.tree != nil {
		return ""
	}
	return repo
}

func (d *destination) setHas(repo string, blob digest.Digest, there bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case !there:
		delete(d.held[blob], d.scope(repo))
	case d.held[blob] == nil:
		d.held[blob] = map[string]bool{d.scope(repo): true}
	default:
		d.held[blob][d.scope(repo)] = true
	}
}

func (d *destination) has(repo string, blob ocispec.Descriptor) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.held[blob.Digest][d.scope(repo)]
}

// hasAll reports whether nothing of an item is known to be missing.
func (d *destination) hasAll(item receipt.Item) bool {
	for _, tag := range item.Tags {
		if _, listed := d.files[layout.TagPath(item.Repository, tag.Name)]; d.tree != nil && !listed {
			return false
		}
	}
	return !slices.ContainsFunc(item.Blobs, func(blob digest.Digest) bool {
		return !d.has(item.Repository, ocispec.Descriptor{Digest: blob})
	})
}

// repositoryWith returns a repository of a registry that has a blob, or else fallback.
func (d *destination) repositoryWith(blob ocispec.Descriptor, fallback string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if repos := d.held[blob.Digest]; d.tree == nil && len(repos) > 0 {
		return slices.Min(slices.Collect(maps.Keys(repos)))
	}
	return fallback
}

// lockBlob waits until no other job is storing a digest.
func (d *destination) lockBlob(blob digest.Digest) (done func()) {
	d.mu.Lock()
	lock := d.locks[blob]
	if lock == nil {
		lock = &sync.Mutex{}
		d.locks[blob] = lock
	}
	d.mu.Unlock()
	lock.Lock()
	return lock.Unlock
}

// stat finds out from a registry whether it has a blob.
func (d *destination) stat(ctx context.Context, repo string, blob ocispec.Descriptor) error {
	there, err := d.registry.Exists(ctx, repo, blob)
	d.setHas(repo, blob.Digest, there)
	return err
}

// verifyBlob reads a blob through, and notes whether it is whole.
func (d *destination) verifyBlob(ctx context.Context, repo string, blob ocispec.Descriptor) (damaged bool, err error) {
	r, err := d.Blob(ctx, repo, blob)
	if err == nil {
		defer r.Close()
		_, err = io.Copy(io.Discard, bundle.Verified(r, blob))
	}
	d.setHas(repo, blob.Digest, err == nil)
	if errors.Is(err, bundle.ErrIntegrity) {
		return true, nil
	}
	return false, ignore(err, store.ErrNotFound)
}

// put stores a blob. A registry that has it in another repository is asked to link it.
func (d *destination) put(ctx context.Context, repo string, blob ocispec.Descriptor, open store.Opener) error {
	if from := d.repositoryWith(blob, ""); from != "" && !registry.IsManifest(blob.MediaType) {
		return d.registry.Mount(ctx, repo, from, blob, open)
	}
	return d.Put(ctx, repo, blob, open)
}
