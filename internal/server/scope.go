package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

// A server that is told which channels to serve gives only what those lead to: their
// documents, their bundles, the signatures on these, and the images that they use.

const (
	// headsInScope is how far back a channel's indexes and entry lists are served.
	headsInScope = 16
	// maxManifestDepth allows for an index of signatures.
	maxManifestDepth = 2
)

func (s *Server) scoped() bool { return len(s.cfg.Channels) > 0 }

// checkBlob returns [store.ErrNotFound] for content outside the served channels.
// Repo is "" if the client did not say where the content is.
func (s *Server) checkBlob(ctx context.Context, snap *snapshot, repo string, d digest.Digest) error {
	if !s.scoped() {
		return nil
	}
	found, err := s.blobInScope(ctx, snap, repo, d)
	if !found && err == nil && !isImage(repo) {
		// The client may have a newer head from another replica.
		if newer := s.refreshSoon(ctx); newer != snap {
			found, err = s.blobInScope(ctx, newer, repo, d)
		}
	}
	if found {
		return nil
	}
	return cmp.Or(err, store.ErrNotFound)
}

// blobInScope tries what needs no read first. An error counts only if nothing is found.
func (s *Server) blobInScope(ctx context.Context, snap *snapshot, repo string, d digest.Digest) (bool, error) {
	if s.cache.isPinned(d) || snap.document(d) != nil {
		return true, nil
	}
	w := &scopeWalk{source: s.source, wanted: d}
	if snap.isMirror() || isImage(repo) || repo == "" {
		held, err := s.holdings(ctx, snap)
		if w.note(err) && held.blobs[d] {
			return true, nil
		}
	}
	for _, ch := range snap.channels {
		if (repo == "" || repo == layout.ChannelsRepo) && w.inHistory(ctx, ch.Head) {
			return true, nil
		}
		addons := []string{repo}
		if repo == "" {
			addons = slices.Sorted(maps.Keys(ch.Lists))
		}
		for _, addon := range addons {
			for _, e := range ch.Entries(addon) {
				if w.below(ctx, addon, e.Bundle(), 1) {
					return true, nil
				}
			}
		}
	}
	if repo == "" || repo == layout.ChannelsRepo {
		return w.isHeadOf(ctx, s.cfg.Channels), w.err
	}
	return snap.hasAddon(repo) && s.inSignatures(ctx, snap, repo, w), w.err
}

func (s *Server) inSignatures(ctx context.Context, snap *snapshot, addon string, w *scopeWalk) bool {
	tags, err := s.storedTags(ctx, snap, addon)
	w.note(err)
	return slices.ContainsFunc(tags, func(tag string) bool {
		if !isSignatureTag(tag) {
			return false
		}
		d, err := s.source.Tag(ctx, addon, tag)
		return w.note(err) && w.below(ctx, addon, d, maxManifestDepth)
	})
}

// tagInScope is for the tags that are read from the catalog: images' and signatures'.
func (s *Server) tagInScope(ctx context.Context, snap *snapshot, repo, tag string) (bool, error) {
	if !s.scoped() {
		return true, nil
	}
	if isImage(repo) {
		held, err := s.holdings(ctx, snap)
		return err == nil && slices.Contains(held.tags[repo], tag), err
	}
	return snap.hasSigned(repo, tag), nil
}

// hasSigned reports whether a signature's tag is for a bundle that a channel has.
func (s *snapshot) hasSigned(addon, tag string) bool {
	name, _, _ := strings.Cut(tag, ".")
	signed := digest.Digest(strings.Replace(name, "-", ":", 1))
	for _, ch := range s.channels {
		if slices.ContainsFunc(ch.Entries(addon), func(e channel.Entry) bool { return e.Digest == signed }) {
			return true
		}
	}
	return false
}

// scopeWalk looks for one digest below manifests and heads, which it reads through the cache.
type scopeWalk struct {
	source *source
	wanted digest.Digest
	// err is the first failure to read. After it, only the cache is searched.
	err error
}

// note reports whether err is nil. Content that is absent or damaged leads nowhere.
func (w *scopeWalk) note(err error) bool {
	if err != nil && w.err == nil && !isDamage(err) && !errors.Is(err, errors.ErrUnsupported) {
		w.err = err
	}
	return err == nil
}

// read returns nil for what cannot be read.
func (w *scopeWalk) read(ctx context.Context, repo string, d ocispec.Descriptor, limit int64) []byte {
	data, cached := w.source.cache.get(d.Digest).([]byte)
	if cached || w.err != nil || d.Size > limit || layout.CheckDigest(d.Digest) != nil {
		return data
	}
	data, err := load(ctx, w.source.cache, d.Digest, w.source.blobLoader(repo, d))
	w.note(err)
	return data
}

// below reports whether the wanted content is a manifest, or is within depth steps of it.
func (w *scopeWalk) below(ctx context.Context, repo string, d ocispec.Descriptor, depth int) bool {
	if d.Digest == w.wanted || depth == 0 {
		return d.Digest == w.wanted
	}
	var m struct {
		Config            ocispec.Descriptor
		Layers, Manifests []ocispec.Descriptor
	}
	if json.Unmarshal(w.read(ctx, repo, d, maxCachedBlob), &m) != nil {
		return false
	}
	isWanted := func(d ocispec.Descriptor) bool { return d.Digest == w.wanted }
	leadsThere := func(d ocispec.Descriptor) bool { return w.below(ctx, repo, d, depth-1) }
	return isWanted(m.Config) || slices.ContainsFunc(m.Layers, isWanted) || slices.ContainsFunc(m.Manifests, leadsThere)
}

// inHistory looks at the indexes and entry lists of the last few heads.
func (w *scopeWalk) inHistory(ctx context.Context, head *channel.Head) bool {
	for range headsInScope {
		if head.Previous == nil {
			break
		}
		if head.Previous.Digest == w.wanted {
			return true
		}
		var err error
		head, err = channel.ParseHead(w.read(ctx, layout.ChannelsRepo, head.Previous.Document(), channel.MaxHeadBytes))
		if err != nil {
			break
		}
		if head.Index.Digest == w.wanted {
			return true
		}
		index := w.read(ctx, layout.ChannelsRepo, head.Index.Document(), maxCachedBlob)
		if bytes.Contains(index, []byte(`"digest":"`+w.wanted+`"`)) {
			return true
		}
	}
	return false
}

// isHeadOf takes a head's own word for its channel, which spares a walk of all history.
func (w *scopeWalk) isHeadOf(ctx context.Context, channels []string) bool {
	b, err := w.source.smallBlob(ctx, layout.ChannelsRepo, w.wanted)
	if errors.As(err, new(tooLargeError)) || !w.note(err) {
		return false
	}
	head, err := channel.ParseHead(b.data)
	return err == nil && slices.Contains(channels, head.Channel)
}
