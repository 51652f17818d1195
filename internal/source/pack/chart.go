package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

const chartFileName = "Chart.yaml"

// chartFile is what we take from Chart.yaml.
type chartFile struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
	KubeVersion string `json:"kubeVersion"`

	supported kube.Range
}

func isChartArchive(name string) bool {
	return strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz")
}

func isChart(path string) bool { return exists(path, chartFileName) || isChartArchive(path) }

// chart renders a chart with the user's helm. Helm sees only copies, in a
// scratch directory, of files that were fetched and checked here.
func (r *reader) chart(ctx context.Context, s SourceSpec, dir string) error {
	scratch, err := os.MkdirTemp("", "bundlectl-chart-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	h, err := newHelm(scratch, cmp.Or(r.opts.Namespace, s.Namespace, "default"), r.parse)
	if err != nil {
		return err
	}
	if err := r.stageChart(ctx, h, s, dir); err != nil {
		return err
	}
	if err := r.stageValues(h, s, dir); err != nil {
		return err
	}
	chart, err := h.describe(ctx)
	if err != nil {
		return err
	}
	h.release = cmp.Or(s.Release, chart.Name)
	common := chart.supported
	for _, other := range r.charts {
		if common = common.Intersect(other.supported); common.IsEmpty() {
			return fmt.Errorf("%s has kubeVersion %q, which leaves no Kubernetes version for it and chart %s (%q): pack them apart", h.name, chart.KubeVersion, other.Name, other.KubeVersion)
		}
	}
	r.charts = append(r.charts, chart)

	across := chart.supported
	if r.meta.Kubernetes != "" {
		if across, err = kube.ParseRange(r.meta.Kubernetes); err != nil {
			return err
		}
	}
	result, err := h.renderAcross(ctx, across, chart)
	if err != nil {
		return err
	}
	r.notes = append(r.notes, result.notes...)
	if len(result.objects) == 0 {
		return fmt.Errorf("%s: %w: the chart renders none with these values", h.name, ErrEmpty)
	}
	return r.add(r.withNamespace(result.objects, h, s.CreateNamespace))
}

func (r *reader) stageChart(ctx context.Context, h *helm, s SourceSpec, dir string) (err error) {
	var archive []byte
	if s.Repo != "" {
		h.name = fmt.Sprintf("chart %s %s", s.Chart, s.Version)
		archive, err = r.fetchChart(ctx, s)
	} else if h.name = resolve(dir, s.Path); isChartArchive(h.name) && !exists(h.name, chartFileName) {
		archive, err = r.readFile(h.name)
	} else {
		t, err := r.newTree(dir, h.name)
		if err != nil {
			return err
		}
		h.chart = filepath.Join(h.scratch, "chart")
		return t.copyChart(ctx, h.name, h.chart, "")
	}
	if err != nil {
		return err
	}
	h.chart = filepath.Join(h.scratch, "chart.tgz")
	return os.WriteFile(h.chart, archive, 0o600)
}

// copyChart gives templates and YAML one encoding, since charts hash their own
// templates into annotations. Other files are data, and are copied as they are.
// below is the path from the top of the chart, or of the subchart, that from is in.
func (t *tree) copyChart(ctx context.Context, from, to, below string) error {
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	wanted := func(e entry) bool {
		name := filepath.Base(e.path)
		if e.isDir {
			return !isCatalog(e.path)
		}
		return below != "" || (!slices.Contains(specNames, name) && filepath.Ext(name) != ".tar")
	}
	return t.list(ctx, from, wanted, func(e entry) error {
		name := filepath.Base(e.path)
		if e.isDir && below == "/charts" {
			return t.copyChart(ctx, e.path, filepath.Join(to, name), "")
		} else if e.isDir {
			return t.copyChart(ctx, e.path, filepath.Join(to, name), below+"/"+name)
		}
		data, err := t.readFile(e.path)
		if err != nil {
			return err
		}
		inTemplates := strings.HasPrefix(below+"/", "/templates/") || strings.HasPrefix(below+"/", "/crds/")
		switch {
		case name == "values.yaml" && below == "":
			data, err = cleanValues(e.path, data)
		case name == chartFileName && below == "":
			data, err = cleanChartFile(e.path, data)
		case inTemplates && !strings.HasPrefix(name, "."), below == "" && (name == "values.schema.json" || name == ".helmignore"):
			data, err = document.Text(e.path, data)
		}
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, name), data, 0o600)
	})
}

