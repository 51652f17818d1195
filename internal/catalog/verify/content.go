package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// source notes what is read through it, and names a missing bundle blob as
// damage, where a client would say that it is not mirrored.
type source struct {
	store.Store
	*checker
}

func (s source) Blob(ctx context.Context, repo string, d ocispec.Descriptor) (io.ReadCloser, error) {
	s.markRead(repo, d.Digest)
	r, err := s.Store.Blob(ctx, repo, d)
	if errors.Is(err, store.ErrNotFound) && repo != layout.ChannelsRepo {
		return nil, fmt.Errorf("%w: blob %s is missing", bundle.ErrIntegrity, d.Digest)
	}
	return r, err
}

func (c *checker) readKey(repo string, d digest.Digest) [2]string {
	if _, onePool := c.store.(store.FileStore); onePool {
		repo = ""
	}
	return [2]string{string(d), repo}
}

func (c *checker) wasRead(repo string, d digest.Digest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read[c.readKey(repo, d)]
}

// markRead reports whether the blob had not been read before.
func (c *checker) markRead(repo string, d digest.Digest) (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := c.readKey(repo, d)
	first, c.read[key] = !c.read[key], true
	return first
}

// checkBlob streams a blob, unless that has been done.
func (c *checker) checkBlob(ctx context.Context, subject, repo string, d ocispec.Descriptor) error {
	if c.omitted(d.Digest) || !c.markRead(repo, d.Digest) {
		return nil
	}
	r, err := c.store.Blob(ctx, repo, d)
	if errors.Is(err, store.ErrNotFound) {
		c.problemf(subject, "blob %s is missing", d.Digest)
		return nil
	} else if err == nil {
		defer r.Close()
		_, err = io.Copy(io.Discard, bundle.Verified(r, d))
	}
	return c.record(subject, err)
}

// checkGraph checks a manifest and all that it leads to.
func (c *checker) checkGraph(ctx context.Context, subject, repo string, d ocispec.Descriptor) error {
	if !registry.IsManifest(d.MediaType) {
		return c.checkBlob(ctx, subject, repo, d)
	}
	if c.omitted(d.Digest) || !c.markRead(repo, d.Digest) {
		return nil
	}
	data, err := store.Read(ctx, source{c.store, c}, repo, d, registry.MaxManifestBytes)
	var children []ocispec.Descriptor
	if err == nil {
		children, err = store.Children(bundle.Blob{Descriptor: d, Data: data})
	}
	for _, child := range children {
		if err := c.checkGraph(ctx, subject, repo, child); err != nil {
			return err
		}
	}
	return c.record(subject, err)
}

// expectedTag is a tag that should be there.
type expectedTag struct {
	subject, repo, tag string
	// want is the manifest that it should name, where anything says so.
	want ocispec.Descriptor
	// pick is set for a bundle.
	pick *channel.Pick
	// optional marks an entry of a mirror that does not say what it holds.
	optional bool
	// offered marks an entry of a channel.
	offered bool
}

// checkItems checks the bundles and images that the channels, the receipt and the listing know of.
func (c *checker) checkItems(ctx context.Context, channels []*channel.Channel) error {
	tags, err := c.listTags(ctx)
	if err != nil {
		return err
	}
	for _, item := range c.items {
		for _, tag := range item.Tags {
			if t := newExpectedTag(item.Repository, tag.Name); !item.Omitted {
				t.subject, t.want = item.Name, tag.Descriptor()
				tags[[2]string{t.repo, t.tag}] = t
			}
		}
	}
	leftOut := map[string]bool{}
	for _, ch := range channels {
		for addon, list := range ch.Lists {
			for _, e := range list.Entries {
				pick, key := e.Pick(addon), [2]string{addon, bundle.Tag(e.Version)}
				if known, there := tags[key]; !there && c.receipt != nil {
					leftOut[pick.String()] = true
				} else if there && known.want.Digest != "" && known.want.Digest != pick.Digest {
					c.problemf(pick.String(), "channel %s has it as %s, and it is also recorded as %s",
						ch.Head.Channel, pick.Digest, known.want.Digest)
				} else {
					optional := c.report.Role != channel.Origin && (!there || known.optional)
					tags[key] = expectedTag{pick.String(), addon, key[1], pick.Bundle(), &pick, optional, true}
				}
			}
		}
	}
	c.report.NotMirrored = len(leftOut)
	subjects := map[string]bool{}
	for _, t := range tags {
		if t.pick == nil {
			subjects[t.subject] = true
		}
	}
	err = parallel.Each(ctx, slices.Collect(maps.Values(tags)), concurrency, c.checkTag)
	for _, p := range c.report.Problems {
		delete(subjects, p.Subject)
	}
	c.report.Checked.Images = len(subjects)
	return err
}

