package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
)

func (h *Chart) stageChart(ctx context.Context, files *fetch.Reader, s Source) error {
	var archive []byte
	var err error
	switch {
	case s.Repo != "":
		h.name = fmt.Sprintf("chart %s %s", s.Chart, s.Version)
		archive, err = Download(ctx, files, s)
	case IsArchive(s.Path) && !fetch.Exists(s.Path, ChartFile):
		archive, err = files.ReadFile(s.Path)
	default:
		tree, err := files.Tree(s.Dir, s.Path)
		if err != nil {
			return err
		}
		h.chart = filepath.Join(h.scratch, "chart")
		return copyChart(ctx, tree, s.Path, h.chart, "")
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
func copyChart(ctx context.Context, t *fetch.Tree, from, to, below string) error {
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	wanted := func(e fetch.Entry) bool {
		name := filepath.Base(e.Path)
		if e.IsDir {
			return !fetch.IsCatalog(e.Path)
		}
		return below != "" || (name != "bundlectl.yaml" && name != "bundlectl.yml" && filepath.Ext(name) != ".tar")
	}
	return t.List(ctx, from, wanted, func(e fetch.Entry) error {
		name := filepath.Base(e.Path)
		if e.IsDir && below == "/charts" {
			return copyChart(ctx, t, e.Path, filepath.Join(to, name), "")
		} else if e.IsDir {
			return copyChart(ctx, t, e.Path, filepath.Join(to, name), below+"/"+name)
		}
		data, err := t.ReadFile(e.Path)
		if err != nil {
			return err
		}
		inTemplates := strings.HasPrefix(below+"/", "/templates/") || strings.HasPrefix(below+"/", "/crds/")
		switch {
		case name == "values.yaml" && below == "":
			data, err = cleanValues(e.Path, data)
		case name == ChartFile && below == "":
			data, err = cleanChartFile(e.Path, data)
		case inTemplates && !strings.HasPrefix(name, "."), below == "" && (name == "values.schema.json" || name == ".helmignore"):
			data, err = document.Text(e.Path, data)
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
		return json.Marshal(value)
	}
	return nil, fmt.Errorf("%s:1: the file is empty", name)
}

func (h *Chart) stageValues(files *fetch.Reader, paths []string) error {
	for i, path := range paths {
		data, err := files.ReadFile(path)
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
	var values []byte
	for node, err := range document.Nodes(name, data) {
		if err != nil {
			return nil, err
		}
		if node.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("%s:%d: values must be a mapping of keys to values", name, node.Line)
		}
		if values != nil {
			// Helm 3 would drop it, and Helm 4 merge it.
			return nil, fmt.Errorf("%s:%d: a second document starts here: give it as a values file of its own", name, node.Line)
		}
		value, err := document.NewConverter(name).Value(node)
		if err != nil {
			return nil, err
		}
		if values, err = json.Marshal(value); err != nil {
			return nil, err
		}
	}
	return values, nil
}
