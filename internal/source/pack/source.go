package pack

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/internal/source/kustomize"
)

const stdinName = "<stdin>"

// displayName spells a source for messages.
func displayName(source string) string {
	if source == "-" {
		return stdinName
	}
	return fetch.Name(source)
}

// argument reads the source that the user named.
func (r *reader) argument(ctx context.Context, source string) error {
	switch {
	case source == "-":
		if r.opts.Stdin == nil {
			return errors.New("this command cannot read a source from standard input")
		}
		data, err := r.files.ReadAll(stdinName, r.opts.Stdin, 0)
		if err != nil {
			return err
		}
		return r.content(stdinName, data)
	case fetch.IsURL(source):
		data, err := r.download(ctx, source, r.opts.SHA256)
		if err != nil {
			return err
		}
		if r.opts.SHA256 == "" {
			r.notef("%s is not pinned: its sha256 is now %s", transport.Redact(source), fetch.SHA256(data))
		}
		return r.content(transport.Redact(source), data)
	case strings.Contains(source, "://"):
		return fmt.Errorf("%s is not a source: give a file, a directory, an https URL or -, and name a remote chart "+
			"in %s", transport.Redact(source), SpecFile)
	}
	info, err := os.Stat(source)
	if err != nil {
		return fetch.PathError(source, err)
	}
	switch name := filepath.Base(source); {
	case info.IsDir():
		return r.directory(ctx, source)
	case kustomize.IsFileName(name) || name == helm.ChartFile:
		return r.directory(ctx, filepath.Dir(source))
	case helm.IsArchive(name):
		return r.chart(ctx, SourceSpec{Path: name}, filepath.Dir(source))
	}
	data, err := r.files.ReadFile(source)
	if err != nil {
		return err
	}
	if slices.Contains(SpecNames, filepath.Base(source)) || isSpec(data) {
		return r.readSpec(ctx, source, data)
	}
	return r.content(source, data)
}

// content reads bytes that the user named: a manifest, or a packed bundle.
func (r *reader) content(name string, data []byte) error {
	if isTar(data) {
		if holdsCatalog(data) {
			return fmt.Errorf("%s %w", name, ErrCatalog)
		}
		return r.unpack(name, data)
	}
	return r.manifest(name, data)
}

func (r *reader) manifest(name string, data []byte) error {
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) || bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return fmt.Errorf("%s is compressed: unpack it, and name the manifests in it", name)
	}
	objects, err := r.parse(name, data)
	if err != nil {
		return err
	}
	if len(objects) == 0 {
		return fmt.Errorf("%s:1: %w: it is empty", name, ErrEmpty)
	}
	return r.add(objects)
}

func (r *reader) directory(ctx context.Context, dir string) error {
	path := specIn(dir)
	if path == "" {
		return r.sources(ctx, &specFile{dir: dir})
	}
	if _, err := r.files.Tree(dir, path); err != nil {
		return err
	}
	data, err := r.files.ReadFile(path)
	if err != nil {
		return err
	}
	return r.readSpec(ctx, path, data)
}

func (r *reader) readSpec(ctx context.Context, path string, data []byte) error {
	f, err := readSpec(path, data)
	if err != nil {
		return err
	}
	if err := r.declare(f); err != nil {
		return err
	}
	return r.sources(ctx, f)
}

func (r *reader) sources(ctx context.Context, f *specFile) error {
	r.files.Exclude.Base = f.dir
	if len(f.Sources) == 0 {
		if f.lines != nil && f.lines.Has("sources") && len(r.meta.Requires) > 0 {
			return nil // "sources: []" says that it is a set
		}
		err := r.local(ctx, SourceSpec{Path: "."}, f.dir)
		meantToHoldObjects := r.files.Exclude.MatchedAny() || helm.IsChart(f.dir) || kustomize.FileIn(f.dir) != ""
		if errors.Is(err, ErrEmpty) && len(r.meta.Requires) > 0 && !meantToHoldObjects {
			return nil
		}
		return err
	}
	for _, s := range f.Sources {
		r.listed = append(r.listed, fetch.Resolve(f.dir, cmp.Or(s.Path, s.Chart)))
	}
	for i, s := range f.Sources {
		if err := r.source(ctx, s, f.dir); err != nil {
			return f.lines.Errorf(fmt.Sprintf("sources[%d]", i), "%w", err)
		}
	}
	return nil
}