func newExpectedTag(repo, tag string) expectedTag {
	t := expectedTag{subject: strings.TrimPrefix(repo, layout.ImagesPrefix) + ":" + tag, repo: repo, tag: tag}
	if version, ok := bundle.VersionOfTag(tag); ok && !strings.HasPrefix(repo, layout.ImagesPrefix) {
		t.pick = &channel.Pick{Name: repo, Version: version}
		t.subject = t.pick.String()
	}
	return t
}

// listTags returns the tags that the catalog can list.
func (c *checker) listTags(ctx context.Context) (map[[2]string]expectedTag, error) {
	tags := map[[2]string]expectedTag{}
	for path := range c.files {
		if repo, tag, ok := layout.ParseTagPath(path); ok {
			tags[[2]string{repo, tag}] = newExpectedTag(repo, tag)
		}
	}
	if _, isTree := c.store.(store.FileStore); isTree {
		return tags, nil
	}
	addons, err := c.store.Addons(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	return tags, parallel.Each(ctx, addons, concurrency, func(ctx context.Context, addon string) error {
		listed, err := c.store.Tags(ctx, addon)
		mu.Lock()
		defer mu.Unlock()
		for _, tag := range listed {
			if t := newExpectedTag(addon, tag); t.pick != nil {
				tags[[2]string{addon, tag}] = t
			}
		}
		return err
	})
}

func (c *checker) checkTag(ctx context.Context, t expectedTag) error {
	got, err := c.store.Tag(ctx, t.repo, t.tag)
	switch {
	case errors.Is(err, store.ErrNotFound) && t.optional:
		c.count(&c.report.NotMirrored)
		return nil
	case errors.Is(err, store.ErrNotFound):
		c.problemf(t.subject, "its tag %s is missing", t.tag)
	case err != nil:
		if err := c.record(t.subject, err); err != nil {
			return err
		}
	case t.want.Digest == "":
		t.want = got
	case got.Digest != t.want.Digest || got.Size != t.want.Size:
		c.problemf(t.subject, "its tag %s names %s of %d bytes, and should name %s of %d",
			t.tag, got.Digest, got.Size, t.want.Digest, t.want.Size)
	}
	if t.want.Digest == "" {
		return nil
	}
	if t.pick == nil || (c.receipt != nil && c.receipt.IsDelta()) {
		if t.pick != nil {
			c.count(&c.report.Checked.Bundles)
		}
		return c.checkGraph(ctx, t.subject, t.repo, t.want)
	}
	pick := *t.pick
	pick.Ref = channel.Ref{Digest: t.want.Digest, Size: t.want.Size}
	b, err := c.client.Bundle(ctx, pick)
	if err == nil {
		if t.offered && c.holdsImages() {
			c.checkImages(t.subject, &b.Config)
		}
		c.count(&c.report.Checked.Bundles)
		return nil
	} else if cause := errors.Unwrap(err); cause != nil { // without the name, which is the subject
		err = cause
	}
	return c.record(t.subject, err)
}

// checkOtherBlobs reads what nothing refers to, since a later run would rely on it.
func (c *checker) checkOtherBlobs(ctx context.Context) error {
	paths := slices.Collect(maps.Keys(c.files))
	return parallel.Each(ctx, paths, concurrency, func(ctx context.Context, path string) error {
		d, isBlob := layout.ParseBlobPath(path)
		if !isBlob || c.wasRead("", d) {
			return nil
		}
		r, err := c.store.Blob(ctx, "", ocispec.Descriptor{Digest: d})
		if errors.Is(err, store.ErrNotFound) { // gc came by
			return nil
		} else if err != nil {
			return err
		}
		defer r.Close()
		_, err = io.Copy(io.Discard, bundle.Verified(r, ocispec.Descriptor{Digest: d, Size: c.files[path]}))
		c.markRead("", d)
		return c.record(path, err)
	})
}
