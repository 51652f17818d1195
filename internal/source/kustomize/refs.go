package kustomize

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
)

var unknownField = regexp.MustCompile(`unknown field "([^"]+)"|Go struct field \S*?(\w+) of type`)

// kustomization checks every path that a kustomization names, and returns it
// with local paths in the place of remote ones.
func (k *kustomizeFS) kustomization(path string, data []byte) ([]byte, error) {
	name, dir := k.spell(path), filepath.Dir(path)
	values, err := valuesIn(name, data)
	if err != nil {
		return nil, err
	}
	if len(values) != 1 {
		return nil, fmt.Errorf("%s:1: a kustomization is one document, and this file has %d", name, len(values))
	}
	at := func(text string, err error) error { return fmt.Errorf("%s:%d: %w", name, lineOfText(data, text), err) }
	// Kustomize's own decoder says what the file means, so that no spelling gets past the checks.
	var spec types.Kustomization
	plain, err := joinJSON(values)
	if err == nil {
		err = spec.Unmarshal(plain)
	}
	if err != nil {
		match := unknownField.FindStringSubmatch(err.Error())
		if match == nil {
			return nil, at("", err)
		}
		if match[1] != "" {
			return nil, at(match[1], fmt.Errorf("unknown field %q", match[1]))
		}
		return nil, at(match[2], fmt.Errorf("%s has the wrong type: a string such as \"1.10\" needs quotes, and a "+
			"number takes none", match[2]))
	}
	modernize(&spec)
	if len(spec.HelmCharts) > 0 {
		return nil, at("helmCharts", errors.New("helmCharts is not built: name the chart under sources in "+
			"bundlectl.yaml"))
	}
	listsPlugins := k.roles[dir]&asPlugin != 0
	if listsPlugins && changesFields(&spec) {
		return nil, at("",
			errors.New("a kustomization of generators or transformers may list them, but not patch them"))
	}
	spec.Resources = slices.DeleteFunc(spec.Resources, func(ref string) bool {
		return !isRemote(ref) && k.files.Exclude.Matches(k.spell(filepath.Join(dir, ref)))
	})
	err = eachReference(&spec, func(ref string, r role) (string, error) {
		if listsPlugins && r == asResource {
			r = asPlugin
		}
		local, err := k.reference(dir, ref, r)
		if err != nil {
			return "", at(ref, err)
		}
		return local, nil
	})
	if errors.Is(err, document.ErrLimit) {
		return nil, at("patches", err)
	} else if err != nil {
		return nil, err
	}
	k.named[path] = slices.Concat(spec.Resources, spec.Components)
	k.counts[path] = len(spec.ConfigMapGenerator) + len(spec.SecretGenerator)
	return json.Marshal(spec)
}

// modernize respells the commonest deprecated fields, about which kustomize
// would otherwise print to the process's standard error.
//
//nolint:staticcheck // it reads them to replace them
func modernize(spec *types.Kustomization) {
	spec.FixKustomization()
	if len(spec.CommonLabels) > 0 {
		spec.Labels = append(spec.Labels, types.Label{Pairs: spec.CommonLabels, IncludeSelectors: true})
	}
	spec.CommonLabels = nil
}

//nolint:staticcheck // kustomize still acts on its deprecated fields
func changesFields(spec *types.Kustomization) bool {
	return len(spec.Patches)+len(spec.PatchesJson6902)+len(spec.PatchesStrategicMerge)+len(spec.Replacements)+
		len(spec.Transformers)+len(spec.Generators)+len(spec.Components)+len(spec.Vars)+len(spec.Configurations) > 0
}

