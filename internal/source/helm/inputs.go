package helm

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/pkg/bundle"
)

// Provenance says where the chart came from.
func (c *Chart) Provenance() bundle.Source {
	s := bundle.Source{Chart: c.Metadata.Name, Version: c.Metadata.Version, SHA256: c.source.SHA256}
	if c.source.Repo != "" {
		s.URL = transport.Redact(c.source.Repo)
	}
	return s
}

// WriteInputs writes all that helm is given, for a digest: the release's
// settings, and the staged copies of the chart and its values.
func (c *Chart) WriteInputs(w io.Writer) error {
	fmt.Fprintf(w, "%q %q %q\n", c.source.Release, c.source.Namespace, c.source.APIs)
	staged := os.DirFS(c.scratch)
	return fs.WalkDir(staged, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(staged, path)
		if err == nil {
			_, err = fmt.Fprintf(w, "%q %d\n%s", path, len(data), data)
		}
		return err
	})
}
