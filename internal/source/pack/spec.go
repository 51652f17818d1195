package pack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/internal/source/record"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

const (
	// SpecFile is the name under which a directory keeps its Spec.
	SpecFile = "bundlectl.yaml"
	// SpecKind is a Spec's kind.
	SpecKind = "Bundle"
)

// Spec is bundlectl.yaml: what an add-on is, and where its objects come from.
type Spec struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Name is the add-on's name: a lower-case DNS name of at most 63 characters.
	Name string `json:"name,omitempty"`
	// Version is the add-on's semantic version.
	Version string `json:"version,omitempty"`
	// Description says in a line what the add-on is.
	Description string `json:"description,omitempty"`
	// Kubernetes is the range of cluster versions that the add-on supports, such as ">=1.25".
	Kubernetes string `json:"kubernetes,omitempty" empty:"error"`
	// UpgradeFrom is the range of installed versions that may move straight to this one.
	UpgradeFrom string `json:"upgradeFrom,omitempty" empty:"error"`
	// Requires lists the add-ons to install first. With no objects, it makes the bundle a set.
	Requires []bundle.Requirement `json:"requires,omitempty"`
	// Sources say where the objects are. The default is this file's directory.
	Sources []SourceSpec `json:"sources,omitempty"`
	// Exclude holds globs of files to leave out.
	Exclude []string `json:"exclude,omitempty"`
	// Images lists the images that scanning cannot see.
	Images []string `json:"images,omitempty"`
	// NotImages lists what scanning takes for images, and is neither to be mirrored nor relocated.
	NotImages []string `json:"notImages,omitempty"`
	// PinImages writes each image's digest after its tag, so that a channel's signature covers the images.
	PinImages bool `json:"pinImages,omitempty"`
	// Parameters are the values that each cluster may choose.
	Parameters []record.Parameter `json:"parameters,omitempty"`
	// Secrets are generated in each cluster. Those that a chart generates are found without this.
	Secrets []bundle.Secret `json:"secrets,omitempty"`
	// OptionalHooks names the pre-install hooks that a consumer of plain YAML can do without.
	OptionalHooks []string `json:"optionalHooks,omitempty"`
	// OptionalFields names the gated fields that a cluster may drop, each by the end of its path: hostUsers.
	OptionalFields []string `json:"optionalFields,omitempty"`
	// PublicSecrets names, as NAME or NAMESPACE/NAME, the Secrets that may be published although they look private.
	PublicSecrets []string `json:"publicSecrets,omitempty"`
	// AllowTemplates keeps what looks like an unrendered template, for an add-on that fills it in itself.
	AllowTemplates bool `json:"allowTemplates,omitempty"`
}

// SourceSpec is one source of objects. It has one of path, url and chart.
type SourceSpec struct {
	// Path is a manifest file, a directory, a kustomization or a chart, relative to this file.
	Path string `json:"path,omitempty"`
	// URL is the address of a manifest.
	URL string `json:"url,omitempty"`
	// SHA256 pins what url gives, and may pin a chart from a repo.
	SHA256 string `json:"sha256,omitempty" empty:"error"`
	// Chart is the name of a Helm chart in repo or, with no repo, the path of a local one.
	Chart string `json:"chart,omitempty"`
	// Repo is the chart's https:// or oci:// repository, or the git repository whose tags a url follows.
	Repo string `json:"repo,omitempty"`
	// Version is the exact version of the chart in repo.
	Version string `json:"version,omitempty"`
	// Follow is the range of releases that `update` may move to. The default is the same major version.
	Follow string `json:"follow,omitempty" empty:"error"`
	// Values lists the chart's values files. Later ones win.
	Values []string `json:"values,omitempty"`
	// Namespace is written into the chart's objects. The default is "default".
	Namespace string `json:"namespace,omitempty"`
	// CreateNamespace adds that Namespace to the bundle.
	CreateNamespace bool `json:"createNamespace,omitempty"`
	// Release is the chart's release name. The default is the chart's name.
	Release string `json:"release,omitempty"`
	// APIVersions lists the custom APIs that every cluster serves, as GROUP/VERSION or GROUP/VERSION/KIND.
	APIVersions []string `json:"apiVersions,omitempty"`
}

// specFile is a Spec and the place where it was read.
type specFile struct {
	Spec
	lines *document.Source
	dir   string
}

// SpecNames are the names under which a directory may keep its Spec.
var SpecNames = []string{SpecFile, "bundlectl.yml"}

