package pack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func (r *reader) pinsImages() bool { return r.opts.PinImages || r.spec.PinImages }

// pinImages pins the objects that were read, and has each chart pin what it
// renders. That comes before a chart's renders are compared, so that the install
// plan and the hashes in hooks' names have the digests too.
func (r *reader) pinImages(ctx context.Context, published []*bundle.Bundle) error {
	if r.packed != nil {
		return errors.New("a packed file's images cannot be pinned: pack its source again")
	}
	p := &pinner{files: r.files, skip: slices.Concat(r.meta.NotImages, r.meta.ExtraImages)}
	for _, b := range published { // a version keeps its digests, wherever the tags have moved
		for _, ref := range b.Config.Images {
			if tag, _, pinned := strings.Cut(ref, "@"); pinned {
				p.pins.Store(tag, func() (string, error) { return ref, nil })
			}
		}
	}
	for _, ref := range r.meta.ExtraImages {
		if !strings.Contains(ref, "@") {
			r.notef("%s is declared under images, and stays a tag", ref)
		}
	}
	for _, c := range r.charts {
		c.Rewrite = func(objects []manifest.Object) error { return p.pin(ctx, objects) }
	}
	return p.pin(ctx, r.objects)
}

// pinner resolves each tag once.
type pinner struct {
	files *fetch.Reader
	skip  []string
	// pins holds, by reference, a function that gives it with its digest.
	pins sync.Map
}

func (p *pinner) isTag(ref string) bool {
	return !strings.Contains(ref, "@") && !slices.Contains(p.skip, ref)
}

func (p *pinner) pin(ctx context.Context, objects []manifest.Object) (failure error) {
	manifest.RewriteImages(objects, nil, func(ref string) string {
		if failure != nil || !p.isTag(ref) {
			return ref
		}
		resolve, _ := p.pins.LoadOrStore(ref, sync.OnceValues(func() (string, error) { return p.resolve(ctx, ref) }))
		pinned, err := resolve.(func() (string, error))()
		if err != nil {
			failure = fmt.Errorf("pin the image %s: %w; if it is no image, list it under notImages", ref, err)
			return ref
		}
		return pinned
	})
	if failure != nil {
		return failure
	}
	for _, o := range objects {
		images := manifest.Images([]manifest.Object{o})
		if i := slices.IndexFunc(images, p.isTag); i >= 0 {
			return fmt.Errorf("%s: %s gives the image %s in parts, with no place for a digest: "+
				"write it whole, or list it under images to keep the tag", o.Position(), o, images[i])
		}
	}
	return nil
}

// resolve hashes the manifest itself, since not every registry's HEAD gives a digest.
func (p *pinner) resolve(ctx context.Context, ref string) (string, error) {
	tag, err := name.NewTag(ref, p.files.NameOptions()...)
	if err != nil {
		return "", err
	}
	found, err := remote.Get(tag, p.files.RegistryOptions(ctx, authn.DefaultKeychain)...)
	if err != nil {
		return "", err
	}
	return ref + "@" + found.Digest.String(), nil
}
