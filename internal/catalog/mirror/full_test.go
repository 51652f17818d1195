package mirror_test

import (
	"context"
	"sync/atomic"
	"syscall"
	"testing"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

// fullDisk takes no write until a file has been removed.
type fullDisk struct {
	store.Files
	hasRoom *atomic.Bool
}

func (d fullDisk) Write(ctx context.Context, path string, size int64, open store.Opener, h store.Headers) error {
	if !d.hasRoom.Load() {
		return syscall.ENOSPC
	}
	return d.Files.Write(ctx, path, size, open, h)
}

func (d fullDisk) Update(ctx context.Context, path string, h store.Headers, edit func([]byte) ([]byte, error)) error {
	return d.Files.Update(ctx, path, h, func(old []byte) ([]byte, error) {
		data, err := edit(old)
		if data != nil && !d.hasRoom.Load() {
			return nil, syscall.ENOSPC
		}
		return data, err
	})
}

func (d fullDisk) Remove(ctx context.Context, path string) error {
	d.hasRoom.Store(true)
	return d.Files.Remove(ctx, path)
}

func TestAFullDiskDoesNotStopAPrune(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0", "old@1.0.0")
	w.mirror("origin", "site", mirror.Options{Views: someViews})
	w.push("origin", stable, "app@2.0.0")
	w.edit("origin", "old@1.0.0", channel.Edit{Op: channel.OpRemove})
	run := func(prune bool) (*mirror.Report, error) {
		to := store.NewTree(fullDisk{store.FilesOf(w.open("site", catalog.Mirror)), &atomic.Bool{}})
		return mirror.Run(t.Context(), w.open("origin", catalog.Read), to, mirror.Options{Views: someViews, Prune: prune})
	}

	_, err := run(false)
	w.refused(err, syscall.ENOSPC)
	w.ok(w.verify("site").Err())

	report, err := run(true)
	w.ok(err)
	w.equal("removed", report.Removed, "[old@1.0.0]")
	w.equal("held", w.holds("site"), "[app@1.0.0 app@2.0.0]")
	w.ok(w.verify("site").Err())
}
