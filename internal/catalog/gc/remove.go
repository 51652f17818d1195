package gc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

// A publisher that stores an old blob again makes it young, but a bucket cannot
// delete on the condition that a file is old. So there each blob is first copied
// aside. After the deletes the catalog is read once more, and what has come into
// use is put back. A publisher that refers to a blob later still finds it gone,
// since it looks after it has written the reference, and stores it again.
const asideSuffix = ".gc"

// remove looks at a file's age once more, since a publisher may have written it
// again while the catalog was being read.
func (c *collector) remove(ctx context.Context, files store.Files, f store.FileInfo) (removed bool, err error) {
	if old := f.Modified.Before(c.before); !old || c.opts.DryRun {
		return old, nil
	}
	if remover, ok := files.(store.OlderRemover); ok {
		return remover.RemoveIfOlder(ctx, f.Path, c.before)
	}
	info, err := files.Stat(ctx, f.Path)
	if err != nil || !info.Modified.Before(c.before) {
		return false, unlessNotFound(err)
	}
	if _, isBlob := layout.ParseBlobPath(f.Path); isBlob && c.setsAside(files) {
		if err := files.Copy(ctx, f.Path, f.Path+asideSuffix, store.BlobHeaders); err != nil {
			return false, unlessNotFound(err)
		}
	}
	return true, files.Remove(ctx, f.Path)
}

// setsAside reports whether a publisher could race with a delete. In a mirror,
// and in a store that is locked as a whole, there is no other writer.
func (c *collector) setsAside(files store.Files) bool {
	_, atomic := files.(store.OlderRemover)
	_, locked := files.(store.Locker)
	return c.catalog.Role == channel.Origin && !atomic && !locked
}

// originalOf returns the path of the blob that was copied aside to a path.
func originalOf(path string) (original string, ok bool) {
	original, isAside := strings.CutSuffix(path, asideSuffix)
	_, isBlob := layout.ParseBlobPath(original)
	return original, isAside && isBlob
}

// settleAside puts back the blobs that are in use, and removes the copies, also
// those of a run that was stopped. It returns the paths that it put back.
func (c *collector) settleAside(ctx context.Context, tree store.FileStore) (restored []string, err error) {
	files, err := tree.Files().List(ctx, "")
	if err != nil {
		return nil, err
	}
	aside := map[string]bool{}
	var originals []string
	for _, f := range files {
		if original, ok := originalOf(f.Path); ok {
			aside[original] = true
			originals = append(originals, original)
		}
	}
	if len(originals) == 0 {
		return nil, nil
	}
	used, err := c.mark(ctx, store.NewTree(withAside{tree.Files(), aside}), files)
	if err != nil {
		return nil, fmt.Errorf("the removed blobs are kept as *%s until a run can read the catalog: %w",
			asideSuffix, err)
	}
	for _, path := range originals {
		if d, _ := layout.ParseBlobPath(path); used[d] {
			restored = append(restored, path)
			if err := tree.Files().Copy(ctx, path+asideSuffix, path, store.BlobHeaders); unlessNotFound(err) != nil {
				return nil, err
			}
		}
	}
	return restored, parallel.Each(ctx, originals, concurrency, func(ctx context.Context, path string) error {
		return tree.Files().Remove(ctx, path+asideSuffix)
	})
}

func unlessNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// withAside reads a blob that was set aside as if it were in its place.
type withAside struct {
	store.Files
	aside map[string]bool
}

func (w withAside) at(path string) string {
	if w.aside[path] {
		return path + asideSuffix
	}
	return path
}

func (w withAside) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return w.Files.Open(ctx, w.at(path))
}

func (w withAside) Stat(ctx context.Context, path string) (store.FileInfo, error) {
	return w.Files.Stat(ctx, w.at(path))
}
