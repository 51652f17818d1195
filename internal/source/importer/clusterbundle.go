package importer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
)

const clusterBundleGroup = "bundle.gke.io"

// clusterDocument has the fields of all the kinds that can be imported. Those of
// a Component and a ComponentSet are under spec; the others' are at the top.
type clusterDocument struct {
	SetName       string `json:"setName"`
	ComponentName string `json:"componentName"`
	Version       string `json:"version"`

	Objects        []*yaml.Node   `json:"objects"`
	ObjectFiles    []clusterFile  `json:"objectFiles"`
	TemplateFiles  []clusterFiles `json:"templateFiles"`
	RawTextFiles   []clusterFiles `json:"rawTextFiles"`
	Components     []*yaml.Node   `json:"components"`
	ComponentFiles []clusterFile  `json:"componentFiles"`

	kind string
	from file
	line int
}

type clusterFile struct {
	URL  string `json:"url"`
	Hash string `json:"hash"`
}

type clusterFiles struct {
	Name        string            `json:"name"`
	AsBinary    bool              `json:"asBinary"`
	Annotations map[string]string `json:"annotations"`
	Labels      map[string]string `json:"labels"`
	Files       []clusterFile     `json:"files"`
}

func (d *clusterDocument) name() string { return addonName(cmp.Or(d.SetName, d.ComponentName)) }

func (d *clusterDocument) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", d.from.name, d.line, fmt.Errorf(format, args...))
}

// clusterKind returns the kind of a cluster-bundle document, and "" for any other.
func clusterKind(node *yaml.Node) string {
	apiVersion, kind := document.Field(node, "apiVersion"), document.Field(node, "kind")
	if apiVersion == nil || kind == nil || !strings.HasPrefix(apiVersion.Value, clusterBundleGroup+"/") {
		return ""
	}
	return kind.Value
}

func decodeClusterDocument(from file, node *yaml.Node) (*clusterDocument, error) {
	d := &clusterDocument{kind: clusterKind(node), from: from, line: node.Line}
	if spec := document.Field(node, "spec"); spec != nil {
		node = spec
	}
	_, err := document.Decode(from.name, node, d)
	return d, err
}

// clusterDocuments returns the documents of these kinds in a file.
func clusterDocuments(f file, kinds ...string) (docs []*clusterDocument, err error) {
	for node, err := range document.Nodes(f.name, f.data) {
		if err != nil {
			return nil, err
		}
		if slices.Contains(kinds, clusterKind(node)) {
			d, err := decodeClusterDocument(f, node)
			if err != nil {
				return nil, err
			}
			docs = append(docs, d)
		}
	}
	return docs, nil
}

func (in *importer) clusterBundle(ctx context.Context, source string) error {
	files, err := in.entryFiles(ctx, source, clusterBundleGroup)
	if err != nil {
		return err
	}
	var sets, components []*clusterDocument
	for _, f := range files {
		docs, err := clusterDocuments(f, "Bundle", "BundleBuilder", "ComponentSet", "Component", "ComponentBuilder")
		if err != nil && f.address == source {
			return err
		} else if err != nil {
			if err := in.skip(f.name, err); err != nil {
				return err
			}
		}
		for _, d := range docs {
			if d.kind == "Component" || d.kind == "ComponentBuilder" {
				components = append(components, d)
			} else {
				sets = append(sets, d)
			}
		}
	}
	if len(sets)+len(components)+len(in.Skipped) == 0 {
		return fmt.Errorf("%s holds no Bundle, Component or ComponentSet of %s, and no builder of one",
			sourceName(source, files), clusterBundleGroup)
	}
	// Sets go first, so that where components clash, theirs keep their versions.
	for _, d := range sets {
		if err := in.set(ctx, d); err != nil {
			return err
		}
	}
	for _, d := range components {
		if _, err := in.component(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// set imports a Bundle's components, and a set that pins them. A member that is
// skipped stays in the set: without it, the set would be another cluster.
func (in *importer) set(ctx context.Context, d *clusterDocument) error {
	item := ref(d.name(), d.Version)
	members, err := in.members(ctx, d)
	if err != nil {
		return in.skip(item, err)
	}
	meta := bundle.Metadata{Name: d.name(), Version: d.Version}
	for _, member := range members {
		version := member.Version
		if d.kind != "ComponentSet" { // that only names its members
			if version, err = in.component(ctx, member); err != nil {
				return err
			}
		}
		if normal, err := bundle.NormalizeVersion(version); err == nil {
			version = normal // 1.2 would be a range
		}
		meta.Requires = append(meta.Requires, bundle.Requirement{Name: member.name(), Version: version})
	}
	built, err := in.build(meta, nil)
	if err != nil {
		return in.skip(item, d.errorf("%w", err))
	}
	_, err = in.take(built)
	return err
}

func (in *importer) members(ctx context.Context, d *clusterDocument) (members []*clusterDocument, err error) {
	for _, node := range d.Components {
		member, err := decodeClusterDocument(d.from, node)
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	for _, reference := range d.ComponentFiles {
		f, err := in.follow(ctx, d.from, reference.URL, reference.Hash)
		if err != nil {
			return nil, d.errorf("%w", err)
		}
		docs, err := clusterDocuments(f, "Component", "ComponentBuilder")
		if err == nil && len(docs) == 0 {
			err = d.errorf("%s holds no Component or ComponentBuilder", f.name)
		}
		if err != nil {
			return nil, err
		}
		members = append(members, docs...)
	}
	if len(members) == 0 {
		return nil, d.errorf("it has no components")
	}
	return members, nil
}

// take adds an item and returns its version. Cluster-bundle lets different
// content share a version; a catalog does not, so later ones get build numbers.
func (in *importer) take(item publish.Item) (version string, err error) {
	original := item.Bundle.Config
	for build := 2; ; build++ {
		c := item.Bundle.Config
		i := slices.IndexFunc(in.Items, func(other publish.Item) bool {
			return other.Bundle.Config.Name == c.Name && other.Bundle.Config.Version == c.Version
		})
		if i < 0 {
			in.Items = append(in.Items, item)
			if c.Version != original.Version {
				in.notef("%s is defined again with other content, which is taken as %s",
					ref(c.Name, original.Version), c.Version)
			}
		}
		if i < 0 || in.Items[i].Bundle.Config.Same(c) {
			return c.Version, nil
		}
		if item.Bundle, err = item.Bundle.WithVersion(withBuild(original.Version, strconv.Itoa(build))); err != nil {
			return "", err
		}
	}
}

func withBuild(version, label string) string {
	if strings.Contains(version, "+") {
		return version + "." + label
	}
	return version + "+" + label
}
