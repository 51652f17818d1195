package mirror

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// Inherit says which options the caller left open. They keep the value that the
// mirror was made with, so that a forgotten one sends no site to outside
// registries. For a new mirror, the value in [Options] holds.
type Inherit struct {
	Images, Platforms, ImageSources, FlatImages, Views, ImageRegistry bool
}

// settleOptions works out the run's options, and how the receipt will hold them.
func (r *run) settleOptions() error {
	made := cmp.Or(r.mode.base, r.before.receipt)
	if made.Kind == "" || made.IsDelta() {
		made = nil
	}
	r.opts = r.asked
	if made != nil {
		r.inheritImages(made)
	}
	if r.opts.Images != AllImages && (len(r.opts.ImageSources) > 0 || r.opts.RefreshImages) {
		return ErrNotFetching
	}
	if r.opts.FlatImages && r.to.registry == nil {
		return fmt.Errorf("only a registry can hold images in the flat layout, and %s is none", r.to)
	}
	o := r.opts
	r.recorded = receipt.Options{
		Channels: sorted(o.Channels), Addons: sorted(o.Addons), Keep: o.Keep, Prune: o.Prune, Writable: o.Writable,
		Images: string(o.Images), Platforms: sorted(o.Platforms), ImageSources: sorted(o.ImageSources),
		FlatImages: o.FlatImages,
	}
	if within, err := kube.ParseRange(o.Kubernetes); err == nil && o.Kubernetes != "" {
		r.recorded.Kubernetes = within.String()
	}
	if r.mode.base != nil {
		r.recorded.Since = r.mode.base.Contents
	} else if HasViews(r.to.Store) && r.mode.role == channel.Mirror {
		r.settleViews(made)
	}
	return nil
}

func (r *run) inheritImages(made *receipt.Receipt) {
	o, was := &r.opts, made.Options
	if r.mode.base != nil {
		// A site that only ever imports has no record of how its images were fetched, and has the images.
		if slices.ContainsFunc(made.Items, receipt.Item.IsImage) && was.Images == string(HeldImages) {
			was.Images, was.Platforms = string(AllImages), platformsOf(made.Items)
		}
		was.ImageSources, was.FlatImages = nil, false // which are about the site's own surroundings
	}
	if o.Inherit.Images {
		o.Images = ImageChoice(was.Images)
	}
	if o.Inherit.Platforms && o.Images != NoImages {
		o.Platforms = was.Platforms
	}
	if o.Inherit.ImageSources && o.Images == AllImages {
		o.ImageSources = was.ImageSources
	}
	if o.Inherit.FlatImages {
		o.FlatImages = was.FlatImages
	}
}

func platformsOf(items []receipt.Item) (platforms []string) {
	for _, item := range items {
		platforms = append(platforms, item.Platforms...)
	}
	return sorted(platforms)
}

// settleViews gives the selected channels the view options that were asked for, and leaves the others theirs.
func (r *run) settleViews(made *receipt.Receipt) {
	asked := receipt.ViewOptions{ImageRegistry: strings.TrimRight(r.opts.View.ImageRegistry, "/")}
	for _, family := range sorted(r.opts.Views) {
		asked.Views = append(asked.Views, string(family))
	}
	over := func(was receipt.ViewOptions) receipt.ViewOptions {
		if !r.opts.Inherit.Views {
			was.Views = asked.Views
		}
		if !r.opts.Inherit.ImageRegistry {
			was.ImageRegistry = asked.ImageRegistry
		}
		return was
	}
	r.recorded.ViewOptions = asked
	if made != nil && !made.Options.Writable {
		r.recorded.ViewOptions = over(made.Options.ViewOptions)
		for _, h := range made.Heads {
			own := made.Options.ViewsOf(h.Channel)
			if r.source.ids[h.Channel] != "" {
				own = over(own)
			} else if r.mode.prune {
				continue
			}
			if reflect.DeepEqual(own, r.recorded.ViewOptions) {
				continue
			}
			if r.recorded.ChannelViews == nil {
				r.recorded.ChannelViews = map[string]receipt.ViewOptions{}
			}
			r.recorded.ChannelViews[h.Channel] = own
		}
	}
	if r.writesViews() {
		r.recorded.Release, r.recorded.ViewFormat = buildinfo.Version(), ViewFormat
	}
}

func (r *run) writesViews() bool { return len(r.recorded.AllViews()) > 0 }
