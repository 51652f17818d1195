package mirror

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
)

// maxManifests bounds the manifests of one item, signatures included, so that a
// registry cannot lead a run on without end.
const maxManifests = 2000

// node is content to copy. Data is set where it has been read already, which
// every manifest has.
type node struct {
	bundle.Blob
	children []*node
}

// walk yields the nodes and everything below them.
func walk(nodes []*node) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for stack := slices.Clone(nodes); len(stack) > 0; {
			n := stack[len(stack)-1]
			stack = append(stack[:len(stack)-1], n.children...)
			if !yield(n) {
				return
			}
		}
	}
}

// job is a bundle, an image, or a channel's documents: content from one
// repository, and the tags that are set once all of it is there.
type job struct {
	receipt.Item
	open opener
	// roots has a manifest for each tag, or the documents.
	roots []*node
	// held says that the item is at the destination, and needs no look.
	held bool
	// optional marks an item that is not selected, which a repair restores if it can.
	optional bool
	// users are the bundles that use an image.
	users []string
	// failure is why the source could not give an image or an optional item.
	failure error

	manifests atomic.Int32
	// lacks says that there is something to copy, bytes and blobs how much, and untagged
	// which tags are to be set.
	lacks    bool
	bytes    int64
	blobs    int
	untagged []bool
}

// expand reads the manifests below d.
func (j *job) expand(ctx context.Context, d ocispec.Descriptor) (*node, error) {
	blob := bundle.Blob{Descriptor: ocispec.Descriptor{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size}}
	if !registry.IsManifest(d.MediaType) {
		return &node{Blob: blob}, nil
	}
	if d.Size > registry.MaxManifestBytes {
		return nil, fmt.Errorf("%w: manifest %s claims %d bytes, and the limit is %d",
			bundle.ErrIntegrity, d.Digest, d.Size, registry.MaxManifestBytes)
	}
	var err error
	if blob.Data, err = fetch(ctx, j.open, blob.Descriptor); err != nil {
		return nil, err
	}
	return j.expandManifest(ctx, blob)
}

func (j *job) expandManifest(ctx context.Context, manifest bundle.Blob) (*node, error) {
	if j.manifests.Add(1) > maxManifests {
		return nil, fmt.Errorf("it has more than the limit of %d manifests", maxManifests)
	}
	if !registry.IsManifest(manifest.MediaType) {
		return nil, fmt.Errorf(
			"its manifest has the type %.100q, which cannot be copied; push it again with a current tool",
			manifest.MediaType)
	}
	children, err := store.Children(manifest)
	if err != nil {
		return nil, err
	}
	n := &node{Blob: manifest, children: make([]*node, len(children))}
	return n, parallel.Each(ctx, indices(children), 4, func(ctx context.Context, i int) (err error) {
		n.children[i], err = j.expand(ctx, children[i])
		return err
	})
}

func indices[T any](items []T) []int {
	all := make([]int, len(items))
	for i := range all {
		all[i] = i
	}
	return all
}

// tag adds a root to the job.
func (j *job) tag(name string, root *node) {
	j.roots = append(j.roots, root)
	j.Tags = append(j.Tags, receipt.Tag{Name: name, MediaType: root.MediaType, Digest: root.Digest, Size: root.Size})
}

// list records in the item all that its roots lead to.
func (j *job) list() {
	j.Blobs = nil
	for n := range walk(j.roots) {
		j.Blobs = append(j.Blobs, n.Digest)
	}
	j.Blobs = sorted(j.Blobs)
}

// expandRecorded reads the manifests of the tags that the item has already.
func (j *job) expandRecorded(ctx context.Context) error {
	for _, tag := range j.Tags {
		root, err := j.expand(ctx, tag.Descriptor())
		if err != nil {
			return err
		}
		j.roots = append(j.roots, root)
	}
	j.list()
	return nil
}
