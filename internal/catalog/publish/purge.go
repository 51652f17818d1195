package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// PurgeOptions changes what Purge does.
type PurgeOptions struct {
	// AllBuilds extends it from 1.2.3 to 1.2.3+1 and every other build.
	AllBuilds bool
	// Reason is shown to whoever runs the version, or asks for it.
	Reason string
}

// Purge removes a version for good. It bars the number, takes the version out of
// every channel, and only then deletes its content, so that running it again
// finishes a purge that was interrupted.
func (w *Writer) Purge(ctx context.Context, ref Ref, opts PurgeOptions) (*Report, error) {
	record := channel.Withdrawal{
		Addon: ref.Addon, Version: ref.Version, AllBuilds: opts.AllBuilds && !strings.Contains(ref.Version, "+"),
		Yank: channel.Yank{Reason: opts.Reason}, Purged: true,
	}
	drafts, listed, err := w.draftEverywhere(ctx, []Ref{ref}, purgeEdit(record))
	if err != nil {
		return nil, err
	}
	for _, d := range drafts {
		if err := w.check(ctx, d); err != nil {
			return nil, err
		}
	}
	doomed, err := w.findContent(ctx, record, drafts)
	if err != nil {
		return nil, err
	}
	if len(doomed) == 0 && !listed[ref] && w.purged().Find(ref.Addon, ref.Version) == nil {
		return nil, fmt.Errorf("%s %w in %s", ref, store.ErrNotFound, w.store)
	}
	report := w.newReport()
	if err := w.barNumber(ctx, record, doomed); err != nil {
		return nil, err
	}
	if err := w.commitAll(ctx, report, drafts); err != nil {
		return nil, err
	}
	return report, w.deleteContent(ctx, report, doomed)
}

func purgeEdit(record channel.Withdrawal) channel.Edit {
	return channel.Edit{
		Op: channel.OpPurge, Addon: record.Addon, Version: record.Version,
		AllBuilds: record.AllBuilds, Reason: record.Reason,
	}
}

func (w *Writer) purged() channel.Withdrawals {
	if w.catalog == nil {
		return nil
	}
	return w.catalog.Purged
}

func (w *Writer) checkNotPurged(ref Ref) error {
	if purge := w.purged().Find(ref.Addon, ref.Version); purge != nil {
		return fmt.Errorf("%s was purged (%s), and its number is never used again: raise the version",
			baseRef(ref.Addon, ref.Version), purge.Reason)
	}
	return nil
}

// checkPurgedContent keeps a pipeline that repacks from publishing again what was purged.
func (w *Writer) checkPurgedContent(c bundle.Config) error {
	release, _, _ := strings.Cut(c.Version, "+")
	anyBuild := channel.Withdrawal{Addon: c.Name, Version: release, AllBuilds: true}
	for _, purge := range w.purged() {
		if anyBuild.Covers(purge.Addon, purge.Version) && slices.Contains(w.catalog.PurgedYAML, c.YAMLDigest) {
			return fmt.Errorf("%s has the same objects as %s, which was purged (%s)",
				baseRef(c.Name, c.Version), Ref{purge.Addon, purge.Version}, purge.Reason)
		}
	}
	return nil
}

// artifact is one stored bundle, or as much as is left of it.
type artifact struct {
	channel.Pick
	blobs []ocispec.Descriptor
}

// findContent returns the bundles that a purge covers, by their tags and by the channels' entries.
func (w *Writer) findContent(ctx context.Context, record channel.Withdrawal, drafts []*draft) ([]artifact, error) {
	picks, err := w.taggedPicks(ctx, record.Addon)
	if err != nil {
		return nil, err
	}
	for _, d := range drafts {
		for _, e := range d.base.Entries(record.Addon) {
			if !slices.ContainsFunc(picks, func(p channel.Pick) bool { return p.Ref == e.Ref }) {
				picks = append(picks, e.Pick(record.Addon))
			}
		}
	}
	picks = slices.DeleteFunc(picks, func(p channel.Pick) bool { return !record.Covers(p.Name, p.Version) })
	return mapEach(ctx, picks, func(ctx context.Context, pick channel.Pick) (artifact, error) {
		if config, err := w.client.Config(ctx, pick); err == nil && config.Objects > 0 {
			pick.YAMLDigest = config.YAMLDigest
		}
		return w.artifactOf(ctx, pick)
	})
}

