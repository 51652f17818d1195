package publish

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// Repacked returns, by ADDON@VERSION, the version that Push would give each
// item. A variant is listed under the version that people call it by as well.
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
		versions[baseRef(given[i].Name, given[i].Version).String()] = bundle.BaseVersion(u.Bundle.Config.Version)
	}
	return versions, nil
}

// build is the uploads under one version: a single one, or its variants.
type build []*upload

func (b build) config() bundle.Config { return b[0].Bundle.Config }
func (b build) ref() Ref              { return baseRef(b.config().Name, b.config().Version) }

// buildsOf groups uploads by the version that people call them by.
func buildsOf(uploads []*upload) []build {
	var builds []build
	index := map[Ref]int{}
	for _, u := range uploads {
		ref := build{u}.ref()
		if _, seen := index[ref]; !seen {
			index[ref] = len(builds)
			builds = append(builds, nil)
		}
		builds[index[ref]] = append(builds[index[ref]], u)
	}
	return builds
}

// checkVariants refuses a new build whose version is among these with other variants, or with none.
func (w *Writer) checkVariants(b build, stored []string) error {
	if !slices.ContainsFunc(b, func(u *upload) bool { return !u.stored }) {
		return nil
	}
	for _, version := range stored {
		ours := func(u *upload) bool { return u.Bundle.Config.Version == version }
		if bundle.BaseVersion(version) == b.ref().Version && !slices.ContainsFunc(b, ours) {
			return fmt.Errorf("%s is already in %s with other variants for Kubernetes versions, and %w",
				b.ref(), w.store, ErrImmutable)
		}
	}
	return nil
}

// repackAll numbers the builds of one version together, so that they neither
// clash nor take each other for changed content.
func (w *Writer) repackAll(ctx context.Context, uploads []*upload) error {
	families := map[Ref][]build{}
	for _, b := range buildsOf(uploads) {
		stem, _ := bundle.SplitBuild(b.ref().Version)
		key := Ref{b.ref().Addon, stem}
		families[key] = append(families[key], b)
	}
	keys := slices.SortedFunc(maps.Keys(families), func(a, b Ref) int {
		return strings.Compare(a.String(), b.String())
	})
	return each(ctx, keys, func(ctx context.Context, key Ref) error { return w.repack(ctx, key, families[key]) })
}

// numbered is a build that the catalog has, or is about to.
type numbered struct {
	version string
	stored  bool
	// bundles has a key for each variant. A stored one's value is nil until it is needed.
	bundles map[string]*bundle.Bundle
}

// repack gives each build the number that holds its content already, or its own
// version, unless a later build would be picked over that. Otherwise it takes
// the next build number.
func (w *Writer) repack(ctx context.Context, stem Ref, family []build) error {
	taken, err := w.takenNumbers(ctx, stem)
	if err != nil {
		return err
	}
	slices.SortFunc(family, func(a, b build) int { return bundle.CompareVersions(a.ref().Version, b.ref().Version) })
	for i, b := range family {
		slices.SortFunc(taken, func(a, b *numbered) int { return bundle.CompareVersions(b.version, a.version) })
		if err := w.assignNumber(ctx, b, taken, family[i+1:]); err != nil {
			return err
		}
		if !slices.ContainsFunc(b, func(u *upload) bool { return u.stored }) {
			n := &numbered{version: b.ref().Version, bundles: map[string]*bundle.Bundle{}}
			for _, u := range b {
				n.bundles[u.Bundle.Config.Version] = u.Bundle
			}
			taken = append(taken, n)
		}
	}
	return nil
}

// takenNumbers returns the builds of one version that are stored or were purged.
func (w *Writer) takenNumbers(ctx context.Context, stem Ref) ([]*numbered, error) {
	versions, err := w.storedVersions(ctx, stem.Addon)
	if err != nil {
		return nil, err
	}
	taken := map[string]*numbered{}
	for _, version := range versions {
		base := bundle.BaseVersion(version)
		if taken[base] == nil {
			taken[base] = &numbered{version: base, stored: true, bundles: map[string]*bundle.Bundle{}}
		}
		taken[base].bundles[version] = nil
	}
	for _, purged := range w.purged() {
		if base := bundle.BaseVersion(purged.Version); purged.Addon == stem.Addon {
			taken[base] = &numbered{version: base}
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(taken)), func(n *numbered) bool {
		own, _ := bundle.SplitBuild(n.version)
		return own != stem.Version
	}), nil
}

// assignNumber takes the numbers newest first, and the builds that are meant to be newer than b.
func (w *Writer) assignNumber(ctx context.Context, b build, taken []*numbered, later []build) error {
	own := b.ref().Version
	for _, n := range taken {
		if bundle.CompareVersions(n.version, own) < 0 {
			break
		}
		if err := w.fetchBuild(ctx, n, b); err != nil {
			return err
		}
		switch {
		case n.stored && n.holds(b):
			return b.renumber(n.version, n.bundles)
		case n.version == own, n.overlaps(b) && !slices.ContainsFunc(later, n.holds):
			stem, highest := bundle.SplitBuild(taken[0].version)
			return b.renumber(stem+strconv.FormatUint(highest+1, 10), nil)
		}
	}
	return nil
}

// renumber moves a build to a version, of which the catalog has these variants.
func (b build) renumber(version string, stored map[string]*bundle.Bundle) (err error) {
	for _, u := range b {
		variant := bundle.WithBase(u.Bundle.Config.Version, version)
		if found := stored[variant]; found != nil {
			u.Bundle, u.stored = found, true
		} else if u.Bundle, err = u.Bundle.WithVersion(variant); err != nil {
			return err
		}
	}
	return nil
}

// fetchBuild downloads the variants of a stored build, but for what they share with like.
func (w *Writer) fetchBuild(ctx context.Context, n *numbered, like build) error {
	for version, known := range n.bundles {
		if known != nil {
			continue
		}
		stored, err := w.pushed(ctx, like.ref().Addon, version)
		if err != nil {
			return err
		}
		ours, err := like[max(0, like.variant(version, n.version))].Bundle.WithVersion(version)
		if err != nil {
			return err
		}
		if n.bundles[version], err = w.storedBundle(ctx, stored, ours); err != nil {
			return err
		}
	}
	return nil
}

// variant returns which upload would be called version if the build were numbered base, or -1.
func (b build) variant(version, base string) int {
	return slices.IndexFunc(b, func(u *upload) bool {
		return bundle.WithBase(u.Bundle.Config.Version, base) == version
	})
}

// holds reports whether each variant under this number is one of b's. An
// interrupted push leaves some of them out.
func (n *numbered) holds(b build) bool {
	for version, held := range n.bundles {
		i := b.variant(version, n.version)
		if i < 0 {
			return false
		}
		c := b[i].Bundle.Config
		c.Version = version
		if !c.Same(held.Config) {
			return false
		}
	}
	return len(n.bundles) > 0
}

// overlaps is false for the two sides of a version that is split by its declared
// Kubernetes range, and for a number that was purged.
func (n *numbered) overlaps(b build) bool {
	for _, held := range n.bundles {
		ours, errOurs := kube.ParseRange(b.config().Kubernetes)
		theirs, errTheirs := kube.ParseRange(held.Config.Kubernetes)
		if errOurs != nil || errTheirs != nil || !ours.Intersect(theirs).IsEmpty() {
			return true
		}
	}
	return false
}
