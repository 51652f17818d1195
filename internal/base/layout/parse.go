package layout

import (
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/channel"
)

// ParseBlobPath is the reverse of [BlobPath].
func ParseBlobPath(path string) (d digest.Digest, ok bool) {
	d = digest.Digest(strings.Replace(strings.TrimPrefix(path, "blobs/"), "/", ":", 1))
	return d, d.Validate() == nil && BlobPath(d) == path
}

// ParseTagPath is the reverse of [TagPath].
func ParseTagPath(path string) (repo, tag string, ok bool) {
	if rest, isBundle := strings.CutPrefix(path, "packages/"); isBundle {
		repo, tag, _ = strings.Cut(strings.TrimSuffix(rest, "/bundle.json"), "/")
	} else {
		repo, tag, _ = strings.Cut(strings.TrimSuffix(path, ".json"), "/_tags/")
	}
	return repo, tag, CheckTag(repo, tag) == nil && TagPath(repo, tag) == path
}

// ParseHeadPath is the reverse of [HeadPath].
func ParseHeadPath(path string) (name string, ok bool) {
	name = strings.TrimSuffix(strings.TrimPrefix(path, "channels/"), "/head.json")
	return name, channel.CheckName(name) == nil && HeadPath(name) == path
}
