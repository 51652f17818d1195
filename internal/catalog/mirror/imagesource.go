package mirror

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// imageSource is one repository of images. What is absent is [store.ErrNotFound].
type imageSource interface {
	// manifest returns the verified manifest that a tag or digest names.
	manifest(ctx context.Context, reference string) (bundle.Blob, error)
	referrers(ctx context.Context, subject digest.Digest) (bundle.Blob, error)
	open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error)
}

// mirroredImage is an image that the source holds.
type mirroredImage struct {
	receipt.Item
	content opener
}

func (m mirroredImage) manifest(ctx context.Context, reference string) (bundle.Blob, error) {
	for _, tag := range m.Tags {
		if (tag.Name == reference || string(tag.Digest) == reference) && tag.Size <= registry.MaxManifestBytes {
			data, err := fetch(ctx, m.content, tag.Descriptor())
			if err != nil { // it is listed, so it must not pass for absent
				return bundle.Blob{}, damagedIfAbsent(err)
			}
			return bundle.Blob{Descriptor: tag.Descriptor(), Data: data}, nil
		}
	}
	return bundle.Blob{}, fmt.Errorf("%s %w in the source's receipt", reference, store.ErrNotFound)
}

func (mirroredImage) referrers(context.Context, digest.Digest) (bundle.Blob, error) {
	return bundle.Blob{}, store.ErrNotFound // they are under the fallback tag
}

func (m mirroredImage) open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	return m.content(ctx, d)
}

// upstreamImage is an image in its own registry, or in a proxy of that.
type upstreamImage struct {
	remote *registry.Remote
	repo   string
}

func (u upstreamImage) manifest(ctx context.Context, reference string) (m bundle.Blob, err error) {
	err = refetch.Do(ctx, func() error {
		m, err = u.remote.Manifest(ctx, u.repo, reference)
		return err
	})
	return m, err
}

func (u upstreamImage) referrers(ctx context.Context, subject digest.Digest) (bundle.Blob, error) {
	return u.remote.Referrers(ctx, u.repo, subject)
}

func (u upstreamImage) open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	if !registry.IsManifest(d.MediaType) {
		return u.remote.Blob(ctx, u.repo, d.Digest)
	}
	m, err := u.remote.Manifest(ctx, u.repo, string(d.Digest))
	if err != nil {
		return nil, err
	}
	return store.Bytes(m.Data)()
}

// upstreams holds one client for each registry, so that each is signed in to once.
type upstreams struct {
	opts  Options
	mu    sync.Mutex
	hosts map[string]*registry.Remote
}

func newUpstreams(opts Options) *upstreams {
	return &upstreams{opts: opts, hosts: map[string]*registry.Remote{}}
}

func (u *upstreams) of(image manifest.Image) (imageSource, error) {
	name, proxied := redirect(image.Host+"/"+image.Path, u.opts.ImageSources)
	if err := u.opts.Policy.Allow("oci://" + name); err != nil {
		return nil, err
	}
	host, repo, _ := strings.Cut(name, "/")
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.hosts[host] == nil {
		// Plain HTTP is for the registries that the user named, not those that bundles do.
		settings := u.opts.Registry
		settings.Write, settings.PlainHTTP = false, settings.PlainHTTP && proxied
		remote, err := registry.NewRemote(host, settings)
		if err != nil {
			return nil, err
		}
		u.hosts[host] = remote
	}
	return upstreamImage{u.hosts[host], repo}, nil
}

// redirect applies the longest OLD=NEW pair whose OLD is whole parts of HOST/PATH.
func redirect(name string, pairs []string) (to string, matched bool) {
	to, longest := name, 0
	for _, pair := range pairs {
		from, into, _ := strings.Cut(pair, "=")
		from, into = strings.TrimRight(from, "/"), strings.TrimRight(into, "/")
		if rest, ok := strings.CutPrefix(name+"/", from+"/"); ok && len(from) > longest {
			to, longest = strings.TrimSuffix(into+"/"+rest, "/"), len(from)
		}
	}
	return to, longest > 0
}

func checkImageSource(pair string) error {
	from, into, _ := strings.Cut(pair, "=")
	for _, side := range []string{from, into} {
		host, _, _ := strings.Cut(side, "/")
		if image, err := manifest.ParseImage(strings.TrimRight(side, "/") + "/a/b"); err != nil || image.Host != host {
			if strings.Contains(pair, "@") { // perhaps a password
				pair = "…"
			}
			return fmt.Errorf("image source %s: want OLD=NEW, each a HOST or HOST/PATH, "+
				"such as docker.io=proxy.example/hub", pair)
		}
	}
	return nil
}
