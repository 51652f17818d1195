package customize

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/manifest"
)

// edit is one document of a patch, ready to apply.
type edit struct {
	target     target
	matches    func(object) bool
	operations jsonpatch.Patch
	merge      map[string]any
	size       int
}

// maxGrowth is how much patches may add to an add-on, beyond doubling it.
const maxGrowth = 2 << 20

// maxExpansion is the factor by which aliases may lengthen a patch.
const maxExpansion = 50

var errGrowth = fmt.Errorf("patches may add %d MiB and the add-on's own size, and these add more", maxGrowth>>20)

func compile(p addon.Patch) ([]edit, error) {
	var edits []edit
	size := 0
	for node, err := range document.Nodes("the patch", []byte(p.Patch)) {
		var value any
		if err == nil {
			value, err = document.NewConverter("the patch").Value(node)
		}
		if err != nil {
			return nil, errors.New(withoutValues(err))
		}
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		// Each patch is within the limits for aliases, and a list may hold any number of them.
		size += len(text)
		if size > maxExpansion*len(p.Patch)+4096 {
			return nil, fmt.Errorf("aliases make the patch more than %d times as long, which is the limit",
				maxExpansion)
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
	e.target, e.size = target(*chosen), len(text)
	e.matches, err = e.target.compile()
	return e, err
}

// patcher applies the patches of one add-on.
type patcher struct {
	// possible reports whether a target that matches nothing might do so elsewhere.
	possible func(matches func(object) bool) bool
	// room is how many bytes the patches may still add.
	room    int
	deleted []manifest.Ref
}

// apply patches the matching objects, and drops those that the patch deletes.
func (p *patcher) apply(patch addon.Patch, objects []object) ([]object, error) {
	edits, err := compile(patch)
	if err != nil {
		return nil, err
	}
	for _, e := range edits {
		if !slices.ContainsFunc(objects, e.matches) && !p.possible(e.matches) {
			return nil, e.target.missed("patch", objects)
		}
		var kept []object
		for _, o := range objects {
			switch {
			case !e.matches(o):
			case e.merge["$patch"] == "delete":
				p.deleted = append(p.deleted, o.original)
				continue
			default:
				if o.Object, err = p.edit(e, o.Object); err != nil {
					return nil, err
				}
			}
			kept = append(kept, o)
		}
		objects = kept
	}
	return objects, nil
}

func (p *patcher) edit(e edit, o manifest.Object) (patched manifest.Object, err error) {
	patched = o
	if e.merge != nil {
		p.room -= e.size
		patched.Content, err = strategicMerge(o, e.merge)
	} else {
		patched.Content, err = p.applyOperations(e.operations, o)
	}
	switch {
	case p.room < 0 || errors.As(err, new(*jsonpatch.AccumulatedCopySizeError)):
		return o, fmt.Errorf("patch %s: %w", o, errGrowth)
	case err != nil:
		return o, fmt.Errorf("patch %s: %s", o, withoutValues(err))
	case patched.APIVersion() == "" || patched.Kind() == "" || patched.Name() == "":
		return o, fmt.Errorf("the patch takes the apiVersion, kind or name from %s", o)
	}
	return patched, nil
}

func (p *patcher) applyOperations(operations jsonpatch.Patch, o manifest.Object) (patched map[string]any, err error) {
	before, err := json.Marshal(o.Content)
	if err != nil {
		return nil, err
	}
	opts := jsonpatch.NewApplyOptions()
	opts.AccumulatedCopySizeLimit = int64(p.room) + 1 // to the library, 0 is no limit
	after, err := operations.ApplyWithOptions(before, opts)
	if err != nil {
		return nil, err
	}
	p.room -= max(0, len(after)-len(before))
	return patched, json.Unmarshal(after, &patched)
}
