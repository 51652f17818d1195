// Package choose takes a request and a cluster to versions, and on to objects.
// Every command and the operator go this one way, and stop at different points.
package choose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// ErrNoCatalog marks an add-on that names no source, where no default is set.
var ErrNoCatalog = errors.New("no catalog to choose it from")

// ErrNeedsList marks an add-on that its name alone, or a lock alone, does not describe.
var ErrNeedsList = errors.New("give its AddonList")

// ErrUnverified marks an add-on that was verified with a key, where none is given now.
var ErrUnverified = fmt.Errorf("%w: it was installed from a signed channel, and no key is trusted now",
	trust.ErrUntrusted)

// Sources says how catalogs and direct references are reached.
type Sources struct {
	// Open opens a catalog. One request opens each catalog once.
	Open func(ctx context.Context, address string) (*Catalog, error)
	// Network reaches direct references, under its source policy.
	Network catalog.Options
	// Loaded, if set, is given each channel that is read, even if nothing in it fits.
	Loaded func(*channel.Channel)
}

// Catalog is a catalog that is open for reading.
type Catalog struct {
	*client.Client
	// Signed says that the client accepts only signed heads.
	Signed bool
}

// Origin is a channel of a catalog.
type Origin struct{ Catalog, Channel string }

// Versions chooses the request's add-ons and all that they require, in install
// order, and reads no bundle that a channel describes. It never chooses a version
// below the installed one, unless that one is yanked or the lower one is pinned.
func Versions(
	ctx context.Context, req addon.Request, cluster addon.Cluster, sources Sources,
) (*addon.Selection, error) {
	r := newResolver(req, cluster, sources)
	if err := r.choose(ctx); err != nil {
		return nil, err
	}
	return &r.selection, nil
}

// Objects goes on from [Versions]: it fetches, verifies and customises each bundle.
func Objects(ctx context.Context, req addon.Request, cluster addon.Cluster, sources Sources) (*addon.Selection, error) {
	r := newResolver(req, cluster, sources)
	if err := r.choose(ctx); err != nil {
		return nil, err
	}
	if err := r.fetch(ctx); err != nil {
		return nil, err
	}
	if err := r.customize(ctx); err != nil {
		return nil, err
	}
	return &r.selection, nil
}

// resolver is one request on its way.
type resolver struct {
	addon.Request
	cluster   addon.Cluster
	sources   Sources
	selection addon.Selection
	catalogs  map[string]*Catalog

	// items holds the list's items, and one made up for each add-on that is implied.
	items  map[string]*addon.Item
	chosen map[string]*addon.Addon
	// entries describes each chosen version, and origins says where it is from.
	entries map[string]*channel.Entry
	origins map[string]Origin
	// unranged holds the add-ons for which no channel gives a Kubernetes range.
	unranged map[string]bool
	// asked holds the add-ons that some channel is asked for.
	asked map[string]bool
	// installed holds the records that were asked for; nil for one that is not installed.
	installed map[string]*addon.Record
	// unlisted are the installed add-ons that the list does not name.
	unlisted []addon.Record
}

func newResolver(req addon.Request, cluster addon.Cluster, sources Sources) *resolver {
	if list := req.List; list != nil {
		req.Catalog, req.Channel = cmp.Or(list.Catalog, req.Catalog), cmp.Or(list.Channel, req.Channel)
		req.ImageRegistry = cmp.Or(list.ImageRegistry, req.ImageRegistry)
	}
	return &resolver{
		Request: req, cluster: cluster, sources: sources,
		selection: addon.Selection{Channel: cmp.Or(req.Channel, channel.Default), Yanked: map[string]string{}},
		catalogs:  map[string]*Catalog{},
		items:     map[string]*addon.Item{},
		chosen:    map[string]*addon.Addon{},
		entries:   map[string]*channel.Entry{},
		origins:   map[string]Origin{},
		unranged:  map[string]bool{},
		asked:     map[string]bool{},
		installed: map[string]*addon.Record{},
	}
}

func (r *resolver) choose(ctx context.Context) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	pick := r.fromChannels
	if r.Lock != nil {
		pick = r.fromLock
	}
	if err := pick(ctx); err != nil {
		return err
	}
	if err := r.checkRequirements(ctx); err != nil {
		return err
	}
	if err := r.checkVerified(); err != nil {
		return err
	}
	r.setChannel()
	return r.order()
}

func (r *resolver) originOf(item *addon.Item) Origin {
	origin := Origin{cmp.Or(item.Catalog, r.Catalog), cmp.Or(item.Channel, r.Channel)}
	if record := r.installed[item.Name]; record != nil && r.List.Bare() {
		origin.Channel = cmp.Or(origin.Channel, record.Channel) // a name alone keeps its channel
	}
	origin.Channel = cmp.Or(origin.Channel, channel.Default)
	return origin
}

func (r *resolver) open(ctx context.Context, address string) (_ *Catalog, err error) {
	if address == "" {
		return nil, ErrNoCatalog
	}
	if r.catalogs[address] == nil {
		r.catalogs[address], err = r.sources.Open(ctx, address)
	}
	return r.catalogs[address], err
}

// add puts a version in the selection.
func (r *resolver) add(pick channel.Pick, entry *channel.Entry, origin Origin) *addon.Addon {
	item, named := r.items[pick.Name]
	if !named {
		item = &addon.Item{Name: pick.Name}
		r.items[pick.Name] = item
	}
	a := &addon.Addon{Record: addon.Record{
		Name: pick.Name, Version: pick.Version, Digest: pick.Digest, Size: pick.Size, YAMLDigest: pick.YAMLDigest,
		Catalog: transport.Redact(origin.Catalog), Channel: origin.Channel,
		Requires: slices.Concat(entry.Requires, item.Requires),
		Implied:  !named, Customised: item.Customised(),
	}}
	r.chosen[a.Name], r.origins[a.Name] = a, origin
	a.HooksLeftOut = entry.HooksLeftOut
	r.entries[a.Name] = new(*entry)
	r.entries[a.Name].Version, r.entries[a.Name].Requires = a.Version, a.Requires
	r.selection.Addons = append(r.selection.Addons, a)
	return a
}

// addBundle is add for a bundle that is at hand.
func (r *resolver) addBundle(b *bundle.Bundle, origin Origin) *addon.Addon {
	config, ref := &b.Config, channel.Ref{Digest: b.Manifest.Digest, Size: b.Manifest.Size}
	pick := channel.Pick{Name: config.Name, Version: config.Version, Ref: ref, YAMLDigest: config.YAMLDigest}
	a := r.add(pick, &channel.Entry{
		Requires: config.Requires, Serves: config.Serves, Needs: config.Needs,
		OptionalAPIs: config.Plan.APIs(), HooksLeftOut: config.HooksLeftOut(),
	}, origin)
	a.Bundle, r.unranged[a.Name] = b, true
	return a
}

func (r *resolver) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.selection.Warnings, text) {
		r.selection.Warnings = append(r.selection.Warnings, text)
	}
}
