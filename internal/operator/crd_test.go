package operator

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/kube"
)

func TestTheOperatorsBundleFitsEverySupportedCluster(t *testing.T) {
	result, err := pack.Source(t.Context(), testenv.Root("deploy", "bundle-operator"), pack.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if fit := result.Compatibility; !fit.Effective.Contains(kube.Minor(21)) || len(fit.Warnings) > 0 {
		t.Errorf("the operator's bundle fits %s, with the warnings %q", fit.Effective, fit.Warnings)
	}
}

func TestAnAddonHasTheFieldsOfAListItem(t *testing.T) {
	spec, err := Item{}.listSpec()
	if err != nil {
		t.Fatal(err)
	}
	want := jsonFields("", reflect.TypeOf(spec))
	// One names a local file, and the others are for a bundle's install plan.
	want = slices.DeleteFunc(want,
		regexp.MustCompile(`^\.(patches\.path|secrets\.copies|secrets\.restarts)`).MatchString)
	if diff := cmp.Diff(want, jsonFields("", reflect.TypeFor[Item]())); diff != "" {
		t.Errorf("a list's item (-) and an Addon (+) differ:\n%s", diff)
	}
}

func jsonFields(path string, t reflect.Type) (fields []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return []string{path}
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, jsonFields(path+"."+name, field.Type)...)
		}
	}
	slices.Sort(fields)
	return fields
}
