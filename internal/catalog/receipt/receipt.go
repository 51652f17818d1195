// Package receipt keeps a mirror's own records: mirror.json, which says what the
// mirror holds and whether the run that wrote it finished, and the lease that
// keeps a second run out. Nothing in them is signed, and nothing that a reader
// trusts depends on them. What to copy is left to package mirror.
package receipt

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Kind is the kind of mirror.json.
const Kind = "MirrorReceipt"

// Receipt is mirror.json. It never lists what the mirror lacks, though after a
// run that did not finish the mirror may hold more.
type Receipt struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Summary
	Inventory
}

// Summary is the part that tells whether a run has anything to do.
type Summary struct {
	// Finished is false from a run's first write to its last.
	Finished bool `json:"finished"`
	// Missing names the bundles and images that the last run wanted and could not get.
	Missing []string `json:"missing,omitempty"`
	// Options are those of the last run.
	Options Options `json:"options"`
	// Heads is sorted by channel.
	Heads []Head `json:"heads,omitempty"`
	// Contents is a digest of what the mirror holds.
	Contents digest.Digest `json:"contents,omitempty"`
	// Source is the Contents of the mirror that this one was last copied from.
	Source digest.Digest `json:"source,omitempty"`
	Counts Counts        `json:"counts"`
}

// Options are the settings that shape a mirror.
type Options struct {
	Channels   []string `json:"channels,omitempty"`
	Addons     []string `json:"addons,omitempty"`
	Kubernetes string   `json:"kubernetes,omitempty"`
	Keep       int      `json:"keep,omitempty"`
	// Images is "all", "none", or absent for those that the source holds.
	Images    string   `json:"images,omitempty"`
	Platforms []string `json:"platforms,omitempty"`
	// ImageSources are OLD=NEW pairs.
	ImageSources []string `json:"imageSources,omitempty"`
	// FlatImages says that each image's repository is one level below the catalog's path.
	FlatImages bool `json:"flatImages,omitempty"`
	ViewOptions
	// ChannelViews holds the view options of the channels that were given others than those above.
	ChannelViews map[string]ViewOptions `json:"channelViews,omitempty"`
	// ViewFormat rises when a release makes other views of the same channel.
	ViewFormat int `json:"viewFormat,omitempty"`
	// Release is the release that made the views.
	Release  string `json:"release,omitempty"`
	Prune    bool   `json:"prune,omitempty"`
	Writable bool   `json:"writable,omitempty"`
	// Since makes this a delta. It is the Contents of its base, the mirror that it is for.
	Since digest.Digest `json:"since,omitempty"`
}

// ViewOptions say which static views a channel has, and where they say that images are.
type ViewOptions struct {
	Views         []string `json:"views,omitempty"`
	ImageRegistry string   `json:"imageRegistry,omitempty"`
}

// ViewsOf returns the view options of a channel.
func (o Options) ViewsOf(channel string) ViewOptions {
	if own, ok := o.ChannelViews[channel]; ok {
		return own
	}
	return o.ViewOptions
}

// AllViews returns the kinds of view that any channel has.
func (o Options) AllViews() []string {
	all := slices.Clone(o.Views)
	for _, own := range o.ChannelViews {
		all = append(all, own.Views...)
	}
	return all
}

// Head is the state in which a channel is held.
type Head struct {
	Channel  string `json:"channel"`
	Origin   string `json:"origin"`
	Sequence uint64 `json:"sequence"`
	// Digest is that of the head's envelope.
	Digest digest.Digest `json:"digest"`
	// Folded lists the head's recent changes, which the next head must include.
	Folded []channel.Folded `json:"folded,omitempty"`
	// Signed says that the head is signed, as the next one must be.
	Signed bool `json:"signed,omitempty"`
}

// HeadOf returns the record of a head.
func HeadOf(h *channel.Head) Head {
	return Head{
		Channel: h.Channel, Origin: h.Origin, Sequence: h.Sequence, Digest: digest.FromBytes(h.Raw), Folded: h.Folded,
		Signed: h.Envelope != nil && h.Envelope.Signed(),
	}
}

// Counts says how much a mirror holds.
type Counts struct {
	Bundles int `json:"bundles"`
	Images  int `json:"images"`
	Blobs   int `json:"blobs"`
	Views   int `json:"views"`
}

// Inventory is the part that grows with the mirror.
type Inventory struct {
	// Documents holds, by channel, the digests of its head, index and entry lists.
	Documents map[string][]digest.Digest `json:"documents,omitempty"`
	// Items are the bundles and images, sorted by name.
	Items []Item `json:"items,omitempty"`
	// Omitted lists the blobs that a delta leaves out because its base has them.
	Omitted []digest.Digest `json:"omitted,omitempty"`
	// Views is the digest of the file that says what each static view was made from.
	Views digest.Digest `json:"views,omitempty"`
}

