package update

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
)

// Find returns the files that a source stands for: itself if it is a file, and
// else every bundlectl.yaml in or below it, outside of hidden directories.
func Find(source string) ([]string, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, fetch.PathError(source, err)
	}
	if !info.IsDir() {
		return []string{filepath.Clean(source)}, nil
	}
	var files []string
	err = fs.WalkDir(os.DirFS(source), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(pack.SpecNames, entry.Name()):
			files = append(files, filepath.Join(source, path))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("there is no %s in or below %s", pack.SpecFile, source)
	}
	return files, err
}
