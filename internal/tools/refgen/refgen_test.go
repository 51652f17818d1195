package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func TestTheReferenceIsUpToDate(t *testing.T) {
	t.Chdir(testenv.Root())
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range files {
		if got, _ := os.ReadFile(path); string(got) != string(want) {
			t.Errorf("%s has drifted from the code; run make generate", path)
		}
	}
	stored, _ := fs.Glob(os.DirFS("."), "schemas/*.json")
	for _, path := range stored {
		if files[path] == nil {
			t.Errorf("%s describes no document", path)
		}
	}
}

// A document is a struct whose first two fields are APIVersion and Kind.
func TestEveryDocumentHasASchema(t *testing.T) {
	t.Chdir(testenv.Root())
	described := map[string]bool{"bundlectl.dev/internal/cluster/apply.Ref": true} // names a Kubernetes object
	for _, doc := range slices.Concat(slices.Collect(maps.Values(typed)), slices.Collect(maps.Values(written))) {
		described[reflect.TypeOf(doc).PkgPath()+"."+reflect.TypeOf(doc).Name()] = true
	}
	var sources []string
	for _, pattern := range []string{"pkg/*/*.go", "internal/*/*.go", "internal/*/*/*.go", "internal/*/*/*/*.go"} {
		paths, _ := fs.Glob(os.DirFS("."), pattern)
		sources = append(sources, paths...)
	}
	found := 0
	for _, path := range slices.DeleteFunc(sources, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.IsExported() && isDocument(spec) {
				if found++; !described["bundlectl.dev/"+filepath.ToSlash(filepath.Dir(path))+"."+spec.Name.Name] {
					t.Errorf("%s: %s has no schema; list it in schemas.go", path, spec.Name)
				}
			}
		}
	}
	if found < len(typed)+len(written) {
		t.Errorf("found only %d documents in the source", found)
	}
}

func isDocument(spec *ast.TypeSpec) bool {
	s, ok := spec.Type.(*ast.StructType)
	named := func(i int, name string) bool {
		return len(s.Fields.List[i].Names) == 1 && s.Fields.List[i].Names[0].Name == name
	}
	return ok && len(s.Fields.List) >= 2 && named(0, "APIVersion") && named(1, "Kind")
}
