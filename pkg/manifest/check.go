package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// fault is what is wrong with an object, and the keys and indexes that lead there.
type fault struct {
	path []any
	err  error
}

func faultf(path []any, format string, args ...any) *fault {
	return &fault{path: slices.Clone(path), err: fmt.Errorf(format, args...)}
}

var (
	apiVersionPattern = regexp.MustCompile(`^([a-zA-Z0-9][-a-zA-Z0-9.]*/)?[a-zA-Z0-9][-a-zA-Z0-9]*$`)
	kindPattern       = regexp.MustCompile(`^[a-zA-Z][-a-zA-Z0-9]*$`)
)

// identityFields say which object this is.
var identityFields = [][]string{
	{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "generateName"}, {"metadata", "namespace"},
}

// check finds what would keep an object from being identified or applied.
func check(o Object, verbatim bool) *fault {
	if f := placeholderInIdentity(o, verbatim); f != nil {
		return f
	}
	for _, path := range identityFields {
		if value := o.Get(path...); value != nil {
			if _, ok := value.(string); !ok {
				return faultf(steps(path), "%s is not a string: put it in quotes", strings.Join(path, "."))
			}
		}
	}
	switch {
	case o.Kind() == "":
		return faultf(nil, "the object %shas no kind", quotedName(o))
	case !kindPattern.MatchString(o.Kind()):
		return faultf([]any{"kind"}, "%.80q is not a kind such as Deployment", o.Kind())
	case o.APIVersion() == "":
		return faultf(nil, "%s %shas no apiVersion", o.Kind(), quotedName(o))
	case !apiVersionPattern.MatchString(o.APIVersion()):
		return faultf([]any{"apiVersion"}, "%.80q is not an apiVersion such as v1 or apps/v1", o.APIVersion())
	case o.Get("metadata") == nil && isCustomGroup(o.Group()):
		// Repositories keep such files, for kind or a scheduler, beside their manifests.
		return faultf(nil, "%s %w: add one, unless this is a program's configuration", o.Kind(), ErrNoMetadata)
	case o.Name() == "" && text(o.Content, "metadata", "generateName") == "":
		return faultf(nil, "%s has no metadata.name (or generateName)", o.Kind())
	}
	return nil
}

func steps(keys []string) []any {
	path := make([]any, len(keys))
	for i, key := range keys {
		path[i] = key
	}
	return path
}

func quotedName(o Object) string {
	if o.Name() == "" {
		return ""
	}
	return fmt.Sprintf("%.253q ", o.Name())
}

func isContainerList(key string) bool {
	return key == "containers" || key == "initContainers" || key == "ephemeralContainers"
}

// isCustomGroup reports whether an API group is one that Kubernetes itself does
// not serve. The list is fixed, not generated, because apply order depends on it.
func isCustomGroup(group string) bool {
	if !strings.Contains(group, ".") {
		return false // a CRD's group needs a dot
	}
	switch strings.TrimSuffix(group, ".k8s.io") {
	case "admissionregistration", "apiextensions", "apiregistration", "auditregistration", "authentication",
		"authorization", "certificates", "coordination", "discovery", "events", "flowcontrol.apiserver",
		"internal.apiserver", "lifecycle", "networking", "node", "rbac.authorization", "resource", "scheduling",
		"settings", "storage", "storagemigration":
		return !strings.HasSuffix(group, ".k8s.io")
	}
	return true
}
