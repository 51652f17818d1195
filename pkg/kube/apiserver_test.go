package kube

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// Every kind and field is compared, so this holds for any add-on and not only
// for those that someone thought of testing.
func TestTableEqualsRealAPIServers(t *testing.T) {
	for _, minor := range testedMinors(t) {
		t.Run(Minor(minor).String(), func(t *testing.T) {
			server := testenv.StartAPIServer(t, Minor(minor).String(), "--runtime-config=api/all=true")
			sh := testenv.NewShell(t, server.Env())
			get := func(path string, into any) { sh.Run("kubectl", "get", "--raw", path).OK().JSON(into) }

			var apis struct {
				Groups []struct {
					Versions []struct{ GroupVersion string }
				}
			}
			get("/apis", &apis)
			discovery := make([]resourceList, 1)
			get("/api/v1", &discovery[0])
			for _, group := range apis.Groups {
				for _, version := range group.Versions {
					var list resourceList
					get("/apis/"+version.GroupVersion, &list)
					discovery = append(discovery, list)
				}
			}
			var openAPI schema
			get("/openapi/v2", &openAPI)
			for _, line := range disagreements(minor, discovery, &openAPI) {
				t.Error(line)
			}
			checkProbes(t, server, minor, Options{})
		})
	}
}

// testedMinors are those of CI, unless KUBERNETES_MINORS names others, as "make test-minors" does.
func testedMinors(t *testing.T) (minors []int) {
	for text := range strings.FieldsSeq(cmp.Or(os.Getenv("KUBERNETES_MINORS"), "1.21 1.25 1.34")) {
		v, err := ParseVersion(text)
		if err != nil {
			t.Fatal(err)
		}
		minors = append(minors, v.Minor)
	}
	return minors
}

func TestFeatureGatesEqualARealAPIServer(t *testing.T) {
	gates := []string{
		"ContainerRestartRules", "ContainerStopSignals", "EnvFiles", "HPAScaleToZero", "HostnameOverride", "ImageVolume",
		"MaxUnavailableStatefulSet", "MutableCSINodeAllocatableCount", "RelaxedServiceNameValidation", "SELinuxMount",
	}
	server := testenv.StartAPIServer(t, "1.34", "--feature-gates="+strings.Join(gates, "=true,")+"=true")
	checkProbes(t, server, 34, Options{FeatureGates: gates})
}

// resourceList is an API server's account of one group version.
type resourceList struct {
	GroupVersion string
	Resources    []struct {
		Name, Kind string
		Namespaced bool
	}
}

// schema is the part of OpenAPI v2 that says which fields exist.
type schema struct {
	Ref                         string `json:"$ref"`
	Type                        string
	ListType                    string   `json:"x-kubernetes-list-type"`
	Keys                        []string `json:"x-kubernetes-list-map-keys"`
	Strategy                    string   `json:"x-kubernetes-patch-strategy"`
	MergeKey                    string   `json:"x-kubernetes-patch-merge-key"`
	Items, AdditionalProperties *schema
	Properties, Definitions     map[string]*schema
	Kinds                       []struct{ Group, Version, Kind string } `json:"x-kubernetes-group-version-kind"`
}