// eachReference replaces every path in a kustomization with what visit returns.
//
//nolint:staticcheck // kustomize still acts on its deprecated fields
func eachReference(spec *types.Kustomization, visit func(ref string, r role) (string, error)) (err error) {
	one := func(ref *string, r role) {
		if *ref != "" && err == nil {
			*ref, err = visit(*ref, r)
		}
	}
	all := func(refs []string, r role) {
		for i := range refs {
			one(&refs[i], r)
		}
	}
	generator := func(sources *types.KvPairSources) {
		all(sources.EnvSources, asText)
		for i, source := range sources.FileSources {
			key, file, keyed := strings.Cut(source, "=")
			if !keyed {
				key, file = filepath.Base(source), source
			}
			one(&file, asData)
			sources.FileSources[i] = key + "=" + file
		}
	}
	all(spec.Resources, asResource)
	all(spec.Components, asResource)
	for _, refs := range [][]string{spec.Generators, spec.Transformers, spec.Validators} {
		all(refs, asPlugin)
	}
	all(spec.Crds, asYAML)
	all(spec.Configurations, asYAML)
	for _, patches := range [][]types.Patch{spec.Patches, spec.PatchesJson6902} {
		for i := range patches {
			one(&patches[i].Path, asYAML)
			if plain, problem := plainYAML("", []byte(patches[i].Patch)); problem == nil {
				patches[i].Patch = string(plain)
			} else if err == nil && errors.Is(problem, document.ErrLimit) {
				err = fmt.Errorf("an inline patch%w", problem)
			}
		}
	}
	for i := range spec.PatchesStrategicMerge {
		one((*string)(&spec.PatchesStrategicMerge[i]), asYAML)
	}
	for i := range spec.Replacements {
		one(&spec.Replacements[i].Path, asYAML)
	}
	for i := range spec.ConfigMapGenerator {
		generator(&spec.ConfigMapGenerator[i].KvPairSources)
	}
	for i := range spec.SecretGenerator {
		generator(&spec.SecretGenerator[i].KvPairSources)
	}
	if schema, given := spec.OpenAPI["path"]; given {
		one(&schema, asText)
		spec.OpenAPI["path"] = schema
	}
	return err
}

// reference checks one path that a kustomization in dir names, records its role
// and returns what kustomize should be told.
func (k *kustomizeFS) reference(dir, ref string, r role) (string, error) {
	if inline := strings.Contains(ref, "\n") || strings.HasPrefix(ref, "{"); inline && (r == asPlugin || r == asYAML) {
		if r == asYAML {
			plain, err := plainYAML("the inline patch", []byte(ref))
			return string(plain), err
		}
		plain, err := k.plugins(dir, "the inline configuration", []byte(ref))
		return string(plain), err
	}
	if isRemote(ref) {
		return k.remote(dir, ref, r)
	}
	path := fetch.Resolve(dir, ref)
	target, err := filepath.EvalSymlinks(path)
	c := k.cloneOf(dir)
	switch {
	case c != nil && (!fetch.Within(c.dir, path) || (err == nil && !fetch.Within(c.dir, target))):
		return "", fetch.EscapeError(transport.Redact(c.address), ref)
	case err != nil:
		return "", fetch.PathError(k.spell(path), err)
	case target != path && c == nil && !fetch.Within(dir, target):
		if err := k.files.CheckLink(k.spell(path), target); err != nil {
			return "", err
		}
	}
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		if err := k.checkBase(target); err != nil {
			return "", err
		}
	} else if !fetch.Within(dir, target) && !k.files.AllowOutsideLinks {
		return "", fetch.Refusef(fetch.OutsideLinks,
			"%s is outside the kustomization's directory, where only a base may be: make it one", k.spell(path))
	}
	k.roles[path] |= r
	k.roles[target] |= r
	if filepath.IsAbs(ref) {
		return ref, nil
	}
	return "./" + strings.ReplaceAll(ref, `\`, "/"), nil // so that kustomize cannot take it for an address
}

// checkBase makes sure that kustomize will ask for a directory's kustomization
// by its own name, which is how it is told from other files and checked.
func (k *kustomizeFS) checkBase(dir string) error {
	path := FileIn(dir)
	if path == "" {
		return fmt.Errorf("%s is a directory with no kustomization.yaml: list its files", k.spell(dir))
	}
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 && !k.files.AllowOutsideLinks {
		return fetch.Refusef(fetch.OutsideLinks, "%s is a symbolic link: copy the file in", k.spell(path))
	}
	return nil
}

// lineOfText finds the first key or value that is text, or ends in =text.
func lineOfText(data []byte, text string) int {
	var find func(*yaml.Node) int
	find = func(node *yaml.Node) int {
		if text != "" && (node.Value == text || strings.HasSuffix(node.Value, "="+text)) {
			return node.Line
		}
		for _, child := range node.Content {
			if line := find(child); line != 0 {
				return line
			}
		}
		return 0
	}
	for root, err := range document.Nodes("", data) {
		if err == nil {
			return max(1, find(root))
		}
	}
	return 1
}
