package kustomize

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/manifest"
)

// role is what kustomizations do with a path that they name: one thing, or several.
type role int

const (
	asData     role = 1 << iota // a generator's file, whose bytes are the content
	asText                      // a generator's env file
	asYAML                      // a patch, or configuration
	asPlugin                    // a built-in generator or transformer, or a directory of them
	asResource                  // objects, or a base
)

func (k *kustomizeFS) prepare(path string, data []byte) ([]byte, error) {
	name := k.spell(path)
	if IsFileName(filepath.Base(path)) {
		return k.kustomization(path, data)
	}
	role := k.roles[path]
	if role&asPlugin != 0 {
		vetted, err := k.plugins(path, name, data)
		if err != nil || role == asPlugin {
			return vetted, err
		}
	}
	switch role {
	case asText:
		return document.Text(name, data)
	case asYAML:
		return plainYAML(name, data)
	case asResource:
		return k.resources(path, data)
	}
	return data, nil
}

// resources hands kustomize objects in our canonical form, which leaves its
// parser nothing to read in another way than Kubernetes would.
func (k *kustomizeFS) resources(path string, data []byte) ([]byte, error) {
	name := k.spell(path)
	objects, err := manifest.ParseVerbatim(name, data)
	if errors.Is(err, document.ErrTemplate) {
		values, err := valuesIn(name, data) // kustomize may yet replace the placeholder
		if err != nil {
			return nil, err
		}
		k.counts[path] = len(values)
		return joinJSON(values)
	} else if err != nil {
		return nil, err
	}
	if text, _ := document.Text(name, data); bareWord.Match(text) {
		if err := keepWordsIn(objects, name, data); err != nil {
			return nil, err
		}
	}
	if objects, err = manifest.Canonical(objects); err != nil {
		return nil, err
	}
	for _, o := range objects {
		k.origins[origin{o.Kind(), o.Name()}] = manifest.Object{File: o.File, Line: o.Line}
	}
	k.counts[path] = len(objects)
	return manifest.EncodeWithin(objects)
}

var bareWord = regexp.MustCompile(`(?im)[-:,\[] *(y|n|yes|no|on|off) *($|[#,\]}])`)

func keepWordsIn(objects []manifest.Object, name string, data []byte) error {
	plain, err := plainYAML(name, data)
	if err != nil {
		return err
	}
	again, err := manifest.ParseVerbatim(name, plain)
	for i := range min(len(objects), len(again)) {
		objects[i].Content = again[i].Content
	}
	return err
}

// plainYAML writes each document as JSON, in which nothing is ambiguous.
func plainYAML(name string, data []byte) ([]byte, error) {
	values, err := valuesIn(name, data)
	if err != nil {
		return nil, err
	}
	return joinJSON(values)
}

func valuesIn(name string, data []byte) ([]any, error) {
	var values []any
	converter := document.NewConverter(name)
	for node, err := range document.Nodes(name, data) {
		if err != nil {
			return nil, err
		}
		keepWords(node, false)
		value, err := converter.Value(node)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func joinJSON(values []any) ([]byte, error) {
	var docs [][]byte
	for _, value := range values {
		doc, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		docs = append(docs, doc)
	}
	return bytes.Join(docs, []byte("\n---\n")), nil
}

// keepWords keeps a bare yes, no, on or off a string in the fields that take
// only strings. Kustomize reads it so, and as a boolean it could not be applied.
func keepWords(node *yaml.Node, onlyStrings bool) {
	switch node.Kind {
	case yaml.ScalarNode:
		words := []string{"y", "n", "yes", "no", "on", "off"}
		if onlyStrings && node.Style == 0 && slices.Contains(words, strings.ToLower(node.Value)) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			keepWords(item, onlyStrings)
		}
	case yaml.MappingNode:
		for i := 0; i < len(node.Content); i += 2 {
			switch node.Content[i].Value {
			case "labels", "annotations", "matchLabels", "nodeSelector", "commonLabels", "commonAnnotations", "data",
				"stringData", "env", "args", "command":
				keepWords(node.Content[i+1], true)
			case "valueFrom":
				keepWords(node.Content[i+1], false)
			default:
				keepWords(node.Content[i+1], onlyStrings)
			}
		}
	}
}

// plugins vets the paths in the configuration of built-in generators and
// transformers, which kustomize loads relative to the kustomization that uses them.
func (k *kustomizeFS) plugins(path, name string, data []byte) ([]byte, error) {
	values, err := valuesIn(name, data)
	if err != nil {
		return nil, err
	}
	for _, value := range values {
		for _, ref := range pluginPaths(value, "") {
			_, file, _ := strings.Cut(ref, "=")
			if fetch.IsURL(ref) || fetch.IsURL(file) {
				return nil, fmt.Errorf("%s: a generator or transformer cannot name a URL: "+
					"download the file, or move it to the kustomization's own fields", name)
			}
			climbs := func(p string) bool { return p != "" && !filepath.IsLocal(p) }
			if k.cloneOf(path) != nil && (climbs(ref) || climbs(file)) {
				return nil, fetch.EscapeError(name, ref)
			}
		}
	}
	return joinJSON(values)
}

func pluginPaths(value any, key string) (refs []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			refs = append(refs, pluginPaths(inner, key)...)
		}
	case []any:
		for _, inner := range value {
			refs = append(refs, pluginPaths(inner, key)...)
		}
	case string:
		// Kustomize decodes these keys without regard to case.
		isKey := func(known string) bool { return strings.EqualFold(known, key) }
		if slices.ContainsFunc([]string{"path", "paths", "files", "env", "envs", "targetFilePath"}, isKey) {
			return []string{value}
		}
	}
	return refs
}
