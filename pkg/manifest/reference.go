package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
)

// Image is an image reference taken apart, with Docker Hub's defaults spelled out.
type Image struct {
	Host, Path, Tag, Digest string
}

const (
	dockerHub          = "docker.io"
	maxReferenceLength = 512
	maxTagLength       = 128
)

var digestLengths = map[string]int{"sha256": len("sha256:") + 64, "sha512": len("sha512:") + 128}

// The grammar is that of the OCI distribution specification. Lengths are checked
// apart, since counted repeats are slow to compile at every start.
var (
	hostPattern = regexp.MustCompile(`^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?` +
		`(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*(:[0-9]{1,5})?$`)
	pathPattern   = regexp.MustCompile(`^[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*(/[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*)*$`)
	tagPattern    = regexp.MustCompile(`^[a-zA-Z0-9_][-a-zA-Z0-9._]*$`)
	digestPattern = regexp.MustCompile(`^sha(256|512):[0-9a-f]+$`)
)

// ParseImage reads a reference as a container runtime does: busybox is
// docker.io/library/busybox. Tag stays empty where the reference has none.
func ParseImage(ref string) (Image, error) {
	image, ok := splitImage(ref)
	if !ok {
		return Image{}, fmt.Errorf("%.200q is not an image reference such as registry.example/team/app:1.2", ref)
	}
	if image.Host == "" || image.Host == "index.docker.io" {
		image.Host = dockerHub
	}
	if image.Host == dockerHub && !strings.Contains(image.Path, "/") {
		image.Path = "library/" + image.Path
	}
	return image, nil
}

// splitImage takes a reference apart as it is written, with no defaults.
func splitImage(ref string) (image Image, ok bool) {
	if len(ref) > maxReferenceLength {
		return image, false
	}
	name, digest, pinned := strings.Cut(ref, "@")
	if pinned && (!digestPattern.MatchString(digest) || len(digest) != digestLengths[digest[:len("sha256")]]) {
		return image, false
	}
	image.Digest = digest
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name, image.Tag = name[:colon], name[colon+1:]
		if len(image.Tag) > maxTagLength || !tagPattern.MatchString(image.Tag) {
			return image, false
		}
	}
	if first, rest, found := strings.Cut(name, "/"); found &&
		(first == "localhost" || strings.ContainsAny(first, ".:")) {
		if !hostPattern.MatchString(first) {
			return image, false
		}
		image.Host, name = strings.ToLower(first), rest
	}
	image.Path = name
	return image, pathPattern.MatchString(name)
}

// Repository returns the image's place under a mirror: its host, then its
// path. Keeping the host keeps apart images that share a path.
func (i Image) Repository() string {
	// A port follows a dash, so a host that only looks as if it had one gets an underscore.
	host := i.Host
	if stem := strings.TrimRight(host, "0123456789"); strings.HasSuffix(stem, "-") {
		host = strings.TrimSuffix(stem, "-") + "_" + host[len(stem):]
	}
	return strings.ReplaceAll(host, ":", "-") + "/" + i.Path
}

// FlatRepository is like Repository, with no slash: for a registry that limits
// the depth of paths. A name that might be another's, or is long, ends in a hash.
func (i Image) FlatRepository() string {
	const maxLength = 100
	nested := i.Repository()
	flat := strings.ReplaceAll(nested, "/", "_")
	if !strings.Contains(nested, "_") && len(flat) <= maxLength {
		return flat
	}
	sum := sha256.Sum256([]byte(nested))
	return strings.TrimRight(flat[:min(len(flat), maxLength)], "._-") + "__" + hex.EncodeToString(sum[:8])
}

// FlatLayout ends the name of a registry whose images are under their FlatRepository.
const FlatLayout = "?layout=flat"

// String returns the reference in full.
func (i Image) String() string { return i.Host + "/" + i.Path + i.version() }

func (i Image) version() string {
	var s string
	if i.Tag != "" {
		s = ":" + i.Tag
	}
	if i.Digest != "" {
		s += "@" + i.Digest
	}
	return s
}

// Relocate returns ref as REGISTRY/<host>/<path>, with its tag and digest. With
// no registry, or a ref that is no image reference, it returns ref. The
// registry may end in [FlatLayout].
func Relocate(ref, registry string) string {
	registry, flat := strings.CutSuffix(registry, FlatLayout)
	registry = strings.TrimRight(registry, "/")
	image, err := ParseImage(ref)
	if err != nil || registry == "" {
		return ref
	}
	if flat {
		return registry + "/" + image.FlatRepository() + image.version()
	}
	return registry + "/" + image.Repository() + image.version()
}
