package store

import (
	"errors"
	"runtime"
	"syscall"
)

// IsFull reports whether a write failed for want of space or quota on a disk.
func IsFull(err error) bool {
	const windowsDiskFull = syscall.Errno(112)
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) ||
		runtime.GOOS == "windows" && errors.Is(err, windowsDiskFull)
}