// disagreements lists where the table and a real API server differ about the
// kinds and fields of one minor.
func disagreements(minor int, discovery []resourceList, openAPI *schema) []string {
	c := comparison{table: lifecycle(), minor: minorsFrom(minor) &^ minorsFrom(minor+1), definitions: openAPI.Definitions, seen: map[string]bool{}}
	schemas := map[string]*schema{}
	for _, s := range openAPI.Definitions {
		for _, k := range s.Kinds {
			schemas[path.Join(k.Group, k.Version, k.Kind)] = s
		}
	}
	served := map[string]APIResource{}
	for _, list := range discovery {
		for _, r := range list.Resources {
			if !strings.Contains(r.Name, "/") && r.Kind != "Binding" { // which only schedulers send
				served[list.GroupVersion+"/"+r.Kind] = APIResource{r.Name, r.Namespaced}
			}
		}
	}
	for key, versions := range c.table.kinds {
		for _, k := range versions {
			name := k.apiVersion + "/" + key.kind
			resource, isServed := served[name]
			delete(served, name)
			switch known := k.served&c.minor != 0; {
			case isServed && !known && minor == 17: // where the betas that 1.16 turned off can be turned on
			case isServed && !known:
				c.differ("%s is served, and the table says that it is not", name)
			case !isServed && known && !k.optional:
				c.differ("%s is not served, and the table says that it is", name)
			case isServed && resource != k.resource:
				c.differ("%s is %v, and the table says %v", name, resource, k.resource)
			case isServed && schemas[name] == nil:
				c.differ("%s has no schema to compare with", name)
			case isServed:
				c.compare(c.table.types[k.typeName], schemas[name])
			}
		}
	}
	for name := range served {
		c.differ("%s is served, and the table lacks it", name)
	}
	slices.Sort(c.found)
	return slices.Compact(c.found)
}

type comparison struct {
	table       *table
	minor       minors
	definitions map[string]*schema
	seen        map[string]bool
	found       []string
}

func (c *comparison) differ(format string, args ...any) {
	c.found = append(c.found, fmt.Sprintf(format, args...))
}

func (c *comparison) compare(ours *structType, theirs *schema) {
	if c.seen[ours.name] {
		return
	}
	c.seen[ours.name] = true
	fields := maps.Clone(c.table.fields(ours))
	maps.DeleteFunc(fields, func(_ string, f field) bool { return f.exists&c.minor == 0 })
	for name := range fields {
		if theirs.Properties[name] == nil {
			c.differ("%s.%s does not exist, and the table says that it does", ours.name, name)
		}
	}
	for name, s := range theirs.Properties {
		f, known := fields[name]
		s, isMap := c.resolve(s)
		child, oursIsMap := objectOf(f.shape)
		switch {
		case !known:
			c.differ("%s.%s exists, and the table says that it does not", ours.name, name)
		case child != nil && isMap == oursIsMap:
			c.compare(child, s)
		case child != nil || len(s.Properties) > 0:
			c.differ("%s.%s has another shape in the table", ours.name, name)
		}
		if known {
			c.compareType(ours.name+"."+name, f.shape, theirs.Properties[name])
		}
	}
}

func objectOf(s *shape) (_ *structType, isMap bool) {
	for ; s != nil && s.element != nil; s = s.element {
		isMap = isMap || !s.isList
	}
	if s == nil || s.unchecked {
		return nil, false
	}
	return s.object, isMap
}

// compareType checks that what CheckSchema refuses is refused by the server's schema too.
func (c *comparison) compareType(name string, ours *shape, theirs *schema) {
	if ours == nil || ours.unchecked || theirs == nil {
		return
	}
	if ours.isList != (theirs.Type == "array") {
		c.differ("%s is of type %q, and the table disagrees", name, theirs.Type)
	}
	types := map[string]string{"string": "string", "bytes": "string", "bool": "boolean", "int": "integer"}
	if want := types[ours.scalar]; want != "" && want != theirs.Type {
		c.differ("%s is of type %q, and the table says %s", name, theirs.Type, ours.scalar)
	}
	keys := theirs.Keys
	if theirs.ListType == "set" || theirs.ListType == "" && strings.Contains(theirs.Strategy, "merge") {
		keys = []string{cmp.Or(theirs.MergeKey, wholeItem)}
	}
	if len(ours.keys) > 0 && !slices.Equal(ours.keys, keys) {
		c.differ("%s has the keys %v, and the table says %v", name, keys, ours.keys)
	}
	c.compareType(name, ours.element, cmp.Or(theirs.Items, theirs.AdditionalProperties))
}

func (c *comparison) resolve(s *schema) (_ *schema, isMap bool) {
	for {
		switch {
		case s.Ref != "":
			s = c.definitions[path.Base(s.Ref)]
		case s.Items != nil:
			s = s.Items
		case s.AdditionalProperties != nil:
			s, isMap = s.AdditionalProperties, true
		default:
			return s, isMap
		}
	}
}
