package pack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// tree walks a local source. It is the one place that decides which files
// belong to a source, and where its symbolic links may lead.
type tree struct {
	*reader
	// roots are the real paths within which links may lead.
	roots []string
	// open holds the real paths of the directories being walked, and done of those finished.
	open, done map[string]bool
}

// newTree prepares to read path, which a file in dir names.
func (r *reader) newTree(dir, path string) (*tree, error) {
	root, err := realPath(dir)
	if err != nil {
		return nil, pathError(dir, err)
	}
	t := &tree{reader: r, roots: []string{root}, open: map[string]bool{}, done: map[string]bool{}}
	target, err := realPath(path)
	if err != nil {
		return nil, pathError(path, err)
	}
	if within(dir, path) {
		return t, t.checkLink(path, target)
	}
	t.roots = append(t.roots, target) // "../deploy" leaves in plain sight
	return t, r.confine(path)
}

// confine refuses a path that leads out of Options.Root.
func (r *reader) confine(path string) error {
	if r.opts.Root == "" {
		return nil
	}
	return CheckInside(r.opts.Root, path)
}

// CheckInside returns trust.ErrUntrusted if path, with its links followed, is not in dir.
func CheckInside(dir, path string) error {
	root, err := realPath(dir)
	if err != nil {
		return pathError(dir, err)
	}
	target, err := realPath(path)
	if err != nil {
		return pathError(path, err)
	}
	if !within(root, target) {
		return errLeavesClone("the source", path)
	}
	return nil
}

func (t *tree) checkLink(path, target string) error {
	if err := t.confine(path); err != nil {
		return err
	}
	if t.opts.AllowOutsideLinks || slices.ContainsFunc(t.roots, func(root string) bool { return within(root, target) }) {
		return nil
	}
	return fmt.Errorf("%s: a symbolic link that leaves the source, for %s: copy the file in, exclude the link, or pass --allow-outside-links", path, target)
}

// entry is a file or directory, with links followed.
type entry struct {
	path  string
	isDir bool
}

// list calls visit for each directory and each wanted file in dir, in order of name.
func (t *tree) list(ctx context.Context, dir string, wanted func(entry) bool, visit func(entry) error) error {
	target, err := realPath(dir)
	if err != nil {
		return pathError(dir, err)
	}
	if t.open[target] {
		return fmt.Errorf("%s: a loop of symbolic links: it leads back to %s", dir, target)
	}
	t.open[target] = true
	defer delete(t.open, target)
	names, err := os.ReadDir(dir)
	if err != nil {
		return pathError(dir, err)
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		path := filepath.Join(dir, name.Name())
		if name.Name() == ".git" || t.exclude.matches(path) {
			continue
		}
		info, statErr := os.Stat(path)
		e := entry{path: path, isDir: statErr == nil && info.IsDir()}
		isLink := name.Type()&fs.ModeSymlink != 0
		loops := isLink && statErr != nil && !errors.Is(statErr, fs.ErrNotExist) && !errors.Is(statErr, fs.ErrPermission)
		switch {
		case loops:
			return fmt.Errorf("%s: a loop of symbolic links, or one that leads through a file", path)
		case !wanted(e):
			continue
		case statErr != nil:
			return pathError(path, statErr)
		case !e.isDir && !info.Mode().IsRegular():
			return fmt.Errorf("%s: not a regular file", path) // a pipe would block for ever
		case isLink:
			if target, err := realPath(path); err != nil {
				return pathError(path, err)
			} else if err := t.checkLink(path, target); err != nil {
				return err
			}
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// manifests reads the objects in a directory and below it. As in Flux, a
// directory with a kustomization stands for what that builds.
func (t *tree) manifests(ctx context.Context, dir string) error {
	target, err := realPath(dir)
	if err != nil {
		return pathError(dir, err)
	}
	if t.done[target] {
		return nil // a second link to it would only bring twins
	}
	defer func() { t.done[target] = true }()
	if kustomizationIn(dir) != "" {
		return t.kustomize(ctx, dir)
	}
	return t.list(ctx, dir, t.mayHoldObjects, func(e entry) error {
		switch {
		case !e.isDir:
			return t.file(e.path)
		case slices.Contains(t.listed, e.path):
			return nil
		case isChart(e.path):
			return fmt.Errorf("%s: a Helm chart among manifests: name it under sources in %s, or exclude it", e.path, SpecFile)
		}
		return t.manifests(ctx, e.path)
	})
}

func (t *tree) mayHoldObjects(e entry) bool {
	name := filepath.Base(e.path)
	switch ext := strings.ToLower(filepath.Ext(name)); {
	case !e.isDir && ext != ".yaml" && ext != ".yml" && ext != ".json":
		if inner := strings.ToLower(filepath.Ext(strings.TrimSuffix(name, filepath.Ext(name)))); inner == ".yaml" || inner == ".yml" {
			t.notef("skipped %s: only .yaml, .yml and .json files are read", e.path)
		}
	case slices.Contains(specNames, name):
	case strings.HasPrefix(name, "."):
		t.notef("skipped %s: it is hidden", e.path)
	case e.isDir && isCatalog(e.path):
		t.notef("skipped %s: it is a catalog", e.path)
	case e.isDir && specIn(e.path) != "" && !t.isOpen(e.path):
		t.notef("skipped %s: it has a %s of its own", e.path, filepath.Base(specIn(e.path)))
	default:
		return true
	}
	return false
}

func (t *tree) isOpen(dir string) bool {
	target, err := realPath(dir)
	return err == nil && t.open[target]
}

func (t *tree) file(path string) error {
	data, err := t.readFile(path)
	if err != nil || isTar(data) {
		return err
	}
	objects, err := t.parse(path, data)
	if errors.Is(err, manifest.ErrNoObjects) || (err == nil && len(objects) == 0) {
		t.notef("skipped %s: it holds no Kubernetes objects", path)
		return nil
	} else if err != nil {
		return err
	}
	return t.add(objects)
}

func isCatalog(dir string) bool { return exists(dir, "catalog.json") && exists(dir, "blobs") }

func exists(elem ...string) bool {
	_, err := os.Stat(filepath.Join(elem...))
	return err == nil
}

func realPath(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err
	}
	// The working directory may itself have been reached through a link.
	wd, err := os.Getwd()
	if err == nil {
		wd, err = filepath.EvalSymlinks(wd)
	}
	return filepath.Join(wd, resolved), err
}

// within reports whether path is spelled as dir or something below it.
func within(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && rel != ".." && !strings.HasPrefix(rel, ".."+string(filepath.Separator))
}