// Item is a bundle, or an image with its signatures.
type Item struct {
	// Name is ADDON@VERSION, or an image's reference in full.
	Name       string `json:"name"`
	Repository string `json:"repository"`
	// Tags starts with the item's own manifest.
	Tags []Tag `json:"tags"`
	// Blobs are the digests of all that the tags lead to, manifests included.
	Blobs []digest.Digest `json:"blobs"`
	// Platforms are those to which an image was filtered.
	Platforms []string `json:"platforms,omitempty"`
	// Images are those that a bundle uses. It is absent until a run has needed them.
	Images []string `json:"images,omitzero"`
	// Omitted marks an item that a delta leaves out whole.
	Omitted bool `json:"omitted,omitempty"`
}

// IsImage tells an image from a bundle.
func (i Item) IsImage() bool { return strings.HasPrefix(i.Repository, layout.ImagesPrefix) }

// Tag names a manifest.
type Tag struct {
	Name      string        `json:"name"`
	MediaType string        `json:"mediaType"`
	Digest    digest.Digest `json:"digest"`
	Size      int64         `json:"size"`
}

// Descriptor returns the manifest that the tag names.
func (t Tag) Descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: t.MediaType, Digest: t.Digest, Size: t.Size}
}

// Head returns a channel's record, or nil.
func (s *Summary) Head(name string) *Head {
	if i := slices.IndexFunc(s.Heads, func(h Head) bool { return h.Channel == name }); i >= 0 {
		return &s.Heads[i]
	}
	return nil
}

// IsDelta reports whether the mirror holds only what another one lacks.
func (s *Summary) IsDelta() bool { return s.Options.Since != "" }

// Blobs yields each digest with a repository that holds it, perhaps more than once.
func (h *Inventory) Blobs() iter.Seq2[digest.Digest, string] {
	return func(yield func(digest.Digest, string) bool) {
		for _, documents := range h.Documents {
			for _, d := range documents {
				if !yield(d, layout.ChannelsRepo) {
					return
				}
			}
		}
		for _, item := range h.Items {
			for _, d := range item.Blobs {
				if !yield(d, item.Repository) {
					return
				}
			}
		}
	}
}

// Digests returns the set of digests that are held.
func (h *Inventory) Digests() map[digest.Digest]bool {
	set := map[digest.Digest]bool{}
	for d := range h.Blobs() {
		set[d] = true
	}
	return set
}

// ByName returns the items by name.
func (h *Inventory) ByName() map[string]Item {
	items := make(map[string]Item, len(h.Items))
	for _, item := range h.Items {
		items[item.Name] = item
	}
	return items
}

// Parse reads a catalog's own receipt. A malformed one is an integrity failure.
func Parse(name string, data []byte) (*Receipt, error) {
	r, err := parse(name, data)
	if err != nil && !errors.Is(err, document.ErrNewer) {
		return nil, fmt.Errorf("%w: %w", bundle.ErrIntegrity, err)
	}
	return r, err
}

func parse(name string, data []byte) (*Receipt, error) {
	r := &Receipt{}
	file, err := document.ReadCarried(name, data, Kind, r)
	if err != nil {
		return nil, err
	}
	if value, err := r.check(); err != nil {
		// A bad name here says nothing of the content that it names.
		return nil, file.ErrorAt(value, errors.New(strings.TrimPrefix(err.Error(), bundle.ErrIntegrity.Error()+": ")))
	}
	return r, nil
}

// check keeps what the receipt names from leaving its place in a path or URL.
// It returns the value at fault.
func (r *Receipt) check() (value string, err error) {
	var digests []digest.Digest
	for d := range r.Blobs() {
		digests = append(digests, d)
	}
	for _, h := range r.Heads {
		if err := channel.CheckName(h.Channel); err != nil {
			return h.Channel, err
		}
		digests = append(digests, h.Digest)
	}
	for _, item := range r.Items {
		if len(item.Tags) == 0 {
			return item.Name, fmt.Errorf("%.200q has no tag", item.Name)
		}
		for _, t := range item.Tags {
			if err := layout.CheckTag(item.Repository, t.Name); err != nil {
				return item.Name, err
			}
			digests = append(digests, t.Digest)
		}
	}
	for _, d := range digests {
		if err := layout.CheckDigest(d); err != nil {
			return string(d), err
		}
	}
	return "", nil
}
