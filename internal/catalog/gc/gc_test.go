package gc_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/gc"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/internal/catalog/store/tarfile"
	"bundlectl.dev/internal/catalog/verify"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func push(t *testing.T, s store.Store, name string, minor int) {
	t.Helper()
	ok(t, storetest.Push(t.Context(), s, storetest.Bundle(t, name, fmt.Sprintf("1.%d.0", minor), "")))
}

// collect runs gc as if some days had passed, and requires a sound catalog after it.
func collect(t *testing.T, s store.Store, days time.Duration) *gc.Report {
	t.Helper()
	opts := gc.Options{Now: time.Now().Add(days * 24 * time.Hour), DryRun: true}
	dry, err := gc.Run(t.Context(), s, opts)
	ok(t, err)
	opts.DryRun = false
	report, err := gc.Run(t.Context(), s, opts)
	ok(t, err)
	if !slices.Equal(dry.Removed, report.Removed) {
		t.Errorf("a dry run named %v, and the run removed %v", dry.Removed, report.Removed)
	}
	sound(t, s)
	return report
}

func sound(t *testing.T, s store.Store) {
	t.Helper()
	checked, err := verify.Run(t.Context(), s, verify.Options{})
	ok(t, err)
	ok(t, checked.Err())
}

func rollback(t *testing.T, s store.Store, to uint64) error {
	w, err := publish.Open(t.Context(), s, publish.Options{DryRun: true})
	ok(t, err)
	_, err = w.Rollback(t.Context(), "stable", to)
	return err
}

func TestAnOriginKeepsItsVersionsHeadsAndLastHundredIndexes(t *testing.T) {
	// An archive that is never closed is a tree in which writes are quick.
	s := store.NewTree(tarfile.New(filepath.Join(t.TempDir(), "origin.tar")))
	defer func() { _ = s.Close(context.Background()) }()
	for minor := range gc.KeptIndexes + 3 {
		push(t, s, "app", minor)
	}
	draft, orphan := storetest.Bundle(t, "draft", "1.0.0", ""), bundle.NewBlob("text/plain", []byte("orphan"))
	ok(t, errors.Join(store.PutAll(t.Context(), s, "draft", draft.ConfigBlob, draft.Layer, orphan), s.SetTag(t.Context(), "draft", "1.0.0", draft.Manifest)))
	for _, path := range []string{filepath.ToSlash(atomicfile.TempBeside("blobs/sha256/x")), ".tmp-notes", "blobs/.tmp-1234", "README.md", "blobs/README.md"} {
		ok(t, s.Files().Write(t.Context(), path, 1, store.Bytes([]byte("x")), store.Headers{}))
	}
	if r := collect(t, s, 0); len(r.Removed) != 0 || r.Spared != 2 {
		t.Errorf("on the first day: %+v", r)
	}
	// Three indexes, their three lists, the orphan and the temporary file.
	if r := collect(t, s, 2); len(r.Removed) != 8 || !slices.Contains(r.Removed, layout.BlobPath(orphan.Digest)) {
		t.Errorf("two days later: %+v", r)
	}
	ok(t, rollback(t, s, 4))
	if err := rollback(t, s, 3); err == nil || !strings.Contains(err.Error(), "no longer be read") {
		t.Errorf("a rollback past what is kept: %v", err)
	}
}

// meddler runs something after the listing from which gc picks its garbage.
type meddler struct {
	*dir.Dir
	meddle func()
}

func (m meddler) List(ctx context.Context, folder string) ([]store.FileInfo, error) {
	defer m.meddle()
	return m.Dir.List(ctx, folder)
}

func TestAPushThatRevivesOldGarbageKeepsIt(t *testing.T) {
	files := dir.New(t.TempDir())
	s := store.NewTree(files)
	push(t, s, "app", 0)
	revived, dead := storetest.Bundle(t, "lib", "1.0.0", ""), storetest.Bundle(t, "dead", "1.0.0", "")
	for _, b := range []bundle.Blob{revived.Layer, revived.ConfigBlob, dead.Layer} {
		ok(t, store.PutAll(t.Context(), s, "lib", b))
		ok(t, os.Chtimes(filepath.Join(files.Root, layout.BlobPath(b.Digest)), time.Time{}, time.Now().Add(-2*gc.Grace)))
	}
	// The push has stored its blobs again and not yet its tag, so nothing refers to them.
	r, err := gc.Run(t.Context(), store.NewTree(meddler{files, func() {
		ok(t, store.PutAll(t.Context(), s, "lib", revived.Layer, revived.ConfigBlob))
	}}), gc.Options{})
	if err != nil || !slices.Equal(r.Removed, []string{layout.BlobPath(dead.Layer.Digest)}) {
		t.Errorf("got %+v and %v, want the dead layer alone removed", r, err)
	}
	ok(t, s.SetTag(t.Context(), "lib", "1.0.0", revived.Manifest))
	sound(t, s)
}

