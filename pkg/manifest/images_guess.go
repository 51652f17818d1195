package manifest

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// hint is how strongly a value's surroundings say that it is an image. The
// weaker the hint, the more the value itself must look like one.
type hint int

const (
	prose     hint = iota - 1 // a comment, description or annotation: never listed
	none                      // needs a digest, or a path and a telling host or tag
	mentioned                 // under IMAGE_FOO, or beside such keys: a version as its tag will do
	listed                    // under "images", or "image" in free text: a tag or a path will do
	named                     // under "image" or --helper-image: a bare name will do
	certain                   // a container's image
)

// hintOf reads a key, a flag or the name of an environment variable.
func hintOf(key string) hint {
	if len(key) > 253 || !mentionsImage(key) {
		return none
	}
	words := splitWords(key)
	at := slices.IndexFunc(words, func(word string) bool {
		return word == "img" || word == "images" || strings.HasSuffix(word, "image")
	})
	if at < 0 {
		return none
	}
	switch rest := strings.Join(words[at+1:], ""); {
	case words[at] == "images" && rest == "":
		return listed
	case rest == "":
		// A switch such as --skip-pull-image or hasImage takes no image.
		if slices.Contains([]string{"enable", "disable", "skip", "no", "use", "has", "is", "os", "vm", "ami", "machine",
			"disk", "boot", "backing"}, words[max(0, at-1)]) {
			return none
		}
		// Nor is a picture in a web page's settings one.
		if slices.Contains([]string{"background", "banner", "logo", "icon"}, words[max(0, at-1)]) {
			return mentioned
		}
		return named
	case rest == "name" || rest == "ref" || rest == "reference" || rest == "url" || rest == "uri" ||
		rest == "override" || rest == "list":
		return listed
	case at > 0 && words[at-1] == "related":
		return listed
	}
	return mentioned
}

// mentionsImage looks for "image" or "img" in any case. It runs on every word of a manifest.
func mentionsImage(text string) bool {
	for i := 0; i+2 < len(text); i++ {
		if text[i]|0x20 == 'i' && text[i+1]|0x20 == 'm' &&
			(text[i+2]|0x20 == 'g' || strings.EqualFold(text[i+2:min(i+5, len(text))], "age")) {
			return true
		}
	}
	return false
}

// splitWords cuts camelCase, snake_case and kebab-case into lower-case words.
func splitWords(key string) []string {
	var spaced []byte
	for i := range len(key) {
		switch c := key[i]; {
		case !isLetter(c):
			spaced = append(spaced, ' ')
		case c <= 'Z' && i > 0 && key[i-1] >= 'a':
			spaced = append(spaced, ' ', c|0x20)
		default:
			spaced = append(spaced, c|0x20)
		}
	}
	return strings.Fields(string(spaced))
}

var (
	versionTag = regexp.MustCompile(`^(v[0-9]+|[0-9]+\.[0-9]+|latest$|stable$|sha-[0-9a-f]{7}|[0-9a-f]{40}$)`)
	dottedTag  = regexp.MustCompile(`^(v?[0-9]+\.[0-9]+|latest$)`)
	number     = regexp.MustCompile(`^[0-9][-0-9.]*[a-zA-Z]{0,2}$`)
	port       = regexp.MustCompile(`^[0-9]{2,5}$`)
	apiVersion = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]+)?$`)
	// registryHost matches the public registries, and the usual names of private ones.
	registryHost = regexp.MustCompile(`(^|\.)(docker\.io|quay\.io|gcr\.io|ghcr\.io|pkg\.dev|ecr\.aws|` +
		`azurecr\.io|nvcr\.io|icr\.io|ocir\.io|cgr\.dev|xpkg\.[a-z.]+)$` +
		`|^([a-z0-9]+-)?(registry|reg|cr|mcr|docker|harbor|quay|oci|containers?|images)[-.0-9]|\.dkr\.ecr\.|:500[01]$`)
	// labelDomain matches the prefixes of well-known label, taint and resource keys.
	labelDomain = regexp.MustCompile(`(^|\.)(kubernetes|k8s|x-k8s)\.io$`)
)

// isImage reports whether a word outside a container's image field names an image.
func isImage(word string, h hint) bool {
	if h == prose || (h < listed && !strings.ContainsAny(word, ":@") && (h == none || !strings.Contains(word, "/"))) {
		return false
	}
	image, ok := splitImage(word)
	switch {
	case !ok || number.MatchString(path.Base(image.Path)):
		return false // a quantity, a time, an address or a CIDR block
	case image.Digest != "":
		return true
	case image.Host != "":
		return isHostedImage(image, h)
	}
	return isHubImage(image, h)
}

func isHostedImage(image Image, h hint) bool {
	first, _, nested := strings.Cut(image.Path, "/")
	// A mirror keeps the original host at the start of the path.
	registry := registryHost.MatchString(image.Host) || (nested && strings.Contains(first, "."))
	switch {
	case image.Tag == "" && (isFileName(image.Path) || apiVersion.MatchString(image.Path)):
		return false
	case image.Tag == "":
		// Under IMAGE_REGISTRY or imageRepository, this would be only a prefix.
		return h >= listed && (registry || !labelDomain.MatchString(image.Host))
	case registry || h >= listed:
		return true
	}
	// A label or taint reads prefix/name:value too, so the tag must be a version.
	return versionTag.MatchString(image.Tag) && !labelDomain.MatchString(image.Host) &&
		!apiVersion.MatchString(image.Path) && !strings.HasSuffix(image.Path, "version")
}

// isHubImage reports whether a word without a host names an image on Docker Hub.
func isHubImage(image Image, h hint) bool {
	slashes := strings.Count(image.Path, "/")
	switch {
	case slashes > 1 || image.Path == "sha256" || (isFileName(image.Path) && image.Tag == ""):
		return false
	case slashes == 0 && port.MatchString(image.Tag) &&
		(strings.Contains(image.Path, ".") || image.Path == "localhost"):
		return false
	case h >= listed && (slashes == 1 || image.Tag != ""):
		return true
	case h == named:
		return !strings.Contains(image.Path, ".") && !strings.HasPrefix(image.Path, "ami-") &&
			!slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "none", "null", "auto", "default",
				"enabled", "disabled"}, image.Path)
	case h == mentioned:
		return versionTag.MatchString(image.Tag)
	}
	return slashes == 1 && dottedTag.MatchString(image.Tag) && !apiVersion.MatchString(path.Base(image.Path))
}

func isFileName(name string) bool {
	switch path.Ext(name) {
	case ".png", ".jpg", ".jpeg", ".gif", ".svg", ".ico", ".webp", ".iso", ".img", ".qcow2", ".raw",
		".yaml", ".yml", ".json", ".txt", ".html", ".tar", ".gz", ".tgz", ".git":
		return true
	}
	return false
}
