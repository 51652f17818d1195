package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Tree walks a local source. It is the one place that decides which files
// belong to a source, and where its symbolic links may lead.
type Tree struct {
	*Reader
	// roots are the real paths within which links may lead.
	roots []string
	// open holds the real paths of the directories being listed.
	open map[string]bool
}

// Tree prepares to read path, which a file in dir names.
func (r *Reader) Tree(dir, path string) (*Tree, error) {
	root, err := RealPath(dir)
	if err != nil {
		return nil, err
	}
	target, err := RealPath(path)
	if err != nil {
		return nil, err
	}
	t := &Tree{Reader: r, roots: []string{root}, open: map[string]bool{}}
	if Within(dir, path) {
		return t, t.CheckLink(path, target)
	}
	t.roots = append(t.roots, target) // "../deploy" leaves in plain sight
	return t, r.confine(path)
}

// confine refuses a path that leads out of Options.Root.
func (r *Reader) confine(path string) error {
	if r.Root == "" {
		return nil
	}
	return CheckInside(r.Root, path)
}

// CheckLink refuses a path whose real path, target, is outside the tree.
func (t *Tree) CheckLink(path, target string) error {
	if err := t.confine(path); err != nil {
		return err
	}
	if t.AllowOutsideLinks || slices.ContainsFunc(t.roots, func(root string) bool { return Within(root, target) }) {
		return nil
	}
	return Refusef(OutsideLinks, "%s: a symbolic link that leaves the source, for %s: "+
		"copy the file in or exclude the link",
		path, target)
}

// Entry is a file or directory, with links followed.
type Entry struct {
	Path  string
	IsDir bool
}

// IsOpen reports whether a directory is being listed.
func (t *Tree) IsOpen(dir string) bool {
	target, err := RealPath(dir)
	return err == nil && t.open[target]
}

// List calls visit for each wanted entry of dir, in order of name.
func (t *Tree) List(ctx context.Context, dir string, wanted func(Entry) bool, visit func(Entry) error) error {
	target, err := RealPath(dir)
	if err != nil {
		return err
	}
	if t.open[target] {
		return fmt.Errorf("%s: a loop of symbolic links: it leads back to %s", dir, target)
	}
	t.open[target] = true
	defer delete(t.open, target)
	names, err := os.ReadDir(dir)
	if err != nil {
		return PathError(dir, err)
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		path := filepath.Join(dir, name.Name())
		if name.Name() == ".git" || t.Exclude.Matches(path) {
			continue
		}
		info, statErr := os.Stat(path)
		e := Entry{Path: path, IsDir: statErr == nil && info.IsDir()}
		isLink := name.Type()&fs.ModeSymlink != 0
		switch {
		case isLink && statErr != nil && !errors.Is(statErr, fs.ErrNotExist) && !errors.Is(statErr, fs.ErrPermission):
			return fmt.Errorf("%s: a loop of symbolic links, or one that leads through a file", path)
		case !wanted(e):
			continue
		case statErr != nil:
			return PathError(path, statErr)
		case !e.IsDir && !info.Mode().IsRegular():
			return fmt.Errorf("%s: not a regular file", path) // a pipe would block for ever
		case isLink:
			target, err := RealPath(path)
			if err != nil {
				return err
			}
			if err := t.CheckLink(path, target); err != nil {
				return err
			}
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}
