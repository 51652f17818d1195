package tarfile_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/internal/catalog/store/tarfile"
	"bundlectl.dev/pkg/bundle"
)

func TestContract(t *testing.T) {
	storetest.Run(t, storetest.Backend{New: func(t *testing.T) func() store.Store {
		path := filepath.Join(t.TempDir(), "site.tar")
		return func() store.Store { return store.NewTree(tarfile.New(path)) }
	}})
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func blobOf(text string) bundle.Blob {
	return bundle.NewBlob("text/plain", []byte(strings.Repeat(text, 300)))
}

func write(t *testing.T, a *tarfile.Archive, path, text string) {
	t.Helper()
	ok(t, a.Write(t.Context(), path, int64(len(text)), store.Bytes([]byte(text)), store.Headers{}))
}

func read(t *testing.T, a *tarfile.Archive, path string) string {
	t.Helper()
	data, err := layout.Reader{Opener: a}.ReadFile(t.Context(), path, 1<<20)
	ok(t, err)
	return string(data)
}

// Failed, removed and replaced files leave no trace, and tar itself reads the rest.
func TestTarUnpacksWhatWasKept(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	path, long := filepath.Join(dir, "site.tar"), strings.Repeat("long/", 60)+"name"
	old, failed, removed, kept := blobOf("old"), blobOf("failed"), blobOf("removed"), blobOf("kept!")
	a := tarfile.New(path)
	ok(t, store.PutAll(ctx, store.NewTree(a), "app", old))
	write(t, a, "catalog.json", "first")
	ok(t, a.Close(ctx))

	a = tarfile.New(path)
	s := store.NewTree(a)
	if s.Put(ctx, "app", failed.Descriptor, store.Bytes(removed.Data)) == nil {
		t.Error("wrong bytes were taken")
	}
	ok(t, errors.Join(store.PutAll(ctx, s, "app", removed), store.PutAll(ctx, s, "app", kept), a.Remove(ctx, layout.BlobPath(removed.Digest))))
	write(t, a, "catalog.json", "second")
	ok(t, errors.Join(a.Copy(ctx, layout.BlobPath(kept.Digest), long, store.Headers{}), a.Close(ctx)))

	out := t.TempDir()
	listing, err := exec.Command(testenv.Tool(t, "tar"), "-xvf", path, "-C", out).CombinedOutput()
	ok(t, err)
	want := map[string][]byte{"catalog.json": []byte("second"), long: kept.Data, layout.BlobPath(kept.Digest): kept.Data, layout.BlobPath(old.Digest): old.Data}
	for name, content := range want {
		if got := testenv.ReadFile(t, filepath.Join(out, name)); got != string(content) {
			t.Errorf("%s holds %.20q", name, got)
		}
	}
	if left, _ := os.ReadDir(dir); strings.Count(string(listing), "\n") != len(want) || len(left) != 1 {
		t.Errorf("the archive holds\n%sand beside it are %v", listing, left)
	}
}

func TestAStoppedRunIsTakenUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "site.tar")
	whole, rotten := blobOf("whole"), blobOf("rotten")
	a := tarfile.New(path)
	ok(t, errors.Join(store.PutAll(t.Context(), store.NewTree(a), "app", rotten), store.PutAll(t.Context(), store.NewTree(a), "app", whole)))
	write(t, a, "catalog.json", "dropped")
	stopped, cancel := context.WithCancel(t.Context())
	cancel()
	if _, statErr := os.Stat(path); !errors.Is(a.Close(stopped), context.Canceled) || statErr == nil {
		t.Fatal("a stopped run made an archive")
	}
	testenv.WriteFile(t, path+".partial", strings.Replace(testenv.ReadFile(t, path+".partial"), "rotten", "rOtten", 1))

	a = tarfile.New(path)
	ok(t, a.Lock(t.Context(), nil))
	files, err := a.List(t.Context(), "")
	if err != nil || len(files) != 1 || read(t, a, layout.BlobPath(whole.Digest)) != string(whole.Data) {
		t.Errorf("took up %v (%v), want the whole blob alone", files, err)
	}
	ok(t, a.Close(t.Context()))
}

func TestWritersTakeTurnsAndAReaderSeesTheResult(t *testing.T) {
	path := filepath.Join(t.TempDir(), "site.tar")
	first, second, reader := tarfile.New(path), tarfile.New(path), tarfile.New(path)
	write(t, first, "catalog.json", "first")
	ok(t, second.Lock(t.Context(), func() { ok(t, first.Close(t.Context())) }))
	if got := read(t, second, "catalog.json") + read(t, reader, "catalog.json"); got != "firstfirst" {
		t.Errorf("got %q", got)
	}
	write(t, second, "catalog.json", "second")
	ok(t, second.Close(t.Context()))
	if got := read(t, reader, "catalog.json"); got != "second" {
		t.Errorf("a reader that stays open got %q", got)
	}
}

func archiveOf(t testing.TB, headers ...tar.Header) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, h := range headers {
		ok(t, w.WriteHeader(&h))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(h.Size)))
		ok(t, err)
	}
	ok(t, w.Close())
	return buf.Bytes()
}

func list(t *testing.T, data []byte) (*tarfile.Archive, []store.FileInfo, error) {
	a := tarfile.New(testenv.WriteFile(t, filepath.Join(t.TempDir(), "site.tar"), string(data)))
	t.Cleanup(func() { _ = a.Close(context.Background()) })
	files, err := a.List(t.Context(), "")
	return a, files, err
}

func TestBadArchives(t *testing.T) {
	good := archiveOf(t, tar.Header{Name: "./", Typeflag: tar.TypeDir}, tar.Header{Name: "./a", Size: 700}, tar.Header{Name: "b", Size: 512})
	if _, files, err := list(t, good); err != nil || len(files) != 2 {
		t.Fatalf("an archive as tar makes it: %v, %v", files, err)
	}
	for cut := 128; cut < len(good); cut += 128 {
		if _, _, err := list(t, good[:cut]); !errors.Is(err, bundle.ErrIntegrity) || !strings.Contains(err.Error(), "truncated") {
			t.Errorf("cut at %d of %d: %v", cut, len(good), err)
		}
	}
	for _, h := range []tar.Header{
		{Name: "../outside"}, {Name: "/etc/outside"}, {Name: "a/../../outside"}, {Name: `..\outside`}, {Name: "c:outside"},
		{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"}, {Name: "link", Typeflag: tar.TypeLink, Linkname: "../outside"},
		{Name: "pipe", Typeflag: tar.TypeFifo},
	} {
		if _, _, err := list(t, archiveOf(t, h)); !errors.Is(err, bundle.ErrIntegrity) {
			t.Errorf("%s: %v", h.Name, err)
		}
	}
	for data, phrase := range map[string]string{"\x1f\x8b\x08": "decompress it first", strings.Repeat("text\n", 200): "not an archive"} {
		if _, _, err := list(t, []byte(data)); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(archiveOf(f, tar.Header{Name: "a", Size: 3}, tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "a"}))
	f.Add(archiveOf(f, tar.Header{Name: strings.Repeat("é", 200), Size: 1}))
	f.Fuzz(func(t *testing.T, data []byte) {
		a, files, _ := list(t, data)
		for _, file := range files {
			r, err := a.Open(t.Context(), file.Path)
			ok(t, err)
			if n, _ := io.Copy(io.Discard, r); !filepath.IsLocal(file.Path) || n > int64(len(data)) {
				t.Errorf("%q gave %d bytes", file.Path, n)
			}
		}
	})
}
