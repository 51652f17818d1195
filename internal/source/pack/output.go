package pack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
)

// WriteFile writes a bundle's archive to path, whole or not at all.
func WriteFile(path string, b *bundle.Bundle) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fetch.PathError(filepath.Dir(path), err)
		}
	case info.IsDir():
		return fmt.Errorf("%s is a directory: name a file", path)
	case !info.Mode().IsRegular():
		// A device or a pipe is written to, never replaced.
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return fetch.PathError(path, err)
		}
		return errors.Join(b.WriteArchive(file), file.Close())
	case fetch.IsManifestName(path) && info.Size() > 0:
		return fmt.Errorf("a tar file would replace a manifest, %s: choose another name", path)
	}
	return atomicfile.Stream(path, 0o644, b.WriteArchive)
}
