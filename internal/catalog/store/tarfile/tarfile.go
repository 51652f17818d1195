// Package tarfile keeps a catalog's files in one uncompressed tar archive, which
// is read in place and never unpacked. A writer builds NAME.partial beside it
// and renames that, so the archive is always whole. Holding the writes back is
// left to package staged.
package tarfile

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"sync"

	"bundlectl.dev/internal/catalog/store/staged"
	"bundlectl.dev/pkg/bundle"
)

const (
	blockBytes   = 512
	trailerBytes = 2 * blockBytes
	// maxEntries bounds the memory that an archive's list of files can take.
	maxEntries = 2_000_000
)

// Archive implements [store.Files].
type Archive struct {
	*staged.Files[place]
	backend *backend
}

type file = staged.File[place]

// place is where content is: in memory, or in an archive.
type place struct {
	data []byte

	in *os.File
	// name is in the header, which begins at start. The content is at offset.
	name          string
	start, offset int64
}

type backend struct {
	path string
	// stored is the archive as it was last loaded, and info what identifies it.
	stored *os.File
	info   fs.FileInfo

	unlock  func()
	partial *os.File
	mu      sync.Mutex
	end     int64 // of partial
	// slots holds the room of each blob in partial, by path.
	slots map[string]*slot
}

// New returns the files in the archive at path, which need not exist yet.
func New(path string) *Archive {
	b := &backend{path: path}
	return &Archive{staged.New[place](b), b}
}

func (b *backend) String() string { return b.path }

func (b *backend) Load(ctx context.Context) (map[string]*file, error) {
	info, err := os.Stat(b.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		b.info = nil
		return map[string]*file{}, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is named like an archive, but is not a file", b.path)
	case b.info != nil && os.SameFile(info, b.info) && info.Size() == b.info.Size() &&
		info.ModTime().Equal(b.info.ModTime()):
		return nil, nil
	}
	f, err := os.Open(b.path)
	if err != nil {
		return nil, err
	}
	files := map[string]*file{}
	if info, err = f.Stat(); err == nil && info.Size() > 0 {
		err = scan(ctx, f, info.Size(), files)
	}
	if err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", b.path, err)
	}
	// Readers may still be in the archive that this replaces. The runtime closes
	// it when the last of them is done.
	b.stored, b.info = f, info
	return files, nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", bundle.ErrIntegrity, fmt.Sprintf(format, args...))
}

// scan adds an archive's files to files, as far as it can read them.
func scan(ctx context.Context, f *os.File, size int64, files map[string]*file) error {
	at := io.NewSectionReader(f, 0, size)
	r := tar.NewReader(at)
	var end int64
	for count := 0; ; count++ {
		h, err := r.Next()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, io.EOF) && size >= end+trailerBytes:
			return nil
		case err != nil && count == 0 && isGzip(f):
			return errors.New("it is compressed; decompress it first, since it is read in place")
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return damaged("the archive is truncated: it ends after %d bytes; copy or write it again", size)
		case errors.Is(err, tar.ErrHeader):
			return damaged("there is no tar header at byte %d, so this is not an archive or is a damaged one", end)
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return err
		case count >= maxEntries:
			return fmt.Errorf("it has more than the limit of %d entries", maxEntries)
		}
		offset, _ := at.Seek(0, io.SeekCurrent)
		entry := &file{Handle: place{in: f, name: path.Clean(h.Name), start: end, offset: offset}, Size: h.Size,
			Modified: h.ModTime}
		if err := add(files, h, entry); err != nil {
			return err
		}
		end = offset
		if h.Typeflag == tar.TypeReg {
			end += padded(h.Size)
		}
	}
}

func add(files map[string]*file, h *tar.Header, entry *file) error {
	switch name := entry.Handle.name; {
	case h.Typeflag == tar.TypeXGlobalHeader, h.Typeflag == tar.TypeDir && name == ".":
	case !staged.ValidPath(name):
		return damaged("the path %.200q leaves the archive", h.Name)
	case h.Typeflag == tar.TypeDir:
	case h.Typeflag == tar.TypeReg:
		files[name] = entry
	case h.Typeflag == tar.TypeLink && files[path.Clean(h.Linkname)] != nil:
		files[name] = files[path.Clean(h.Linkname)]
	default:
		return damaged("%.200q is neither a file nor a hard link to one in the archive", h.Name)
	}
	return nil
}

func isGzip(f *os.File) bool {
	var magic [2]byte
	_, err := f.ReadAt(magic[:], 0)
	return err == nil && magic == [2]byte{0x1f, 0x8b}
}

func padded(size int64) int64 { return (size + blockBytes - 1) / blockBytes * blockBytes }

func (*backend) Open(_ context.Context, f *file) (io.ReadCloser, error) {
	return io.NopCloser(content(f)), nil
}

func content(f *file) io.Reader {
	if f.Handle.in == nil {
		return bytes.NewReader(f.Handle.data)
	}
	return io.NewSectionReader(f.Handle.in, f.Handle.offset, f.Size)
}

func (b *backend) Release() error {
	if b.stored != nil {
		_ = b.stored.Close()
	}
	if b.partial != nil {
		_ = b.partial.Close()
		if !slices.ContainsFunc(slices.Collect(maps.Values(b.slots)),
			(*slot).isFilled) { // nothing that another run could take up
			_ = os.Remove(b.partial.Name())
		}
	}
	if b.unlock != nil {
		b.unlock()
	}
	b.stored, b.partial, b.unlock = nil, nil, nil
	return nil
}
