package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// scratchRepo stands where an add-on's repository would. As an image's, it is
// never listed in the catalog. Its name is fixed, since few registries can delete
// a repository and some need it created first.
const scratchRepo = layout.ImagesPrefix + scratchName

type registryTrial struct {
	*trial
	store store.Registry
	// sample is the bundle of which every manifest is a copy.
	sample *bundle.Bundle
	// tagged lists each manifest that was sent, with its tag.
	tagged []taggedManifest
}

type taggedManifest struct {
	tag      string
	manifest bundle.Blob
}

func (t *trial) tryRegistry(ctx context.Context, address string) error {
	s, err := catalog.Open(ctx, address, t.opts)
	if err != nil {
		return err
	}
	r := &registryTrial{trial: t, store: s.(store.Registry)}
	// With the standard type, its config is one that every registry takes as a blob.
	meta := bundle.Metadata{Name: scratchName, Version: "1.0.0", Requires: []bundle.Requirement{{Name: "nothing"}}}
	if r.sample, err = bundle.New(meta, nil, bundle.Options{StandardConfigType: true}); err != nil {
		return err
	}
	_, err = s.Tags(ctx, scratchRepo)
	if err := t.require("sign-in", err, "the registry accepts this client"); err != nil {
		return err
	}
	name := r.store.Repository(scratchRepo)
	if err = store.PutAll(ctx, s, scratchRepo, r.sample.ConfigBlob, r.sample.Layer); err != nil {
		err = fmt.Errorf("%w (if a push creates no repository here, create %s and run this again)", err, name)
	}
	if err := t.require("creating a repository", err, "wrote to "+name); err != nil {
		return err
	}
	defer r.cleanUp(ctx)
	first, err := r.tryMediaTypes(ctx)
	if err != nil {
		return err
	}
	if err := r.tryListing(ctx); err != nil {
		return err
	}
	t.add("conditional writes", Skipped, "a registry needs none")
	r.tryMovingATag(ctx, first)
	return t.tryRate(ctx, func(ctx context.Context, _ int) error {
		return store.PutAll(ctx, s, scratchRepo, first.manifest)
	})
}

// tag stores a manifest of the sample under a tag, and reads it back.
func (r *registryTrial) tag(ctx context.Context, suffix, configType, layerType string) error {
	var m ocispec.Manifest
	if err := json.Unmarshal(r.sample.Manifest.Data, &m); err != nil {
		return err
	}
	m.Config.MediaType, m.Layers[0].MediaType = configType, layerType
	m.Annotations[ocispec.AnnotationRevision] = fmt.Sprint(r.id, "-", len(r.tagged)) // a digest of its own
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	sent := taggedManifest{r.id + "-" + suffix, bundle.NewBlob(m.MediaType, data)}
	err = r.store.SetTag(ctx, scratchRepo, sent.tag, sent.manifest)
	if !errors.Is(err, store.ErrRefused) { // else it may be there, whatever the answer
		r.tagged = append(r.tagged, sent)
	}
	if err != nil {
		return err
	}
	got, err := r.store.Tag(ctx, scratchRepo, sent.tag)
	if err == nil && got.Digest != sent.manifest.Digest {
		return fmt.Errorf("the tag %s names %s, and not the manifest that was sent", sent.tag, got.Digest)
	}
	return err
}

// tagBundle is tag with the media types that a bundle has here.
func (r *registryTrial) tagBundle(ctx context.Context, suffix string) error {
	if r.StandardConfigType {
		return r.tag(ctx, suffix, ocispec.MediaTypeImageConfig, r.sample.Layer.MediaType)
	}
	return r.tag(ctx, suffix, bundle.ConfigMediaType, r.sample.Layer.MediaType)
}

// tryMediaTypes returns a bundle's manifest that the registry took.
func (r *registryTrial) tryMediaTypes(ctx context.Context) (taggedManifest, error) {
	const check = "media types"
	refusal := r.tag(ctx, "document", registry.DocumentConfigType, channel.DocumentMediaType)
	if refusal == nil {
		refusal = r.tagBundle(ctx, "bundle")
	}
	err := refusal
	if errors.Is(refusal, store.ErrRefused) {
		r.StandardConfigType = true
		err = r.tagBundle(ctx, "standard")
	}
	if refusal != nil && err == nil {
		r.add(check, Warning, "it takes only those of an image: %v", refusal)
	} else if err := r.require(check, err, "it takes and serves those of bundles and channels"); err != nil {
		return taggedManifest{}, err
	}
	return r.tagged[len(r.tagged)-1], nil
}

// tryListing lists before it writes, so that a cache would hold the old tags.
func (r *registryTrial) tryListing(ctx context.Context) error {
	const check = "listing lag"
	_, err := r.store.Tags(ctx, scratchRepo)
	if err == nil {
		err = r.tagBundle(ctx, "listed")
	}
	if err != nil {
		return r.require(check, err, "")
	}
	errUnlisted := errors.New("not listed yet")
	start, listings := time.Now(), 0
	policy := retry.Policy{If: retry.Is(errUnlisted), Delay: 50 * time.Millisecond, MaxDelay: 2 * time.Second}
	err = policy.Do(ctx, func() error {
		listings++
		waited := time.Since(start)
		tags, err := r.store.Tags(ctx, scratchRepo)
		switch {
		case err != nil || slices.Contains(tags, r.tagged[len(r.tagged)-1].tag):
			return err
		case waited > registry.MaxLag+5*time.Second:
			return fmt.Errorf("%w by more than %s", registry.ErrLag, registry.MaxLag)
		case listings%10 == 7 && r.opts.Notify != nil:
			r.opts.Notify(fmt.Sprintf("waiting up to %s for the registry to list a new tag", registry.MaxLag))
		}
		return errUnlisted
	})
	if err == nil && listings > 1 {
		lag := time.Since(start).Round(100 * time.Millisecond)
		r.add(check, Warning, "a new tag was listed after %s; a push waits that long up to three times", lag)
		return nil
	}
	return r.require(check, err, "a new tag is listed at once")
}

func (r *registryTrial) tryMovingATag(ctx context.Context, existing taggedManifest) {
	if err := r.tagBundle(ctx, existing.tag[len(r.id)+1:]); err != nil {
		r.Mirror = false
		r.add("moving a tag", Warning, "a mirror needs mutable tags in %s: %v", layout.ChannelsRepo, err)
	} else {
		r.add("moving a tag", OK, "tags are mutable")
	}
}

func (r *registryTrial) cleanUp(ctx context.Context) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	var failure error
	for _, sent := range slices.Backward(r.tagged) {
		if err := r.store.DeleteTag(ctx, scratchRepo, sent.tag, sent.manifest.Digest); err != nil {
			failure = err
			r.LeftBehind = append(r.LeftBehind, r.store.Repository(scratchRepo)+":"+sent.tag)
		}
	}
	r.LeftBehind = slices.Compact(slices.Sorted(slices.Values(r.LeftBehind)))
	if len(r.tagged) > 0 {
		r.reportDeletes(failure)
	}
}
