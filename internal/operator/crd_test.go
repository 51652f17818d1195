package operator

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

func TestTheCRDMatchesTheGoTypes(t *testing.T) {
	result, err := pack.Source(t.Context(), testenv.Root("deploy", "bundle-operator"), pack.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if fit := result.Compatibility; !fit.Effective.Contains(kube.Minor(21)) || len(fit.Warnings) > 0 {
		t.Errorf("the operator's bundle fits %s, with the warnings %q", fit.Effective, fit.Warnings)
	}
	objects, _ := result.Bundle.Objects()
	crd := objects[slices.IndexFunc(objects, manifest.Object.IsCRD)]
	root := manifest.Object{Content: crd.Get("spec", "versions").([]any)[0].(map[string]any)}
	got, want := map[string]string{}, map[string]string{}
	for name, goType := range map[string]reflect.Type{"spec": reflect.TypeFor[Spec](), "status": reflect.TypeFor[Status]()} {
		schemaFields(got, name, root.Get("schema", "openAPIV3Schema", "properties", name), false)
		goFields(want, name, goType, false)
	}
	delete(want, "spec.patches[].path") // an Addon names no file
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the Go types (-) and the CRD (+) differ:\n%s", diff)
	}
}

func schemaFields(into map[string]string, path string, node any, required bool) {
	schema, _ := node.(map[string]any)
	into[path] = fmt.Sprint(schema["type"], " required=", required)
	if schema["items"] != nil {
		schemaFields(into, path+"[]", schema["items"], false)
	}
	if schema["additionalProperties"] != nil {
		schemaFields(into, path+".*", schema["additionalProperties"], false)
	}
	properties, _ := schema["properties"].(map[string]any)
	needed, _ := schema["required"].([]any)
	for name, property := range properties {
		schemaFields(into, path+"."+name, property, slices.Contains(needed, any(name)))
	}
}

func goFields(into map[string]string, path string, t reflect.Type, required bool) {
	kind := "integer"
	switch t.Kind() {
	case reflect.Pointer:
		goFields(into, path, t.Elem(), required)
		return
	case reflect.String:
		kind = "string"
	case reflect.Bool:
		kind = "boolean"
	case reflect.Slice:
		kind = "array"
		goFields(into, path+"[]", t.Elem(), false)
	case reflect.Map:
		kind = "object"
		goFields(into, path+".*", t.Elem(), false)
	case reflect.Struct:
		if kind = "object"; t == reflect.TypeFor[metav1.Time]() {
			kind = "string"
			break
		}
		for _, field := range reflect.VisibleFields(t) {
			if name, options, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				goFields(into, path+"."+name, field.Type, options == "")
			}
		}
	}
	into[path] = fmt.Sprint(kind, " required=", required)
}
