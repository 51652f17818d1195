package validate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// crds holds every form of each CRD, by GROUP/KIND.
type crds map[string][]*crd

type crd struct {
	name string
	// versions are those that it serves.
	versions map[string]*version
}

type version struct {
	// schema is read only once a resource needs it. It is nil where there is none.
	schema func() *spec.Schema
	// keepsUnknown says that unknown fields are stored, as under a v1beta1 CRD by default.
	keepsUnknown bool
	// ownsStatus says that the status is a subresource, which an apply does not write.
	ownsStatus bool
}

func indexCRDs(objects []manifest.Object) crds {
	all := crds{}
	for _, o := range objects {
		if o.IsCRD() && (o.Get("spec", "versions") != nil || o.Get("spec", "version") != nil) {
			key := fmt.Sprint(o.Get("spec", "group"), "/", o.Get("spec", "names", "kind"))
			all[key] = append(all[key], readCRD(o))
		}
	}
	return all
}

func readCRD(o manifest.Object) *crd {
	c := &crd{name: o.Name(), versions: map[string]*version{}}
	versions, _ := o.Get("spec", "versions").([]any)
	if len(versions) == 0 {
		versions = []any{map[string]any{"name": o.Get("spec", "version"), "served": true}}
	}
	for _, item := range versions {
		fields, _ := item.(map[string]any)
		v := manifest.Object{Content: fields}
		if v.Get("served") == false {
			continue
		}
		schema := v.Get("schema", "openAPIV3Schema")
		if schema == nil {
			schema = o.Get("spec", "validation", "openAPIV3Schema")
		}
		isBeta := strings.HasSuffix(o.APIVersion(), "/v1beta1")
		c.versions[fmt.Sprint(v.Get("name"))] = &version{
			schema:       sync.OnceValue(func() *spec.Schema { return readSchema(schema) }),
			keepsUnknown: isBeta && o.Get("spec", "preserveUnknownFields") != false,
			ownsStatus:   v.Get("subresources", "status") != nil || o.Get("spec", "subresources", "status") != nil,
		}
	}
	return c
}

// readSchema returns nil for a malformed schema too, which is the CRD's own mistake.
func readSchema(value any) *spec.Schema {
	var schema spec.Schema
	data, err := json.Marshal(value)
	// No CRD may have a reference, and the validator panics on one.
	if value == nil || err != nil || strings.Contains(string(data), `"$ref":"`) ||
		json.Unmarshal(data, &schema) != nil {
		return nil
	}
	return &schema
}

// check returns why a custom resource is rejected, if every form of its CRD rejects it.
func (all crds) check(o manifest.Object) (mistakes []kube.SchemaError) {
	for _, c := range all[o.Group()+"/"+o.Kind()] {
		if mistakes = c.check(o); len(mistakes) == 0 {
			return nil
		}
	}
	return mistakes
}

func (c *crd) check(o manifest.Object) []kube.SchemaError {
	_, name, _ := strings.Cut(o.APIVersion(), "/")
	v := c.versions[name]
	if v == nil {
		served := strings.Join(slices.Sorted(maps.Keys(c.versions)), ", ")
		return []kube.SchemaError{{
			Path:   []string{"apiVersion"},
			Reason: fmt.Sprintf("is not one that the CRD %s serves (%s)", c.name, cmp.Or(served, "none")),
		}}
	}
	if v.schema() == nil {
		return nil
	}
	mistakes := v.check(o)
	for i := range mistakes {
		mistakes[i].Reason += " (by the CRD " + c.name + ")"
	}
	return mistakes
}
