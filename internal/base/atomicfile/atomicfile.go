// Package atomicfile replaces files so that a reader, or a machine that lost
// power, finds the whole old content or the whole new content. Locking between
// writers is left to callers.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const tempPrefix = ".tmp-bundlectl-"

// TempBeside returns an unused name in path's directory.
func TempBeside(path string) string { return filepath.Join(filepath.Dir(path), tempPrefix+rand.Text()) }

// IsTemp reports whether a name is one from [TempBeside], which a killed writer may leave.
func IsTemp(name string) bool { return strings.HasPrefix(filepath.Base(name), tempPrefix) }

// Write replaces path with data.
func Write(path string, data []byte, perm fs.FileMode) error {
	return Stream(path, perm, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Stream replaces path with what fill writes. If fill fails, path is untouched.
func Stream(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	return replace(path, func(temp string) error {
		f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
		if err != nil {
			return err
		}
		if err = fill(f); err == nil {
			err = f.Sync()
		}
		return errors.Join(err, f.Close())
	})
}

// Link replaces path with a hard link to existing.
func Link(existing, path string) error {
	return replace(path, func(temp string) error { return os.Link(existing, temp) })
}

func replace(path string, create func(temp string) error) error {
	temp := TempBeside(path)
	// Also after success: renaming one link of a file onto another leaves both.
	defer func() { _ = os.Remove(temp) }()
	err := create(temp)
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err == nil {
		return syncDir(filepath.Dir(path))
	}
	// The temporary name means nothing to the user.
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == temp {
		return fmt.Errorf("write %s: %w", path, pathErr.Err)
	}
	return err
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" { // directories cannot be opened for writing there
		return nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
