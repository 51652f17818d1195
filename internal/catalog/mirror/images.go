package mirror

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/manifest"
)

// imageConcurrency is low, since public registries limit the rate of requests.
const imageConcurrency = 8

// pinnedTag keeps an image that is named by digest from a registry's garbage collection.
func pinnedTag(d digest.Digest) string { return fmt.Sprintf("pinned-%.64s", d.Encoded()) }

// imagePlanner finds the images of the selected bundles.
type imagePlanner struct {
	*run
	*plan
	upstreams *upstreams
	// offered are the source's items, and refs the images that are wanted, by name.
	offered map[string]receipt.Item
	refs    map[string]manifest.Image
	// pinned holds REPOSITORY@DIGEST for each image that some manifest pins.
	pinned map[string]bool
}

// takesImages reports whether any image may be copied, or must outlast a prune.
func (r *run) takesImages() bool {
	hasImages := slices.ContainsFunc(r.source.receipt.Items, receipt.Item.IsImage)
	keepsImages := r.opts.Prune && slices.ContainsFunc(r.before.receipt.Items, receipt.Item.IsImage)
	return r.opts.Images == AllImages || (r.opts.Images == HeldImages && (hasImages || keepsImages))
}

func (r *run) checkPlatforms() error {
	if len(r.asked.Platforms) > 0 && !r.takesImages() {
		return fmt.Errorf("%w: %s holds none", ErrNoImages, r.from)
	}
	return nil
}

func (r *run) planImages(ctx context.Context, p *plan) error {
	if !r.takesImages() {
		return r.checkPlatforms()
	}
	err := r.findImages(ctx, p.items, p.picks)
	if err != nil {
		return err
	}
	ip := imagePlanner{
		run: r, plan: p, upstreams: newUpstreams(r.opts), offered: r.source.receipt.ByName(),
		refs: map[string]manifest.Image{}, pinned: map[string]bool{},
	}
	jobs := ip.wanted()
	err = parallel.Each(ctx, jobs, imageConcurrency, func(ctx context.Context, j *job) error {
		if j.failure == nil {
			j.failure = ip.planImage(ctx, j)
		}
		return ctx.Err()
	})
	ip.addOwnTags(jobs)
	p.items = append(p.items, jobs...)
	return err
}

// findImages notes the images that each of these bundles uses.
func (r *run) findImages(ctx context.Context, bundles []*job, picks map[string]channel.Pick) error {
	return parallel.Each(ctx, bundles, concurrency, func(ctx context.Context, j *job) error {
		if j.Images != nil {
			return nil
		}
		config, err := r.client.Config(ctx, picks[j.Name])
		if err == nil {
			j.Images = append([]string{}, sorted(append(config.Images, config.ExtraImages...))...)
		}
		return err
	})
}

// findMissingImages reports the images of new bundles that a mirror with images
// will lack. Its clusters would be offered versions that they cannot pull.
func (r *run) findMissingImages(ctx context.Context, p *plan) error {
	if r.opts.Images != HeldImages {
		return nil
	}
	there := map[string]bool{}
	for name, item := range p.held {
		if item.IsImage() {
			there[name] = true
		}
	}
	var fresh []*job
	for _, j := range p.items {
		if j.IsImage() {
			there[j.Name] = true
		} else if _, held := p.held[j.Name]; !held {
			fresh = append(fresh, j)
		}
	}
	if len(there) == 0 {
		return nil
	}
	if err := r.findImages(ctx, fresh, p.picks); err != nil {
		return err
	}
	var missing []string
	for _, j := range fresh {
		for _, ref := range j.Images {
			if name := receipt.ImageName(ref); !there[name] {
				missing = append(missing, name)
			}
		}
	}
	r.report.MissingImages = sorted(missing)
	return nil
}

// wanted returns a job for each image that the bundles use and the options ask for.
func (ip imagePlanner) wanted() []*job {
	jobs := map[string]*job{}
	for _, b := range ip.items {
		for _, ref := range b.Images {
			name := receipt.ImageName(ref)
			image, err := receipt.ParseImage(ref)
			if err == nil {
				ip.refs[name], ip.pinned[image.Repository()+"@"+image.Digest] = image, true
			}
			_, offered := ip.offered[name]
			item, held := ip.held[name]
			if ip.opts.Images != AllImages && !offered && (!held || !ip.mode.reusable(item)) {
				continue
			}
			if jobs[name] == nil {
				jobs[name] = ip.newJob(name, ip.repositoryOf(image))
				jobs[name].failure = err
			}
			jobs[name].users = sorted(append(jobs[name].users, b.Name))
		}
	}
	return slices.SortedFunc(maps.Values(jobs), func(a, b *job) int { return strings.Compare(a.Name, b.Name) })
}