func (r *reader) source(ctx context.Context, s SourceSpec, dir string) error {
	switch {
	case s.Repo != "":
		return r.chart(ctx, s, dir)
	case s.Chart != "":
		s.Path = s.Chart
		if path := fetch.Resolve(dir, s.Path); !helm.IsChart(path) {
			return fmt.Errorf("%s is not a chart: give the repo that holds it, or a directory with a %s",
				path, helm.ChartFile)
		}
	case s.URL != "":
		data, err := r.download(ctx, s.URL, s.SHA256)
		if err != nil {
			return err
		}
		if s.SHA256 == "" {
			return fmt.Errorf("%s is not pinned: if what it holds now is right, add sha256: %q",
				transport.Redact(s.URL), fetch.SHA256(data))
		}
		return r.manifest(transport.Redact(s.URL), data)
	}
	return r.local(ctx, s, dir)
}

// local reads a path below dir, or one that is spelled out to lie elsewhere.
func (r *reader) local(ctx context.Context, s SourceSpec, dir string) error {
	path := fetch.Resolve(dir, s.Path)
	info, err := os.Stat(path)
	if err != nil {
		return fetch.PathError(path, err)
	}
	if name := filepath.Base(path); !info.IsDir() && (kustomize.IsFileName(name) || name == helm.ChartFile) {
		s.Path = filepath.Dir(s.Path)
		return r.local(ctx, s, dir)
	}
	dirs, err := r.files.Tree(dir, path)
	if err != nil {
		return err
	}
	before := len(r.objects)
	switch {
	case helm.IsChart(path):
		return r.chart(ctx, s, dir)
	case s.hasChartFields():
		err = errChartFields
	case !info.IsDir():
		var data []byte
		if data, err = r.files.ReadFile(path); err == nil {
			err = r.manifest(path, data)
		}
	default:
		t := tree{reader: r, dirs: dirs, done: map[string]bool{}}
		err = t.manifests(ctx, path)
	}
	if err == nil && len(r.objects) == before {
		return fmt.Errorf("%s: %w: %s", path, ErrEmpty, r.whyEmpty(path))
	}
	return err
}

func (r *reader) whyEmpty(path string) string {
	below, _ := os.ReadDir(path) // a file has nothing below it
	switch {
	case r.files.Exclude.MatchedAny():
		return "none is left after what is excluded"
	case slices.ContainsFunc(below, func(e os.DirEntry) bool { return specIn(filepath.Join(path, e.Name())) != "" }):
		return "the directories in it are bundles of their own: name one, or push them all as " +
			filepath.Join(path, "*")
	case kustomize.FileIn(path) != "":
		return "its kustomization builds none"
	case len(r.notes) > 0:
		return strings.Join(r.notes[:min(3, len(r.notes))], "; ")
	}
	return "it needs .yaml, .yml or .json manifests, a kustomization or a chart"
}

func isTar(data []byte) bool {
	const magicAt = 257
	return len(data) > magicAt && bytes.HasPrefix(data[magicAt:], []byte("ustar")) &&
		bytes.IndexByte(data[:magicAt], 0) >= 0
}

// holdsCatalog tells a mirror's archive from a packed bundle.
func holdsCatalog(data []byte) bool {
	for archive := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := archive.Next()
		if err != nil || filepath.Clean(header.Name) == layout.CatalogPath {
			return err == nil
		}
	}
}
