package gc_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/gc"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// bucketLike has no conditional delete, and calls a hook before each removal and update.
type bucketLike struct {
	store.Files
	before func(verb, path string) error
}

func (b bucketLike) Remove(ctx context.Context, path string) error {
	if err := b.before("remove", path); err != nil {
		return err
	}
	return b.Files.Remove(ctx, path)
}

func (b bucketLike) Update(ctx context.Context, path string, h store.Headers, edit func([]byte) ([]byte, error)) error {
	if err := b.before("update", path); err != nil {
		return err
	}
	return b.Files.Update(ctx, path, h, edit)
}

func hooked(files store.Files, verb, path string, hook func() error) store.Store {
	return store.NewTree(bucketLike{files, func(v, p string) error {
		if v == verb && p == path {
			return hook()
		}
		return nil
	}})
}

// withOldGarbage returns an origin in which a bundle's blobs are garbage of two days ago.
func withOldGarbage(t *testing.T) (*dir.Dir, *bundle.Bundle) {
	files, b := dir.New(t.TempDir()), storetest.Bundle(t, "lib", "1.0.0", "")
	push(t, store.NewTree(files), "app", 0)
	for _, blob := range []bundle.Blob{b.Layer, b.ConfigBlob, b.Manifest} {
		ok(t, store.PutAll(t.Context(), store.NewTree(files), "lib", blob))
		ok(t, os.Chtimes(filepath.Join(files.Root, layout.BlobPath(blob.Digest)), time.Time{}, time.Now().Add(-2*gc.Grace)))
	}
	return files, b
}

func noCopiesLeft(t *testing.T, files *dir.Dir) {
	t.Helper()
	if left, err := filepath.Glob(filepath.Join(files.Root, "blobs/sha256/*.gc")); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestABucketKeepsABlobThatIsPushedJustBeforeItsDelete(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		for _, which := range []string{"layer", "manifest"} {
			files, b := withOldGarbage(t)
			path := layout.BlobPath(map[string]bundle.Blob{"layer": b.Layer, "manifest": b.Manifest}[which].Digest)
			ctx, stop := context.WithCancel(t.Context())
			_, err := gc.Run(ctx, hooked(files, "remove", path, func() error {
				err := storetest.Push(t.Context(), hooked(files, "", "", nil), b)
				if stopped {
					stop()
				}
				return err
			}), gc.Options{})
			stop()
			if (err != nil) != stopped {
				t.Fatalf("stopped %v: %v", stopped, err)
			}
			if stopped {
				_, err = gc.Run(t.Context(), hooked(files, "", "", nil), gc.Options{})
				ok(t, err)
			}
			sound(t, store.NewTree(files))
			noCopiesLeft(t, files)
		}
	}
}

func TestAPushStoresAgainWhatWasCollectedBeforeItsTag(t *testing.T) {
	files, b := withOldGarbage(t)
	reached, release, collected := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		_, err := gc.Run(t.Context(), hooked(files, "remove", layout.BlobPath(b.Layer.Digest), func() error {
			close(reached)
			<-release
			return nil
		}), gc.Options{})
		collected <- err
	}()
	<-reached
	ok(t, storetest.Push(t.Context(), hooked(files, "update", layout.TagPath("lib", "1.0.0"), sync.OnceValue(func() error {
		close(release)
		return <-collected
	})), b))
	sound(t, store.NewTree(files))
	noCopiesLeft(t, files)
}

func TestNothingIsRemovedBehindALostHeadOrIndex(t *testing.T) {
	for _, copied := range []bool{false, true} {
		files := dir.New(t.TempDir())
		s := store.NewTree(files)
		if copied { // its history before the copy may be missing, but none after it
			first := store.NewTree(dir.New(t.TempDir()))
			push(t, first, "old", 0)
			push(t, first, "old", 1)
			_, err := mirror.Run(t.Context(), first, s, mirror.Options{Writable: true})
			ok(t, err)
		}
		for minor := range 4 {
			push(t, s, "app", minor)
		}
		collect(t, s, 2)
		head, err := client.FromSource(s, client.Options{}).Head(t.Context(), "stable")
		ok(t, err)
		raw, err := store.Read(t.Context(), s, layout.ChannelsRepo, head.Previous.Document(), channel.MaxHeadBytes)
		ok(t, err)
		previous, err := channel.ParseHead(raw)
		ok(t, err)
		for _, lost := range []digest.Digest{previous.Index.Digest, head.Previous.Digest} {
			ok(t, files.Remove(t.Context(), layout.BlobPath(lost)))
			before, err := files.List(t.Context(), "")
			ok(t, err)
			_, err = gc.Run(t.Context(), s, gc.Options{Now: time.Now().Add(2 * gc.Grace)})
			if !errors.Is(err, bundle.ErrIntegrity) || !strings.Contains(err.Error(), string(lost)) {
				t.Errorf("got %v", err)
			}
			if after, err := files.List(t.Context(), ""); err != nil || len(after) != len(before) {
				t.Errorf("%d of %d files are left, %v", len(after), len(before), err)
			}
		}
	}
}

// fullDisk takes no write.
type fullDisk struct{ *dir.Dir }

func (fullDisk) Write(context.Context, string, int64, store.Opener, store.Headers) error {
	return syscall.ENOSPC
}

func (d fullDisk) Update(ctx context.Context, path string, h store.Headers, edit func([]byte) ([]byte, error)) error {
	return d.Dir.Update(ctx, path, h, func(old []byte) ([]byte, error) {
		data, err := edit(old)
		if data != nil {
			return nil, syscall.ENOSPC
		}
		return nil, err
	})
}

func TestAFullDiskIsCollected(t *testing.T) {
	origin, _ := withOldGarbage(t)
	site := dir.New(t.TempDir())
	_, err := mirror.Run(t.Context(), store.NewTree(origin), store.NewTree(site), mirror.Options{})
	ok(t, err)
	ok(t, store.PutAll(t.Context(), store.NewTree(site), "lib", bundle.NewBlob("text/plain", []byte("garbage"))))
	for _, files := range []*dir.Dir{origin, site} {
		r, err := gc.Run(t.Context(), store.NewTree(fullDisk{files}), gc.Options{Now: time.Now().Add(2 * gc.Grace)})
		if err != nil || len(r.Removed) == 0 {
			t.Errorf("got %+v, %v", r, err)
		}
	}
}
