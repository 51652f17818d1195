package tarfile

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store/staged"
	"bundlectl.dev/pkg/bundle"
)

// Blobs go straight into the partial archive, each into room that was set aside
// for it, so that they arrive side by side and take their space on the disk
// once. The small files that name them wait in memory, and go in last.

func (b *backend) Lock(ctx context.Context, waiting func()) (_ map[string]*file, err error) {
	if b.unlock == nil {
		if err := os.MkdirAll(filepath.Dir(b.path), 0o777); err != nil {
			return nil, err
		}
		if b.unlock, err = lock(ctx, b.path+".lock", waiting); err != nil {
			return nil, err
		}
	}
	if b.partial, err = os.OpenFile(b.path+".partial", os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	return b.recover(ctx)
}

// lock takes a lock file that its holder removes, to leave the disk tidy.
func lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	for {
		l := flock.New(path, flock.SetPermissions(0o666))
		free, err := l.TryLock()
		if err == nil && !free {
			waiting()
			_, err = l.TryLockContext(ctx, 50*time.Millisecond)
		}
		if err != nil {
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		held, heldErr := l.Stat()
		if named, err := os.Stat(path); heldErr == nil && err == nil && os.SameFile(held, named) {
			return func() {
				err := os.Remove(path)
				_ = l.Unlock()
				if err != nil { // Windows removes no open file
					_ = os.Remove(path)
				}
			}, nil
		}
		_ = l.Unlock() // the last holder removed the file that we locked
	}
}

// recover returns the whole blobs that an earlier run left in the partial archive.
func (b *backend) recover(ctx context.Context) (map[string]*file, error) {
	info, err := b.partial.Stat()
	if err != nil {
		return nil, err
	}
	files := map[string]*file{}
	_ = scan(ctx, b.partial, info.Size(), files) // it ends where that run did
	for name, f := range files {
		d, isBlob := layout.ParseBlobPath(name)
		_, err := io.Copy(io.Discard,
			bundle.Verified(io.NopCloser(content(f)), ocispec.Descriptor{Digest: d, Size: f.Size}))
		if err != nil || !isBlob || name != f.Handle.name {
			delete(files, name)
		} else {
			b.end = max(b.end, f.Handle.offset+padded(f.Size))
		}
	}
	if err := ctx.Err(); err != nil {
		b.end = info.Size()
		return nil, err
	}
	return files, b.partial.Truncate(b.end)
}

func (b *backend) Stage(path string, size int64, r io.Reader) (place, error) {
	if strings.HasPrefix(path, "blobs/") {
		return b.append(&tar.Header{Name: path, Size: size, ModTime: time.Now()}, r)
	}
	var data bytes.Buffer
	err := staged.CopyExactly(&data, r, size)
	return place{data: data.Bytes()}, err
}

// append adds an entry to the partial archive.
func (b *backend) append(h *tar.Header, r io.Reader) (place, error) {
	var header bytes.Buffer
	h.Mode, h.ModTime = 0o644, h.ModTime.Truncate(time.Second)
	if err := tar.NewWriter(&header).WriteHeader(h); err != nil {
		return place{}, err
	}
	b.mu.Lock()
	p := place{in: b.partial, name: h.Name, start: b.end, offset: b.end + int64(header.Len())}
	b.end = p.offset + padded(h.Size)
	_, err := b.partial.WriteAt(header.Bytes(), p.start) // in order, so that the next run can follow them
	b.mu.Unlock()
	if err == nil {
		err = staged.CopyExactly(io.NewOffsetWriter(b.partial, p.offset), r, h.Size)
	}
	return p, err
}

func (b *backend) Save(ctx context.Context, files map[string]*file) error {
	written, err := b.compact(files)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f := files[name]
		switch first, ok := written[f]; {
		case !ok:
			written[f] = name
			_, err = b.append(&tar.Header{Name: name, Size: f.Size, ModTime: f.Modified}, content(f))
		case first != name:
			_, err = b.append(&tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: first, ModTime: f.Modified},
				bytes.NewReader(nil))
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	if _, err := b.partial.WriteAt(make([]byte, trailerBytes), b.end); err != nil {
		return err
	}
	if b.stored != nil { // Windows replaces no open file
		_ = b.stored.Close()
	}
	if err := errors.Join(b.partial.Sync(), b.partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(b.partial.Name(), b.path); err != nil {
		return err
	}
	// The disk may be pulled next. Not every system can sync a directory.
	if dir, err := os.Open(filepath.Dir(b.path)); err == nil {
		_ = errors.Join(dir.Sync(), dir.Close())
	}
	return nil
}

// compact closes the gaps that failed and removed blobs left in the partial
// archive. It returns the files that are in it, with their names there.
func (b *backend) compact(files map[string]*file) (map[*file]string, error) {
	written := map[*file]string{}
	for name, f := range files {
		if f.Handle.in == b.partial && f.Handle.name == name {
			written[f] = name
		}
	}
	for _, f := range files {
		if _, ok := written[f]; !ok && f.Handle.in == b.partial { // a copy that outlived its original
			data, err := io.ReadAll(content(f))
			if err != nil {
				return nil, err
			}
			f.Handle = place{data: data}
		}
	}
	var end int64
	byStart := func(x, y *file) int { return cmp.Compare(x.Handle.start, y.Handle.start) }
	for _, f := range slices.SortedFunc(maps.Keys(written), byStart) {
		p := &f.Handle
		header := p.offset - p.start
		if p.start != end {
			entry := io.NewSectionReader(b.partial, p.start, header+f.Size)
			if _, err := io.Copy(io.NewOffsetWriter(b.partial, end), entry); err != nil {
				return nil, err
			}
			p.start, p.offset = end, end+header
			if _, err := b.partial.WriteAt(make([]byte, padded(f.Size)-f.Size), p.offset+f.Size); err != nil {
				return nil, err
			}
		}
		end = p.offset + padded(f.Size)
	}
	b.end = end
	return written, b.partial.Truncate(end)
}
