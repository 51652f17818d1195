package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// apiType is a Go type as one release declares it. Types are named by the last
// two parts of their package's path: core/v1.PodSpec.
type apiType struct {
	fields    map[string]reference // by JSON name; nil unless it is a struct
	embedded  []string
	alias     reference // what a type that is no struct stands for
	constants []string  // the values that are declared for a string type
	opaque    bool      // it decodes itself, so the API server checks no fields in it

	// Of kinds alone:
	apiVersion          string
	clusterScoped       bool
	introduced, removed int // the lifecycle markers, or 0
}

// reference is a field's type, less pointers.
type reference struct {
	// wrap has "[KEYS]" for each list and "*" for each map around the named type.
	wrap, name string
	// enum is the named string type that a resolved reference came from.
	enum string
	// comment is the field's.
	comment string
}

var (
	versionFolder = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)
	groupName     = regexp.MustCompile(`const GroupName = "(.*)"`)
	marker        = regexp.MustCompile(`^// *\+(genclient\S*|k8s:prerelease-lifecycle-gen:\S+)`)
)

// readRelease returns the types of every API package under one folder.
func readRelease(dir, apis string) (map[string]*apiType, error) {
	types := map[string]*apiType{}
	root := filepath.Join(dir, apis)
	err := filepath.WalkDir(root, func(folder string, d os.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.Name() == "testdata":
			return filepath.SkipDir
		case d.IsDir() && versionFolder.MatchString(d.Name()):
			return readPackage(folder, types)
		}
		return nil
	})
	return types, err
}

func readPackage(folder string, types map[string]*apiType) error {
	register, err := os.ReadFile(filepath.Join(folder, "register.go"))
	if err != nil {
		return err
	}
	group := groupName.FindSubmatch(register)
	if group == nil {
		return fmt.Errorf("%s: no GroupName", folder)
	}
	files, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	p := source{
		pkg:        packageName(filepath.ToSlash(folder)),
		apiVersion: path.Join(string(group[1]), filepath.Base(folder)),
		types:      types,
	}
	for _, f := range files {
		name := f.Name()
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") ||
			strings.Contains(name, "generated") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(folder, name), nil,
			parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		p.readFile(file)
	}
	return nil
}

func packageName(importPath string) string {
	return path.Base(path.Dir(importPath)) + "/" + path.Base(importPath)
}

// source is the package being read.
type source struct {
	pkg, apiVersion string
	imports         map[string]string
	types           map[string]*apiType
}

func (p *source) named(name string) *apiType {
	if p.types[name] == nil {
		p.types[name] = &apiType{}
	}
	return p.types[name]
}

func (p *source) readFile(file *ast.File) {
	p.imports = map[string]string{}
	for _, spec := range file.Imports {
		importPath := strings.Trim(spec.Path.Value, `"`)
		name := path.Base(importPath)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		p.imports[name] = packageName(importPath)
	}
	comments, previous := file.Comments, file.Package
	for _, decl := range file.Decls {
		// Markers may stand anywhere between one declaration and the next.
		markers := map[string]string{}
		for ; len(comments) > 0 && comments[0].Pos() < decl.Pos(); comments = comments[1:] {
			for _, line := range comments[0].List {
				if m := marker.FindStringSubmatch(line.Text); m != nil && line.Pos() > previous {
					key, value, _ := strings.Cut(strings.TrimPrefix(m[1], "k8s:prerelease-lifecycle-gen:"), "=")
					markers[key] = cmp.Or(value, "true")
				}
			}
		}
		previous = decl.End()
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv != nil && decl.Name.Name == "UnmarshalJSON" {
				p.named(p.reference(decl.Recv.List[0].Type).name).opaque = true
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				if spec, ok := spec.(*ast.TypeSpec); ok {
					p.readType(spec, markers)
				}
				if spec, ok := spec.(*ast.ValueSpec); ok && decl.Tok == token.CONST {
					p.readConstant(spec)
				}
			}
		}
	}
}

