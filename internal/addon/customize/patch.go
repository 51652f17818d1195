package customize

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/manifest"
)

// edit is one document of a patch, ready to apply.
type edit struct {
	target     target
	matches    func(object) bool
	operations jsonpatch.Patch
	merge      map[string]any
}

func compile(p addon.Patch) ([]edit, error) {
	var edits []edit
	documents := kubeyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(p.Patch)))
	for {
		text, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			text, err = yaml.YAMLToJSONStrict(text)
		}
		if err != nil {
			return nil, fmt.Errorf("in the patch: %s", withoutValues(err))
		}
		if string(text) == "null" {
			continue
		}
		e, err := compileEdit(text, p.Target)
		if err != nil {
			return nil, err
		}
		edits = append(edits, e)
	}
	if len(edits) == 0 {
		return nil, errors.New("the patch is empty")
	}
	return edits, nil
}

// quotedValue matches where the YAML and merge libraries print a piece of a patch or an object.
var quotedValue = regexp.MustCompile("(?s)\\[*map\\[.*[]}]|`.*`|\\B'\\w[^']+'")

// withoutValues is an error's text less the values that it quotes, which may be a Secret's.
func withoutValues(err error) string { return quotedValue.ReplaceAllString(err.Error(), "(hidden)") }

func compileEdit(text []byte, chosen *addon.Target) (e edit, err error) {
	switch {
	case bytes.HasPrefix(text, []byte("[")):
		if chosen == nil {
			return e, errors.New("a JSON patch needs a target, such as {kind: Deployment, name: controller}")
		}
		if e.operations, err = jsonpatch.DecodePatch(text); err != nil {
			// The library's message quotes the operation, whose value may be secret.
			return e, errors.New("each operation of a JSON patch needs a known op, a path, " +
				"and a value or from where the op takes one")
		}
	case json.Unmarshal(text, &e.merge) != nil:
		return e, errors.New("a patch is a mapping (strategic merge) or a list of operations (JSON patch); " +
			"name a file with path")
	default:
		named := manifest.Object{Content: e.merge}
		if chosen == nil {
			if named.Kind() == "" || named.Name() == "" {
				return e, errors.New("the patch needs a target, or else a kind and a metadata.name")
			}
			chosen = targetOf(named)
		}
		// These only say which object is meant.
		for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
			unstructured.RemoveNestedField(e.merge, path...)
		}
	}
	e.target = target(*chosen)
	e.matches, err = e.target.compile()
	return e, err
}

// applyPatch patches the matching objects, and drops those that the patch deletes.
func applyPatch(p addon.Patch, objects []object) ([]object, error) {
	edits, err := compile(p)
	if err != nil {
		return nil, err
	}
	for _, e := range edits {
		if !slices.ContainsFunc(objects, e.matches) {
			return nil, e.target.missed(objects)
		}
		if e.merge["$patch"] == "delete" {
			objects = slices.DeleteFunc(objects, e.matches)
			continue
		}
		for i, s := range objects {
			if !e.matches(s) {
				continue
			}
			if objects[i].Content, err = e.apply(s.Object); err != nil {
				return nil, fmt.Errorf("patch %s: %s", s.Object, withoutValues(err))
			}
			if o := objects[i]; o.APIVersion() == "" || o.Kind() == "" || o.Name() == "" {
				return nil, fmt.Errorf("the patch takes the apiVersion, kind or name from %s", s.Object)
			}
		}
	}
	return objects, nil
}

func (e edit) apply(o manifest.Object) (patched map[string]any, err error) {
	if e.merge != nil {
		defer func() {
			// strategicpatch panics on some malformed lists, such as one with a null in it.
			if recover() != nil {
				err = errors.New("a list in the patch does not have the shape of the object's")
			}
		}()
		patch := runtime.DeepCopyJSON(e.merge)
		tagPorts(o.Content, patch)
		patched, err = strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(o.Content, patch, mergeKeysOf(o))
		untagPorts(patched)
		return patched, err
	}
	text, err := json.Marshal(o.Content)
	if err != nil {
		return nil, err
	}
	if text, err = e.operations.Apply(text); err != nil {
		return nil, err
	}
	return patched, json.Unmarshal(text, &patched)
}

// mergeKeys knows by which key each list of a built-in kind merges. Where it
// knows nothing, as in a custom resource, a list is replaced.
type mergeKeys struct {
	known strategicpatch.LookupPatchMeta
}

func mergeKeysOf(o manifest.Object) mergeKeys {
	typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(o.APIVersion(), o.Kind()))
	if err != nil {
		return mergeKeys{}
	}
	known, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return mergeKeys{}
	}
	return mergeKeys{known}
}

func (m mergeKeys) Name() string { return "object" }

func (m mergeKeys) LookupPatchMetadataForStruct(
	key string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return m.lookup(strategicpatch.LookupPatchMeta.LookupPatchMetadataForStruct, key)
}

func (m mergeKeys) LookupPatchMetadataForSlice(
	key string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return m.lookup(strategicpatch.LookupPatchMeta.LookupPatchMetadataForSlice, key)
}

func (m mergeKeys) lookup(
	find func(strategicpatch.LookupPatchMeta, string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error),
	key string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if m.known != nil {
		if known, meta, err := find(m.known, key); err == nil {
			return mergeKeys{known}, meta, nil
		}
	}
	return mergeKeys{}, strategicpatch.PatchMeta{}, nil
}
