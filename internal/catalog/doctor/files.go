package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/bucket"
	"bundlectl.dev/internal/catalog/store/dir"
)

func (t *trial) tryFiles(ctx context.Context, address string, s store.Store) error {
	// A catalog that is absent or damaged says nothing against its store.
	_, err := store.FilesOf(s).Stat(ctx, layout.CatalogPath)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	if err := t.require("sign-in", err, "the store can be read"); err != nil {
		return err
	}
	scratch := scratchName + "-" + t.id
	switch scheme, _, isURL := strings.Cut(address, "://"); {
	case scheme == "http" || scheme == "https":
		_, err := catalog.Open(ctx, address, t.opts)
		return t.require("writing", err, "")
	case isURL && strings.HasPrefix(scheme, "git+"):
		t.Origin = false
		t.add("writing", Skipped, "a trial would leave commits behind; a mirror needs the right to push to the branch")
		return nil
	case isURL && scheme != "file":
		base, options, _ := strings.Cut(address, "?")
		return t.tryScratch(ctx, strings.TrimSuffix(base, "/")+"/"+scratch+"?"+options)
	}
	// On a disk, the nearest folder that exists stands for the catalog's own.
	folder := s.String()
	if _, isArchive := store.FilesOf(s).(store.Archive); isArchive {
		t.Origin, folder = false, filepath.Dir(folder)
	}
	for !exists(folder) && filepath.Dir(folder) != folder {
		folder = filepath.Dir(folder)
	}
	folder = filepath.Join(folder, "."+scratch)
	defer func() { _ = os.Remove(folder) }()
	return t.tryScratch(ctx, folder)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// tryScratch tries a directory or bucket at an address of the trial's own.
func (t *trial) tryScratch(ctx context.Context, address string) error {
	s, err := catalog.Open(ctx, address, t.opts)
	if err != nil {
		return err
	}
	files, content := store.FilesOf(s), []byte("bundlectl doctor\n")
	write := func(ctx context.Context, path string) error {
		return files.Write(ctx, path, int64(len(content)), store.Bytes(content), store.PointerHeaders)
	}
	if err := t.require("writing", write(ctx, "file"), "wrote a file in "+s.String()); err != nil {
		return err
	}
	defer t.removeAll(ctx, files)

	err = files.Copy(ctx, "file", "copy", store.PointerHeaders)
	if err == nil {
		var got []byte
		got, err = layout.Reader{Opener: files}.ReadFile(ctx, "copy", 1024)
		if err == nil && !bytes.Equal(got, content) {
			err = errors.New("a copy reads differently from the file that was written")
		}
	}
	if err := t.require("copying", err, "a copy reads as the file was written"); err != nil {
		return err
	}

	listed, err := files.List(ctx, "")
	if err == nil && !slices.ContainsFunc(listed, func(f store.FileInfo) bool { return f.Path == "copy" }) {
		t.add("listing lag", Warning, "a new file is not listed at once; let writes settle before collecting garbage")
	} else if err := t.require("listing lag", err, "a new file is listed at once"); err != nil {
		return err
	}
	if err := t.tryUpdates(ctx, files); err != nil {
		return err
	}
	return t.tryRate(ctx, func(ctx context.Context, n int) error { return write(ctx, fmt.Sprint("burst-", n)) })
}

func (t *trial) tryUpdates(ctx context.Context, files store.Files) error {
	const check = "conditional writes"
	success := "writers take turns by a file lock"
	if conditional, ok := files.(store.ConditionalWriter); ok {
		flaw, err := conditional.ConditionalWrites(ctx)
		if err != nil {
			return t.require(check, err, "")
		}
		if flaw != "" {
			t.Origin = false
			t.add(check, Warning, "the store %s, so one of two publishers' writes could be lost", flaw)
			return nil
		}
		success = "If-Match and If-None-Match are honoured"
	}
	err := files.Update(ctx, "copy",
		store.PointerHeaders, func(old []byte) ([]byte, error) { return append(old, '\n'), nil })
	return t.require(check, err, success)
}

func (t *trial) removeAll(ctx context.Context, files store.Files) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	// Listings leave out the first two, and may lag.
	paths := []string{dir.LockFile, bucket.ProbeFile, "file", "copy"}
	for n := range burstSize {
		paths = append(paths, fmt.Sprint("burst-", n))
	}
	for _, path := range paths {
		if err := files.Remove(ctx, path); err != nil {
			t.LeftBehind = append(t.LeftBehind, files.String())
			t.reportDeletes(err)
			return
		}
	}
	t.reportDeletes(nil)
}