func TestNothingIsRemovedFromADamagedCatalog(t *testing.T) {
	files := dir.New(t.TempDir())
	s, b := store.NewTree(files), storetest.Bundle(t, "app", "1.0.0", "")
	push(t, s, "app", 0)
	ok(t, files.Remove(t.Context(), layout.BlobPath(b.Manifest.Digest)))
	_, err := gc.Run(t.Context(), s, gc.Options{Now: time.Now().Add(2 * gc.Grace)})
	if _, statErr := s.Stat(t.Context(), "app", b.Layer.Digest); err == nil || statErr != nil {
		t.Errorf("gc gave %v, and the layer of the lost manifest %v", err, statErr)
	}
}

func TestALostHeadIsToldFromOneNeverWritten(t *testing.T) {
	s := store.NewTree(dir.New(t.TempDir()))
	push(t, s, "app", 0)
	push(t, s, "app", 1)
	ok(t, s.UpdateCatalog(t.Context(), func(c *channel.Catalog) error {
		c.Channels = append(c.Channels, "alpha")
		return nil
	}))
	collect(t, s, 2)
	head, err := s.Head(t.Context(), "stable")
	ok(t, errors.Join(err, s.Files().Remove(t.Context(), layout.HeadPath("stable"))))
	checked, err := verify.Run(t.Context(), s, verify.Options{})
	ok(t, err)
	_, err = gc.Run(t.Context(), s, gc.Options{Now: time.Now().Add(2 * gc.Grace)})
	for _, err := range []error{err, checked.Err()} {
		if copied := layout.BlobPath(channel.RefTo(head).Digest); err == nil || !strings.Contains(err.Error(), copied) {
			t.Errorf("got %v, want the way to %s", err, copied)
		}
	}
}

func TestRegistry(t *testing.T) {
	server := testenv.StartRegistry(t)
	testenv.Isolate(t)
	open := func(path string) store.Store {
		s, err := registry.Open("oci://"+server.Host+"/"+path, registry.Options{Write: true})
		ok(t, err)
		return s
	}
	local := store.NewTree(dir.New(t.TempDir()))
	for minor, name := range []string{"app", "lib", "app", "app"} {
		push(t, open("origin"), name, minor)
		for _, to := range []store.Store{open("mirror"), local} {
			_, err := mirror.Run(t.Context(), open("origin"), to, mirror.Options{})
			ok(t, err)
		}
	}
	if r := collect(t, open("origin"), 0); len(r.Removed) != 0 {
		t.Errorf("on the first day: %v", r.Removed)
	}
	kinds := func(path string) string {
		collect(t, open(path), 2)
		tags, err := open(path).Tags(t.Context(), layout.ChannelsRepo)
		ok(t, err)
		for i := range tags {
			tags[i] = strings.TrimLeft(tags[i][:strings.IndexAny(tags[i]+".", ".")], "0")
		}
		return strings.Join(tags[1:], " ") // the first only marks the start
	}
	if got, want := kinds("origin")+"; "+kinds("mirror"), "1 2 3 4 addon addon catalog; 4 addon addon catalog mirror mirror"; got != want {
		t.Errorf("the tags left are %s, want %s", got, want)
	}
	if r := collect(t, local, 2); len(r.Removed) != 5 { // three indexes and two lists
		t.Errorf("from a directory mirror went %v", r.Removed)
	}

	// All that is in use must outlast the registry's own collection.
	if out, err := exec.Command("docker-registry", "garbage-collect", "--delete-untagged", server.Config).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	push(t, open("origin"), "app", 9)
	ok(t, rollback(t, open("origin"), 1))
	sound(t, open("origin"))
	sound(t, open("mirror"))
}
