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
	"path/filepath"
	"regexp"
	"strings"
	"sync"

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
	// APIs lists the custom APIs that every cluster serves.
	APIs []string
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

// Chart is a chart that is ready to be rendered, also several times at once.
type Chart struct {
	Metadata Metadata
	// Uses says what the chart's output may depend on.
	Uses Uses
	// Rewrite, if it is set before the first render, changes each document's objects in place.
	Rewrite func([]manifest.Object) error

	source  Source
	scratch string
	// name is the chart as messages spell it, and path its staged copy.
	name, path string
	values     []string
	scanner    scanner
	// version is closed once versionErr says whether helm will do.
	checkOnce  sync.Once
	version    chan struct{}
	versionErr error
	// parsed holds a function that gives the objects of each piece of output, by its hash.
	parsed sync.Map
}

var namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// Open fetches a chart and its values, and does not run helm yet. The caller must close it.
func Open(ctx context.Context, files *fetch.Reader, s Source) (*Chart, error) {
	s.Namespace = cmp.Or(s.Namespace, "default")
	if !namespaceName.MatchString(s.Namespace) {
		return nil, fmt.Errorf("%q is not a namespace: use at most 63 of a-z, 0-9 and '-'", s.Namespace)
	}
	c := &Chart{source: s, name: s.Path, version: make(chan struct{})}
	if s.Repo != "" {
		c.name = fmt.Sprintf("chart %s %s", s.Chart, s.Version)
	}
	var err error
	if c.scratch, err = os.MkdirTemp("", "bundlectl-chart-"); err != nil {
		return nil, err
	}
	if err := c.stage(ctx, files); err != nil {
		c.Close()
		return nil, err
	}
	c.Uses = c.scanner.uses(s.APIs)
	return c, nil
}

// Close removes the chart's copy.
func (c *Chart) Close() { _ = os.RemoveAll(c.scratch) }

// String spells the chart for messages.
func (c *Chart) String() string { return c.name }

// Namespace returns the release's namespace.
func (c *Chart) Namespace() string { return c.source.Namespace }

// checkVersion refuses a helm that takes a list of APIs for one, and so renders as if none were served.
func (c *Chart) checkVersion(ctx context.Context) error {
	out, err := c.run(ctx, nil, "version", "--short")
	if err != nil && !errors.As(err, new(*Error)) { // Helm 2 fails without its server
		return err
	}
	var major, minor int
	_, _ = fmt.Sscanf(strings.TrimPrefix(string(out), "v"), "%d.%d", &major, &minor) // anything else is too old
	if major > 3 || (major == 3 && minor >= 11) {
		return nil
	}
	return fmt.Errorf("helm says that it is %.80q, and one older than 3.11 renders charts differently: upgrade it",
		bytes.TrimSpace(out))
}

// Error is helm's refusal to render a chart.
type Error struct {
	chart *Chart
	// Message is what helm said.
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: helm: %s", e.chart, e.Message) }

func (c *Chart) run(ctx context.Context, env []string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "helm", args...)
	stdout := limitedBuffer{left: manifest.MaxSize}
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.Env = &stdout, &stderr, append(os.Environ(), env...)
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("a chart is rendered by helm, which is not on PATH: " +
			"install it, or pack the output of `helm template`")
	case stdout.left < 0:
		return nil, fmt.Errorf("%s renders more than %d MiB, the limit for a bundle", c, manifest.MaxSize>>20)
	case err == nil:
		return stdout.data.Bytes(), nil
	}
	_, message, refused := strings.Cut(stderr.String(), "Error: ")
	if !refused { // such as a helm that was killed, which says nothing about the chart
		return nil, fmt.Errorf("%s: helm: %w: %s", c, err, bytes.TrimSpace(stderr.Bytes()))
	}
	message, _, _ = strings.Cut(message, "Use --debug flag")
	message = strings.ReplaceAll(strings.TrimSpace(message), c.scratch+string(filepath.Separator), "")
	return nil, &Error{chart: c, Message: message}
}

type limitedBuffer struct {
	data bytes.Buffer
	left int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	b.left -= len(p)
	if b.left < 0 {
		return 0, errors.New("too much output")
	}
	return b.data.Write(p)
}
