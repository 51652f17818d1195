package gc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// CheckNeverWritten is for a channel that is listed and has no head. That is
// harmless where its first writer was stopped. But if a blob among the files is
// one of its heads, the head was lost, and the error says how to get it back.
//
// A writer stores that blob just before the head itself, so a first head that
// was stored after atWorkSince is taken for a write that is under way.
func CheckNeverWritten(
	ctx context.Context, tree store.FileStore, files []store.FileInfo, name string, atWorkSince time.Time,
) error {
	var latest *channel.Head
	var path string
	for _, f := range files {
		if _, isBlob := layout.ParseBlobPath(f.Path); !isBlob || f.Size > channel.MaxHeadBytes {
			continue
		}
		data, err := tree.ReadFile(ctx, f.Path, channel.MaxHeadBytes)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		head, err := channel.ParseHead(data)
		if err != nil || head.Channel != name || (head.Sequence == 1 && f.Modified.After(atWorkSince)) {
			continue
		}
		if latest == nil || head.Sequence > latest.Sequence {
			latest, path = head, f.Path
		}
	}
	if latest == nil {
		return nil
	}
	err := fmt.Errorf("%w: %s is missing; %s is a copy of it at sequence %d",
		bundle.ErrIntegrity, layout.HeadPath(name), path, latest.Sequence)
	if latest.Sequence == 1 {
		return fmt.Errorf("%w (if the channel's first write is under way, let it finish; if it was stopped, "+
			"run it again)", err)
	}
	return err
}
