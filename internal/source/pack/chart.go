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

// chart stages a chart that a file in dir names. It is rendered once all sources are read.
func (r *reader) chart(ctx context.Context, s SourceSpec, dir string) error {
	source := helm.Source{
		Path: fetch.Resolve(dir, s.Path), Dir: dir, Chart: s.Chart, Repo: s.Repo, Version: s.Version, SHA256: s.SHA256,
		Values: r.opts.Values, Namespace: cmp.Or(r.opts.Namespace, s.Namespace), Release: s.Release,
		APIs: s.APIVersions,
	}
	if len(source.Values) == 0 {
		for _, path := range s.Values {
			if _, err := r.files.Tree(dir, fetch.Resolve(dir, path)); err != nil {
				return err
			}
			source.Values = append(source.Values, fetch.Resolve(dir, path))
		}
	}
	c, err := helm.Open(ctx, r.files, source)
	if err != nil {
		return err
	}
	others := r.charts
	r.charts = append(r.charts, c)
	if s.CreateNamespace || r.opts.CreateNamespace {
		r.namespaces = append(r.namespaces, c.Namespace())
	}
	common := c.Metadata.Supported
	for _, other := range others {
		common = common.Intersect(other.Metadata.Supported)
		if common.IsEmpty() {
			return fmt.Errorf("%s has kubeVersion %q, which leaves no Kubernetes version for it and chart %s (%q): "+
				"pack them apart", c, c.Metadata.KubeVersion, other.Metadata.Name, other.Metadata.KubeVersion)
		}
	}
	declared, _ := kube.ParseRange(r.meta.Kubernetes) // it was checked
	if r.meta.Kubernetes != "" && !declared.Intersect(c.Metadata.Supported).Equal(declared) {
		return fmt.Errorf("%s has kubeVersion %q, so helm will not render it for all of %q: "+
			"declare a range within that",
			c, c.Metadata.KubeVersion, r.meta.Kubernetes)
	}
	return nil
}

// adoptChartMetadata fills in what nothing else has declared.
func (r *reader) adoptChartMetadata() {
	r.rangeDeclared = r.meta.Kubernetes != ""
	limited := slices.DeleteFunc(slices.Clone(r.charts), func(c *helm.Chart) bool {
		return c.Metadata.KubeVersion == ""
	})
	if !r.rangeDeclared && len(limited) == 1 {
		r.meta.Kubernetes = limited[0].Metadata.KubeVersion
	} else if !r.rangeDeclared && len(limited) > 1 {
		common := kube.Any()
		for _, c := range limited {
			common = common.Intersect(c.Metadata.Supported)
		}
		r.meta.Kubernetes = common.String()
	}
	if len(r.charts) != 1 {
		return
	}
	chart := r.charts[0].Metadata
	if bundle.CheckName(chart.Name) == nil {
		r.meta.Name = cmp.Or(r.meta.Name, chart.Name)
	}
	r.meta.Version = cmp.Or(r.meta.Version, chart.Version)
	const longest = 200 // characters: a description is a line
	description := []rune(chart.Description)
	r.meta.Description = cmp.Or(r.meta.Description, string(description[:min(len(description), longest)]))
}

// noteNamespaces says which of the charts' namespaces the bundle leaves to the
// cluster. That is the default, as deleting the add-on would otherwise take along all else that lives there.
func (r *reader) noteNamespaces(objects []manifest.Object) {
	for _, c := range r.charts {
		id := manifest.ID{Kind: "Namespace", Name: c.Namespace()}
		created := slices.ContainsFunc(objects, func(o manifest.Object) bool { return o.ID() == id })
		if !created && id.Name != "default" && id.Name != "kube-system" {
			r.notef("%s does not create the namespace %q: "+
				"it must exist on each cluster, or else set createNamespace: true in %s",
				c, id.Name, SpecFile)
		}
	}
}