// cleanChartFile quotes the versions, which helm would read as numbers: 1.10 as 1.1.
func cleanChartFile(name string, data []byte) ([]byte, error) {
	for node, err := range document.Nodes(name, data) {
		if err != nil {
			return nil, err
		}
		for _, key := range []string{"version", "appVersion", "kubeVersion"} {
			if value := document.Field(node, key); value != nil && value.Kind == yaml.ScalarNode && value.Style == 0 {
				value.Style = yaml.DoubleQuotedStyle
			}
		}
		value, err := document.NewConverter(name).Value(node)
		if err != nil {
			return nil, err
		}
		return joinJSON([]any{value})
	}
	return nil, fmt.Errorf("%s:1: the file is empty", name)
}

func (r *reader) stageValues(h *helm, s SourceSpec, dir string) error {
	paths := r.opts.Values
	if len(paths) == 0 {
		for _, path := range s.Values {
			if _, err := r.newTree(dir, resolve(dir, path)); err != nil {
				return err
			}
			paths = append(paths, resolve(dir, path))
		}
	}
	for i, path := range paths {
		data, err := r.readFile(path)
		if err == nil {
			data, err = cleanValues(path, data)
		}
		if err != nil {
			return err
		}
		h.values = append(h.values, filepath.Join(h.scratch, fmt.Sprintf("values-%d.yaml", i)))
		if err := os.WriteFile(h.values[i], data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// cleanValues reads values as helm does, by Kubernetes' rules, but with our errors.
func cleanValues(name string, data []byte) ([]byte, error) {
	var docs []any
	for node, err := range document.Nodes(name, data) {
		if err != nil {
			return nil, err
		}
		if node.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("%s:%d: values must be a mapping of keys to values", name, node.Line)
		}
		if len(docs) == 1 {
			// Helm 3 would drop it, and Helm 4 merge it.
			return nil, fmt.Errorf("%s:%d: a second document starts here: give it as a values file of its own", name, node.Line)
		}
		value, err := document.NewConverter(name).Value(node)
		if err != nil {
			return nil, err
		}
		docs = append(docs, value)
	}
	return joinJSON(docs)
}

func (h *helm) describe(ctx context.Context) (chart chartFile, err error) {
	out, err := h.run(ctx, "show", "chart", h.chart)
	if err != nil {
		return chart, err
	}
	for node, err := range document.Nodes(h.name, out) {
		if err == nil {
			_, err = document.Decode(h.name, node, &chart)
		}
		if err != nil {
			return chart, err
		}
	}
	if chart.Name == "" {
		return chart, errors.New(h.name + ": the chart has no name")
	}
	if chart.supported, err = kube.ParseRange(chart.KubeVersion); err != nil {
		return chart, fmt.Errorf("%s: kubeVersion: %w", h.name, err)
	}
	return chart, nil
}

// adoptChartMetadata fills in what nothing else has declared.
func (r *reader) adoptChartMetadata() {
	limited := slices.DeleteFunc(slices.Clone(r.charts), func(c chartFile) bool { return c.KubeVersion == "" })
	if r.meta.Kubernetes == "" && len(limited) > 0 {
		r.meta.Kubernetes = limited[0].KubeVersion
		if common := kube.Any(); len(limited) > 1 {
			for _, c := range limited {
				common = common.Intersect(c.supported)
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
