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

// Options say how to read a source. Those that bundlectl.yaml also has take the
// place of its values, but Requires, Exclude and PublicSecrets add to its lists.
type Options struct {
	Name, Version, Kubernetes string
	// Requires holds NAME or NAME@RANGE.
	Requires []string
	// Exclude holds globs of files to leave out.
	Exclude []string
	// PublicSecrets names Secrets that may be published although they look private.
	PublicSecrets []string
	// Values, Namespace and CreateNamespace apply to Helm charts.
	Values          []string
	Namespace       string
	CreateNamespace bool
	// SHA256 pins a source that is itself a URL.
	SHA256 string

	// PinImages adds each image's digest to its tag.
	PinImages bool
	// Published returns the variants that the catalog has of a version. If they were
	// packed from the same inputs, they are the result, and nothing is rendered.
	Published func(ctx context.Context, addon, version string) ([]*bundle.Bundle, error)
	// Repack says that the result may take the next build number, so tags are resolved anew.
	Repack bool

	// StandardConfigType is passed on to bundle.New.
	StandardConfigType bool
	// Draft makes up a name and version where none is declared, for commands that only look.
	Draft bool
	// Unpublished says that the bundle goes to no catalog, so it may hold private Secrets.
	Unpublished bool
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
	// Hooks holds the hooks, also those that only an installer gets.
	Hooks []manifest.Object
	// Notes say what was skipped or assumed. Compatibility has notes of its own.
	Notes []string
	// Variants holds every variant, oldest Kubernetes first, where there are
	// several. The Result itself then describes the last of them.
	Variants []*Result
	// Reused holds what Options.Published gave, if that is the result. Of the other fields, only Bundle is then set.
	Reused []*bundle.Bundle
}

// All returns the variants, or the Result itself if it has none.
func (r *Result) All() []*Result {
	if len(r.Variants) == 0 {
		return []*Result{r}
	}
	return r.Variants
}

// For returns the variant that is offered to a Kubernetes version, or nil. A minor
// that variants divide gets that of its first patch, as from a channel.
func (r *Result) For(cluster kube.Version) *Result {
	for _, variant := range r.All() {
		if own, _ := kube.ParseRange(variant.Bundle.Config.Variant); own.Overlaps(cluster) { // it was checked
			return variant
		}
	}
	return nil
}

// Source packs a source, or reads a file that was packed before.
func Source(ctx context.Context, source string, opts Options) (*Result, error) {
	r, err := read(ctx, source, opts)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.settleName(source); err != nil {
		return nil, err
	}
	if r.packed == nil {
		if r.meta.Provenance, err = r.provenance(); err != nil {
			return nil, err
		}
	}
	published, err := r.published(ctx)
	if err != nil {
		return nil, err
	}
	if packedFrom(published, r.meta.Provenance) {
		return &Result{Bundle: published[len(published)-1], Reused: published}, nil
	}
	if r.pinsImages() {
		if err := r.pinImages(ctx, published); err != nil {
			return nil, err
		}
	}
	// Only now is helm run.
	variants, err := r.render(ctx)
	if err != nil {
		return nil, err
	}
	return r.build(ctx, variants)
}

// Describe returns the Result for a bundle that was packed before.
func Describe(b *bundle.Bundle) (*Result, error) {
	objects, err := b.AllObjects()
	if err != nil {
		return nil, err
	}
	return describe(b, objects)
}

// describe takes the bundle's objects in every form.
func describe(b *bundle.Bundle, all []manifest.Object) (*Result, error) {
	compatibility, err := b.Config.Inference().Effective(b.Config.Kubernetes, all)
	if err != nil {
		return nil, err
	}
	result := &Result{Bundle: b, Compatibility: compatibility}
	seen := map[manifest.Ref]bool{}
	for _, o := range all {
		if _, isHook := o.Hook(); isHook && !seen[o.Ref()] {
			seen[o.Ref()] = true
			result.Hooks = append(result.Hooks, o)
		}
	}
	return result, nil
}

// reader gathers one bundle's metadata, objects and charts.
type reader struct {
	opts  Options
	files *fetch.Reader
	parse manifest.Parser
	// spec is empty if the source has no bundlectl.yaml.
	spec specFile
	meta bundle.Metadata
	// rangeDeclared says that the Kubernetes range is the publisher's, and not a chart's.
	rangeDeclared bool
	// listed holds the paths under sources, each of which is read in its own turn.
	listed []string

	// objects holds those of plain manifests and kustomizations.
	objects []manifest.Object
	charts  []*helm.Chart
	// namespaces holds the charts' namespaces that the bundle creates.
	namespaces []string
	// downloads holds the URLs that were read.
	downloads []bundle.Source
	// packed holds the variants, if the source is a file that was packed before.
	packed []*bundle.Bundle
	notes  []string
}

// read reads all that a source names, and runs no helm. The caller must close the reader.
func read(ctx context.Context, source string, opts Options) (*reader, error) {
	files, err := fetch.New(opts.Fetch)
	if err != nil {
		return nil, err
	}
	r := &reader{opts: opts, files: files, parse: manifest.Parse}
	if err := r.read(ctx, source); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *reader) close() {
	for _, c := range r.charts {
		c.Close()
	}
}

func (r *reader) read(ctx context.Context, source string) (err error) {
	if err := r.declare(nil); err != nil {
		return err
	}
	if err := r.argument(ctx, source); err != nil {
		return err
	}
	if option := r.opts.chartOption(); option != "" && len(r.charts) == 0 {
		return &OptionError{option, fmt.Errorf("it is for Helm charts, and %s has none", displayName(source))}
	}
	if r.opts.SHA256 != "" && !fetch.IsURL(source) {
		return &OptionError{"sha256", fmt.Errorf("it pins a URL, and %s is not one", displayName(source))}
	}
	for _, pattern := range r.files.Exclude.Unused() {
		r.notef("exclude %q matches no file", pattern)
	}
	r.adoptChartMetadata()
	r.meta.Version = cmp.Or(r.meta.Version, r.opts.DefaultVersion)
	r.objects, err = manifest.Canonical(r.objects)
	return err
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

// settleName makes sure that the bundle has a name and a version.
func (r *reader) settleName(source string) error {
	if r.meta.Name != "" && r.meta.Version != "" {
		return nil
	}
	guess := guessMetadata(source, r.objects)
	if !r.opts.Draft {
		return missingMetadata(source, r.meta, guess)
	}
	r.meta.Name, r.meta.Version = cmp.Or(r.meta.Name, guess.Name), cmp.Or(r.meta.Version, guess.Version)
	r.notef("%s does not declare both a name and a version, so it is taken as %s@%s",
		displayName(source), r.meta.Name, r.meta.Version)
	return nil
}

// unpack takes a packed file's bundles and metadata, so that options can override that too.
func (r *reader) unpack(name string, data []byte) (err error) {
	if r.packed, err = bundle.ReadVariants(bytes.NewReader(data)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	r.meta = r.packed[0].Config.Metadata
	if r.meta.Variant != "" {
		r.meta.Version, r.meta.Variant = bundle.BaseVersion(r.meta.Version), ""
	}
	return r.override()
}
