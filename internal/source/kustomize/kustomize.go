// Package kustomize builds a kustomization with our decoding, errors, limits and source policy.
package kustomize

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/manifest"
)

// IsFileName reports whether a kustomization may have this name.
func IsFileName(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), name)
}

// FileIn returns the path of a directory's kustomization, or "".
func FileIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if fetch.Exists(dir, name) {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// schemaLock guards the OpenAPI schema that kustomize keeps in a global.
var schemaLock sync.Mutex

// kustomizeFS stands between kustomize and the disk. Kustomize reads every file
// through it, so this is where its input gets our decoding, our errors and our
// limits, and where remote references are fetched under our policy, not by it.
type kustomizeFS struct {
	filesys.FileSystem
	files *fetch.Tree
	ctx   context.Context // kustomize's calls bring none

	// dir is the top kustomization as the user spelled it, and realDir as kustomize does.
	dir, realDir string
	// roles says what each file is to the kustomization that named it.
	roles map[string]role
	// downloads holds fetched files under the paths that were made up for them.
	downloads map[string]download
	clones    []clone
	// origins says where the objects stood before kustomize changed them.
	origins map[origin]manifest.Object
	// prepared holds each file as kustomize gets it, and named what each kustomization lists as objects or bases.
	prepared map[preparedKey][]byte
	named    map[string][]string
	// counts holds the number of objects that each file has or generates.
	counts map[string]int
	// failure is the first error of ours. Kustomize would bury it, or pass over it.
	failure error
}

type preparedKey struct {
	path string
	role role
}

type origin struct{ kind, name string }

type download struct {
	address string
	data    []byte
}

// Build returns the objects that the kustomization in dir builds, as parse reads them.
func Build(ctx context.Context, files *fetch.Tree, dir string, parse manifest.Parser) ([]manifest.Object, error) {
	realDir, err := fetch.RealPath(dir)
	if err != nil {
		return nil, err
	}
	k := &kustomizeFS{
		FileSystem: filesys.MakeFsOnDisk(), files: files, ctx: ctx, dir: dir, realDir: realDir,
		roles: map[string]role{}, downloads: map[string]download{}, origins: map[origin]manifest.Object{},
		prepared: map[preparedKey][]byte{}, named: map[string][]string{}, counts: map[string]int{},
	}
	if err := k.checkBase(realDir); err != nil {
		return nil, err
	}
	defer k.removeClones()
	if _, err := k.measure(realDir, map[string]size{}); err != nil {
		return nil, err
	}
	built, err := k.build()
	if k.failure != nil {
		return nil, k.failure
	} else if err != nil {
		return nil, fmt.Errorf("%s: kustomize: %w", FileIn(dir), err)
	}
	var all []manifest.Object
	for _, resource := range built.Resources() {
		data, err := resource.MarshalJSON()
		if err != nil {
			return nil, fmt.Errorf("%s: kustomize: %s: %w", FileIn(dir), resource.CurId(), err)
		}
		from := k.originOf(resource.GetKind(), resource.GetName())
		objects, err := parse(from.File, data)
		if err != nil {
			return nil, fmt.Errorf("%s builds a faulty %s %q: %w",
				FileIn(dir), resource.GetKind(), resource.GetName(), atLine(from, err))
		}
		for i := range objects {
			objects[i].Line = from.Line
		}
		all = append(all, objects...)
	}
	return all, nil
}

// originOf falls back on the kustomization for what that generated or renamed.
func (k *kustomizeFS) originOf(kind, name string) manifest.Object {
	if from, found := k.origins[origin{kind, name}]; found {
		return from
	}
	return manifest.Object{File: FileIn(k.dir), Line: 1}
}

// atLine moves an error in a one-line JSON object to the line that the object came from.
func atLine(from manifest.Object, err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		return fmt.Errorf("%s: %w", from.Position(), cause)
	}
	return err
}

func (k *kustomizeFS) build() (built resmap.ResMap, err error) {
	schemaLock.Lock()
	defer schemaLock.Unlock()
	defer func() {
		if cause := recover(); cause != nil { // it panics on some malformed patches
			err = fmt.Errorf("%v", cause)
		}
	}()
	opts := krusty.MakeDefaultOptions()
	if k.files.AllowOutsideLinks {
		opts.LoadRestrictions = types.LoadRestrictionsNone
	}
	return krusty.MakeKustomizer(opts).Run(k, k.realDir)
}

// CleanedAbs makes downloads look like files.
func (k *kustomizeFS) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if _, found := k.downloads[path]; found {
		return filesys.ConfirmedDir(filepath.Dir(path)), filepath.Base(path), nil
	}
	return k.FileSystem.CleanedAbs(path)
}

// ReadFile gives kustomize a file in the form that its role calls for.
func (k *kustomizeFS) ReadFile(path string) ([]byte, error) {
	if k.failure == nil {
		k.failure = k.ctx.Err()
	}
	if k.failure != nil {
		return nil, k.failure
	}
	key := preparedKey{path, k.roles[path]}
	if data, done := k.prepared[key]; done {
		return data, nil
	}
	fetched, isDownload := k.downloads[path]
	data := fetched.data
	if !isDownload {
		// Kustomize tries paths that it does not expect to be files.
		if info, err := os.Stat(path); err != nil {
			return nil, err
		} else if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a file", k.spell(path))
		}
		read := k.files.ReadFile
		if k.cloneOf(path) != nil {
			read = k.files.ReadAnyFile // reference has confined it to its clone
		}
		data, k.failure = read(path)
	}
	if k.failure == nil {
		data, k.failure = k.prepare(path, data)
		k.prepared[key] = data
	}
	return data, k.failure
}

// spell gives a path that kustomize uses as the user would write it.
func (k *kustomizeFS) spell(path string) string {
	if fetched, found := k.downloads[path]; found {
		return transport.Redact(fetched.address)
	}
	if c := k.cloneOf(path); c != nil {
		rel, _ := filepath.Rel(c.dir, path)
		return transport.Redact(c.address) + "//" + filepath.ToSlash(rel)
	}
	if rel, err := filepath.Rel(k.realDir, path); err == nil {
		return filepath.Join(k.dir, rel)
	}
	return path
}
