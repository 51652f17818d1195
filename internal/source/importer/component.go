package importer

import (
	"context"
	"encoding/base64"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// content is what a component holds.
type content struct {
	objects  []manifest.Object
	requires []bundle.Requirement
	// templates says where its templates and patches are, which need options that we lack.
	templates []error
}

// component imports one component, and returns the version that it has or would have had.
func (in *importer) component(ctx context.Context, d *clusterDocument) (string, error) {
	item := ref(d.name(), d.Version)
	var c content
	if err := in.gather(ctx, d, &c); err != nil {
		return d.Version, in.skip(item, err)
	}
	if len(c.objects) == 0 && len(c.templates) > 0 {
		return d.Version, in.skip(item, c.templates[0])
	}
	built, err := in.build(bundle.Metadata{Name: d.name(), Version: d.Version, Requires: c.requires}, c.objects)
	if err != nil {
		return d.Version, in.skip(item, d.errorf("%w", err))
	}
	version, err := in.take(built)
	for _, template := range c.templates {
		if err == nil {
			err = in.skip("part of "+ref(d.name(), version), template)
		}
	}
	return version, err
}

func (in *importer) gather(ctx context.Context, d *clusterDocument, c *content) error {
	for _, node := range d.Objects {
		if err := c.add(d.from.name, node); err != nil {
			return err
		}
	}
	for _, reference := range d.ObjectFiles {
		f, err := in.follow(ctx, d.from, reference.URL, reference.Hash)
		if err != nil {
			return d.errorf("%w", err)
		}
		for node, err := range document.Nodes(f.name, f.data) {
			if err == nil {
				err = c.add(f.name, node)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, group := range d.TemplateFiles {
		for _, reference := range group.Files {
			c.templates = append(c.templates, d.errorf("%w: %s is one of its templateFiles",
				document.ErrTemplate, path.Base(reference.URL)))
		}
	}
	for _, group := range d.RawTextFiles {
		configMap, err := in.configMap(ctx, d, group)
		if err != nil {
			return d.errorf("%w", err)
		}
		c.objects = append(c.objects, configMap)
	}
	return nil
}

// add sorts one of a component's documents. Those of cluster-bundle's own kinds
// speak to its tools, and no cluster serves them.
func (c *content) add(name string, node *yaml.Node) error {
	switch kind := clusterKind(node); {
	case strings.Contains(kind, "Template"):
		c.templates = append(c.templates, fmt.Errorf("%s:%d: %w: the %s needs options",
			name, node.Line, document.ErrTemplate, kind))
		return nil
	case kind == "Requirements":
		return c.require(name, node)
	}
	objects, err := manifest.ParseNode(name, node)
	c.objects = append(c.objects, objects...)
	return err
}

// require reads a version as cluster-bundle does: at least that, within its major.
func (c *content) require(name string, node *yaml.Node) error {
	var doc struct {
		Require []struct {
			ComponentName string `json:"componentName"`
			Version       string `json:"version"`
		} `json:"require"`
	}
	lines, err := document.Decode(name, node, &doc)
	if err != nil {
		return err
	}
	for i, r := range doc.Require {
		requirement := bundle.Requirement{Name: addonName(r.ComponentName)}
		if r.Version != "" {
			least, err := bundle.NormalizeVersion(r.Version)
			if err != nil {
				return lines.Errorf(fmt.Sprintf("require[%d].version", i), "%w", err)
			}
			major, _ := strconv.ParseUint(least[:strings.IndexByte(least, '.')], 10, 64)
			requirement.Version = fmt.Sprintf(">=%s <%d.0.0-0", least, major+1)
		}
		c.requires = append(c.requires, requirement)
	}
	return nil
}

var notInKey = regexp.MustCompile(`[^-._a-zA-Z0-9]`)

// configMap makes of a group of raw files what cluster-bundle's builder does.
func (in *importer) configMap(ctx context.Context, d *clusterDocument, group clusterFiles) (manifest.Object, error) {
	metadata := map[string]any{"name": addonName(group.Name)}
	for key, pairs := range map[string]map[string]string{"annotations": group.Annotations, "labels": group.Labels} {
		if len(pairs) > 0 {
			metadata[key] = untyped(pairs)
		}
	}
	data := map[string]any{}
	for _, reference := range group.Files {
		f, err := in.follow(ctx, d.from, reference.URL, reference.Hash)
		if err != nil {
			return manifest.Object{}, err
		}
		key := notInKey.ReplaceAllString(path.Base(strings.ReplaceAll(f.name, `\`, "/")), "_")
		switch {
		case data[key] != nil:
			return manifest.Object{}, fmt.Errorf("two files of %q are named %s", group.Name, key)
		case group.AsBinary:
			data[key] = base64.StdEncoding.EncodeToString(f.data)
		case !utf8.Valid(f.data):
			return manifest.Object{}, fmt.Errorf("%s is not UTF-8: set asBinary for it", f.name)
		default:
			data[key] = string(f.data)
		}
	}
	field := "data"
	if group.AsBinary {
		field = "binaryData"
	}
	return manifest.Object{File: d.from.name, Line: d.line,
		Content: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, field: data}}, nil
}

func untyped(pairs map[string]string) map[string]any {
	out := make(map[string]any, len(pairs))
	for key, value := range pairs {
		out[key] = value
	}
	return out
}