func (w *Writer) taggedPicks(ctx context.Context, addon string) ([]channel.Pick, error) {
	versions, err := w.storedVersions(ctx, addon)
	if err != nil {
		return nil, err
	}
	return mapEach(ctx, versions, func(ctx context.Context, version string) (channel.Pick, error) {
		pick, err := w.client.Pushed(ctx, addon, version)
		if errors.Is(err, store.ErrNotFound) { // another purge has just taken it
			err = nil
		}
		return pick, err
	})
}

func (w *Writer) artifactOf(ctx context.Context, pick channel.Pick) (artifact, error) {
	const maxManifestBytes = 4 << 20
	found := artifact{Pick: pick}
	if pick.Digest == "" {
		return found, nil
	}
	data, err := store.Read(ctx, w.store, pick.Name, pick.Bundle(), maxManifestBytes)
	if err == nil {
		found.blobs, err = store.Children(bundle.Blob{Descriptor: pick.Bundle(), Data: data})
	}
	if err != nil && !isLost(err) {
		return found, fmt.Errorf("%s: %w", pick, err)
	}
	return found, nil
}

// barNumber records the purge in the catalog's description, which every push reads.
// A registry may lose one of two racing writes to that, so it is read back.
func (w *Writer) barNumber(ctx context.Context, record channel.Withdrawal, doomed []artifact) error {
	if w.opts.DryRun {
		return nil
	}
	lost := fmt.Errorf("other writers kept replacing the description of %s; try again", w.store)
	return retry.Policy{If: retry.Is(lost), Attempts: 5, Delay: 100 * time.Millisecond}.Do(ctx, func() error {
		err := w.store.UpdateCatalog(ctx, func(c *channel.Catalog) error {
			c.Purged = c.Purged.With(record)
			for _, a := range doomed {
				if a.YAMLDigest != "" && !slices.Contains(c.PurgedYAML, a.YAMLDigest) {
					c.PurgedYAML = append(c.PurgedYAML, a.YAMLDigest)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		stored, err := w.store.Catalog(ctx)
		if err != nil {
			return err
		}
		if stored.Purged.Find(record.Addon, record.Version) == nil {
			return lost
		}
		w.catalog = stored
		return nil
	})
}

// deleteContent spares the blobs that other versions are made of, and says so.
func (w *Writer) deleteContent(ctx context.Context, report *Report, doomed []artifact) error {
	if len(doomed) == 0 {
		return nil
	}
	users, err := w.otherUsers(ctx, doomed)
	if err != nil {
		return err
	}
	for _, a := range doomed {
		var blobs []ocispec.Descriptor
		for _, blob := range a.blobs {
			if others := users[blob.Digest]; len(others) > 0 {
				report.Warnings = append(report.Warnings, fmt.Sprintf(
					"the objects of %s stay in the catalog until you also purge what has the very same: %s",
					baseRef(a.Name, a.Version), strings.Join(slices.Compact(others), ", ")))
			} else {
				blobs = append(blobs, blob)
			}
		}
		report.Bundles = append(report.Bundles, PushedBundle{a.Pick, "purged"})
		if w.opts.DryRun || a.Digest == "" {
			continue
		}
		err := w.store.DeleteVersion(ctx, a.Name, bundle.Tag(a.Version), a.Bundle(), blobs)
		if errors.Is(err, store.ErrStillStored) {
			report.Warnings = append(report.Warnings, fmt.Sprintf("%s: %v", a.Pick, err))
		} else if err != nil {
			return fmt.Errorf("%s is in no channel now, but its content remains, so purge it again: %w", a.Pick, err)
		}
	}
	report.Warnings = slices.Compact(report.Warnings)
	return nil
}

// otherUsers returns, for each blob of the catalog, the versions that are not doomed and have it.
func (w *Writer) otherUsers(ctx context.Context, doomed []artifact) (map[digest.Digest][]string, error) {
	addons, err := w.store.Addons(ctx)
	if err != nil {
		return nil, err
	}
	picks, err := mapEach(ctx, addons, w.taggedPicks)
	if err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(slices.Concat(picks...), func(p channel.Pick) bool {
		return slices.ContainsFunc(doomed, func(a artifact) bool { return a.Ref == p.Ref })
	})
	artifacts, err := mapEach(ctx, others, w.artifactOf)
	users := map[digest.Digest][]string{}
	for _, a := range artifacts {
		for _, blob := range a.blobs {
			users[blob.Digest] = append(users[blob.Digest], baseRef(a.Name, a.Version).String())
		}
	}
	return users, err
}
