package kube

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// Every kind and field is compared, so this holds for any add-on and not only
// for those that someone thought of testing.
func TestTableEqualsRealAPIServers(t *testing.T) {
	for _, minor := range []int{21, 25, 34} {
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
		})
	}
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
		switch {
		case !known:
			c.differ("%s.%s exists, and the table says that it does not", ours.name, name)
		case f.child != nil && isMap == f.isMap:
			c.compare(f.child, s)
		case f.child != nil || len(s.Properties) > 0:
			c.differ("%s.%s has another shape in the table", ours.name, name)
		}
	}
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
