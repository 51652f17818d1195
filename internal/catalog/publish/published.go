package publish

import (
	"context"
	"slices"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Published returns the variants that the catalog has of a version or, with
// newestBuild, of its highest build number. A push may take them in place of
// packing its source again.
//
// It returns none if one is damaged. Nor does it where the writer signs and no
// signed channel has them: whoever can write the catalog could have planted them.
func (w *Writer) Published(ctx context.Context, addon, version string, newestBuild bool) ([]*bundle.Bundle, error) {
	if w.catalog == nil {
		return nil, nil
	}
	versions, err := w.storedVersions(ctx, addon)
	if err != nil {
		return nil, err
	}
	stem, _ := bundle.SplitBuild(version)
	for _, stored := range versions {
		base := bundle.BaseVersion(stored)
		if own, _ := bundle.SplitBuild(base); newestBuild && own == stem && bundle.CompareVersions(base, version) > 0 {
			version = base
		}
	}
	versions = slices.DeleteFunc(versions, func(stored string) bool { return bundle.BaseVersion(stored) != version })
	slices.SortFunc(versions, bundle.CompareVersions)
	var bundles []*bundle.Bundle
	for _, stored := range versions {
		pick, err := w.pushed(ctx, addon, stored)
		if err != nil || !w.isVouchedFor(ctx, pick) {
			return nil, unlessLost(err)
		}
		b, err := w.client.Bundle(ctx, pick)
		if err != nil {
			return nil, unlessLost(err)
		}
		bundles = append(bundles, b)
	}
	return bundles, nil
}

func (w *Writer) isVouchedFor(ctx context.Context, pick channel.Pick) bool {
	return len(w.opts.Keys) == 0 || slices.ContainsFunc(w.catalog.Channels, func(name string) bool {
		ch, err := w.load(ctx, name, toRead, pick.Name)
		return err == nil && enteredAs(ch, pick) != nil
	})
}

// enteredAs returns a channel's entry for this very bundle, or nil.
func enteredAs(ch *channel.Channel, pick channel.Pick) *channel.Entry {
	if e := ch.Entry(pick.Name, pick.Version); e != nil && e.Digest == pick.Digest {
		return e
	}
	return nil
}

func unlessLost(err error) error {
	if isLost(err) {
		return nil
	}
	return err
}
