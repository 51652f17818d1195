package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// checkViews makes each static view afresh from the verified bundles, and compares.
func (c *checker) checkViews(ctx context.Context, channels []*channel.Channel) error {
	tree, ok := c.store.(store.FileStore)
	if !ok || c.receipt == nil || !c.receipt.Finished || c.served {
		return nil
	}
	if len(c.receipt.Options.Views) > 0 {
		c.report.ImageRegistry = c.receipt.Options.ImageRegistry
	}
	page, older := c.opts.IndexPage, c.receipt.Options.ViewFormat < mirror.ViewFormat
	// Another release draws another page, and a host may have its own.
	if c.receipt.Options.Release != buildinfo.Version() || older || c.overHTTP() {
		page = nil
	}
	views, err := mirror.NewViewSet(ctx, c.client, channels, c.receipt, page)
	if err != nil {
		return err
	}
	files := slices.Collect(maps.Keys(c.files))
	if older {
		views.AddUnused(c.client, c.receipt, files)
	}
	// differs records a view that is not what this release would write.
	outdated := 0
	differs := func(path, reason string) {
		if route, _ := routes.Parse(path); older && changedSinceFormat0[route.Kind] {
			c.count(&outdated)
		} else {
			c.problemf(path, "%s", reason)
		}
	}
	for _, path := range views.Stale(files) {
		differs(path, "this view should not be there")
	}
	groups := views.GroupByContent(slices.Collect(maps.Keys(views)))
	err = parallel.Each(ctx, groups, concurrency, func(ctx context.Context, paths []string) error {
		want, err := views[paths[0]].Render(ctx)
		if errors.Is(err, bundle.ErrIntegrity) { // the bundle has been named
			return nil
		} else if err != nil {
			return err
		}
		for _, path := range paths {
			got, err := tree.ReadFile(ctx, path, int64(len(want)))
			switch {
			case err == nil && bytes.Equal(got, want):
				c.count(&c.report.Checked.Views)
			case err == nil, errors.Is(err, bundle.ErrIntegrity):
				differs(path, "this view is not what the channel and its bundles give")
			default:
				if err := c.record(path, err); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if outdated > 0 {
		c.report.Warnings = append(c.report.Warnings, fmt.Sprintf("%d views for kops and operators differ from what "+
			"this release writes, and cannot be checked; the mirror's next run writes them again", outdated))
	}
	return err
}

var changedSinceFormat0 = map[routes.Kind]bool{
	routes.Kops: true, routes.KopsPackage: true, routes.OperatorChannel: true,
}
