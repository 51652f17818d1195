package pack

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/internal/source/kustomize"
	"bundlectl.dev/pkg/manifest"
)

// tree reads the manifests in a local directory.
type tree struct {
	*reader
	dirs *fetch.Tree
	// done holds the real paths of the directories that were read.
	done map[string]bool
}

// manifests reads the objects in a directory and below it. As in Flux, a
// directory with a kustomization stands for what that builds.
func (t *tree) manifests(ctx context.Context, dir string) error {
	target, err := fetch.RealPath(dir)
	if err != nil {
		return err
	}
	if t.done[target] {
		return nil // a second link to it would only bring twins
	}
	defer func() { t.done[target] = true }()
	if kustomize.FileIn(dir) != "" {
		objects, err := kustomize.Build(ctx, t.dirs, dir, t.parse)
		if err != nil {
			return err
		}
		return t.add(objects)
	}
	return t.dirs.List(ctx, dir, t.mayHoldObjects, func(e fetch.Entry) error {
		switch {
		case !e.IsDir:
			return t.file(e.Path)
		case slices.Contains(t.listed, e.Path):
			return nil
		case helm.IsChart(e.Path):
			return fmt.Errorf("%s: a Helm chart among manifests: name it under sources in %s, or exclude it",
				e.Path, SpecFile)
		}
		return t.manifests(ctx, e.Path)
	})
}

func (t *tree) mayHoldObjects(e fetch.Entry) bool {
	name := filepath.Base(e.Path)
	switch ext := strings.ToLower(filepath.Ext(name)); {
	case !e.IsDir && ext != ".yaml" && ext != ".yml" && ext != ".json":
		inner := strings.ToLower(filepath.Ext(strings.TrimSuffix(name, filepath.Ext(name))))
		if inner == ".yaml" || inner == ".yml" {
			t.notef("skipped %s: only .yaml, .yml and .json files are read", e.Path)
		}
	case slices.Contains(SpecNames, name):
	case strings.HasPrefix(name, "."):
		t.notef("skipped %s: it is hidden", e.Path)
	case e.IsDir && fetch.IsCatalog(e.Path):
		t.notef("skipped %s: it is a catalog", e.Path)
	case e.IsDir && specIn(e.Path) != "" && !t.dirs.IsOpen(e.Path):
		t.notef("skipped %s: it has a %s of its own", e.Path, filepath.Base(specIn(e.Path)))
	default:
		return true
	}
	return false
}

func (t *tree) file(path string) error {
	data, err := t.files.ReadFile(path)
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
