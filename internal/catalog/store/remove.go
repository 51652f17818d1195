package store

import (
	"context"
	"errors"
	"time"
)

// RemoveIfOlder removes a file unless it was written since a time. Where the
// store has no one step for that, a write between the two requests is lost.
func RemoveIfOlder(ctx context.Context, files Files, path string, than time.Time) (removed bool, err error) {
	if remover, ok := files.(OlderRemover); ok {
		return remover.RemoveIfOlder(ctx, path, than)
	}
	info, err := files.Stat(ctx, path)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	} else if err != nil || !info.Modified.Before(than) {
		return false, err
	}
	return true, files.Remove(ctx, path)
}
