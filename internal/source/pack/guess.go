package pack

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

var (
	notInName = regexp.MustCompile(`[^a-z0-9.]+`)
	// commonNames say nothing about which add-on a file or folder holds.
	commonNames = []string{"all", "base", "bundle", "components", "config", "default", "deploy", "deployment",
		"download", "install",
		"k8s", "kubernetes", "manifest", "manifests", "overlays", "recommended", "release", "releases", "yaml"}
)

// guessMetadata proposes a name and version. A source is never published under
// a guess: it is for init, for hints and for commands that only look.
func guessMetadata(source string, objects []manifest.Object) bundle.Metadata {
	var guess bundle.Metadata
	location := filepath.ToSlash(source)
	if fetch.IsURL(source) {
		location = transport.Redact(source)
	} else if abs, err := filepath.Abs(source); err == nil && source != "-" {
		location = filepath.ToSlash(abs)
	}
	if fetch.IsManifestName(location) {
		location = strings.TrimSuffix(location, path.Ext(location))
	}
	segments := strings.Split(location, "/")
	for i := len(segments) - 1; i >= max(0, len(segments)-4) && guess.Name == ""; i-- {
		name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(segments[i]), "-"), "-.")
		if version := asVersion(segments[i]); version != "" {
			guess.Version = cmp.Or(guess.Version, version)
		} else if bundle.CheckName(name) == nil && !slices.Contains(commonNames, name) {
			guess.Name = name
		}
	}
	guess.Name = cmp.Or(guess.Name, "addon")
	guess.Version = cmp.Or(guess.Version, GuessVersion(objects), "0.1.0")
	return guess
}

// GuessVersion returns the version that the objects' labels, or else their
// images, name most often. It is "" if they name none.
func GuessVersion(objects []manifest.Object) string {
	var labels, tags []string
	for _, o := range objects {
		label, _ := o.Get("metadata", "labels", "app.kubernetes.io/version").(string)
		labels = append(labels, asVersion(label))
	}
	for _, ref := range manifest.Images(objects) {
		if image, err := manifest.ParseImage(ref); err == nil {
			tags = append(tags, asVersion(image.Tag))
		}
	}
	return cmp.Or(commonest(labels), commonest(tags))
}

// asVersion takes only what has a dot, as a bare number is seldom a version.
func asVersion(text string) string {
	if version, err := bundle.NormalizeVersion(text); err == nil && strings.Contains(text, ".") {
		return version
	}
	return ""
}

func commonest(values []string) (best string) {
	counts := map[string]int{}
	for _, value := range values {
		counts[value]++
	}
	delete(counts, "")
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		if counts[value] > counts[best] {
			best = value
		}
	}
	return best
}
