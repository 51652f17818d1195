package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/kube"
)

// stage copies the chart and its values to the scratch directory, and scans them on the way.
func (c *Chart) stage(ctx context.Context, files *fetch.Reader) error {
	if err := c.stageChart(ctx, files); err != nil {
		return err
	}
	if c.Metadata.Name == "" {
		return fmt.Errorf("%s: it has no %s that names the chart", c, ChartFile)
	}
	var err error
	if c.Metadata.Supported, err = kube.ParseRange(c.Metadata.KubeVersion); err != nil {
		return fmt.Errorf("%s: kubeVersion: %w", c, err)
	}
	for i, path := range c.source.Values {
		data, err := files.ReadFile(path)
		if err == nil {
			data, err = cleanValues(path, data)
		}
		if err != nil {
			return err
		}
		c.scanner.scan(path, strings.ReplaceAll(string(data), `\"`, `"`))
		c.values = append(c.values, filepath.Join(c.scratch, fmt.Sprintf("values-%d.yaml", i)))
		if err := os.WriteFile(c.values[i], data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (c *Chart) stageChart(ctx context.Context, files *fetch.Reader) error {
	var archive []byte
	var err error
	switch s := c.source; {
	case s.Repo != "":
		archive, err = Download(ctx, files, s)
	case IsArchive(s.Path) && !fetch.Exists(s.Path, ChartFile):
		archive, err = files.ReadFile(s.Path)
	default:
		tree, err := files.Tree(s.Dir, s.Path)
		if err != nil {
			return err
		}
		c.path = filepath.Join(c.scratch, "chart")
		return c.copyDirectory(ctx, tree, s.Path, "")
	}
	if err == nil {
		archive, err = c.copyArchive(files.Separate(), archive, "")
	}
	if err != nil {
		return err
	}
	c.path = filepath.Join(c.scratch, "chart.tgz")
	return os.WriteFile(c.path, archive, 0o600)
}

// inChart returns a file's path from the top of the chart or subchart that it is in.
func inChart(name string) string {
	for {
		parts := strings.SplitN(name, "/", 3)
		if len(parts) < 3 || parts[0] != "charts" {
			return name
		}
		name = parts[2]
	}
}

// copyDirectory copies the directory at name, a path from the top of the chart.
func (c *Chart) copyDirectory(ctx context.Context, tree *fetch.Tree, from, name string) error {
	if err := os.Mkdir(filepath.Join(c.path, name), 0o700); err != nil {
		return err
	}
	wanted := func(e fetch.Entry) bool {
		if e.IsDir {
			return !fetch.IsCatalog(e.Path)
		}
		file := inChart(path.Join(name, filepath.Base(e.Path)))
		isOurs := file == "bundlectl.yaml" || file == "bundlectl.yml" || path.Ext(file) == ".tar"
		return strings.Contains(file, "/") || !isOurs
	}
	return tree.List(ctx, from, wanted, func(e fetch.Entry) error {
		name := path.Join(name, filepath.Base(e.Path))
		if e.IsDir {
			return c.copyDirectory(ctx, tree, e.Path, name)
		}
		data, err := tree.ReadFile(e.Path)
		if err == nil {
			data, err = clean(e.Path, inChart(name), data)
		}
		if err == nil {
			data, err = c.prepare(tree.Separate(), name, data)
		}
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(c.path, name), data, 0o600)
	})
}

// maxNesting bounds how deep archives may lie in archives.
const maxNesting = 16

// copyArchive returns a packaged chart, or the subchart at top, with each file prepared.
func (c *Chart) copyArchive(limit *fetch.Reader, archive []byte, top string) ([]byte, error) {
	failed := func(err error) ([]byte, error) {
		return nil, fmt.Errorf("%s is not a packaged chart: %w", path.Join(c.name, top), err)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return failed(err)
	} else if strings.Count(top, "charts/") > maxNesting {
		return failed(fmt.Errorf("subcharts are nested deeper than %d levels", maxNesting))
	}
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.NoCompression) // the level is valid
	reader, writer := tar.NewReader(unzipped), tar.NewWriter(zipped)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			err = errors.Join(writer.Close(), zipped.Close())
			return out.Bytes(), err
		} else if err != nil {
			return failed(err)
		} else if header.Typeflag != tar.TypeReg {
			continue
		}
		_, name, _ := strings.Cut(path.Clean(strings.ReplaceAll(header.Name, `\`, "/")), "/")
		data, err := limit.ReadAll(path.Join(c.name, top, name), reader, header.Size)
		if err == nil {
			data, err = c.prepare(limit, path.Join(top, name), data)
		}
		if err == nil {
			err = writer.WriteHeader(&tar.Header{Name: header.Name, Mode: 0o600, Size: int64(len(data))})
		}
		if err == nil {
			_, err = writer.Write(data)
		}
		if err != nil {
			return nil, err
		}
	}
}

// prepare scans the file at name, a path from the top of the chart, and returns what helm is to see.
func (c *Chart) prepare(limit *fetch.Reader, name string, data []byte) ([]byte, error) {
	switch file := inChart(name); {
	case name == ChartFile:
		for node, err := range document.Nodes(path.Join(c.name, name), data) {
			if err == nil {
				_, err = document.Decode(path.Join(c.name, name), node, &c.Metadata)
			}
			if err != nil {
				return nil, err
			}
		}
	case path.Dir(file) == "charts" && path.Ext(file) == ".tgz":
		return c.copyArchive(limit, data, strings.TrimSuffix(name, ".tgz"))
	case strings.HasPrefix(file, "crds/"):
	case strings.HasPrefix(file, "templates/"):
		c.scanner.scan(name, string(data))
		return askOnlyServed(data), nil
	case path.Ext(file) != ".md" && !strings.HasPrefix(file, "ci/"): // tpl can run any other file
		c.scanner.scan(name, string(data))
	}
	return data, nil
}

// clean gives templates and YAML one encoding, since charts hash their own
// templates into annotations. Other files are data, and stay as they are.
func clean(name, file string, data []byte) ([]byte, error) {
	isTemplate := strings.HasPrefix(file, "templates/") || strings.HasPrefix(file, "crds/")
	switch {
	case file == "values.yaml":
		return cleanValues(name, data)
	case file == ChartFile:
		return cleanChartFile(name, data)
	case file == "values.schema.json", file == ".helmignore", isTemplate && !strings.HasPrefix(path.Base(file), "."):
		return document.Text(name, data)
	}
	return data, nil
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
		return asJSON(name, node)
	}
	return nil, fmt.Errorf("%s:1: the file is empty", name)
}

// cleanValues reads values as helm does, by Kubernetes' rules, but with our errors.
func cleanValues(name string, data []byte) (values []byte, _ error) {
	for node, err := range document.Nodes(name, data) {
		switch {
		case err != nil:
			return nil, err
		case node.Kind != yaml.MappingNode:
			return nil, fmt.Errorf("%s:%d: values must be a mapping of keys to values", name, node.Line)
		case values != nil: // Helm 3 would drop it, and Helm 4 merge it
			return nil, fmt.Errorf("%s:%d: a second document starts here: give it as a values file of its own",
				name, node.Line)
		}
		if values, err = asJSON(name, node); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func asJSON(name string, node *yaml.Node) ([]byte, error) {
	value, err := document.NewConverter(name).Value(node)
	if err != nil {
		return nil, err
	}
	return document.Marshal(value)
}