// specIn returns the path of a directory's Spec, or "".
func specIn(dir string) string {
	for _, name := range SpecNames {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// isSpec tells a bundlectl.yaml under another name from a manifest.
func isSpec(data []byte) bool {
	const longestSpec = 1 << 20
	if len(data) > longestSpec {
		return false
	}
	for node, err := range document.Nodes("", data) {
		// With a mistyped kind it is still ours, unless it is an object such as an Addon.
		apiVersion, kind := document.Field(node, "apiVersion"), document.Field(node, "kind")
		ours := err == nil && apiVersion != nil && strings.HasPrefix(apiVersion.Value, "bundlectl.dev/")
		return ours && (document.Field(node, "metadata") == nil || (kind != nil && kind.Value == SpecKind))
	}
	return false
}

// ParseSpec reads and checks the text of a bundlectl.yaml.
func ParseSpec(path string, data []byte) (Spec, *document.Source, error) {
	f, err := readSpec(path, data)
	if err != nil {
		return Spec{}, nil, err
	}
	return f.Spec, f.lines, nil
}

func readSpec(path string, data []byte) (*specFile, error) {
	f := &specFile{dir: filepath.Dir(path)}
	var err error
	if f.lines, err = document.Read(path, data, SpecKind, &f.Spec); err != nil {
		return nil, err
	}
	for i, s := range f.Sources {
		if field, err := s.check(); err != nil {
			at := strings.TrimSuffix(fmt.Sprintf("sources[%d].%s", i, field), ".")
			return nil, f.lines.Errorf(at, "sources[%d]: %w", i, err)
		}
	}
	return f, nil
}

var sha256Hex = regexp.MustCompile(`^(sha256:)?[0-9a-fA-F]{64}$`)

// check returns the field that is at fault, if one is.
func (s SourceSpec) check() (field string, err error) {
	given := 0
	for _, value := range []string{s.Path, s.URL, s.Chart} {
		if value != "" {
			given++
		}
	}
	switch {
	case given != 1:
		return "", errors.New("give exactly one of path, url and chart")
	case fetch.IsURL(s.Path):
		return "path", errors.New("path is a URL: give it as url, with its sha256")
	case s.URL != "" && !fetch.IsURL(s.URL):
		return "url", errors.New("url must start with https://: give a local file as path")
	case s.SHA256 != "" && !sha256Hex.MatchString(s.SHA256):
		return "sha256", errors.New("sha256 must be 64 hexadecimal digits")
	case s.SHA256 != "" && s.URL == "" && s.Repo == "":
		return "sha256", errors.New("sha256 pins a url or a chart from a repo, not a local file")
	case s.Repo != "" && s.Path != "":
		return "repo", errors.New("repo needs chart, the name of a chart in it")
	case s.Follow != "" && s.Repo == "" && s.URL == "":
		return "follow", errors.New("follow is for a url or a chart from a repo, not a local file")
	case strings.Contains(s.Chart, "://"):
		return "chart", errors.New("chart is a name: give the address before its last / as repo")
	case s.Repo != "" && s.Chart != "" && s.Version == "":
		return "repo", errors.New("a chart from a repo needs its exact version, so that packing can be repeated")
	case (s.Repo == "" || s.URL != "") && s.Version != "":
		return "version", errors.New("version here picks a chart from a repo: " +
			"the add-on's own version goes at the top of the file")
	case s.URL != "" && s.hasChartFields():
		return "url", errChartFields
	}
	if _, err := bundle.ParseConstraint(s.Follow); err != nil {
		return "follow", fmt.Errorf("follow: %w", err)
	}
	for _, api := range s.APIVersions {
		if !helm.IsAPI(api) {
			return "apiVersions", fmt.Errorf("%q is not an API such as monitoring.coreos.com/v1 or "+
				"cert-manager.io/v1/Issuer", api)
		}
	}
	return "", nil
}

var errChartFields = errors.New("values, namespace, createNamespace, release and apiVersions are for Helm charts only")

func (s SourceSpec) hasChartFields() bool {
	return len(s.Values) > 0 || s.Namespace != "" || s.CreateNamespace || s.Release != "" || len(s.APIVersions) > 0
}

// parser returns a parser that takes no unrendered template, but a required parameter's ${name}.
func (s Spec) parser() manifest.Parser {
	var pairs []string
	for _, p := range s.Parameters {
		if p.Required() && len(p.Targets) > 0 {
			pairs = append(pairs, "${"+p.Name+"}", "value")
		}
	}
	if s.AllowTemplates {
		return manifest.ParseVerbatim
	} else if len(pairs) == 0 {
		return manifest.Parse
	}
	return func(name string, data []byte) ([]manifest.Object, error) {
		text, err := document.Text(name, data)
		if err == nil {
			_, err = manifest.Parse(name, []byte(strings.NewReplacer(pairs...).Replace(string(text))))
		}
		if err != nil {
			return nil, err
		}
		return manifest.ParseVerbatim(name, text)
	}
}