func (p *source) readConstant(spec *ast.ValueSpec) {
	if spec.Type == nil || len(spec.Values) != 1 {
		return
	}
	literal, ok := spec.Values[0].(*ast.BasicLit)
	// One that ends in a dash is only the start of a value.
	if ok && literal.Kind == token.STRING && literal.Value != `""` && !strings.HasSuffix(literal.Value, `-"`) {
		t := p.named(p.reference(spec.Type).name)
		t.constants = append(t.constants, strings.Trim(literal.Value, `"`))
	}
}

var listMarker = regexp.MustCompile(`(?m)^\+list(Type|MapKey)=(\w+)`)

// listKeys returns what server-side apply tells a list's items apart by: some of
// their fields, "=" for their whole value, or nothing.
func listKeys(comment string, tag reflect.StructTag) string {
	marked := map[string][]string{}
	for _, m := range listMarker.FindAllStringSubmatch(comment, -1) {
		marked[m[1]] = append(marked[m[1]], m[2])
	}
	switch {
	case slices.Contains(marked["Type"], "set"):
		return "="
	case len(marked["Type"]) > 0:
		return strings.Join(marked["MapKey"], ",")
	case strings.Contains(tag.Get("patchStrategy"), "merge"):
		return cmp.Or(tag.Get("patchMergeKey"), "=")
	}
	return ""
}

func (p *source) readType(spec *ast.TypeSpec, markers map[string]string) {
	t := p.named(p.pkg + "." + spec.Name.Name)
	body, ok := spec.Type.(*ast.StructType)
	if !ok {
		t.alias = p.reference(spec.Type)
		return
	}
	t.fields = map[string]reference{}
	for _, field := range body.Fields.List {
		var tag reflect.StructTag
		if field.Tag != nil {
			tag = reflect.StructTag(strings.Trim(field.Tag.Value, "`"))
		}
		name, _, _ := strings.Cut(tag.Get("json"), ",")
		if name == "" && len(field.Names) == 0 {
			t.embedded = append(t.embedded, p.reference(field.Type).name)
		} else if name != "" && name != "-" {
			ref := p.reference(field.Type)
			ref.comment = field.Doc.Text()
			if rest, isList := strings.CutPrefix(ref.wrap, "[]"); isList {
				ref.wrap = "[" + listKeys(ref.comment, tag) + "]" + rest
			}
			t.fields[name] = ref
		}
	}
	if markers["genclient"] == "" || markers["genclient:noVerbs"] != "" {
		return // not something that one can apply
	}
	t.apiVersion, t.clusterScoped = p.apiVersion, markers["genclient:nonNamespaced"] != ""
	t.introduced = minorOf(markers["introduced"])
	if strings.Contains(p.pkg, "alpha") || strings.Contains(p.pkg, "beta") {
		// Kubernetes' rule: three minors until deprecation, and three more until removal.
		deprecated := cmp.Or(minorOf(markers["deprecated"]), t.introduced+3)
		if t.introduced != 0 {
			t.removed = cmp.Or(minorOf(markers["removed"]), deprecated+3)
		}
	}
}

// minorOf returns 25 for "1.25", and 0 for a marker that is absent.
func minorOf(version string) int {
	minor, _ := strconv.Atoi(strings.TrimPrefix(version, "1."))
	return minor
}

// scalars gives the table's names for Go's simple types.
var scalars = map[string]string{
	"string": "string", "bool": "bool", "int": "int", "int32": "int", "int64": "int", "float64": "number",
	"api/resource.Quantity": "quantity", "util/intstr.IntOrString": "intstr", "pkg/types.UID": "string",
}

func (p *source) reference(expr ast.Expr) reference {
	switch expr := expr.(type) {
	case *ast.Ident:
		return reference{name: cmp.Or(scalars[expr.Name], p.pkg+"."+expr.Name)}
	case *ast.SelectorExpr:
		name := p.imports[fmt.Sprint(expr.X)] + "." + expr.Sel.Name
		return reference{name: cmp.Or(scalars[name], name)}
	case *ast.StarExpr:
		return p.reference(expr.X)
	case *ast.ArrayType:
		if fmt.Sprint(expr.Elt) == "byte" {
			return reference{name: "bytes"}
		}
		item := p.reference(expr.Elt)
		return reference{wrap: "[]" + item.wrap, name: item.name}
	case *ast.MapType:
		item := p.reference(expr.Value)
		return reference{wrap: "*" + item.wrap, name: item.name}
	}
	return reference{}
}
