package helm

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
)

const (
	valuesFile = "values.yaml"
	chartDir   = "chart"
)

// Export is what `import helm` wrote.
type Export struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Chart and Version are those of the release.
	Chart   string `json:"chart"`
	Version string `json:"version"`
	// Files lists the files and the directory that were written.
	Files []string `json:"files"`
	// LeftOut lists the values that were left out as secret, as Helm's --set spells them.
	LeftOut []string `json:"leftOut"`
	// NeedsChart says that the chart has subcharts, which a release does not record, and must be fetched.
	NeedsChart bool `json:"needsChart,omitempty"`
}

// Export writes into dir the bundlectl.yaml and the values that pack to the
// release's objects. Helm does not record where a chart came from, so without a
// repo the release's copy of the chart is written too. It replaces no file.
func (r *Release) Export(dir, repo string) (*Export, error) {
	e := &Export{
		APIVersion: document.APIVersion, Kind: "HelmImport", Chart: r.Chart.Name(), Version: r.Chart.Version(),
		NeedsChart: repo == "" && r.hasSubcharts(),
	}
	values, leftOut, err := r.publicValues()
	if err != nil {
		return nil, err
	}
	e.LeftOut = leftOut
	documents := map[string]any{pack.SpecFile: r.spec(repo, e.NeedsChart), valuesFile: values}
	files := map[string][]byte{}
	if repo == "" && !e.NeedsChart {
		documents[chartDir+"/Chart.yaml"], documents[chartDir+"/"+valuesFile] = r.Chart.Metadata, r.Chart.Values
		if files, err = r.Chart.files(); err != nil {
			return nil, fmt.Errorf("%s: %w", r, err)
		}
	}
	for name, content := range documents {
		if files[name], err = yaml.Marshal(content); err != nil {
			return nil, err
		}
	}
	e.Files, err = writeNew(dir, files)
	return e, err
}

func (r *Release) hasSubcharts() bool {
	declared, _ := r.Chart.Metadata["dependencies"].([]any)
	return len(declared) > 0 || strings.Contains(r.Manifest, "# Source: "+r.Chart.Name()+"/charts/")
}

func (r *Release) spec(repo string, needsChart bool) pack.Spec {
	source := pack.SourceSpec{Chart: chartDir, Values: []string{valuesFile}, Namespace: r.Namespace, Release: r.Name}
	if repo != "" || needsChart {
		source.Chart = r.Chart.Name() // which is also where `helm pull --untar` puts it
	}
	if repo != "" {
		source.Repo, source.Version = repo, r.Chart.Version()
	}
	spec := pack.Spec{APIVersion: document.APIVersion, Kind: pack.SpecKind, Sources: []pack.SourceSpec{source}}
	if bundle.CheckName(r.Name) == nil {
		spec.Name = r.Name
	}
	return spec
}

func (c Chart) files() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, f := range slices.Concat(c.Templates, c.Files) {
		if !filepath.IsLocal(filepath.FromSlash(f.Name)) {
			return nil, fmt.Errorf("its chart has a file %q outside the chart", f.Name)
		}
		files[path.Join(chartDir, f.Name)] = f.Data
	}
	if len(c.Schema) > 0 {
		files[chartDir+"/values.schema.json"] = c.Schema
	}
	return files, nil
}

// writeNew writes all of the files or none, and returns the entries that it has added to dir.
func writeNew(dir string, files map[string][]byte) (added []string, err error) {
	for name := range files {
		top, _, _ := strings.Cut(name, "/")
		added = append(added, filepath.Join(dir, top))
	}
	slices.Sort(added)
	added = slices.Compact(added)
	for _, entry := range added {
		if _, err := os.Lstat(entry); err == nil {
			return nil, fmt.Errorf("%s: %w", entry, fs.ErrExist)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := filepath.Join(dir, filepath.FromSlash(name))
		err = os.MkdirAll(filepath.Dir(file), 0o777)
		if err == nil {
			err = os.WriteFile(file, files[name], 0o666)
		}
		if err != nil {
			for _, entry := range added {
				err = errors.Join(err, os.RemoveAll(entry))
			}
			return nil, err
		}
	}
	return added, nil
}
