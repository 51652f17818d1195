package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/trust"
)

// file is something that was read, and can name other files.
type file struct {
	// address is a path or a URL, and name the same as messages spell it.
	address, name string
	data          []byte
	// root is the real directory that its local references may not leave.
	root string
}

func (in *importer) read(ctx context.Context, address, root, sha256 string) (file, error) {
	data, err := in.files.Separate().Read(ctx, address, sha256)
	if err != nil && fetch.IsURL(address) {
		err = unreachable{err}
	}
	return file{address: address, name: fetch.Name(address), data: data, root: root}, err
}

// entryFiles returns the source itself or, of a directory, the YAML and JSON
// files below it that mention marker.
func (in *importer) entryFiles(ctx context.Context, source, marker string) ([]file, error) {
	if fetch.IsURL(source) {
		f, err := in.read(ctx, source, "", "")
		return []file{f}, err
	}
	info, err := os.Stat(source)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		f, err := in.read(ctx, source, filepath.Dir(source), "")
		return []file{f}, err
	}
	var files []file
	err = walk(source, func(path string, entry fs.DirEntry) error {
		if entry.Type()&fs.ModeSymlink != 0 {
			in.notef("%s is a symbolic link, so it is read only if another file names it; to import it, give it as "+
				"the source", path)
		}
		if !entry.Type().IsRegular() || !fetch.IsManifestName(path) {
			return nil
		}
		f, err := in.read(ctx, path, source, "")
		text, textErr := document.Text(path, f.data)
		if textErr != nil {
			text = f.data // whoever parses it will say what is wrong
		}
		if bytes.Contains(text, []byte(marker)) {
			files = append(files, f)
		}
		return err
	})
	return files, err
}

// walk visits what is below dir in order of name, but for hidden files.
func walk(dir string, visit func(path string, entry fs.DirEntry) error) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case name == "." || !strings.HasPrefix(entry.Name(), "."):
			return visit(filepath.Join(dir, filepath.FromSlash(name)), entry)
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
}

// follow reads the file that a reference in from names.
func (in *importer) follow(ctx context.Context, from file, reference, sha256 string) (file, error) {
	if fetch.IsURL(from.address) {
		base, err := url.Parse(from.address)
		if err != nil {
			return file{}, fmt.Errorf("%s is not a valid URL", from.name)
		}
		target, err := base.Parse(reference)
		if err != nil {
			return file{}, fmt.Errorf("%s names a file by something that is not a URL", from.name)
		}
		reference = target.String()
		if err := trust.AllowReference(from.address, reference); err != nil {
			return file{}, err
		}
	}
	if fetch.IsURL(reference) {
		return in.read(ctx, reference, "", sha256)
	}
	path, err := in.localPath(from, reference)
	if err != nil {
		return file{}, err
	}
	return in.read(ctx, path, from.root, sha256)
}

func (in *importer) localPath(from file, reference string) (string, error) {
	reference = strings.TrimPrefix(strings.ReplaceAll(reference, `\`, "/"), "file://")
	if scheme, _, found := strings.Cut(reference, "://"); found {
		return "", fmt.Errorf("%s names a file at %s://, and only local files and https are read: download it first",
			from.name, scheme)
	}
	dir, err := filepath.Abs(filepath.Dir(from.address))
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(from.address), filepath.FromSlash(reference))
	// A path from / starts at a working directory that the files do not record,
	// which is one of the directories above them.
	for up := filepath.Dir(from.address); strings.HasPrefix(reference, "/"); up = filepath.Join(up, "..") {
		if candidate := filepath.Join(up, filepath.FromSlash(reference)); fetch.Exists(candidate) {
			path = candidate
			break
		}
		if dir == filepath.Dir(dir) {
			break
		}
		dir = filepath.Dir(dir)
	}
	return path, in.checkInside(from.root, path)
}

func (in *importer) checkInside(root, path string) error {
	if in.files.AllowOutsideLinks || !fetch.Exists(path) {
		return nil
	}
	if err := fetch.CheckInside(root, path); errors.Is(err, trust.ErrUntrusted) {
		return fetch.Refusef(fetch.OutsideLinks, "%s is outside %s: import a directory that holds both", path, root)
	} else if err != nil {
		return err
	}
	return nil
}
