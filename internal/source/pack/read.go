package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"bundlectl.dev/pkg/manifest"
)

// readFile reads a file that the source names or holds.
func (r *reader) readFile(path string) ([]byte, error) {
	if err := r.confine(path); err != nil {
		return nil, err
	}
	return r.readAnyFile(path)
}

func (r *reader) readAnyFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, pathError(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, pathError(path, err)
	}
	return r.readAll(path, file, info.Size())
}

// readAll charges what it reads to the bundle's limit. Where the size is known,
// input past the limit is refused unread.
func (r *reader) readAll(name string, in io.Reader, size int64) ([]byte, error) {
	var buf bytes.Buffer
	if size <= r.left {
		buf.Grow(int(max(size, 0)) + bytes.MinRead)
		var err error
		if size, err = buf.ReadFrom(io.LimitReader(in, r.left+1)); err != nil {
			return nil, pathError(name, err)
		}
	}
	if r.left -= size; r.left < 0 {
		return nil, fmt.Errorf("%s: with it the source passes %d MiB, the limit for a bundle", name, manifest.MaxSize>>20)
	}
	return buf.Bytes(), nil
}

// pathError names the path once, and not the system call.
func pathError(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
