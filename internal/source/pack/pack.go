// Package pack turns a source into a bundle: a manifest file, a directory, a
// kustomization, a URL, a Helm chart or standard input, with the metadata of
// its bundlectl.yaml. Storing bundles is left to the publish package.
package pack

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// Options say how to read a source. Those that bundlectl.yaml also has take the place of its values.
type Options struct {
	Name, Version, Kubernetes string
	// Requires holds NAME or NAME@RANGE.
	Requires []string
	// Exclude holds globs of files to leave out.
	Exclude []string
	// Values and Namespace apply to Helm charts.
	Values    []string
	Namespace string
	// SHA256 pins a source that is itself a URL.
	SHA256 string

	// StandardConfigType is passed on to bundle.New.
	StandardConfigType bool
	// Draft makes up a name and version where none is declared, for commands that only look.
	Draft bool
	// DefaultVersion is the version where none is declared.
	DefaultVersion string
	// Stdin is read for the source "-".
	Stdin io.Reader

	// Fetch says what may be read.
	Fetch fetch.Options
}

// Result is a packed source.
type Result struct {
	Bundle        *bundle.Bundle
	Compatibility kube.Compatibility
	// Notes say what was skipped or assumed. Compatibility has notes of its own.
	Notes []string
	// Variants holds every variant, oldest Kubernetes first, where there are
	// several. The Result itself then describes the last of them.
	Variants []*Result
}

// All returns the variants, or the Result itself if it has none.
func (r *Result) All() []*Result {
	if len(r.Variants) == 0 {
		return []*Result{r}
	}
	return r.Variants
}

// Source packs a source, or reads a file that was packed before.
func Source(ctx context.Context, source string, opts Options) (*Result, error) {
	r, err := read(ctx, source, opts)
	if err != nil {
		return nil, err
	}
	b, err := r.bundle(source)
	if err != nil {
		return nil, err
	}
	compatibility, err := kube.Effective(b.Config.Kubernetes, r.objects)
	if err != nil {
		return nil, err
	}
	compatibility.Warnings = append(compatibility.Warnings, lint(r.objects)...)
	return &Result{Bundle: b, Compatibility: compatibility, Notes: append(r.notes, imageNotes(r.meta, r.objects)...)}, nil
}

// Describe returns the Result for a bundle that was packed before.
func Describe(b *bundle.Bundle) (*Result, error) {
	objects, err := b.AllObjects()
	if err != nil {
		return nil, err
	}
	compatibility, err := kube.Effective(b.Config.Kubernetes, objects)
	if err != nil {
		return nil, err
	}
	return &Result{Bundle: b, Compatibility: compatibility}, nil
}

// reader gathers one bundle's metadata and objects.
type reader struct {
	opts  Options
	meta  bundle.Metadata
	files *fetch.Reader
	parse manifest.Parser
	// packed is set if the source is a file that was packed before.
	packed *bundle.Bundle
	// listed holds the paths under sources, each of which is read in its own turn.
	listed []string
	// charts holds the Chart.yaml of each chart that was read.
	charts []helm.Metadata

	objects []manifest.Object
	notes   []string
}

func read(ctx context.Context, source string, opts Options) (*reader, error) {
	files, err := fetch.New(opts.Fetch)
	if err != nil {
		return nil, err
	}
	r := &reader{opts: opts, files: files, parse: manifest.Parse}
	if err := r.declare(nil); err != nil {
		return nil, err
	}
	if err := r.argument(ctx, source); err != nil {
		return nil, err
	}
	if option := opts.chartOption(); option != "" && len(r.charts) == 0 {
		return nil, &OptionError{option, fmt.Errorf("it is for Helm charts, and %s has none", displayName(source))}
	}
	if opts.SHA256 != "" && !fetch.IsURL(source) {
		return nil, &OptionError{"sha256", fmt.Errorf("it pins a URL, and %s is not one", displayName(source))}
	}
	for _, pattern := range r.files.Exclude.Unused() {
		r.notef("exclude %q matches no file", pattern)
	}
	r.adoptChartMetadata()
	r.meta.Version = cmp.Or(r.meta.Version, opts.DefaultVersion)
	r.objects, err = manifest.Canonical(r.objects)
	return r, err
}

func (r *reader) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.notes[max(0, len(r.notes)-16):], note) {
		r.notes = append(r.notes, note)
	}
}

func (r *reader) add(objects []manifest.Object) error {
	if room := manifest.MaxObjects - len(r.objects); len(objects) > room {
		return fmt.Errorf("%s: more than %d objects, the limit for a bundle", objects[room].Position(), manifest.MaxObjects)
	}
	r.objects = append(r.objects, objects...)
	return nil
}

func (r *reader) bundle(source string) (*bundle.Bundle, error) {
	if r.meta.Name == "" || r.meta.Version == "" {
		guess := guessMetadata(source, r.objects)
		if !r.opts.Draft {
			return nil, missingMetadata(source, r.meta, guess)
		}
		r.meta.Name, r.meta.Version = cmp.Or(r.meta.Name, guess.Name), cmp.Or(r.meta.Version, guess.Version)
		r.notef("%s does not declare both a name and a version, so it is taken as %s@%s", displayName(source), r.meta.Name, r.meta.Version)
	}
	if r.packed != nil && !r.opts.StandardConfigType {
		unchanged := r.packed.Config
		unchanged.Metadata = r.meta
		if unchanged.Same(r.packed.Config) {
			return r.packed, nil
		}
	}
	return bundle.New(r.meta, r.objects, bundle.Options{StandardConfigType: r.opts.StandardConfigType})
}

// unpack takes a packed file's objects and metadata, so that flags can override them too.
func (r *reader) unpack(name string, data []byte) (err error) {
	if r.packed, err = bundle.ReadArchive(bytes.NewReader(data)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if r.objects, err = r.packed.Objects(); err != nil {
		return err
	}
	r.meta = r.packed.Config.Metadata
	return r.override()
}
