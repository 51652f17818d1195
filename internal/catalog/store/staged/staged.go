// Package staged gives the files of a store that is replaced as a whole, such
// as an archive or a git branch. Writes are held back, and readers elsewhere
// see all of them or none. The store's format is left to a [Backend].
package staged

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
)

// File is content that a backend can find again by its handle. Paths with the
// same content may share one File.
type File[H any] struct {
	Handle   H
	Size     int64
	Modified time.Time
}

// Backend reads and writes one format. Only Open and Stage are called concurrently.
type Backend[H any] interface {
	fmt.Stringer
	// Load returns the files as they are stored now, or nil if they are as at the
	// last call. A store that does not exist yet has an empty map.
	Load(ctx context.Context) (map[string]*File[H], error)
	Open(ctx context.Context, f *File[H]) (io.ReadCloser, error)
	// Lock prepares for writing, and keeps other writers out if it can. It returns
	// the files that a run which did not finish had staged.
	Lock(ctx context.Context, waiting func()) (map[string]*File[H], error)
	// Stage keeps content until Save.
	Stage(path string, size int64, r io.Reader) (H, error)
	// Save replaces the stored files.
	Save(ctx context.Context, files map[string]*File[H]) error
	// Release frees all that the backend holds.
	Release() error
}

// Files implements [store.Files].
type Files[H any] struct {
	backend Backend[H]
	// loading is held while the backend loads, locks or saves, which is slow.
	loading  sync.Mutex
	updating sync.Mutex

	mu              sync.Mutex
	files           map[string]*File[H]
	locked, changed bool
}

// New returns the files of a backend, which is not read yet.
func New[H any](backend Backend[H]) *Files[H] { return &Files[H]{backend: backend} }

func (s *Files[H]) String() string { return s.backend.String() }

// load reads the store the first time and, until there are writes, when asked to.
func (s *Files[H]) load(ctx context.Context, again bool) error {
	current := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.files != nil && (s.locked || !again)
	}
	if current() {
		return nil
	}
	s.loading.Lock()
	defer s.loading.Unlock()
	if current() {
		return nil
	}
	return s.reload(ctx)
}

func (s *Files[H]) reload(ctx context.Context) error {
	files, err := s.backend.Load(ctx)
	if err == nil && files != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.files = files
	}
	return err
}

// Lock makes this the store's one writer, and reads its latest state. It calls
// waiting if another writer must finish first. The first write calls it too.
func (s *Files[H]) Lock(ctx context.Context, waiting func()) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	if s.locked {
		return ctx.Err()
	}
	recovered, err := s.backend.Lock(ctx, waiting)
	if err != nil {
		return err
	}
	if err := s.reload(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, f := range recovered {
		s.files[path] = f
	}
	s.locked = true
	return nil
}

func (s *Files[H]) find(ctx context.Context, path string) (*File[H], error) {
	// A poller starts with one of these, and must come to see a new state.
	polled := path == layout.CatalogPath || strings.HasSuffix(path, "/head.json")
	if err := s.load(ctx, polled); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.files[path]; f != nil {
		return f, nil
	}
	return nil, fmt.Errorf("%s in %s: %w", path, s, store.ErrNotFound)
}

// Open implements [store.Files].
func (s *Files[H]) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	f, err := s.find(ctx, path)
	if err != nil {
		return nil, err
	}
	return s.backend.Open(ctx, f)
}

// Stat implements [store.Files].
func (s *Files[H]) Stat(ctx context.Context, path string) (store.FileInfo, error) {
	f, err := s.find(ctx, path)
	if err != nil {
		return store.FileInfo{}, err
	}
	return store.FileInfo{Path: path, Size: f.Size, Modified: f.Modified}, nil
}

// List implements [store.Files].
func (s *Files[H]) List(ctx context.Context, folder string) (found []store.FileInfo, err error) {
	if err := s.load(ctx, false); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, f := range s.files {
		if strings.HasPrefix(path, folder) {
			found = append(found, store.FileInfo{Path: path, Size: f.Size, Modified: f.Modified})
		}
	}
	return found, nil
}

// ValidPath reports whether a path stays inside a tree on every system.
func ValidPath(path string) bool {
	return path != "." && fs.ValidPath(path) && !strings.ContainsAny(path, "\\:\x00\n")
}

// change sets a path to what content gives, or removes it if that is nil.
func (s *Files[H]) change(ctx context.Context, path string, content func() (*File[H], error)) error {
	if !ValidPath(path) {
		return fmt.Errorf("the path %q leaves %s", path, s)
	}
	if err := s.Lock(ctx, func() {}); err != nil {
		return err
	}
	f, err := content()
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed = s.changed || s.files[path] != f
	s.files[path] = f
	if f == nil {
		delete(s.files, path)
	}
	return nil
}

// Write implements [store.Files].
func (s *Files[H]) Write(ctx context.Context, path string, size int64, open store.Opener, _ store.Headers) error {
	return s.change(ctx, path, func() (*File[H], error) {
		r, err := open()
		if err != nil {
			return nil, err
		}
		defer r.Close()
		handle, err := s.backend.Stage(path, size, r)
		return &File[H]{handle, size, time.Now()}, err
	})
}

// Copy implements [store.Files]. The content is stored once.
func (s *Files[H]) Copy(ctx context.Context, from, to string, _ store.Headers) error {
	return s.change(ctx, to, func() (*File[H], error) { return s.find(ctx, from) })
}

// Remove implements [store.Files].
func (s *Files[H]) Remove(ctx context.Context, path string) error {
	return s.change(ctx, path, func() (*File[H], error) { return nil, nil })
}

// Update implements [store.Files].
func (s *Files[H]) Update(ctx context.Context, path string, h store.Headers, edit func([]byte) ([]byte, error)) error {
	s.updating.Lock()
	defer s.updating.Unlock()
	if err := s.Lock(ctx, func() {}); err != nil {
		return err
	}
	old, err := layout.Reader{Opener: s}.ReadFile(ctx, path, store.MaxUpdateBytes)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	data, err := edit(old)
	if err != nil || data == nil {
		return err
	}
	return s.Write(ctx, path, int64(len(data)), store.Bytes(data), h)
}

// Close implements [store.Files]. With a context that is done, it drops the writes.
func (s *Files[H]) Close(ctx context.Context) (err error) {
	s.loading.Lock()
	defer s.loading.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed {
		if err = ctx.Err(); err == nil {
			err = s.backend.Save(ctx, s.files)
		}
	}
	s.changed = false
	return errors.Join(err, s.backend.Release())
}

// CopyExactly copies content that must be size bytes long. It reads to the end,
// where a source that checks its content reports what it found.
func CopyExactly(w io.Writer, r io.Reader, size int64) error {
	n, err := io.Copy(w, io.LimitReader(r, size))
	if err != nil {
		return err
	}
	extra, err := io.Copy(io.Discard, io.LimitReader(r, 1))
	if err == nil && n+extra != size {
		return fmt.Errorf("the content is not the stated %d bytes long", size)
	}
	return err
}
