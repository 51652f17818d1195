package dir_test

import (
	"os"
	"path/filepath"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, storetest.Backend{Origin: true, New: func(t *testing.T) func() store.Store {
		root := filepath.Join(t.TempDir(), "not", "there", "yet")
		return func() store.Store { return store.NewTree(dir.New(root)) }
	}})
}

func TestAFolderThatWasMovedAndLinkedIsStillListed(t *testing.T) {
	root, elsewhere := t.TempDir(), t.TempDir()
	testenv.WriteFile(t, filepath.Join(elsewhere, "app", "1.0.0", "bundle.json"), "{}")
	if err := os.Symlink(elsewhere, filepath.Join(root, "packages")); err != nil {
		t.Fatal(err)
	}
	if files, err := dir.New(root).List(t.Context(), ""); err != nil || len(files) != 1 || files[0].Path != "packages/app/1.0.0/bundle.json" {
		t.Errorf("got %v, %v", files, err)
	}
}
