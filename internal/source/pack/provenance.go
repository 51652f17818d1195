package pack

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// download fetches a URL, and records it.
func (r *reader) download(ctx context.Context, address, pin string) ([]byte, error) {
	data, err := r.files.Download(ctx, address, pin)
	if err == nil {
		r.downloads = append(r.downloads, bundle.Source{URL: fetch.Name(address), SHA256: fetch.SHA256(data)})
	}
	return data, err
}

// provenance returns nil for a source of local manifests alone. There is nothing
// to say of it, and its digest stays one of its objects and metadata.
func (r *reader) provenance() (*bundle.Provenance, error) {
	p := &bundle.Provenance{Sources: r.downloads}
	for _, c := range r.charts {
		p.Sources = append(p.Sources, c.Provenance())
	}
	if len(p.Sources) == 0 && !r.pinsImages() {
		return nil, nil
	}
	// Of the file, only what shapes the output counts, and in one spelling.
	spec := r.spec.Spec
	spec.Sources, spec.Exclude, spec.PinImages = nil, nil, r.pinsImages()
	inputs := digest.SHA256.Digester()
	err := json.NewEncoder(inputs.Hash()).Encode(struct {
		Spec       Spec
		Metadata   bundle.Metadata
		Declared   bool
		Namespaces []string
		Objects    digest.Digest
	}{spec, r.meta, r.rangeDeclared, r.namespaces, digest.FromBytes(manifest.Encode(r.objects))})
	for _, c := range r.charts {
		if err == nil {
			err = c.WriteInputs(inputs.Hash())
		}
	}
	p.Inputs = inputs.Digest()
	return p, err
}

// published returns the variants that the catalog has of the version, if any.
func (r *reader) published(ctx context.Context) ([]*bundle.Bundle, error) {
	version, err := bundle.NormalizeVersion(r.meta.Version)
	if err != nil || r.opts.Published == nil || r.meta.Provenance == nil || r.packed != nil {
		return nil, err
	}
	if err := bundle.CheckName(r.meta.Name); err != nil {
		return nil, err
	}
	if r.opts.Repack && r.pinsImages() { // a tag may have moved, which no input shows
		return nil, nil
	}
	return r.opts.Published(ctx, r.meta.Name, version)
}

// packedFrom reports whether bundles are all that some inputs gave.
func packedFrom(bundles []*bundle.Bundle, inputs *bundle.Provenance) bool {
	return len(bundles) > 0 && !slices.ContainsFunc(bundles, func(b *bundle.Bundle) bool {
		p := b.Config.Provenance
		return p == nil || p.Inputs != inputs.Inputs || p.Bundles != len(bundles)
	})
}
