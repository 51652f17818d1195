package dir

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"bundlectl.dev/internal/base/atomicfile"
)

// RemoveIfOlder implements [store.OlderRemover]. It moves the file aside and
// looks again, so that one which a writer has just replaced is put back.
func (d *Dir) RemoveIfOlder(_ context.Context, path string, than time.Time) (removed bool, err error) {
	local, err := d.local(path)
	if err != nil {
		return false, err
	}
	aside := atomicfile.TempBeside(local)
	info, err := os.Stat(local)
	if err == nil && info.ModTime().Before(than) {
		if err = os.Rename(local, aside); err == nil {
			if info, err = os.Stat(aside); err == nil && info.ModTime().Before(than) {
				return true, os.Remove(aside)
			}
			return false, os.Rename(aside, local)
		} else if errors.Is(err, syscall.ENOSPC) { // no room for a new name, so none for a writer's either
			return true, os.Remove(local)
		}
	}
	if absent(err) {
		return false, nil
	}
	return false, err
}
