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

// lint finds the names and images that look wrong. They are packed as written.
func lint(objects []manifest.Object) (found []string) {
	for _, o := range objects {
		warn := func(format string, args ...any) {
			found = append(found, fmt.Sprintf("%s: %s: ", o.Position(), o)+fmt.Sprintf(format, args...))
		}
		anyName := o.Group() == "rbac.authorization.k8s.io" || o.Group() == "certificates.k8s.io"
		if !anyName && !objectName.MatchString(o.Name()) {
			warn("metadata.name must be a lower-case DNS name, or the API server will refuse it")
		}
		if kube.IsBuiltInGroup(o.Group()) && !o.IsCRD() {
			findBadImages(o.Get("spec"), "spec", warn)
		}
	}
	if more := len(found) - maxWarnings; more > 0 {
		return append(found[:maxWarnings], fmt.Sprintf("and %d more such values", more))
	}
	return found
}

func findBadImages(value any, path string, warn func(string, ...any)) {
	fields, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		containers, isList := fields[key].([]any)
		if !isList || !strings.HasSuffix(strings.ToLower(key), "containers") {
			findBadImages(fields[key], path+"."+key, warn)
			continue
		}
		for i, item := range containers {
			container, _ := item.(map[string]any)
			image, isText := container["image"].(string)
			if _, err := manifest.ParseImage(image); isText && err != nil {
				warn("%s.%s[%d].image is not listed as an image: %v", path, key, i, err)
			}
		}
	}
}
