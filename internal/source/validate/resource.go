package validate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	openapi "k8s.io/kube-openapi/pkg/validation/validate"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// check does what an API server does with a custom resource, short of running
// CEL rules: it fills in defaults, and then asks the server's own validator.
func (v *version) check(o manifest.Object) []kube.SchemaError {
	content := maps.Clone(o.Content)
	if v.ownsStatus {
		delete(content, "status")
	}
	w := walker{keepsUnknown: v.keepsUnknown, paths: map[string][]string{}, open: map[string]bool{}}
	complete := w.complete(content, v.schema(), nil)
	var mistakes []kube.SchemaError
	for _, err := range openapi.NewSchemaValidator(v.schema(), nil, "", strfmt.Default).Validate(complete).Errors {
		var name string
		if invalid, ok := errors.AsType[*openapierrors.Validation](err); ok {
			name = invalid.Name
		}
		reason := strings.TrimPrefix(err.Error(), name+" in body ")
		name = strings.TrimPrefix(name, ".")
		path, known := w.paths[name]
		if dot := strings.LastIndexByte(name, '.'); !known { // it is missing
			path = append(slices.Clone(w.paths[name[:max(dot, 0)]]), name[dot+1:])
		}
		if name == "" {
			path = nil
		}
		if !w.open[name] && (name != "" || len(w.open) == 0) {
			mistakes = append(mistakes, kube.SchemaError{Path: path, Reason: reason})
		}
	}
	slices.SortFunc(mistakes, func(a, b kube.SchemaError) int { return cmp.Compare(a.Error(), b.Error()) })
	return append(w.mistakes, mistakes...)
}

// walker finds what server-side apply refuses before a resource is validated.
type walker struct {
	keepsUnknown bool
	mistakes     []kube.SchemaError
	// paths holds the path of each value, by the validator's name for it.
	paths map[string][]string
	// open holds the names of the values that a parameter has yet to fill in.
	open map[string]bool
}

// complete returns a copy of a value with its defaults, and without the nulls that a server drops.
func (w *walker) complete(value any, schema *spec.Schema, path []string) any {
	name := kube.SchemaError{Path: path}.Field()
	w.paths[name] = path
	switch value := value.(type) {
	case string:
		if strings.Contains(value, "${") {
			w.open[name] = true
		}
	case []any:
		if schema.Items != nil && schema.Items.Schema != nil {
			return w.completeList(value, schema, path)
		}
	case map[string]any:
		if schema.Type.Contains("object") {
			return w.completeObject(value, schema, path)
		}
	}
	return value
}

func (w *walker) completeObject(fields map[string]any, schema *spec.Schema, path []string) map[string]any {
	isResource := len(path) == 0 || schema.Extensions["x-kubernetes-embedded-resource"] == true
	keepsUnknown := w.keepsUnknown || schema.Extensions["x-kubernetes-preserve-unknown-fields"] == true ||
		schema.AdditionalProperties != nil || len(schema.Properties) == 0
	out := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value, below := fields[key], append(slices.Clip(path), key)
		property, known := schema.Properties[key]
		if more := schema.AdditionalProperties; !known && more != nil && more.Schema != nil {
			property, known = *more.Schema, true
		}
		switch {
		case isResource && (key == "apiVersion" || key == "kind" || key == "metadata"):
			out[key] = value
		case !known && !keepsUnknown:
			w.mistakes = append(w.mistakes, kube.SchemaError{Path: below, Reason: "is not a known field"})
		case value != nil || property.Nullable:
			out[key] = w.complete(value, &property, below)
		}
	}
	for key, property := range schema.Properties {
		if _, set := out[key]; !set && property.Default != nil {
			out[key] = w.complete(property.Default, &property, append(slices.Clip(path), key))
		}
	}
	return out
}

func (w *walker) completeList(items []any, schema *spec.Schema, path []string) []any {
	keys, _ := schema.Extensions.GetStringSlice("x-kubernetes-list-map-keys")
	isSet := schema.Extensions["x-kubernetes-list-type"] == "set"
	out, seen := make([]any, len(items)), map[string]int{}
	for i, item := range items {
		below := append(slices.Clip(path), strconv.Itoa(i))
		out[i] = w.complete(item, schema.Items.Schema, below)
		fields, _ := out[i].(map[string]any)
		var identity []any
		for _, key := range keys {
			identity = append(identity, fields[key])
		}
		if isSet {
			identity = []any{out[i]}
		}
		id := fmt.Sprintf("%#v", identity)
		if first, repeated := seen[id]; repeated && identity != nil {
			reason := fmt.Sprintf("repeats the %s of item %d", cmp.Or(strings.Join(keys, " and "), "value"), first)
			w.mistakes = append(w.mistakes, kube.SchemaError{Path: below, Reason: reason})
		}
		seen[id] = i
	}
	return out
}
