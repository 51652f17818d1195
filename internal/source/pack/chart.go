package pack

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// chart reads a chart that a file in dir names.
func (r *reader) chart(ctx context.Context, s SourceSpec, dir string) error {
	source := helm.Source{
		Path: fetch.Resolve(dir, s.Path), Dir: dir, Chart: s.Chart, Repo: s.Repo, Version: s.Version, SHA256: s.SHA256,
		Values: r.opts.Values, Namespace: cmp.Or(r.opts.Namespace, s.Namespace), Release: s.Release,
	}
	if len(source.Values) == 0 {
		for _, path := range s.Values {
			if _, err := r.files.Tree(dir, fetch.Resolve(dir, path)); err != nil {
				return err
			}
			source.Values = append(source.Values, fetch.Resolve(dir, path))
		}
	}
	h, err := helm.Open(ctx, r.files, source, r.parse)
	if err != nil {
		return err
	}
	defer h.Close()
	common := h.Metadata.Supported
	for _, other := range r.charts {
		common = common.Intersect(other.Supported)
		if common.IsEmpty() {
			return fmt.Errorf("%s has kubeVersion %q, which leaves no Kubernetes version for it and chart %s (%q): "+
				"pack them apart", h, h.Metadata.KubeVersion, other.Name, other.KubeVersion)
		}
	}
	r.charts = append(r.charts, h.Metadata)

	across := h.Metadata.Supported
	if r.meta.Kubernetes != "" {
		if across, err = kube.ParseRange(r.meta.Kubernetes); err != nil {
			return err
		}
	}
	objects, notes, err := h.Render(ctx, across)
	if err != nil {
		return err
	}
	r.notes = append(r.notes, notes...)
	if len(objects) == 0 {
		return fmt.Errorf("%s: %w: the chart renders none with these values", h, ErrEmpty)
	}
	return r.add(r.withNamespace(objects, h, s.CreateNamespace))
}

// withNamespace adds the chart's Namespace if asked to. It is not the default,
// as deleting the add-on would then take along all else that lives there.
func (r *reader) withNamespace(objects []manifest.Object, h *helm.Chart, create bool) []manifest.Object {
	id := manifest.ID{Kind: "Namespace", Name: h.Namespace()}
	isIt := func(o manifest.Object) bool { return o.ID() == id }
	switch {
	case slices.ContainsFunc(objects, isIt) || slices.ContainsFunc(r.objects, isIt):
	case create:
		return append(objects, manifest.Object{File: h.String(), Content: map[string]any{
			"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": h.Namespace()},
		}})
	case h.Namespace() != "default" && h.Namespace() != "kube-system":
		r.notef("%s does not create the namespace %q: it must exist on each cluster, or else set createNamespace: true in %s", h.String(), h.Namespace(), SpecFile)
	}
	return objects
}

// adoptChartMetadata fills in what nothing else has declared.
func (r *reader) adoptChartMetadata() {
	limited := slices.DeleteFunc(slices.Clone(r.charts), func(c helm.Metadata) bool { return c.KubeVersion == "" })
	if r.meta.Kubernetes == "" && len(limited) > 0 {
		r.meta.Kubernetes = limited[0].KubeVersion
		if common := kube.Any(); len(limited) > 1 {
			for _, c := range limited {
				common = common.Intersect(c.Supported)
			}
			r.meta.Kubernetes = common.String()
		}
	}
	if len(r.charts) != 1 {
		return
	}
	chart := r.charts[0]
	if bundle.CheckName(chart.Name) == nil {
		r.meta.Name = cmp.Or(r.meta.Name, chart.Name)
	}
	r.meta.Version = cmp.Or(r.meta.Version, chart.Version)
	const longest = 200 // characters: a description is a line
	description := []rune(chart.Description)
	r.meta.Description = cmp.Or(r.meta.Description, string(description[:min(len(description), longest)]))
}
