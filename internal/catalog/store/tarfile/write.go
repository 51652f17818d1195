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
	"sync/atomic"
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

// slot is the room for a blob.
type slot struct {
	place
	size   int64
	filled atomic.Bool
}

func (s *slot) isFilled() bool { return s.filled.Load() }

// recover returns the whole blobs that an earlier run left in the partial archive.
func (b *backend) recover(ctx context.Context) (map[string]*file, error) {
	info, err := b.partial.Stat()
	if err != nil {
		return nil, err
	}
	files := map[string]*file{}
	_ = scan(ctx, b.partial, info.Size(), files) // it ends where that run did
	b.slots = map[string]*slot{}
	for name, f := range files {
		d, isBlob := layout.ParseBlobPath(name)
		if !isBlob || name != f.Handle.name || f.Size > info.Size()-f.Handle.offset {
			delete(files, name)
			continue
		}
		b.slots[name] = &slot{place: f.Handle, size: f.Size}
		b.end = max(b.end, f.Handle.offset+padded(f.Size))
		_, err := io.Copy(io.Discard,
			bundle.Verified(io.NopCloser(content(f)), ocispec.Descriptor{Digest: d, Size: f.Size}))
		b.slots[name].filled.Store(err == nil)
		if err != nil {
			delete(files, name)
		}
	}
	if err := ctx.Err(); err != nil {
		_ = b.partial.Close()
		b.partial = nil // so that it stays, though not all of it was read
		return nil, err
	}
	return files, b.partial.Truncate(b.end)
}

// Reserve implements [store.Archive].
func (a *Archive) Reserve(ctx context.Context, sizes map[string]int64) error {
	if err := a.Lock(ctx, func() {}); err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(sizes)) {
		if _, err := a.backend.slotFor(path, sizes[path]); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) slotFor(path string, size int64) (*slot, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.slots[path]; s != nil && s.size == size {
		return s, nil
	}
	p, err := b.addHeader(&tar.Header{Name: path, Size: size})
	if err != nil {
		return nil, err
	}
	b.slots[path] = &slot{place: p, size: size}
	return b.slots[path], nil
}

// addHeader starts an entry at the end of the partial archive. It has no time
// and no owner, so that the same files always give the same bytes.
func (b *backend) addHeader(h *tar.Header) (place, error) {
	var header bytes.Buffer
	h.Mode, h.ModTime = 0o644, time.Unix(0, 0)
	if err := tar.NewWriter(&header).WriteHeader(h); err != nil {
		return place{}, err
	}
	p := place{in: b.partial, name: h.Name, start: b.end, offset: b.end + int64(header.Len())}
	b.end = p.offset + padded(h.Size)
	_, err := b.partial.WriteAt(header.Bytes(), p.start)
	return p, err
}

func isBlob(path string) bool { return strings.HasPrefix(path, "blobs/") }

func (b *backend) Stage(path string, size int64, r io.Reader) (place, error) {
	if !isBlob(path) {
		var data bytes.Buffer
		err := staged.CopyExactly(&data, r, size)
		return place{data: data.Bytes()}, err
	}
	s, err := b.slotFor(path, size)
	if err != nil {
		return place{}, err
	}
	if s.isFilled() { // with the same bytes, since the path is their digest
		return s.place, staged.CopyExactly(io.Discard, r, size)
	}
	if err = staged.CopyExactly(io.NewOffsetWriter(b.partial, s.offset), r, size); err == nil {
		s.filled.Store(true)
	}
	return s.place, err
}

// Save writes the blobs and then the other files, each sorted by path.
func (b *backend) Save(ctx context.Context, files map[string]*file) error {
	var blobs, others []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if isBlob(name) {
			blobs = append(blobs, name)
		} else {
			others = append(others, name)
		}
	}
	for _, name := range blobs { // those that stay from the stored archive
		if f := files[name]; f.Handle.in != b.partial && f.Handle.name == name {
			p, err := b.Stage(name, f.Size, content(f))
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			f.Handle = p
		}
	}
	written, err := b.compact(files)
	if err != nil {
		return err
	}
	byStart := func(x, y string) int { return cmp.Compare(files[x].Handle.start, files[y].Handle.start) }
	if !slices.IsSortedFunc(blobs, byStart) {
		unsorted := b.partial
		if b.partial, err = os.Create(b.path + ".sorted"); err != nil {
			b.partial = unsorted
			return err
		}
		b.end, b.slots, written = 0, nil, map[*file]string{}
		defer func() {
			_ = unsorted.Close()
			_ = os.Remove(unsorted.Name())
		}()
	}
	for _, name := range slices.Concat(blobs, others) {
		if err := cmp.Or(b.add(name, files[name], written), ctx.Err()); err != nil {
			return err
		}
	}
	return b.replace()
}

// add appends a file that is not written yet, or a link to one that is written under another name.
func (b *backend) add(name string, f *file, written map[*file]string) error {
	if first, ok := written[f]; ok && first == name {
		return nil
	} else if ok {
		_, err := b.addHeader(&tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: first})
		return err
	}
	written[f] = name
	p, err := b.addHeader(&tar.Header{Name: name, Size: f.Size})
	if err != nil {
		return err
	}
	return staged.CopyExactly(io.NewOffsetWriter(b.partial, p.offset), content(f), f.Size)
}

// replace ends the partial archive, and puts it in the place of the stored one.
func (b *backend) replace() error {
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
