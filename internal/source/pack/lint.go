package pack

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

const maxWarnings = 20

var objectName = regexp.MustCompile(`^[a-z0-9][-a-z0-9.:]*$`)

// lint finds the commonest typing mistakes that an API server will refuse. They
// are packed as written, since a bundle means what its source meant.
func lint(objects []manifest.Object) []string {
	var l linter
	for _, o := range objects {
		l.object = o
		if group := o.Group(); !objectName.MatchString(o.Name()) && group != "rbac.authorization.k8s.io" && group != "certificates.k8s.io" {
			l.warn("metadata.name", "a lower-case DNS name")
		}
		l.walk(o.Get("metadata"), "metadata", "")
		switch kind := o.Kind(); {
		case o.Group() == "" && (kind == "ConfigMap" || kind == "Secret"):
			l.onlyStrings(o.Get("data"), "data")
			l.onlyStrings(o.Get("stringData"), "stringData")
		case kube.IsBuiltInGroup(o.Group()) && !o.IsCRD():
			l.walk(o.Get("spec"), "spec", "")
		}
	}
	if more := len(l.found) - maxWarnings; more > 0 {
		return append(l.found[:maxWarnings], fmt.Sprintf("and %d more such values", more))
	}
	return l.found
}

type linter struct {
	object manifest.Object
	found  []string
}

func (l *linter) warn(path, want string) {
	l.found = append(l.found, fmt.Sprintf("%s: %s: %s must be %s, or the API server will refuse it", l.object.Position(), l.object, path, want))
}

func (l *linter) walk(value any, path, list string) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if fields, ok := item.(map[string]any); ok {
				l.walk(fields, fmt.Sprintf("%s[%d]", path, i), list)
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			l.field(value[key], path+"."+key, key, list)
		}
	}
}

// field checks the value under a key, in an item of the named list or of none.
func (l *linter) field(value any, path, key, list string) {
	text, isText := value.(string)
	switch {
	case slices.Contains([]string{"labels", "annotations", "matchLabels", "args", "command"}, key), key == "value" && list == "env":
		l.onlyStrings(value, path)
	case !isText:
		l.walk(value, path, key)
	case slices.Contains([]string{"replicas", "containerPort", "hostPort", "nodePort", "runAsUser", "runAsGroup", "fsGroup", "defaultMode"}, key),
		key == "port" && list == "ports" && l.object.Kind() == "Service", strings.HasSuffix(key, "Seconds") && list != "parameters" && list != "volumeAttributes":
		l.warn(path, "a number, without quotes")
	case key == "image" && strings.HasSuffix(strings.ToLower(list), "containers"):
		if _, err := manifest.ParseImage(text); err != nil {
			l.found = append(l.found, fmt.Sprintf("%s: %s: %s is not listed as an image: %v", l.object.Position(), l.object, path, err))
		}
	}
}

func (l *linter) onlyStrings(value any, path string) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			l.onlyStrings(value[key], path+"."+key)
		}
	case []any:
		for i, item := range value {
			l.onlyStrings(item, fmt.Sprintf("%s[%d]", path, i))
		}
	case bool, int64, float64:
		l.warn(path, "a string, in quotes")
	}
}
