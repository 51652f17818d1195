// Package helm renders a chart with the user's helm. Helm sees only copies, in a
// scratch directory, of files that were fetched and checked here.
package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// ChartFile is the name of the file that describes a chart.
const ChartFile = "Chart.yaml"

// IsArchive reports whether a name is that of a packaged chart.
func IsArchive(name string) bool {
	return strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz")
}

// IsChart reports whether a path is a chart's directory or archive.
func IsChart(path string) bool { return fetch.Exists(path, ChartFile) || IsArchive(path) }

// Source says where a chart is, and how it is installed.
type Source struct {
	// Path is a local chart, which a file in Dir names.
	Path, Dir string
	// Chart, Repo and Version name a chart in a repository, and SHA256 may pin it.
	Chart, Repo, Version, SHA256 string
	// Values holds the paths of values files. Later ones win.
	Values []string
	// Namespace is "default", and Release the chart's name, if they are empty.
	Namespace, Release string
}

// Metadata is what we take from Chart.yaml.
type Metadata struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
	KubeVersion string `json:"kubeVersion"`
	// Supported is KubeVersion, parsed.
	Supported kube.Range `json:"-"`
}

// Chart is a chart that is ready to be rendered.
type Chart struct {
	Metadata Metadata

	program, scratch string
	// name is the chart as messages spell it, and chart its staged path.
	name, chart        string
	values             []string
	release, namespace string
	parseManifest      manifest.Parser
}

var namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// Open fetches a chart and its values. The caller must close it.
func Open(ctx context.Context, files *fetch.Reader, s Source, parse manifest.Parser) (*Chart, error) {
	h := &Chart{name: s.Path, namespace: cmp.Or(s.Namespace, "default"), parseManifest: parse}
	if !namespaceName.MatchString(h.namespace) {
		return nil, fmt.Errorf("%q is not a namespace: use at most 63 of a-z, 0-9 and '-'", h.namespace)
	}
	var err error
	if h.program, err = exec.LookPath("helm"); err != nil {
		return nil, errors.New("a chart is rendered by helm, which is not on PATH: " +
			"install it, or pack the output of `helm template`")
	}
	if h.scratch, err = os.MkdirTemp("", "bundlectl-chart-"); err != nil {
		return nil, err
	}
	if err := h.stage(ctx, files, s); err != nil {
		h.Close()
		return nil, err
	}
	h.release = cmp.Or(s.Release, h.Metadata.Name)
	return h, nil
}

// Close removes the chart's copy.
func (h *Chart) Close() { _ = os.RemoveAll(h.scratch) }

// String spells the chart for messages.
func (h *Chart) String() string { return h.name }

// Namespace returns the release's namespace.
func (h *Chart) Namespace() string { return h.namespace }

// Render returns the chart's objects for a range of Kubernetes versions, with notes on its hooks.
func (h *Chart) Render(ctx context.Context, across kube.Range) ([]manifest.Object, []string, error) {
	result, err := h.renderAcross(ctx, across)
	if err != nil {
		return nil, nil, err
	}
	return result.objects, result.notes, nil
}

func (h *Chart) stage(ctx context.Context, files *fetch.Reader, s Source) error {
	if err := h.stageChart(ctx, files, s); err != nil {
		return err
	}
	if err := h.stageValues(files, s.Values); err != nil {
		return err
	}
	out, err := h.run(ctx, "show", "chart", h.chart)
	if err != nil {
		return err
	}
	for node, err := range document.Nodes(h.name, out) {
		if err == nil {
			_, err = document.Decode(h.name, node, &h.Metadata)
		}
		if err != nil {
			return err
		}
	}
	if h.Metadata.Name == "" {
		return errors.New(h.name + ": the chart has no name")
	}
	if h.Metadata.Supported, err = kube.ParseRange(h.Metadata.KubeVersion); err != nil {
		return fmt.Errorf("%s: kubeVersion: %w", h.name, err)
	}
	return nil
}

func (h *Chart) run(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, h.program, args...)
	stdout := limitedBuffer{left: manifest.MaxSize}
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case stdout.left < 0:
		return nil, fmt.Errorf("%s renders more than %d MiB, the limit for a bundle", h.name, manifest.MaxSize>>20)
	case err != nil:
		said := stderr.String()
		if _, cause, found := strings.Cut(said, "Error: "); found {
			said = cause
		}
		said, _, _ = strings.Cut(said, "Use --debug flag")
		return nil, fmt.Errorf("%s: helm: %s (%w)", h.name, strings.ReplaceAll(strings.TrimSpace(said), h.chart, h.name), err)
	}
	return stdout.data, nil
}

type limitedBuffer struct {
	data []byte
	left int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.left -= len(p); b.left < 0 {
		return 0, errors.New("too much output")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
