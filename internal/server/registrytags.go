package server

import (
	"context"
	"errors"
	"net/http"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func (s *Server) storedTag(ctx context.Context, snap *snapshot, repo, tag string) (ocispec.Descriptor, error) {
	inScope, err := s.tagInScope(ctx, snap, repo, tag)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	if inScope && layout.CheckTag(repo, tag) == nil {
		if d, err := s.source.Tag(ctx, repo, tag); !errors.Is(err, store.ErrNotFound) {
			return d, err
		}
	}
	return ocispec.Descriptor{}, httpError(http.StatusNotFound, "there is no tag %.128q in %s", tag, repo)
}

func (s *Server) manifestByStoredTag(r *request, repo, tag string) (storedManifest, error) {
	d, err := s.storedTag(r.Context(), r.snap, repo, tag)
	if err != nil {
		return storedManifest{}, err
	}
	m, err := s.manifestByDigest(r.Context(), repo, d.Digest)
	m.CacheControl = store.CacheNever
	return m, err
}

func (s *Server) bundleByTag(r *request, addon, tag string) (m storedManifest, err error) {
	var pick channel.Pick
	var expiring bool
	version, pinned := bundle.VersionOfTag(tag)
	if pinned {
		pick, err = s.pinnedPick(r, routes.Route{Addon: addon, Version: version})
	} else {
		pick, expiring, err = pickByChannelTag(r, addon, tag)
	}
	if err != nil {
		return m, err
	}
	// This checks the manifest's size and that it is the bundle that was picked.
	config, err := s.source.bundles.Config(r.Context(), pick)
	if err == nil && !pinned {
		err = checkMovingTag(pick, config)
	}
	if err != nil {
		return m, err
	}
	m, err = s.manifestByDigest(r.Context(), addon, pick.Digest)
	m.CacheControl = store.CacheBriefly
	if expiring {
		m.CacheControl = withoutStale(m.CacheControl)
	}
	return m, err
}

func pickByChannelTag(r *request, addon, tag string) (pick channel.Pick, expiring bool, err error) {
	cut := strings.LastIndexByte(tag, '-')
	cluster, err := kube.ParseVersion(tag[cut+1:])
	if cut < 1 || err != nil {
		return pick, false, httpError(http.StatusNotFound, "there is no tag %.128q: ask for a version such as "+
			"1.2.3, or a channel and a Kubernetes minor such as stable-1.31", tag)
	}
	ch, err := r.snap.channel(tag[:cut])
	if err == nil {
		expiring, err = ch.checkPicking(r.start)
	}
	if err == nil {
		pick, err = routes.PickFor(ch.Channel, addon, cluster)
	}
	return pick, expiring, err
}

// checkMovingTag keeps Flux and Argo CD from following a channel to a bundle whose
// manifest does not work as it stands.
func checkMovingTag(pick channel.Pick, config *bundle.Config) error {
	reasons := config.NeedsInstaller()
	for _, name := range config.RequiredParameters() {
		reasons = append(reasons, "parameter "+name+" is required")
	}
	if len(reasons) == 0 {
		return nil
	}
	p := httpError(http.StatusNotFound, "%s does not work as a plain manifest, so no channel's tag names it: "+
		`install it with "bundlectl apply" or bundle-operator`, pick)
	p.Reasons = reasons
	return p
}
