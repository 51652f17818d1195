package pack

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
)

// WriteArchive writes every variant into one tar file.
func (r *Result) WriteArchive(w io.Writer) error {
	var bundles []*bundle.Bundle
	for _, variant := range r.All() {
		bundles = append(bundles, variant.Bundle)
	}
	return bundle.WriteVariants(w, bundles)
}

// WriteFile writes the archive to path, whole or not at all.
func (r *Result) WriteFile(path string) error {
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
		return errors.Join(r.WriteArchive(file), file.Close())
	case fetch.IsManifestName(path) && info.Size() > 0:
		return fmt.Errorf("a tar file would replace a manifest, %s: choose another name", path)
	}
	return atomicfile.Stream(path, 0o644, r.WriteArchive)
}
