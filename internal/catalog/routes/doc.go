package routes

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

const (
	yamlType = "application/yaml"
	jsonType = "application/json"
)

// Options change what views hold. The zero value gives the published bytes.
type Options struct {
	// ImageRegistry is the HOST/PATH below which images are said to be.
	ImageRegistry string
	// Held reports whether a mirror has a bundle. Nil holds all.
	Held func(channel.Pick) bool
}

// Check reports why the options cannot be used.
func (o Options) Check() error { return bundle.CheckRegistry(o.ImageRegistry) }

func (o Options) holds(pick channel.Pick) bool { return o.Held == nil || o.Held(pick) }

func (o Options) filter(r Route) filter {
	return filter{imageRegistry: o.ImageRegistry, values: r.Values, onlyCRDs: r.Kind == CRDs}
}

// Fetch returns a verified bundle.
type Fetch func(context.Context, channel.Pick) (*bundle.Bundle, error)

// Doc is a view that has been worked out, with no bundle read yet.
type Doc struct {
	// Key is 32 hex digits. Two views with one Key have the same bytes.
	Key string
	store.Headers
	// Picks are the bundles that the view holds, names or reads. A view of a whole
	// channel has none.
	Picks    []channel.Pick
	Warnings []string

	// manifests are the picks that are given as plain manifests, with values.
	manifests []channel.Pick
	values    Values
	render    func(context.Context, Fetch) ([]byte, error)
}

// Reads returns the bundles that [Doc.Render] may fetch.
func (d *Doc) Reads() []channel.Pick {
	if d.manifests == nil {
		return nil
	}
	return d.Picks
}

// Render returns the view's bytes, which the caller must not change.
func (d *Doc) Render(ctx context.Context, fetch Fetch) ([]byte, error) { return d.render(ctx, fetch) }

// Plan works out a view of a channel whose entries are all loaded.
func Plan(ch *channel.Channel, r Route, opts Options) (*Doc, error) {
	switch r.Kind {
	case Entries:
		return planEntries(ch), nil
	case Picks:
		return planPicks(ch, r)
	case OperatorChannel:
		return planOperatorChannel(ch, r), nil
	}
	if _, err := bundle.ParseConstraint(r.Range); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	resolution, err := resolveOne(ch, r, r.Addon, r.Range)
	if err != nil {
		return nil, err
	}
	var doc *Doc
	switch r.Kind {
	case Manifest:
		doc = planManifests([]channel.Pick{own(resolution, r.Addon)}, opts.filter(r))
	case All, CRDs:
		doc = planManifests(resolution.Addons, opts.filter(r))
	case Kops:
		doc = planKops(ch, r, resolution.Addons, opts)
	case Resolution:
		if doc, err = planJSON(resolution); err != nil {
			return nil, err
		}
		doc.Picks = resolution.Addons
	default:
		return nil, fmt.Errorf("%s is not a view of a channel", r.Kind)
	}
	doc.Warnings = resolution.Warnings
	return doc, nil
}

// PlanPinned works out a view of the exact version that pick names. Ch is the
// route's channel, and nil for a route that has none.
func PlanPinned(ch *channel.Channel, pick channel.Pick, r Route, opts Options) *Doc {
	switch r.Kind {
	case KopsPackage:
		return planKopsPackage(ch, pick, r, opts)
	case Package:
		opts = Options{}
	}
	doc := planManifests([]channel.Pick{pick}, opts.filter(r))
	if r.Kind == Package && r.Values == "" { // the others change with the options or the release
		doc.CacheControl = store.CacheForever
	}
	return doc
}

func planJSON(v any) (*Doc, error) {
	data, err := document.Marshal(v)
	return planBytes(data, jsonType), err
}

func planBytes(data []byte, contentType string) *Doc {
	return &Doc{
		Key: keyOf(string(data), nil), Headers: briefly(contentType),
		render: func(context.Context, Fetch) ([]byte, error) { return data, nil },
	}
}

func briefly(contentType string) store.Headers {
	return store.Headers{ContentType: contentType, CacheControl: store.CacheBriefly}
}

func keyOf(recipe string, picks []channel.Pick) string {
	h := sha256.New()
	h.Write([]byte(recipe))
	for _, pick := range picks {
		h.Write([]byte("\x00" + pick.Digest))
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}
