// Package dir keeps a catalog's files in a directory. Writers take a lock and
// rename whole files into place; readers need no lock.
package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
)

// LockFile is the file that writers lock. It is not part of the catalog.
const LockFile = ".lock"

// Dir implements [store.Files].
type Dir struct {
	// Root is the directory, which the first write creates.
	Root string
	// Notify, if set, is told when a writer has to wait for another.
	Notify func(message string)
	// turn queues this process's writers, so that only one polls the lock.
	turn chan struct{}
}

// New returns the files below root.
func New(root string) *Dir { return &Dir{Root: root, turn: make(chan struct{}, 1)} }

func (d *Dir) String() string { return d.Root }

// local keeps a path below the root.
func (d *Dir) local(path string) (string, error) {
	local, err := filepath.Localize(path)
	if err != nil {
		return "", fmt.Errorf("the path %q leaves %s", path, d.Root)
	}
	return filepath.Join(d.Root, local), nil
}

// target also makes the folders above a path.
func (d *Dir) target(ctx context.Context, path string) (string, error) {
	local, err := d.local(path)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return "", err
	}
	return local, os.MkdirAll(filepath.Dir(local), 0o777)
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Open implements [store.Files].
func (d *Dir) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	if _, err := d.Stat(ctx, path); err != nil { // a folder would open, and a pipe would block
		return nil, err
	}
	return os.Open(filepath.Join(d.Root, path))
}

// Stat implements [store.Files].
func (d *Dir) Stat(_ context.Context, path string) (store.FileInfo, error) {
	local, err := d.local(path)
	if err != nil {
		return store.FileInfo{}, err
	}
	info, err := os.Stat(local)
	if absent(err) || (err == nil && !info.Mode().IsRegular()) {
		return store.FileInfo{}, fmt.Errorf("%s: %w", local, store.ErrNotFound)
	} else if err != nil {
		return store.FileInfo{}, err
	}
	return store.FileInfo{Path: path, Size: info.Size(), Modified: info.ModTime()}, nil
}

// ownFolders are listed even if they are links to another disk. A listing
// without one would make what it names look like garbage.
var ownFolders = []string{"blobs", "channels", "images", "packages"}

// List implements [store.Files]. It includes what killed writers left behind.
func (d *Dir) List(ctx context.Context, folder string) ([]store.FileInfo, error) {
	var files []store.FileInfo
	start := filepath.ToSlash(filepath.Clean(folder))
	err := fs.WalkDir(os.DirFS(d.Root), start, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && path == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && entry.Type() == fs.ModeSymlink && slices.Contains(ownFolders, path) {
			linked, err := d.List(ctx, path+"/")
			files = append(files, linked...)
			return err
		}
		if err == nil && entry.Type().IsRegular() && path != LockFile {
			if info, err = entry.Info(); err == nil {
				files = append(files, store.FileInfo{Path: path, Size: info.Size(), Modified: info.ModTime()})
			}
		}
		if err == nil || absent(err) { // a writer may rename a file under us
			return ctx.Err()
		}
		return err
	})
	return files, err
}

// Write implements [store.Files].
func (d *Dir) Write(ctx context.Context, path string, _ int64, open store.Opener, _ store.Headers) error {
	local, err := d.target(ctx, path)
	if err != nil {
		return err
	}
	r, err := open()
	if err != nil {
		return err
	}
	defer r.Close()
	return atomicfile.Stream(local, 0o666, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// Copy implements [store.Files] with a hard link, where the file system has them.
func (d *Dir) Copy(ctx context.Context, from, to string, h store.Headers) error {
	info, err := d.Stat(ctx, from)
	if err != nil {
		return err
	}
	local, err := d.target(ctx, to)
	if err != nil {
		return err
	}
	if atomicfile.Link(filepath.Join(d.Root, from), local) == nil {
		// Static hosts answer If-Modified-Since by the file's time, and a link
		// to older content would look unchanged.
		return os.Chtimes(local, time.Time{}, time.Now())
	}
	return d.Write(ctx, to, info.Size, func() (io.ReadCloser, error) { return d.Open(ctx, from) }, h)
}

// Update implements [store.Files].
func (d *Dir) Update(ctx context.Context, path string, _ store.Headers, edit func([]byte) ([]byte, error)) error {
	if _, err := d.local(path); err != nil {
		return err
	}
	unlock, err := d.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	old, err := layout.Reader{Opener: d}.ReadFile(ctx, path, store.MaxUpdateBytes)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	data, err := edit(old)
	if err != nil || data == nil {
		return err
	}
	return d.Write(ctx, path, int64(len(data)), store.Bytes(data), store.Headers{})
}

// lock is held through the operating system, so a killed writer leaves none.
func (d *Dir) lock(ctx context.Context) (unlock func(), err error) {
	path, err := d.target(ctx, LockFile)
	if err != nil {
		return nil, err
	}
	select {
	case d.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if d.Notify != nil {
		notice := time.AfterFunc(time.Second, func() { d.Notify("waiting for another writer to release " + path) })
		defer notice.Stop()
	}
	lock := flock.New(path, flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		<-d.turn
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() {
		_ = lock.Unlock()
		<-d.turn
	}, nil
}

// Remove implements [store.Files], and takes emptied folders along.
func (d *Dir) Remove(_ context.Context, path string) error {
	local, err := d.local(path)
	if err != nil {
		return err
	}
	if err := os.Remove(local); err != nil && !absent(err) {
		return err
	}
	// The folder of blobs stays: a writer may be about to put one there.
	blobs := filepath.Join("blobs", "sha256")
	for dir := filepath.Dir(filepath.FromSlash(path)); dir != "." && dir != blobs; dir = filepath.Dir(dir) {
		if os.Remove(filepath.Join(d.Root, dir)) != nil {
			break
		}
	}
	return nil
}

// Close implements [store.Files].
func (*Dir) Close(context.Context) error { return nil }
