package publish

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// Repacked returns, by ADDON@VERSION, the version that Push would give each item.
func (w *Writer) Repacked(ctx context.Context, items []Item, opts PushOptions) (map[string]string, error) {
	uploads, err := distinct(items)
	if err != nil {
		return nil, err
	}
	given := picksOf(uploads)
	if err := w.compareAll(ctx, uploads, opts); err != nil {
		return nil, err
	}
	versions := map[string]string{}
	for i, u := range uploads {
		versions[given[i].String()] = u.Bundle.Config.Version
	}
	return versions, nil
}

// repackAll numbers the builds of one version together, so that they neither
// clash nor take each other for changed content.
func (w *Writer) repackAll(ctx context.Context, uploads []*upload) error {
	families := map[string][]*upload{}
	for _, u := range uploads {
		stem, _ := bundle.SplitBuild(u.Bundle.Config.Version)
		key := u.Bundle.Config.Name + "@" + stem
		families[key] = append(families[key], u)
	}
	return each(ctx, slices.Sorted(maps.Keys(families)), func(ctx context.Context, key string) error {
		return w.repack(ctx, families[key])
	})
}

// numbered is a version that the catalog has, or is about to.
type numbered struct {
	version string
	stored  bool
	// bundle is nil until a stored one is needed.
	bundle *bundle.Bundle
}

// repack gives each upload the build that holds its content already, or its own
// version, unless a later build would be picked over that. Otherwise it takes
// the next build number.
func (w *Writer) repack(ctx context.Context, family []*upload) error {
	first := family[0].Bundle.Config
	tags, err := w.store.Tags(ctx, first.Name)
	if err != nil {
		return err
	}
	stem, _ := bundle.SplitBuild(first.Version)
	var builds []*numbered
	for _, tag := range tags {
		if version, ok := bundle.VersionOfTag(tag); ok {
			if s, _ := bundle.SplitBuild(version); s == stem {
				builds = append(builds, &numbered{version: version, stored: true})
			}
		}
	}
	slices.SortFunc(family, func(a, b *upload) int {
		return bundle.CompareVersions(a.Bundle.Config.Version, b.Bundle.Config.Version)
	})
	for i, u := range family {
		slices.SortFunc(builds, func(a, b *numbered) int { return bundle.CompareVersions(b.version, a.version) })
		if err := w.assignBuild(ctx, u, builds, family[i+1:]); err != nil {
			return err
		}
		if !u.stored {
			builds = append(builds, &numbered{version: u.Bundle.Config.Version, bundle: u.Bundle})
		}
	}
	return nil
}

// assignBuild takes the builds newest first, and the uploads that are meant to be newer than u.
func (w *Writer) assignBuild(ctx context.Context, u *upload, builds []*numbered, later []*upload) (err error) {
	own := u.Bundle.Config
	for _, b := range builds {
		if bundle.CompareVersions(b.version, own.Version) < 0 {
			break
		}
		if b.bundle == nil {
			if b.bundle, err = w.storedBuild(ctx, u.Bundle, b.version); err != nil {
				return err
			}
		}
		switch {
		case b.stored && b.holds(u):
			u.Bundle, u.stored = b.bundle, true
			return nil
		case b.version == own.Version, overlap(own, b.bundle.Config) && !slices.ContainsFunc(later, b.holds):
			stem, highest := bundle.SplitBuild(builds[0].version)
			u.Bundle, err = u.Bundle.WithVersion(stem + strconv.FormatUint(highest+1, 10))
			return err
		}
	}
	return nil
}

// storedBuild downloads a version, unless it is the very same as like.
func (w *Writer) storedBuild(ctx context.Context, like *bundle.Bundle, version string) (*bundle.Bundle, error) {
	stored, err := w.client.Pushed(ctx, like.Config.Name, version)
	if err != nil {
		return nil, err
	}
	if like, err = like.WithVersion(version); err != nil || like.Manifest.Digest == stored.Digest {
		return like, err
	}
	return w.client.Bundle(ctx, stored)
}

func (b *numbered) holds(u *upload) bool {
	c := u.Bundle.Config
	c.Version = b.version
	return c.Same(b.bundle.Config)
}

// overlap is false for the two sides of a version that is split by Kubernetes range.
func overlap(a, b bundle.Config) bool {
	rangeA, errA := kube.ParseRange(a.Kubernetes)
	rangeB, errB := kube.ParseRange(b.Kubernetes)
	return errA != nil || errB != nil || !rangeA.Intersect(rangeB).IsEmpty()
}
