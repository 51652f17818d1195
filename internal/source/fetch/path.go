package fetch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"bundlectl.dev/pkg/trust"
)

// Resolve joins a path from a file to that file's directory.
func Resolve(dir, path string) string {
	path = filepath.FromSlash(strings.ReplaceAll(path, `\`, "/"))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Exists reports whether there is something at the joined path.
func Exists(elem ...string) bool {
	_, err := os.Stat(filepath.Join(elem...))
	return err == nil
}

// IsCatalog reports whether a directory is a catalog, which is never part of a source.
func IsCatalog(dir string) bool { return Exists(dir, "catalog.json") && Exists(dir, "blobs") }

var manifestName = regexp.MustCompile(`(?i)\.(yaml|yml|json)$`)

// IsManifestName reports whether a name ends in .yaml, .yml or .json.
func IsManifestName(name string) bool { return manifestName.MatchString(name) }

// RealPath returns the absolute path, with every symbolic link followed.
func RealPath(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", PathError(path, err)
	}
	if filepath.IsAbs(resolved) {
		return resolved, nil
	}
	// The working directory may itself have been reached through a link.
	wd, err := os.Getwd()
	if err == nil {
		wd, err = filepath.EvalSymlinks(wd)
	}
	return filepath.Join(wd, resolved), err
}

// Within reports whether path is spelled as dir or something below it.
func Within(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && rel != ".." && !strings.HasPrefix(rel, ".."+string(filepath.Separator))
}

// CheckInside returns trust.ErrUntrusted if path, with its links followed, is not in dir.
func CheckInside(dir, path string) error {
	root, err := RealPath(dir)
	if err != nil {
		return err
	}
	target, err := RealPath(path)
	if err != nil {
		return err
	}
	if !Within(root, target) {
		return EscapeError("the source", path)
	}
	return nil
}

// EscapeError says that remote content names a path outside its repository.
func EscapeError(remote, path string) error {
	return fmt.Errorf("%w: %s names %q outside its repository, which remote content may never do",
		trust.ErrUntrusted, remote, path)
}

// PathError names the path once, and not the system call.
func PathError(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