func (ip imagePlanner) repositoryOf(image manifest.Image) string {
	if ip.opts.FlatImages {
		return layout.ImagesPrefix + image.FlatRepository()
	}
	return layout.ImagesPrefix + image.Repository()
}

func (ip imagePlanner) planImage(ctx context.Context, j *job) error {
	image := ip.refs[j.Name]
	if image.Digest == "" {
		j.Platforms = sorted(ip.opts.Platforms)
	}
	offer, offered := ip.offered[j.Name]
	offered = offered && !ip.opts.RefreshImages
	if offered && j.Platforms == nil {
		j.Platforms = offer.Platforms
	}
	old, held := ip.held[j.Name]
	// An image that is held stays as it is, though its tag may have moved since,
	// unless the source is a mirror that has moved with it.
	same := held && !ip.opts.RefreshImages && (!offered || slices.Equal(old.Tags, offer.Tags)) &&
		(slices.Equal(old.Platforms, j.Platforms) || (!offered && ip.opts.Images != AllImages))
	// A delta's base may have another layout. The destination's own image is copied to its new place.
	moved := same && old.Repository != j.Repository && ip.mode.base == nil
	if same && !moved && ip.mode.reusable(old) {
		j.Item, j.held = old, true
		return nil
	}
	var source imageSource = mirroredImage{offer, ip.sourceRepo(offer.Repository)}
	if moved {
		j.Platforms, same = old.Platforms, false
		source = mirroredImage{old, func(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
			return ip.to.Blob(ctx, old.Repository, d)
		}}
	} else if !offered {
		var err error
		if source, err = ip.upstreams.of(image); err != nil {
			return err
		}
	}
	if same { // a repair brings back what was there, if that is still to be had
		j.Item, j.open = old, ip.repairOpener(j.Repository, source.open)
		if j.expandRecorded(ctx) == nil {
			return nil
		}
		j.Tags, j.roots = nil, nil
	}
	j.open = source.open
	if err := ip.addImage(ctx, j, source, image); err != nil {
		return err
	}
	err := addSignatures(ctx, j, source)
	j.list()
	return err
}

func (ip imagePlanner) addImage(ctx context.Context, j *job, source imageSource, image manifest.Image) error {
	reference, tag := image.Tag, image.Tag
	if image.Digest != "" {
		reference, tag = image.Digest, pinnedTag(digest.Digest(image.Digest))
	}
	top, err := source.manifest(ctx, reference)
	if err != nil {
		return err
	}
	if len(ip.opts.Platforms) > 0 && image.Digest == "" && !ip.pinned[image.Repository()+"@"+string(top.Digest)] {
		whole := top.Digest
		if top, err = filterPlatforms(top, ip.opts.Platforms); err != nil {
			return err
		}
		if top.Digest != whole && isSigned(ctx, source, whole) {
			ip.warnf(
				"%s has a new digest without its other platforms, so the signature on the whole image stays behind",
				j.Name)
		}
	}
	root, err := j.expandManifest(ctx, top)
	if err == nil {
		j.tag(tag, root)
	}
	return err
}

// addOwnTags gives a pinned image the tag that its reference shows too, unless
// another image has it.
func (ip imagePlanner) addOwnTags(jobs []*job) {
	taken := map[[2]string]string{}
	claim := func(item receipt.Item) {
		for _, tag := range item.Tags {
			taken[[2]string{item.Repository, tag.Name}] = item.Name
		}
	}
	for _, item := range ip.held {
		claim(item)
	}
	for _, j := range jobs {
		claim(j.Item)
	}
	for _, j := range jobs {
		image := ip.refs[j.Name]
		hasTag := slices.ContainsFunc(j.Tags, func(t receipt.Tag) bool { return t.Name == image.Tag })
		if j.held || j.failure != nil || image.Digest == "" || image.Tag == "" || hasTag {
			continue
		}
		if owner := taken[[2]string{j.Repository, image.Tag}]; owner == "" || owner == j.Name {
			j.tag(image.Tag, j.roots[0])
			claim(j.Item)
		}
	}
}
