package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// celModule has the API server's CEL environment, which dates each of its libraries.
const celModule = "k8s.io/apiserver@v0.37.4"

// celOptions says what the options of that environment bring, where no table of
// declarations in its source does. A name in angle brackets is syntax.
var celOptions = map[string]string{
	"cel.CrossTypeNumericComparisons(true)": "<mixed-comparison>",
	"cel.OptionalTypes()": "<optional> optional.of optional.ofNonZeroValue optional.none " +
		"hasValue value or orValue optMap optFlatMap",
	"cel.ASTValidators(":                 "",
	"ext.Strings(ext.StringsVersion(2))": "format strings.quote",
	"ext.Sets()":                         "sets.contains sets.equivalent sets.intersects",
	"ext.TwoVarComprehensions()": "<two-variables> existsOne " +
		"transformList transformMap transformMapEntry",
	"ext.Lists(ext.ListsVersion(3))":              "slice flatten distinct reverse sort sortBy lists.range",
	"library.SemverLib(library.SemverVersion(1))": "semver isSemver",
	"library.Lists(library.ListsVersion(1))":      "includes",
}

// celUndated came in some other way, and is accepted from these minors on.
var celUndated = map[string]int{
	"<reserved-word>": 32,
	"first":           33, "last": 33, "unwrapOpt": 33, "optional.unwrap": 33,
}

var ownLibrary = regexp.MustCompile(`^UnversionedLib\(library\.(\w+)\)$`)

// celLines returns a line for each function that not every API server with CEL accepts.
func celLines(dir string) (lines []string, err error) {
	declared, err := readVariables(filepath.Join(dir, "pkg/cel/*/*.go"))
	if err != nil {
		return nil, err
	}
	since := maps.Clone(celUndated)
	for _, group := range declared["baseopts"] {
		options := keyed(group)
		version, ok := options["IntroducedVersion"].(*ast.CallExpr)
		if !ok || types.ExprString(version.Args[1]) == "0" {
			continue
		}
		// So that it can be rolled back, a release accepts only what the one before it can run.
		accepted := minorOf(types.ExprString(version.Args[1])) + 1
		for _, option := range options["EnvOptions"].(*ast.CompositeLit).Elts {
			names, err := functionsOf(types.ExprString(option), declared)
			if err != nil {
				return nil, err
			}
			for _, name := range names {
				if since[name] == 0 && name != "string" { // which CEL has always had, for other types
					since[name] = accepted
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(since)) {
		lines = append(lines, fmt.Sprint("cel ", name, " ", span(since[name], 0)))
	}
	return lines, nil
}

func functionsOf(option string, declared map[string][]ast.Expr) ([]string, error) {
	for prefix, names := range celOptions {
		if strings.HasPrefix(option, prefix) {
			return strings.Fields(names), nil
		}
	}
	var names []string
	if m := ownLibrary.FindStringSubmatch(option); m != nil {
		for _, entry := range declared[strings.ToLower(m[1])+"librarydecls"] {
			names = append(names, strings.Trim(types.ExprString(entry.(*ast.KeyValueExpr).Key), `"`))
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("add the CEL option %s to celOptions, with the functions that it brings", option)
	}
	return names, nil
}

// readVariables returns the elements of each composite literal that a package
// variable holds, by the variable's name in lower case.
func readVariables(pattern string) (map[string][]ast.Expr, error) {
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return nil, err
	}
	variables := map[string][]ast.Expr{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 {
				if literal, ok := spec.Values[0].(*ast.CompositeLit); ok {
					variables[strings.ToLower(spec.Names[0].Name)] = literal.Elts
				}
			}
		}
	}
	return variables, nil
}

// keyed returns the fields of a struct literal.
func keyed(expr ast.Expr) map[string]ast.Expr {
	fields := map[string]ast.Expr{}
	if literal, ok := expr.(*ast.CompositeLit); ok {
		for _, element := range literal.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				fields[types.ExprString(pair.Key)] = pair.Value
			}
		}
	}
	return fields
}
