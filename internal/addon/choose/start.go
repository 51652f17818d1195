package choose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/customize"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// start turns the request into a checked list, reads what the cluster has, and
// fetches the direct references, since what they require binds the rest.
func (r *resolver) start(ctx context.Context) (err error) {
	if err := errors.Join(channel.CheckName(r.selection.Channel), bundle.CheckRegistry(r.ImageRegistry)); err != nil {
		return err
	}
	switch {
	case r.List != nil:
		err = customize.Check(r.List)
	case r.Lock != nil:
		r.List, err = listOfLock(r.Lock)
	default:
		r.List, err = r.listOfChannel(ctx)
	}
	if err != nil {
		return err
	}
	for _, item := range r.List.Addons {
		r.items[item.Name] = &item
		if item.Off() {
			r.selection.Off = append(r.selection.Off, item.Name)
		}
	}
	if err := r.readInstalled(ctx); err != nil {
		return err
	}
	for _, item := range r.List.Enabled() {
		if item.Direct() {
			if err := r.direct(ctx, &item); err != nil {
				return err
			}
		}
	}
	return nil
}

// listOfChannel lists every add-on that fits on its own. Sets are left out: they
// would only hold the others back.
func (r *resolver) listOfChannel(ctx context.Context) (*addon.List, error) {
	c, err := r.open(ctx, r.Catalog)
	if err != nil {
		return nil, err
	}
	ch, err := c.Channel(ctx, r.selection.Channel)
	if err != nil {
		return nil, err
	}
	var names, left []string
	q := channel.Query{Kubernetes: r.cluster.Kubernetes, Cluster: r.cluster.ID}
	for _, name := range ch.Names() {
		q.Addons = []bundle.Requirement{{Name: name}}
		resolution, err := channel.Resolve(ch, q)
		if err != nil {
			left = append(left, name)
			continue
		}
		isSet := func(p channel.Pick) bool { return p.Name == name && ch.Entry(name, p.Version).Set }
		if !slices.ContainsFunc(resolution.Addons, isSet) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%w: channel %s has no add-on for Kubernetes %s; name one to see why",
			channel.ErrNothingFits, r.selection.Channel, q.Kubernetes)
	}
	if len(left) > 0 {
		r.warnf("left out, since no version fits Kubernetes %s (name one to see why): %s",
			q.Kubernetes, strings.Join(left, ", "))
	}
	r.Channel = r.selection.Channel
	return addon.Of(names...)
}

func (r *resolver) readInstalled(ctx context.Context) error {
	if r.cluster.Installed == nil {
		return nil
	}
	all, err := r.cluster.Installed.Records(ctx)
	if err != nil {
		return err
	}
	if len(all) > 0 {
		r.cluster.Installed = addon.Records(all) // there is nothing more to ask
	}
	for _, record := range all {
		if r.items[record.Name] == nil {
			r.unlisted = append(r.unlisted, record)
		}
		r.installed[record.Name] = &record
	}
	for _, item := range r.List.Enabled() {
		if _, err := r.record(ctx, item.Name); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) record(ctx context.Context, name string) (record *addon.Record, err error) {
	record, asked := r.installed[name]
	if !asked && r.cluster.Installed != nil {
		record, err = r.cluster.Installed.Record(ctx, name)
		r.installed[name] = record
	}
	return record, err
}
