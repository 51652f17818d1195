package gc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

var errUnread = errors.New("nothing was removed, since the catalog could not be read in full")

// checkHistoryEnd fails if the oldest head that could be read is not the channel's first.
func (c *collector) checkHistoryEnd(ctx context.Context, s store.Store, oldest *channel.Head) error {
	if oldest.Previous == nil {
		return nil
	}
	return c.checkMissing(ctx, s, oldest, "the head before", oldest.Previous.Digest)
}

// checkMissing is for a document that a head names and the catalog lacks, behind
// which all would look like garbage. Only a mirror may lack its past, and an
// origin that began as a copy, the past from before that.
func (c *collector) checkMissing(
	ctx context.Context, s store.Store, head *channel.Head, what string, d digest.Digest,
) error {
	if c.catalog.Role == channel.Mirror {
		return nil
	}
	rec, _, err := receipt.ReadSummary(ctx, s)
	if err == nil {
		if copied := rec.Head(head.Channel); copied != nil && head.Sequence <= copied.Sequence {
			return nil
		}
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return fmt.Errorf("%w: %s sequence %d of channel %s, %s, is missing; restore it from a backup",
		bundle.ErrIntegrity, what, head.Sequence, head.Channel, d)
}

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
