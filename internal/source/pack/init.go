package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/record"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// Initialized says what Init wrote.
type Initialized struct {
	Path, Name, Version string
	Objects             int
	Notes               []string
}

// Init writes a bundlectl.yaml for what is in dir, with the options' values
// and guesses for the rest. It never replaces one.
func Init(ctx context.Context, dir string, opts Options) (*Initialized, error) {
	path := filepath.Join(dir, SpecFile)
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: name the directory that holds it", dir)
	}
	if existing := specIn(dir); existing != "" {
		return nil, fmt.Errorf("%s exists: edit it, or remove it to start again", existing)
	}
	r, err := read(ctx, dir, opts)
	if errors.Is(err, ErrEmpty) || (err != nil && !fetch.Exists(dir)) {
		r = &reader{opts: opts, rangeDeclared: true}
		err = r.override()
		if len(opts.Requires) == 0 {
			r.notef("%s holds no objects yet: add manifests, or sources, or requires to make it a set", dir)
		}
	}
	if err != nil {
		return nil, err
	}
	defer r.close()
	variants, err := r.render(ctx)
	if missing, ok := errors.AsType[*record.MissingValuesError](err); ok {
		r.spec.Parameters = missing.Parameters
		r.notef("the chart has required values, which each cluster gives as parameters: " +
			"move any that is secret, or the same everywhere, to a values file")
		variants, err = r.render(ctx)
	}
	if err != nil {
		return nil, err
	}
	r.objects = variants[len(variants)-1].Objects
	guess := guessMetadata(dir, r.objects)
	r.meta.Name = cmp.Or(r.meta.Name, guess.Name)
	if r.meta.Version, err = bundle.NormalizeVersion(cmp.Or(r.meta.Version, guess.Version)); err != nil {
		return nil, err
	}
	text, err := r.draftSpec(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if err := atomicfile.Write(path, []byte(text), 0o644); err != nil {
		return nil, err
	}
	return &Initialized{
		Path: path, Name: r.meta.Name, Version: r.meta.Version, Objects: len(r.objects), Notes: r.notes,
	}, nil
}

// draftSpec writes text, not a marshalled Spec, for the sake of its comments.
func (r *reader) draftSpec(dir string) (string, error) {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	line("apiVersion: %s\nkind: %s\nname: %s\nversion: %s", document.APIVersion, SpecKind, r.meta.Name, r.meta.Version)
	if r.meta.Description != "" {
		line("description: %q", r.meta.Description)
	} else {
		line("# description: What it does, in a line")
	}
	if r.meta.Kubernetes != "" && !r.rangeDeclared {
		line("# kubernetes: %q # as the chart says", r.meta.Kubernetes)
	} else if r.meta.Kubernetes != "" {
		line("kubernetes: %q", r.meta.Kubernetes)
	} else {
		// Left as a comment: what is inferred is not a claim that anyone has made.
		example := ">=1.25"
		line("\n# The Kubernetes versions that you support.")
		if inferred := kube.Infer(r.objects).Range; !inferred.IsEmpty() && !inferred.Equal(kube.Any()) {
			example = inferred.String()
			line("# The manifests' kinds and fields alone allow %s.", example)
		}
		line("# kubernetes: %q", example)
	}
	if len(r.meta.Requires) > 0 {
		line("requires:")
		for _, req := range r.meta.Requires {
			line("- name: %s", req.Name)
			if req.Version != "" {
				line("  version: %q", req.Version)
			}
		}
	} else if needs := customKinds(r.objects); len(needs) > 0 {
		line("\n# Name the add-ons that provide %s.\n# requires: [{name: NAME, version: \">=1.0\"}]",
			strings.Join(needs, ", "))
	}
	if r.opts.chartOption() != "" {
		line("sources:\n- path: .\n  namespace: %s", cmp.Or(r.opts.Namespace, "default"))
		values, err := relativeTo(dir, r.opts.Values)
		if err != nil {
			return "", err
		}
		if len(values) > 0 {
			line("  values: %s", flowList(values))
		}
		if r.opts.CreateNamespace {
			line("  createNamespace: true")
		}
	}
	if len(r.spec.Parameters) > 0 {
		line("%s", record.ParameterLines(r.spec.Parameters))
	}
	if len(r.opts.Exclude) > 0 {
		line("exclude: %s", flowList(r.opts.Exclude))
	}
	return b.String(), nil
}

func customKinds(objects []manifest.Object) []string {
	b, err := bundle.New(bundle.Metadata{Name: "draft", Version: "0.0.0"}, objects, bundle.Options{})
	if err != nil {
		return nil // there are no objects
	}
	return b.Config.Needs
}

func relativeTo(dir string, paths []string) ([]string, error) {
	base, err := filepath.Abs(dir)
	var relative []string
	for _, path := range paths {
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err == nil {
			path, err = filepath.Rel(base, path)
		}
		relative = append(relative, filepath.ToSlash(path))
	}
	return relative, err
}

func flowList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
