// Package layout says where a catalog keeps each thing when it is a tree of
// files, and reads such a tree. How files are fetched or written is left to
// the stores.
package layout

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
)

// ErrNotFound marks a catalog, channel, version or blob that is not there. It
// is not fs.ErrNotExist, so that a missing certificate or credential helper is
// never taken for an empty catalog.
var ErrNotFound = errors.New("not found")

// NoCatalog is the [ErrNotFound] of a place that holds no catalog at all.
type NoCatalog struct{ At fmt.Stringer }

func (e NoCatalog) Error() string { return "there is no catalog at " + e.At.String() }
func (NoCatalog) Unwrap() error   { return ErrNotFound }

// Content is kept in repositories, as in a registry. A bundle's is its add-on's
// name. A tree of files has one pool of blobs for them all.
const (
	// ChannelsRepo holds heads, indexes and entry lists.
	ChannelsRepo = "bundlectl-channels"
	// ImagesPrefix starts the repository of a mirrored image.
	ImagesPrefix = "images/"
)

// RepoHint is the query parameter that tells a server over a registry which
// repository holds a blob. Static hosts pass over it.
const RepoHint = "x-repository"

// The files at the top of a catalog.
const (
	CatalogPath = "catalog.json"
	ReceiptPath = "mirror.json"
)

// HeadPath is where a channel's head is.
func HeadPath(channel string) string { return "channels/" + channel + "/head.json" }

// BlobPath is where a blob is. The digest must be valid.
func BlobPath(d digest.Digest) string { return "blobs/" + strings.Replace(string(d), ":", "/", 1) }

// TagPath is where a repository's tag is.
func TagPath(repo, tag string) string {
	prefix, suffix := TagPathAround(repo)
	return prefix + tag + suffix
}

// TagPathAround returns what comes before and after a tag in its path.
func TagPathAround(repo string) (prefix, suffix string) {
	if strings.HasPrefix(repo, ImagesPrefix) {
		return repo + "/_tags/", ".json" // no part of a repository's name starts with _
	}
	return "packages/" + repo + "/", "/bundle.json"
}

var (
	repoPattern = regexp.MustCompile(`^[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*(/[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*)*$`)
	tagPattern  = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]*$`)
)

// CheckRepo keeps a repository's name from leaving its place in a path or URL.
func CheckRepo(repo string) error {
	if !repoPattern.MatchString(repo) {
		return fmt.Errorf("%.200q is not a repository name", repo)
	}
	return nil
}

// CheckTag does the same for a repository and one of its tags.
func CheckTag(repo, tag string) error {
	if !tagPattern.MatchString(tag) || len(tag) > 128 {
		return fmt.Errorf("%.200q is not a tag", tag)
	}
	return CheckRepo(repo)
}

// CheckDigest does the same for a digest.
func CheckDigest(d digest.Digest) error {
	if err := d.Validate(); err != nil {
		return fmt.Errorf("%w: %.100q is not a digest", bundle.ErrIntegrity, d)
	}
	return nil
}

// Tag points a version of an add-on, or an image's tag, at an OCI manifest.
type Tag struct {
	APIVersion string        `json:"apiVersion"`
	Kind       string        `json:"kind"`
	MediaType  string        `json:"mediaType"`
	Digest     digest.Digest `json:"digest"`
	Size       int64         `json:"size"`
}

// EncodeTag returns the file that points at a manifest.
func EncodeTag(d ocispec.Descriptor) ([]byte, error) {
	return document.Marshal(Tag{document.APIVersion, "Tag", d.MediaType, d.Digest, d.Size})
}

// ParseTag is the reverse of [EncodeTag].
func ParseTag(data []byte) (ocispec.Descriptor, error) {
	var t Tag
	if err := document.Unmarshal(data, "Tag", &t); errors.Is(err, document.ErrNewer) {
		return ocispec.Descriptor{}, err
	} else if err != nil {
		return ocispec.Descriptor{}, fmt.Errorf("%w: %w", bundle.ErrIntegrity, err)
	}
	return ocispec.Descriptor{MediaType: t.MediaType, Digest: t.Digest, Size: t.Size}, CheckDigest(t.Digest)
}
